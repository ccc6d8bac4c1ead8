"""What the Python body of one branch or loop could change, judged before it runs, by the names in its code.

A function has more in scope than a block of it uses. This lets haul leave the host's large arrays unread where the block has no
way to them. It errs toward finding a way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from haul._bytecode import Flow
from haul._frameworks import is_a, is_torch
from haul._large import elements_of, is_array, is_container, memory_of
from haul._reach import REFLECTION, Global, has_attributes, identity, is_library, leading_on, links_of, names_in, parts_of

_DESCRIPTIONS = {"shape", "ndim", "size", "dtype", "strides", "nbytes", "itemsize", "device", "numel"}
_MAKERS = {"__new__", "__init__", "__post_init__"}  # an object's use does not run these, but a call of its class does


def _only_describes(flow: Flow, place: int) -> bool:
    before, after = flow.steps[place - 1], flow.steps[place + 1]
    is_length = before.use == "read" and before.argument == "len" and flow.is_call(place + 1)
    return is_length or (after.op in ("LOAD_ATTR", "LOAD_METHOD") and after.argument in _DESCRIPTIONS)


class Body:
    """Of the block that the step at `entry` opens. `roots` has the things that the function's names stand for."""

    def __init__(self, flow: Flow, entry: int, roots: Mapping[str, object]) -> None:
        self._words: set[str] = set()
        self._unnamed: dict[str, list[object]] = defaultdict(list)  # attributes that no code has named so far
        self._pending: list[object] = []
        self._seen: dict[Hashable, object] = {}
        for place in flow.body_at(entry):
            argument = flow.steps[place].argument
            if isinstance(argument, CodeType):
                self._pending += [roots.get(name) for name in names_in(argument).outer]
                self._learn(names_in(argument).words)
            elif flow.steps[place].use == "read":
                thing = roots.get(str(argument))
                self._pending += [] if (is_array(thing) or is_torch(thing)) and _only_describes(flow, place) else [thing]
                self._learn(REFLECTION & {str(argument)})
            elif isinstance(argument, str):
                self._learn([argument])
        while self._pending:
            self._visit(self._pending.pop())
        self._memory = set(map(memory_of, self._seen.values()))

    def may_change(self, thing: object) -> bool:
        return memory_of(thing) in self._memory

    def _learn(self, words: Iterable[str]) -> None:
        self._words.update(words)
        for name in list(self._unnamed):
            if self._is_named(name):
                self._pending += self._unnamed.pop(name)

    def _is_named(self, name: str) -> bool:
        return name in self._words or (name[:2] == "__" and name not in _MAKERS) or not REFLECTION.isdisjoint(self._words)

    def _offer(self, attributes: Mapping[str, object]) -> None:
        for name, part in attributes.items():
            (self._pending if self._is_named(name) else self._unnamed[name]).append(part)

    def _visit(self, thing: Any) -> None:  # noqa: ANN401
        if identity(thing) in self._seen:
            return
        self._seen[identity(thing)] = thing
        if isinstance(thing, ModuleType):
            self._offer({} if is_library(thing.__name__) else {name: Global(vars(thing), name) for name in vars(thing)})
            return
        if isinstance(thing, FunctionType) and not is_library(thing.__globals__.get("__name__")):
            self._learn(names_in(thing.__code__).words)
        classes = [each for each in (thing if isinstance(thing, type) else type(thing)).__mro__ if has_attributes(each)]
        for each in classes:
            self._offer(parts_of(each) or {})
            self._pending += [vars(each).get(name) for name in _MAKERS if isinstance(thing, type)]
        if is_container(thing):
            self._pending += leading_on(elements_of(thing))
        elif not isinstance(thing, type):
            self._visit_parts(thing)

    def _visit_parts(self, thing: Any) -> None:  # noqa: ANN401
        self._pending += [part for _, part in links_of(thing) if part is not type(thing)]
        if is_a(thing, "torch.nn", "Module"):  # which keeps these apart
            self._offer({**thing._parameters, **thing._buffers})
            self._pending += thing._modules.values()
        if has_attributes(thing) and not hasattr(type(thing), "__getitem__"):
            self._offer(parts_of(thing) or {})
        elif (parts := parts_of(thing)) is not None:
            self._pending += parts.values()
        elif type(thing).__dictoffset__ and not type(thing).__module__.startswith("haul"):
            self._offer(vars(thing))
