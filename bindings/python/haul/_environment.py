"""What a kernel depends on beside its arguments: the globals and closed-over values that it reads, and its constants."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from types import CellType, FunctionType
from typing import Any

from haul._frameworks import is_a
from haul._reach import CONTENTS, UNBOUND, Global, Held, Snapshot, has_attributes, identity, is_frozen, is_plain, is_record


def _is_all_in_its_parts(thing: object) -> bool:
    is_holder = isinstance(thing, CellType | Global | tuple | list | dict | set | slice) or is_a(thing, "numpy", "ndarray")
    return is_holder or is_record(thing)


def _may_change(held: Held) -> bool:
    thing = held.thing
    if isinstance(thing, tuple | slice):
        return False
    if held.path[-1] == ".__dict__":
        return bool(held.parts.keys() - {"__wrapped__"})
    if is_frozen(thing) and not isinstance(thing, type):
        return False
    may_grow = isinstance(thing, list | dict) or (has_attributes(thing) and not isinstance(thing, type))
    return held.state is not None or may_grow or any(key[:2] != "__" for key in map(str, held.parts))


class Environment:
    """All that some objects can reach. Two with the same `key` give the same kernel.

    It still holds if each of `guards`, a dict or an object with a key or a name and what was there, does, and so does the rest.
    """

    def __init__(self, roots: Iterable[object], words: frozenset[str] = frozenset()) -> None:
        self.roots = list(roots)  # they and the snapshot keep alive each object whose id is in the key
        self.snapshot = Snapshot((((f"#{at}",), root) for at, root in enumerate(self.roots)), words)
        self._places = {key: at for at, key in enumerate(self.snapshot.held)}
        self.key: Hashable = (*map(self._token, self.roots), *map(self._describe, self.snapshot.held.values()))
        self.guards: list[tuple[Any, str, object]] = []
        self.rest: list[Held] = []
        for held in self.snapshot.held.values():
            if isinstance(held.thing, Global):
                self.guards.append((held.thing.namespace, held.thing.name, held.parts[CONTENTS]))
            elif isinstance(held.thing, CellType) and held.parts[CONTENTS] is not UNBOUND:
                self.guards.append((held.thing, "cell_contents", held.parts[CONTENTS]))
            elif isinstance(held.thing, FunctionType):
                names = ("__code__", "__defaults__", "__kwdefaults__")  # no variant depends on a default that is not there
                self.guards += [(held.thing, name, part) for name in names if (part := getattr(held.thing, name))]
            elif held.path[-1] == ".__kwdefaults__":
                self.guards += [(held.thing, name, part) for name, part in held.parts.items()]
            elif _may_change(held):
                self.rest.append(held)

    def _token(self, thing: object) -> Hashable:
        if is_plain(thing):
            return type(thing), thing if isinstance(thing, int | str) else repr(thing)
        return self._places.get(identity(thing), (id(thing),))

    def _describe(self, held: Held) -> Hashable:
        thing = held.thing
        own = thing.__code__ if isinstance(thing, FunctionType) else type(thing) if _is_all_in_its_parts(thing) else id(thing)
        parts = ((self._token(key), self._token(part)) for key, part in (*held.parts.items(), *held.links))
        return own, held.state, *parts

    def beyond(self, narrow: Environment) -> Environment:
        """What it has more of the objects that `narrow` has too, since its code names more attributes."""
        more = []
        for key, old in narrow.snapshot.held.items():
            new, known = self.snapshot.held.get(key, old), {*old.parts, *(name for name, _ in old.links)}
            more += [(old.path, name, part) for name, part in (*new.parts.items(), *new.links) if name not in known]
        return Environment([tuple(more)], self.snapshot.words)

    def rest_holds(self) -> bool:
        return not any(map(self.snapshot.has_changed, self.rest))

    def holds(self) -> bool:
        for holder, key, expected in self.guards:
            try:
                if (holder.get(key, UNBOUND) if type(holder) is dict else getattr(holder, key)) is not expected:
                    return False
            except ValueError:  # a cell that has been emptied
                return False
        return self.rest_holds()
