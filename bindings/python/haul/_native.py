"""The C library, and the few conventions of calling it. cffi releases the GIL for every call."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from haul._declarations import ffi as ffi
from haul.errors import ArgumentError, Error, error_class

Pointer: TypeAlias = Any
Record = TypeVar("Record")

lib: Any = ffi.dlopen(str(Path(__file__).with_name("libhaul.so")))
NULL: Pointer = ffi.NULL


def encode(string: str) -> bytes:
    if "\0" in string:
        raise ArgumentError(f"{string!r} holds a zero character")
    return string.encode(errors="surrogateescape")


def decode(string: Pointer) -> str:
    return str(ffi.string(string).decode(errors="surrogateescape")) if string else ""


def error_of(diag: Pointer) -> Error:
    kind = error_class(lib.haul_diag_status(diag))
    return kind(decode(lib.haul_diag_text(diag)), decode(lib.haul_diag_file(diag)), lib.haul_diag_line(diag))


def call(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function that ends in `out_diag`, and raises its failure."""
    diag = ffi.new("haul_diag **")
    if function(*arguments, diag) != lib.HAUL_OK:
        error = error_of(diag[0])
        lib.haul_diag_destroy(diag[0])
        raise error


def fetch(c_type: str, function: Callable[..., int], *arguments: object) -> Any:  # noqa: ANN401
    """The same for a function with one result of `c_type` before that, which it returns."""
    result = ffi.new(f"{c_type} *")
    call(function, *arguments, result)
    return result[0]


def own(owner: object, handle: Pointer, destroy: Callable[[Pointer], object], *parents: object) -> Pointer:
    """Destroys the handle with its owner, and keeps its parents until then. At exit the drivers may be gone, so nothing is."""
    weakref.finalize(owner, lambda _parents: destroy(handle), parents).atexit = False  # type: ignore[misc]
    return handle


def options(c_type: str, **fields: object) -> Pointer:
    return ffi.new(f"{c_type} *", {"size": ffi.sizeof(c_type), **fields})


def constant(prefix: str, word: str) -> int:
    """HAUL_<prefix><WORD>."""
    value = getattr(lib, f"HAUL_{prefix}{word.upper()}", None)
    if not isinstance(value, int):
        raise ArgumentError(f"{word!r} is not one of the choices here")
    return value


def flags(prefix: str, **chosen: bool) -> int:
    return sum(constant(prefix, word) for word, is_set in chosen.items() if is_set)


def each(getter: Callable[..., Pointer], *owner: Pointer) -> Iterator[Pointer]:
    """What a function gives for 0, 1, and so on, until NULL."""
    for index in count():
        item = getter(*owner, index)
        if not item:
            return
        yield item


def read(record: Callable[..., Record], struct: Pointer, **given: object) -> Record:
    """A dataclass from the struct's fields of the same names, but for those that are given."""
    for name, annotation in record.__annotations__.items():
        if name not in given:
            field = getattr(struct, name)
            given[name] = {"str": decode, "bool": bool, "int": int, "float": float}.get(annotation, tuple)(field)  # type: ignore[operator]
    return record(**given)
