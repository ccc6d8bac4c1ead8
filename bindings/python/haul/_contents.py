"""A digest of all that a constant holds, by which another process can tell it from any other."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import inspect
import sys
from collections import OrderedDict
from collections.abc import Hashable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from haul._frameworks import is_a, is_torch
from haul._reach import UNBOUND, Global, Held, Snapshot, identity, is_library, is_plain, is_record
from haul.dtypes import find_dtype

_CONTAINERS = (tuple, list, dict, OrderedDict, set, slice, CellType, Global)
_WRAPPERS = (MethodType, staticmethod, classmethod, property, functools.partial, functools.cached_property)
_GENERATED = {f"__{name}__" for name in ("init", "repr", "eq", "hash", "lt", "le", "gt", "ge", "setattr", "delattr")}
_MANNERS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR


class OpaqueError(Exception):
    """Its argument is the type of something whose state haul cannot see."""


def _library_name(thing: object) -> str | None:
    if isinstance(thing, ModuleType):
        return thing.__name__ if is_library(thing.__name__) else None
    module = getattr(thing, "__module__", None) or type(thing).__module__
    if not callable(thing) or not is_library(module) or module not in sys.modules:
        return None
    return next((f"{module}.{name}" for name, each in vars(sys.modules[module]).items() if each is thing), None)


def _is_machinery(owner: type, name: str, part: object) -> bool:
    """What Python adds to a class for its fields. It differs between versions, and tells no two values apart."""
    if isinstance(part, FunctionType):
        is_generated = dataclasses.is_dataclass(owner) and inspect.unwrap(part).__code__.co_filename == "<string>"
        return (is_generated and name in _GENERATED) or (name[0] == "_" and is_library(part.__globals__.get("__name__")))
    return type(part).__name__ in ("member_descriptor", "_tuplegetter", "_abc_data")


class _Describer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._held = snapshot.held
        self._seen: dict[Hashable, int] = {}

    def _code(self, code: CodeType) -> object:
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        takes = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _MANNERS
        literals = [
            self._code(each) if isinstance(each, CodeType) else ascii(each)
            for each in code.co_consts
            if type(each) is not frozenset
        ]
        sets = [(at, self.describe(each)) for at, each in enumerate(code.co_consts) if type(each) is frozenset]
        return sys.implementation.cache_tag, code.co_code, getattr(code, "co_exceptiontable", b""), names, takes, literals, sets

    def _own(self, held: Held) -> object:
        """What is not in its parts or its links."""
        thing = held.thing
        if isinstance(thing, FunctionType) and not is_library(thing.__globals__.get("__name__")):
            return self._code(thing.__code__)
        if is_torch(thing) or (is_a(thing, "numpy", "ndarray") and thing.dtype.kind in "biufc"):
            return held.state
        if type(thing) is set:
            return self.describe(held.state)
        if isinstance(thing, tuple) and hasattr(thing, "_fields"):
            return thing._fields
        is_open = type(thing) in (*_CONTAINERS, *_WRAPPERS) or isinstance(thing, type | ModuleType) or is_record(thing)
        if not is_open and not getattr(type(thing), "_is_inlined", False):
            raise OpaqueError(type(thing).__name__)
        return None

    def describe(self, thing: Any) -> object:  # noqa: ANN401
        kind = type(thing).__name__
        if isinstance(thing, enum.Enum):
            return kind, thing.name, ascii(thing.value)
        if isinstance(thing, frozenset):
            return kind, sorted(ascii(self.describe(each)) for each in thing)
        if is_a(thing, "numpy", "generic"):
            return thing.dtype.name, thing.tobytes()
        if is_plain(thing) or thing is UNBOUND or thing is ...:
            return kind, ascii(thing)
        if name := find_dtype(thing) or _library_name(thing):
            return kind, str(name)
        if identity(thing) in self._seen:
            return self._seen[identity(thing)]
        if not (held := self._held.get(identity(thing))):
            if type(thing) is not tuple:
                raise OpaqueError(kind)
            return kind, None, [(self.describe(at), self.describe(each)) for at, each in enumerate(thing)], []
        if not isinstance(thing, tuple):  # Python shares equal tuples as it likes
            self._seen[identity(thing)] = len(self._seen)
        parts = [each for each in held.parts.items() if not (isinstance(thing, type) and _is_machinery(thing, *each))]
        inner = [(self.describe(key), self.describe(part)) for key, part in parts]
        return kind, self._own(held), inner, [(step, self.describe(part)) for step, part in held.links]


def digest_of(value: object, snapshot: Snapshot) -> str:
    """`snapshot` has just been taken from the value. Raises `OpaqueError`."""
    return hashlib.blake2b(ascii(_Describer(snapshot).describe(value)).encode(), digest_size=16).hexdigest()
