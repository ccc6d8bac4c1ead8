"""All of the user's own state that some Python code can reach, as it stands at one moment.

Python runs the body of a kernel's branch or loop once, so haul has to know what that body changed, by whatever route. A snapshot
follows names, closures, the globals that code mentions, containers and the user's own objects. It stays out of libraries.
"""

from __future__ import annotations

import dis
import enum
import functools
import gc
import itertools
import operator
import sys
import weakref
from collections import Counter, UserDict, UserList, deque
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator
from contextlib import suppress
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

from haul._frameworks import is_a
from haul._large import Outline, elements_of, holds_objects, is_array, is_buffer, is_large
from haul._tensors import state_of_tensor
from haul.dtypes import DType

Path: TypeAlias = tuple[str, ...]

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "unassigned"})()
CONTENTS = ""  # the key of a variable's one part

_PLAIN = (bool, int, float, complex, str, bytes, type(None), range, frozenset, enum.Enum, DType)
_LIBRARIES = sys.stdlib_module_names | {"haul", "numpy", "torch", "jax", "jaxlib", "cupy", "ml_dtypes", "pytest", "_pytest"}
REFLECTION = frozenset({"getattr", "setattr", "vars", "__dict__"})


def is_library(module: object) -> bool:
    return isinstance(module, str) and module != "__main__" and module.partition(".")[0] in _LIBRARIES


def is_plain(thing: object) -> bool:
    """Whether it is no more than its value."""
    return isinstance(thing, _PLAIN) or is_a(thing, "numpy", "generic")


def leading_on(elements: Collection[object]) -> list[object]:
    """Those that are not plain, with a tuple's in its place. It is quick where all are."""
    kinds = {kind for kind, one in dict(zip(map(type, elements), elements, strict=True)).items() if not is_plain(one)}
    others = [each for each in elements if type(each) in kinds and type(each) is not tuple] if kinds - {tuple} else []
    inner = [part for each in elements if type(each) is tuple for part in each] if tuple in kinds else []
    return others + leading_on(inner) if inner else others


def is_random(thing: object) -> bool:
    return is_a(thing, "random", "Random") or any(is_a(thing, "numpy.random", name) for name in ("Generator", "RandomState"))


def is_dataclass(thing: object) -> bool:
    """A program that has one has imported that module."""
    return "dataclasses" in sys.modules and bool(sys.modules["dataclasses"].is_dataclass(thing))


def is_frozen(thing: Any) -> bool:  # noqa: ANN401
    return is_dataclass(thing) and bool(thing.__dataclass_params__.frozen)


def is_same(old: object, new: object) -> bool:
    if old is new or type(old) is not type(new) or not is_plain(old):
        return old is new
    return bool(old == new) if isinstance(old, int | str) else repr(old) == repr(new)  # -0.0 is not 0.0, and a NaN is a NaN


class Global:
    """A module's variable, in the part that a cell plays for a function's."""

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace, self.name = namespace, name


def identity(thing: object) -> Hashable:
    return (id(thing.namespace), thing.name) if type(thing) is Global else id(thing)


class Names:
    """What some code and the functions inside it mention. `words` has all that may be an attribute's name."""

    def __init__(self, outer: tuple[str, ...], words: frozenset[str], imports: tuple[str, ...]) -> None:
        self.outer, self.words, self.imports = outer, words, imports


_names: dict[int, Names] = {}


