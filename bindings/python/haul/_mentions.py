"""The places in a function's bytecode that spell out an element or an attribute of a name, as `state.at[0] += 1` does."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Literal, TypeAlias

from haul._bytecode import Flow, Step

Manner: TypeAlias = Literal["read", "write", "update"]

_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_ON_ATTRIBUTE: dict[str, Manner] = {"LOAD_ATTR": "read", "STORE_ATTR": "write", "DUP_TOP": "update", "COPY": "update"}
_ON_ELEMENT: dict[str, Manner] = {"BINARY_SUBSCR": "read", "STORE_SUBSCR": "write", "DUP_TOP_TWO": "update", "COPY": "update"}


@dataclass(frozen=True)
class Mention:
    """`path` is the name and then the keys, with `...` for one that is computed."""

    place: int
    manner: Manner
    path: tuple[object, ...]

    def may_be(self, path: tuple[object, ...]) -> bool:
        return len(path) == len(self.path) and all(mine in (..., theirs) for mine, theirs in zip(self.path, path, strict=True))


def _key(steps: list[Step]) -> object:
    key = steps[0].argument if len(steps) == 1 and steps[0].op in _CONSTANTS else ...
    return ... if isinstance(key, int) and key < 0 else key


def part_of(steps: list[Step], place: int) -> tuple[int, Manner, object] | None:
    """Where and how the code goes on to a part of what the step at `place` has pushed, and the part's key."""
    manner = _ON_ATTRIBUTE.get(steps[place + 1].op)
    if manner and steps[named := place + 1 + (manner == "update")].op.endswith("_ATTR"):
        return named, manner, steps[named].argument
    above = 0
    for at in range(place + 1, len(steps)):
        if above == 1 and steps[at].op in _ON_ELEMENT:
            return at, _ON_ELEMENT[steps[at].op], _key(steps[place + 1 : at])
        above += steps[at].growth
        if above < 1:
            break
    return None


def _mention_from(steps: list[Step], start: int) -> Mention:
    mention = Mention(start, "read", (steps[start].argument,))
    while mention.manner == "read" and (part := part_of(steps, mention.place)):
        mention = Mention(part[0], part[1], (*mention.path, part[2]))
    return mention


_mentions: weakref.WeakKeyDictionary[Flow, list[Mention]] = weakref.WeakKeyDictionary()


def mentions_in(flow: Flow) -> list[Mention]:
    if flow not in _mentions:
        found = (_mention_from(flow.steps, place) for place, step in enumerate(flow.steps) if step.use == "read")
        _mentions[flow] = [mention for mention in found if len(mention.path) > 1]
    return _mentions[flow]
