"""Finds the Python numbers that a block changed by any route, such as a method or an alias, and that the kernel depends on.

    for i in b.range(n):
        y[i] = cursor.take()   # refused: take() steps cursor.at and reads it, but runs only once
        stats.count_store()    # right: it only adds to a count

A snapshot shows what changed. The bytecode of the block's function, of its callers, and of the functions that those name shows
who reads it. An update such as `self.stores += 1` is no read, and nor is a use in a string, an `assert` or a `print`.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from types import CellType, FrameType, FunctionType, GeneratorType
from typing import Literal

from haul._body import Body
from haul._bytecode import Flow, flow_of
from haul._emitter import Emitter, Node, refusal_at, user_frames
from haul._mentions import mentions_in, part_of
from haul._reach import Global, Held, Snapshot, has_attributes, identity, is_random, is_same, names_in, spell, step_to
from haul.arrays import plain
from haul.errors import KernelError

_ONLY_ADD = ("append", "appendleft", "extend", "add")
_ON_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_ADVICE = "Keep it in a b.var(...), and change that with += or .set(...)"


def _is_number(thing: object) -> bool:
    return isinstance(plain(thing), int | float)


@dataclass(frozen=True)
class _Change:
    """Of one part of a holder; or with the key `...`, of all of it."""

    held: Held
    key: object
    may_leak: bool = True

    @property
    def spelling(self) -> str:
        return spell(self.held.path) + ("" if self.key is ... else step_to(self.held.thing, self.key, 0))


class _Readers:
    """Who reads and who overwrites one changed thing. It goes by names, so it errs toward finding a reader."""

    def __init__(self, change: _Change, names: dict[object, set[str]], functions: dict[str, list[FunctionType]]) -> None:
        self._change, self._functions = change, functions
        self.aliases = set(names[identity(change.held.thing)])
        # An element of a list has no name of its own, so a mention of the list stands for it, after so many subscripts.
        self._outer, self._subscripts = "", list[str]()
        if not self.aliases:
            self._subscripts = list(takewhile(lambda step: step[:1] in ("[", ""), reversed(change.held.path)))
            self._outer = change.held.path[-1 - len(self._subscripts)].lstrip(".")
            self.aliases.add(self._outer)
        self._reads_first: dict[FunctionType, bool] = {}

    def _function_reads(self, function: FunctionType) -> bool:
        if function not in self._reads_first:
            self._reads_first[function] = False
            code, flow = function.__code__, flow_of(function.__code__)
            changes = (each for each in mentions_in(flow) if each.manner != "read" and len(each.path) == 2)
            changed = {each.path[0] for each in changes if not flow.steps[each.place].op.endswith("_ATTR")}
            aliases = self.aliases | changed.intersection(code.co_varnames[: code.co_argcount])
            self._reads_first[function] = bool(self.first_reads(flow, 0, aliases=aliases))
        return self._reads_first[function]

    def _direct_use(self, flow: Flow, place: int, aliases: set[object] | set[str]) -> Literal["read", "write"] | None:
        step, thing, key = flow.steps[place], self._change.held.thing, self._change.key
        line = [each for each in flow.steps if each.line == step.line]
        if isinstance(thing, CellType | Global):
            is_update = any(each.use == "write" and each.argument == step.argument for each in line)
            is_update &= sum(each.use == "read" and each.argument == step.argument for each in line) == 1
            return step.use if step.argument in aliases and not is_update else None
        if key is not ... and not isinstance(thing, list | deque | dict):
            is_update = any(each.op.startswith(("COPY", "DUP_TOP")) for each in line)
            if step.argument != key or (is_update and step.op == "STORE_ATTR"):
                return None
            is_read = step.op in _ON_ATTRIBUTE and not flow.steps[place - 1].op.startswith(("COPY", "DUP_TOP"))
            return "read" if is_read else "write" if step.op == "STORE_ATTR" else None
        if step.argument not in aliases or not (step.use == "read" or step.op in _ON_ATTRIBUTE):
            return None
        for subscript in filter(None, self._subscripts if step.argument == self._outer else ()):
            if (part := part_of(flow.steps, place)) and flow.steps[part[0]].op == "BINARY_SUBSCR":
                place, key = part[0], ... if subscript[1] == "#" else key  # which may stand for several
        if not (part := part_of(flow.steps, place)):
            is_handed_on = key is not ... and any(
                each.argument in self._functions for each in line if isinstance(each.argument, str)
            )
            return None if is_handed_on or flow.steps[place + 1].argument in _ONLY_ADD else "read"
        at, manner, theirs = part
        if flow.steps[at].op.endswith("_ATTR"):
            return None if theirs in _ONLY_ADD else "read"
        if manner == "update" or (... not in (key, theirs) and key != theirs):
            return None
        return None if manner == "write" and key is ... else manner

    def _use(self, flow: Flow, place: int, aliases: set[object] | set[str]) -> Literal["read", "write"] | None:
        step = flow.steps[place]
        if not isinstance(step.argument, str) or not (step.use or step.op in (*_ON_ATTRIBUTE, "STORE_ATTR")):
            return None
        use = self._direct_use(flow, place, aliases) if step.argument in aliases or step.argument == self._change.key else None
        if not use and step.use != "write" and any(map(self._function_reads, self._functions.get(step.argument, ()))):
            use = "read"
        return None if use == "read" and _is_only_shown(flow, place) else use

    def first_reads(self, flow: Flow, start: int, end: int = -1, aliases: set[object] | set[str] | None = None) -> list[int]:
        """The places from `start` on that may read what it holds there."""
        names = aliases or self.aliases
        reached = flow.reach([start], lambda place: place == end or self._use(flow, place, names) == "write")
        # A write may stand in a Python loop, which the bytecode could skip. What follows it is taken to read the new value.
        writes = [place for place in reached if self._use(flow, place, names) == "write"]
        covered = set(flow.reach(writes, lambda place: place == end)) if end >= 0 else ()
        return [place for place in reached if place not in covered and self._use(flow, place, names) == "read"]


def _is_only_shown(flow: Flow, place: int) -> bool:
    line = [step for step in flow.steps if step.line == flow.steps[place].line]
    is_report = any(step.op == "RAISE_VARARGS" or (step.use == "read" and step.argument == "print") for step in line)
    return is_report or flow.steps[place + 1].op.startswith("FORMAT_")


class Numbers:
    """Those that one frame can reach, from the start of a block."""

    def __init__(self, frame: FrameType, names: dict[str, object]) -> None:
        self._frame, self._flow = frame, flow_of(frame.f_code)
        self._entry = self._flow.place_of(frame)
        mentioned = names_in(frame.f_code)
        self._roots = {name: frame.f_globals[name] for name in mentioned.outer if name in frame.f_globals} | names
        body = functools.cache(functools.partial(Body, self._flow, self._entry, self._roots))
        roots = (((name,), thing) for name, thing in self._roots.items())
        self._before = Snapshot(roots, mentioned.words, sieved=(), may_change=lambda thing: body().may_change(thing))

    def _is_own_name(self, held: Held) -> bool:
        thing, code = held.thing, self._frame.f_code
        if isinstance(thing, Global):
            return thing.namespace is self._frame.f_globals and thing.name in self._flow.written
        return isinstance(thing, CellType) and held.path[-1] in code.co_cellvars + code.co_freevars

    @functools.cached_property
    def _changed(self) -> list[Held]:
        """At the block's end. The frame's own names are left to _assignments.py."""
        return [held for held in self._before.changed() if not self._is_own_name(held)]

    def replaced_values(self) -> Iterator[tuple[str, Node, object]]:
        """Each part that held a kernel's value and has been assigned: its spelling, that value, and what it holds now."""
        for held in self._changed:
            now = self._before.parts_of(held.thing) or {} if held.parts else {}
            for key, old in held.parts.items():
                if isinstance(old, Node) and key in now and now[key] is not old:
                    yield _Change(held, key).spelling, old, now[key]

    def _changes(self) -> Iterator[_Change]:
        for held in self._changed:
            thing, now = held.thing, self._before.parts_of(held.thing) or {} if held.state is None else {}
            if held.state is not None:
                # A program that draws random numbers while building is making the kernel up.
                if not is_random(thing) and not (isinstance(thing, GeneratorType) and thing.gi_running):
                    yield _Change(held, ...)
            elif isinstance(thing, list | deque) and len(now) != len(held.parts):
                if all(map(_is_number, (*now.values(), *held.parts.values()))):
                    yield _Change(held, ...)
            else:
                for key, new in now.items():
                    inherited = getattr(type(thing), key, None) if isinstance(key, str) and has_attributes(thing) else None
                    old = held.parts.get(key, inherited)
                    if _is_number(old) and not is_same(old, new):
                        yield _Change(held, key, may_leak=not isinstance(new, Node))

    def _functions_in(self, thing: object, outer: tuple[int, ...] = ()) -> Iterator[FunctionType]:
        """Those that a use of the thing may call without naming them."""
        held = self._before.held.get(identity(thing))
        if not held or id(thing) in outer:
            return
        if isinstance(thing, FunctionType):
            yield from [thing] * any(step == ".__defaults__" for step, _ in held.links)
        if isinstance(thing, type):
            inner = [part for name, part in held.parts.items() if name[:2] == "__" and name not in ("__init__", "__repr__")]
        elif isinstance(thing, CellType | Global):
            inner = list(held.parts.values())
        else:
            inner = [part for step, part in held.links if step == ".__wrapped__" or not isinstance(thing, FunctionType)]
        for each in inner:
            yield from self._functions_in(each, (*outer, id(thing)))

    def _directory(self) -> tuple[dict[object, set[str]], dict[str, list[FunctionType]]]:
        """The names that each holder goes by, and the functions that each name may lead to."""
        named = list(self._roots.items())
        for held in self._before.held.values():
            is_variable = isinstance(held.thing, CellType | Global)
            named += [(step.lstrip("."), part) for step, part in held.links]
            named += [(held.path[-1].lstrip(".") if is_variable else key, part) for key, part in held.parts.items()]
        names, functions = defaultdict(set), defaultdict(list)
        for name, thing in named:
            if isinstance(name, str) and identity(thing) in self._before.held:
                names[identity(thing)].update([name] * (name[:1] != "["))
                for function in self._functions_in(thing):
                    functions[name].append(function)
        return names, dict(functions)

    def refusals(self, emit: Emitter, *, is_loop: bool) -> Iterator[KernelError]:
        """At the block's end. What a later statement reads is refused only if the kernel grows after that."""
        changes = list(self._changes())
        if not changes:
            return
        names, functions = self._directory()
        end = self._flow.place_of(self._frame)
        frames = list(user_frames())
        callers = frames[frames.index(self._frame) + 1 :]
        for change in changes:
            readers = _Readers(change, names, functions)
            for place in readers.first_reads(self._flow, self._entry + 1, end) if is_loop else ():
                text = (
                    "is read in this loop and changed, but Python changes it only once, so every trip would read the first value"
                )
                yield self._refusal(self._frame, place, change, text)
            for frame in (self._frame, *callers) if change.may_leak else ():
                self._watch_later_reads(emit, frame, change, readers)

    def _watch_later_reads(self, emit: Emitter, frame: FrameType, change: _Change, readers: _Readers) -> None:
        flow = flow_of(frame.f_code)
        readers.aliases |= {name for name, thing in frame.f_locals.items() if thing is change.held.thing}
        line = self._flow.steps[self._entry].line
        text = (
            f"is changed in the block of line {line} and read after it, but Python changes it whether or not the kernel runs that"
        )
        for place in readers.first_reads(flow, flow.after(flow.place_of(frame))[-1]):
            after, refusal = set(flow.reach([place], lambda _: False)), self._refusal(frame, place, change, text)
            emit.tripwires.append(_Tripwire(frame, flow, after, refusal))

    def _refusal(self, frame: FrameType, place: int, change: _Change, text: str) -> KernelError:
        line = flow_of(frame.f_code).steps[place].line
        return refusal_at(frame.f_code.co_filename, line, f"`{change.spelling}` {text}. {_ADVICE}")


@dataclass(frozen=True)
class _Tripwire:
    frame: FrameType
    flow: Flow
    places: set[int]
    refusal: KernelError

    def __call__(self) -> KernelError | None:
        return self.refusal if self.flow.place_of(self.frame) in self.places else None