def names_in(code: CodeType) -> Names:
    if id(code) not in _names:
        steps = list(dis.get_instructions(code))
        outer = [step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
        imports = [step.argval for step in steps if step.opname == "IMPORT_NAME" and not is_library(step.argval)]
        words = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
        for inner in (names_in(each) for each in code.co_consts if isinstance(each, CodeType)):
            outer += inner.outer
            imports += inner.imports
            words |= inner.words
        _names[id(code)] = Names(tuple(dict.fromkeys(outer)), frozenset(words), tuple(dict.fromkeys(imports)))
        weakref.finalize(code, _names.pop, id(code), None)
    return _names[id(code)]


def has_attributes(thing: object) -> bool:
    """Whether its attributes are the user's state."""
    if isinstance(thing, type):
        return not is_library(thing.__module__)
    return isinstance(thing, SimpleNamespace | UserDict | UserList) or not is_library(type(thing).__module__)


def is_record(thing: object) -> bool:
    """Whether it is an object of the user's with no state but its attributes. A class written in C may hide more."""
    makers: Iterator[object] = (base.__new__ for base in type(thing).__mro__)
    is_open = all(each in (object.__new__, SimpleNamespace.__new__) or isinstance(each, FunctionType) for each in makers)
    return is_open and has_attributes(thing) and not isinstance(thing, type)


def _is_a_librarys_record(thing: object) -> bool:
    """As argparse's Namespace is. The attributes that the user's code names are the user's state."""
    is_other = callable(thing) or isinstance(thing, ModuleType | Iterator) or type(thing).__module__.startswith("haul")
    return not is_other and bool(type(thing).__dictoffset__)


def _attributes(thing: Any) -> dict[Any, object]:  # noqa: ANN401
    if isinstance(thing, type):
        return {name: part for name, part in vars(thing).items() if name[:2] != "__" or isinstance(part, FunctionType)}
    parts = {}
    with suppress(AttributeError):
        parts.update(object.__getattribute__(thing, "__dict__"))
    for kind in type(thing).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    parts[name] = slot.__get__(thing)
    return parts


def parts_of(thing: Any) -> dict[Any, object] | None:  # noqa: ANN401
    """A copy of what it holds, by key. None if it is not a holder."""
    if type(thing) is CellType:
        try:
            return {CONTENTS: thing.cell_contents}
        except ValueError:
            return {CONTENTS: UNBOUND}
    if type(thing) is Global:
        return {CONTENTS: thing.namespace.get(thing.name, UNBOUND)}
    if isinstance(thing, list | tuple | deque):
        return dict(enumerate(thing))
    if isinstance(thing, dict):
        return dict(thing)
    if isinstance(thing, slice):
        return dict(enumerate((thing.start, thing.stop, thing.step)))
    return _attributes(thing) if thing is not UNBOUND and has_attributes(thing) else None


def put(holder: Any, key: Any, part: object) -> None:  # noqa: ANN401
    """UNBOUND takes the part away."""
    if type(holder) is Global:
        holder, key = holder.namespace, holder.name
    if isinstance(holder, list | deque | dict):
        if part is UNBOUND:
            del holder[key]
        else:
            holder[key] = part
        return
    base: Any = type if isinstance(holder, type) else SimpleNamespace if isinstance(holder, SimpleNamespace) else object
    key = "cell_contents" if type(holder) is CellType else key
    if part is UNBOUND:
        base.__delattr__(holder, key)
    else:
        base.__setattr__(holder, key, part)


def _state_of(thing: Any) -> Hashable:  # noqa: ANN401
    """For what changes, and has no parts that could be named: something that changes with it. Otherwise None."""
    if isinstance(thing, set):
        return frozenset(thing)
    if is_buffer(thing):
        with suppress(ValueError):  # it may have been closed
            return bytes(memoryview(thing))
        return ()
    if is_a(thing, "random", "Random"):
        state: Hashable = thing.getstate()
        return state
    if isinstance(thing, GeneratorType):
        frame = thing.gi_frame
        return (frame.f_lasti, repr([each for each in frame.f_locals.values() if is_plain(each)])) if frame else ()
    if isinstance(thing, Iterator) and is_library(type(thing).__module__) and not type(thing).__module__.startswith("haul"):
        return repr(thing) if isinstance(thing, itertools.count) else operator.length_hint(thing)
    if is_array(thing):
        return thing.shape, thing.dtype.str, thing.tobytes()
    if is_a(thing, "numpy.random", "Generator"):
        return repr(thing.bit_generator.state)
    if is_a(thing, "torch", "Tensor"):
        return state_of_tensor(thing)
    return None


def _wrapped_by(thing: object) -> object:
    """It runs none of the thing's own code."""
    if isinstance(thing, FunctionType):
        return vars(thing).get("__wrapped__")
    import inspect

    return inspect.getattr_static(thing, "__wrapped__", None)


def links_of(thing: Any) -> Iterator[tuple[str, object]]:  # noqa: ANN401
    """What it leads to, and cannot be assigned through it."""
    if isinstance(thing, FunctionType) and not is_library(thing.__globals__.get("__name__")):
        yield from zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True)
        yield from ((name, Global(thing.__globals__, name)) for name in names_in(thing.__code__).outer)
        yield from ((name, Global(sys.modules, name)) for name in names_in(thing.__code__).imports)
        yield from ((f".{name}", getattr(thing, name)) for name in ("__defaults__", "__kwdefaults__", "__dict__"))
    elif isinstance(thing, MethodType | BuiltinMethodType | staticmethod | classmethod | property | functools.partial):
        names = ("__func__", "__self__", "fget", "fset", "func", "args", "keywords")
        yield from ((f".{name}", getattr(thing, name, None)) for name in names)
    elif isinstance(thing, functools.cached_property):
        yield ".func", thing.func
    elif isinstance(thing, set | dict):
        yield from ((f"[key {at}]", key) for at, key in enumerate(thing) if not is_plain(key))
    elif holds_objects(thing):  # its state has their addresses, which no others may take meanwhile
        yield from ((f"[{at}]", each) for at, each in enumerate(elements_of(thing)))
    elif isinstance(thing, GeneratorType):
        yield from thing.gi_frame.f_locals.items() if thing.gi_frame else ()
    elif isinstance(thing, type):
        yield from ((base.__name__, base) for base in thing.__bases__ if has_attributes(thing))
    elif thing is not UNBOUND and has_attributes(thing):
        yield type(thing).__name__, type(thing)
    elif isinstance(thing, Iterator) and _state_of(thing) is not None:
        inner = (each for each in gc.get_referents(thing) if isinstance(each, Iterator | tuple))
        yield from ((f"[{at}]", each) for at, each in enumerate(inner))
    elif callable(thing) and (wrapped := _wrapped_by(thing)):
        yield ".__wrapped__", wrapped


