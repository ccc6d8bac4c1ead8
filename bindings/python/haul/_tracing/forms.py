"""How one variable, element or attribute differs between the paths that meet at a point, and so what can stand for it there."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, TypeAlias

from haul._emitter import Node, caller, refusal_at
from haul._reach import UNBOUND, Snapshot, has_attributes, is_frozen, is_plain, is_same, put
from haul._tracing.emitter import Shape, Tracing, broadcast, shape_of, split_types
from haul._tracing.promotion import common_type, is_number_type
from haul.dtypes import DType, bool_, f32, i32
from haul.values import Value, Var


class Leaf:
    """A variable of the kernel. `narrower` has its other shapes, on the paths where it is not yet the whole tile."""

    def __init__(self, dtype: DType, shape: Shape, narrower: frozenset[Shape]) -> None:
        self.dtype, self.shape, self.narrower = dtype, shape, narrower

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Leaf) and vars(self) == vars(other)


class Parts:
    """A new holder, with these forms for the parts at these positions."""

    def __init__(self, forms: tuple[tuple[int, Form], ...]) -> None:
        self.forms = forms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts) and self.forms == other.forms


class Clash:
    """Nothing can stand for it. That is an error only if it is read."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Clash)


Form: TypeAlias = Leaf | Parts | Clash


class Poison:
    """What is left where there was a clash."""

    def __init__(self, text: str, reason: str) -> None:
        self.text, self.reason = text, reason

    def refuse(self, *_operands: object) -> NoReturn:
        raise refusal_at(*caller(), self.text)


_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()  # noqa: SIM905
_USES = "bool eq ne lt le gt ge neg abs invert int float index len iter getitem setitem call".split()  # noqa: SIM905
for _name in (*_USES, *_OPERATORS, *(f"r{each}" for each in _OPERATORS)):
    setattr(Poison, f"__{_name}__", Poison.refuse)


def is_one(x: object, y: object) -> bool:
    if isinstance(x, Node) and isinstance(y, Node):
        return x is y or bool(x._pointer and x._pointer == y._pointer)
    return is_same(x, y)


def _describe(thing: object) -> str:
    if isinstance(thing, Value) and not isinstance(thing, Var):
        return f"{thing._type()}{list(shape_of(thing._pointer)) or ''}"
    return repr(thing) if is_plain(thing) or thing is UNBOUND else f"a {type(thing).__name__}"


def leaf_of(emit: Tracing, values: Sequence[object]) -> Leaf | None:
    dtypes, numbers = split_types(values)
    if len(dtypes) + len(numbers) < len(values) or any(isinstance(each, Var) for each in values):
        return None
    handles = [each._pointer for each in values if isinstance(each, Value)]
    shapes = {shape for each in handles for shape in (shape_of(each), *emit.narrower.get(each, ()))}
    shapes |= {()} if len(handles) < len(values) else set()
    dtype, shape = common_type(dtypes, numbers, emit.real), broadcast(list(shapes))
    if not dtype or shape is None or (numbers and not is_number_type(dtype.scalar)):
        return None
    if (
        numbers and not shape and dtype != bool_ and dtype.size < 4 and dtype.lanes == 1
    ):  # Python's own would not overflow so soon
        dtype = f32 if dtype.is_float else i32
    return Leaf(dtype, shape, frozenset(shapes - {shape}))


def _is_immutable(thing: object) -> bool:
    return isinstance(thing, tuple | slice) or is_frozen(thing)


def _can_copy(thing: object) -> bool:
    return isinstance(thing, tuple | slice | list | dict | SimpleNamespace) or (
        has_attributes(thing) and not isinstance(thing, type)
    )


def rebuild(like: Any, parts: dict[Any, object]) -> object:  # noqa: ANN401
    if isinstance(like, slice):
        return slice(*parts.values())
    if isinstance(like, tuple):
        return tuple.__new__(type(like), parts.values())
    result = copy.copy(like)
    for key, part in parts.items():
        put(result, key, part)
    return result


class Comparison:
    """`edges` are the states on the paths, and `base` the state where they parted, after `opened` calls of the builder."""

    def __init__(self, emit: Tracing, base: Snapshot, edges: Sequence[Snapshot], opened: int) -> None:
        self.emit, self.base, self.edges, self.opened = emit, base, edges, opened

    def form_of(self, values: Sequence[object], within: tuple[int, ...] = (), is_aliased: bool = False) -> Form | None:
        """None if the first value serves for all."""
        first = values[0]
        is_alike = all(is_one(first, each) for each in values[1:])
        is_inner = isinstance(first, Value) and not isinstance(first, Var) and first._made > self.opened
        if (
            is_alike
            and not is_inner
            and (id(first) in self.base.held or id(first) not in self.edges[0].held or id(first) in within)
        ):
            return None
        if leaf := leaf_of(self.emit, values):
            return leaf
        helds = [edge.held.get(id(each)) for edge, each in zip(self.edges, values, strict=True)]
        parts = [held.parts for held in helds if held and held.state is None and type(held.thing) is type(first)]
        if len(parts) < len(values) or any(list(each) != list(parts[0]) for each in parts) or not _can_copy(first):
            return None if is_alike else self._clash(values)
        is_aliased |= any(edge.uses[id(each)] > 1 for edge, each in zip(self.edges, values, strict=True))
        found = (
            self.form_of([each[key] for each in parts], (*within, id(first)), is_aliased)
            for key in parts[0]
            if id(first) not in within
        )
        forms = tuple((position, form) for position, form in enumerate(found) if form)
        if is_alike and not forms:
            return None
        if id(first) in within or (is_aliased and not _is_immutable(first)):
            return Clash(f"is a {type(first).__name__} that differs between the paths, and that has another name too")
        return Parts(forms)

    def _clash(self, values: Sequence[object]) -> Clash:
        if reasons := [each.reason for each in values if isinstance(each, Poison)]:
            return Clash(reasons[0])
        if any(each is UNBOUND for each in values):
            return Clash("is assigned on only some of the paths; assign it before that line")
        kinds = list(dict.fromkeys(map(_describe, values)))
        ways = (
            f"{kinds[0]} on one path and {kinds[1]} on another" if len(kinds) > 1 else f"{kinds[0]}, and not always the same one"
        )
        return Clash(f"is {ways}. Only numbers and tiles that fit one type and shape can be chosen when the kernel runs")
