"""The C library, and the few conventions of calling it. cffi releases the GIL for every call."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from haul._declarations import ffi as ffi
from haul._frameworks import untraced
from haul.errors import ArgumentError, Error, error_class

TYPE_CHECKING = False  # see programs.py
if TYPE_CHECKING:
    from typing import Any, TypeAlias, TypeVar

    Pointer: TypeAlias = Any
    Record = TypeVar("Record")
else:
    Pointer = object

_library = ffi.dlopen(os.path.join(os.path.dirname(__file__), "libhaul.so"))


class _Library:
    """Looks each name up on first use. cffi's own object passes for a module and is none, which crashes torch.compile."""

    @untraced
    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, found := getattr(_library, name))
        return found

    def __dir__(self) -> list[str]:
        return dir(_library)


lib: Any = _Library()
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


def take_error(diag: Pointer) -> Error:
    error = error_of(diag)
    lib.haul_diag_destroy(diag)
    return error


def call(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function that ends in `out_diag`, and raises its failure."""
    diag = ffi.new("haul_diag **")
    if function(*arguments, diag) != lib.HAUL_OK:
        raise take_error(diag[0])


def fetch(c_type: str, function: Callable[..., int], *arguments: object) -> Any:  # noqa: ANN401
    """The same for a function with one result of `c_type` before that, which it returns."""
    result = ffi.new(f"{c_type} *")
    call(function, *arguments, result)
    return result[0]


class Unique:
    """Holds a C handle, which a second Python object would outlive. So it refuses to be copied or pickled."""

    _instead = "make another"

    def __reduce__(self) -> tuple[object, ...]:
        raise self._cannot_be("pickled")

    def __copy__(self) -> Unique:
        raise self._cannot_be("copied")

    def __deepcopy__(self, memo: object) -> Unique:
        return self.__copy__()

    def _cannot_be(self, verb: str) -> TypeError:
        return TypeError(f"a haul.{type(self).__name__} cannot be {verb}; {self._instead}")


class Shared(Unique):
    """One that serves as its own copy."""

    def __copy__(self) -> Unique:
        return self


def finalizer(owner: object, handle: Pointer, destroy: Callable[[Pointer], object], *parents: object) -> Callable[[], object]:
    """Destroys the handle when it is first called, or else with the owner, and keeps the handle's parents until then."""
    finalize = weakref.finalize(owner, lambda _parents: destroy(handle), parents)
    finalize.atexit = False  # type: ignore[misc]  # by then the drivers may be gone
    return finalize


def own(owner: Unique, handle: Pointer, destroy: Callable[[Pointer], object], *parents: object) -> Pointer:
    """The handle, which now lasts as long as its owner."""
    finalizer(owner, handle, destroy, *parents)
    return handle


def options(c_type: str, **fields: object) -> Pointer:
    return ffi.new(f"{c_type} *", {"size": ffi.sizeof(c_type), **fields})


def constant(prefix: str, word: str) -> int:
    """HAUL_<prefix><WORD>. A word of the user's goes through `choice`."""
    return int(getattr(lib, f"HAUL_{prefix}{word.upper().replace('-', '_')}"))


def _words(literal: object) -> tuple[object, ...]:
    return getattr(literal, "__args__", ())


def listed(literal: object) -> str:
    return ", ".join(map(repr, _words(literal)))


def choice(prefix: str, word: str, literal: object) -> int:
    """The constant for one of the words of a Literal."""
    if word not in _words(literal):
        raise ArgumentError(f"{word!r} is not one of the choices here: {listed(literal)}")
    return constant(prefix, word)


def choices(prefix: str, words: Iterable[str], literal: object) -> set[int]:
    """A lone string is one word."""
    return {choice(prefix, word, literal) for word in ([words] if isinstance(words, str) else words)}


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