def step_to(holder: object, key: object, position: int) -> str:
    """How a path spells the way to a part. It is the same for the like of this holder in another run."""
    if isinstance(holder, list | tuple | deque | dict | slice):
        return f"[{key!r}]" if is_plain(key) else f"[#{position}]"
    return f".{key}" if key else ""


def spell(path: Path) -> str:
    """From its last variable on."""
    return "".join(path[max((at for at, step in enumerate(path) if step.isidentifier()), default=0) :])


class Held:
    __slots__ = ("links", "parts", "path", "state", "thing")

    def __init__(
        self, thing: object, path: Path, parts: dict[Any, object], state: Hashable, links: list[tuple[str, object]]
    ) -> None:
        self.thing: Any = thing
        self.path, self.parts, self.state, self.links = path, parts, state, links


class Snapshot:
    """`held` has each holder by its identity, and `uses` counts the references to each.

    Of a module, and of the objects in `sieved` (or all, for None), it takes only the attributes that `words` names. With
    `learns`, the functions that it meets add to those. With `may_change` it takes only an outline of what is large, and
    reads or enters that only if the answer is yes.
    """

    def __init__(
        self,
        roots: Iterable[tuple[Path, object]],
        words: frozenset[str] = frozenset(),
        *,
        sieved: Container[Hashable] | None = None,
        learns: bool = True,
        may_change: Callable[[object], bool] | None = None,
    ) -> None:
        self.held: dict[Hashable, Held] = {}
        self.uses: Counter[Hashable] = Counter()
        self.words, self._sieved, self._may_change = words, sieved, may_change
        pending, taken = deque(roots), words
        while pending:
            path, thing = pending.popleft()
            if identity(thing) not in self.held and not is_plain(thing) and (held := self._look(thing, path)):
                self.held[identity(thing)] = held
                pending += self._onward(held)
                if learns and isinstance(thing, FunctionType) and not is_library(thing.__globals__.get("__name__")):
                    self.words |= names_in(thing.__code__).words
            if not pending and taken != self.words:
                taken = self.words
                pending += self._look_again()

    def _is_sieved(self, thing: object) -> bool:
        if isinstance(thing, list | tuple | deque | dict | slice | CellType | Global | UserDict | UserList):
            return False
        is_listed = self._sieved is None or id(thing) in self._sieved
        return is_listed and not is_dataclass(thing) and REFLECTION.isdisjoint(self.words)

    def parts_of(self, thing: object) -> dict[Any, object] | None:
        parts = parts_of(thing)
        if parts is None and _is_a_librarys_record(thing):
            return {name: part for name, part in vars(thing).items() if name in self.words}
        if parts and self._is_sieved(thing):  # a module of PyTorch's keeps its children apart
            return {name: part for name, part in parts.items() if name in self.words or name[:2] == "__" or name == "_modules"}
        return parts

    def _look(self, thing: Any, path: Path) -> Held | None:  # noqa: ANN401
        if isinstance(thing, ModuleType):
            if is_library(thing.__name__):
                return None
            takes_all = not REFLECTION.isdisjoint(self.words)
            names = [name for name in vars(thing) if name in self.words or (takes_all and name[:2] != "__")]
            return Held(thing, path, {}, None, [(f".{name}", Global(vars(thing), name)) for name in names])
        if self._may_change and is_large(thing):
            outline = Outline(thing, in_full=(in_full := self._may_change(thing)))
            inner = leading_on(outline.elements) if in_full else []
            return Held(thing, path, {}, outline, [(f"[#{at}]", each) for at, each in enumerate(inner)])
        parts, state, links = self.parts_of(thing), _state_of(thing), list(links_of(thing))
        return Held(thing, path, parts or {}, state, links) if parts is not None or state is not None or links else None

    def _onward(self, held: Held, known: Container[str] = ()) -> list[tuple[Path, object]]:
        parts = [(step_to(held.thing, key, at), part) for at, (key, part) in enumerate(held.parts.items()) if not is_plain(part)]
        onward = [((*held.path, step), part) for step, part in parts + held.links if step not in known]
        self.uses.update(identity(part) for _, part in onward)
        return onward

    def _look_again(self) -> Iterator[tuple[Path, object]]:
        for key, old in self.held.items():
            is_named = isinstance(old.thing, ModuleType) or has_attributes(old.thing) or _is_a_librarys_record(old.thing)
            if is_named and not isinstance(old.state, Outline) and (new := self._look(old.thing, old.path)):
                self.held[key] = new
                known = {step_to(old.thing, name, at) for at, name in enumerate(old.parts)} | {step for step, _ in old.links}
                yield from self._onward(new, known)

    def has_changed(self, held: Held) -> bool:
        if isinstance(held.state, Outline):
            return not held.state.fits(held.thing)
        if held.state is not None and _state_of(held.thing) != held.state:
            return True
        now = self.parts_of(held.thing) or {}
        return list(now) != list(held.parts) or not all(map(is_same, now.values(), held.parts.values()))

    def changed(self) -> list[Held]:
        return [held for held in self.held.values() if self.has_changed(held)]

    def restore(self, held: Held) -> bool:
        """Gives a holder its parts back. False if it has changed in a way that cannot be undone."""
        if held.state is not None and _state_of(held.thing) != held.state:
            return False
        thing, now = held.thing, self.parts_of(held.thing) or {}
        if isinstance(thing, list | deque | dict) and list(now) != list(held.parts):
            thing.clear()
            (thing.update(held.parts) if isinstance(thing, dict) else thing.extend(held.parts.values()))
            return True
        for key in {**now, **held.parts}:
            if not is_same(now.get(key, UNBOUND), part := held.parts.get(key, UNBOUND)):
                put(thing, key, part)
        return True
