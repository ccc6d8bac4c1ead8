"""The values of `Const` parameters, which the C library knows only by their spellings."""

from __future__ import annotations

import enum
import itertools
from _thread import allocate_lock
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import cached_property

from haul._environment import Environment
from haul._frameworks import is_a
from haul._reach import is_plain
from haul.arrays import plain
from haul.dtypes import find_dtype


def _quoted(text: str, safe: str) -> str:
    if text.isascii() and text.isalnum():
        return text
    from urllib.parse import quote

    return quote(text, safe)


def usual_spelling(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return f"({','.join(map(usual_spelling, value))})"
    if isinstance(value, enum.Enum):
        return _quoted(value.name, "/")
    return _quoted(str(value) if is_plain(value) else getattr(value, "__name__", type(value).__name__), "+") or "''"


def normal(value: object) -> object:
    if is_a(value, "numpy", "int64") or is_a(value, "numpy", "float64"):
        return plain(value)
    return value if isinstance(value, str) or value is bool else find_dtype(value) or value


def is_literal(value: object) -> bool:
    """Whether it has no code and no attributes, and so means the same beside any other constant."""
    value = normal(value)
    return is_plain(value) or (type(value) is tuple and all(map(is_literal, value)))


class Constant:
    """`context` is what the code of its call's constants reads of the kernel's globals, beyond what the kernel's own does."""

    def __init__(self, environment: Environment, context: Environment | None) -> None:
        self.environment, self.context = environment, context
        if not is_literal(environment.roots[0]):
            _ = self.digest  # now, since the value may change

    @cached_property
    def digest(self) -> str | None:
        """It is for a pack, and is None if the value has none."""
        from haul._contents import OpaqueError, digest_of

        with suppress(OpaqueError, RecursionError):
            return digest_of(self.environment.roots[0], self.environment.snapshot)
        return None

    def is_value(self, value: object) -> bool:
        return Environment([normal(value)], self.environment.snapshot.words).key == self.environment.key

    def holds_in(self, kernel: Environment) -> bool:
        """Whether its variants are for the present values of the kernel's globals."""
        return not self.context or Environment(kernel.roots, self.context.snapshot.words).beyond(kernel).key == self.context.key


class Constants:
    """Two values that would be spelled alike get numbers, as in `relu#2`."""

    def __init__(self) -> None:
        self._spellings: dict[Hashable, str] = {}
        self._of_integers: dict[int, str] = {}
        self._lock = allocate_lock()
        self.values: dict[str, object] = {}
        self.known: dict[str, Constant] = {}

    def spell_all(self, given: Mapping[str, object], kernel: Environment) -> tuple[dict[str, str], list[Environment]]:
        """Also gives what the spellings depend on. Any of the functions may read any of the objects, so they go together."""
        objects = {name: normal(value) for name, value in given.items() if not is_literal(value)}
        whole = Environment([*kernel.roots, *objects.values()], kernel.snapshot.words) if objects else None
        context = whole.beyond(kernel) if whole else None
        spellings = {name: self._spell(value, context if name in objects else None) for name, value in given.items()}
        return spellings, [whole or kernel]

    def _spell(self, value: object, context: Environment | None) -> str:
        if type(value) is int and value in self._of_integers:
            return self._of_integers[value]
        value, words = normal(value), context.snapshot.words if context else frozenset()
        environment = Environment([value], words)
        key = environment.key, words, context.key if context else None
        with self._lock:
            if key not in self._spellings:
                usual = usual_spelling(value)
                numbered = itertools.chain([usual], (f"{usual}#{number}" for number in itertools.count(2)))
                self._spellings[key] = next(each for each in numbered if each not in self.values)
                self.known[self._spellings[key]] = Constant(environment, context)
            spelling = self._spellings[key]
            self.values[spelling] = value
        if type(value) is int:
            self._of_integers[value] = spelling
        return spelling
