"""The builder's calls of code that is not inlined Python: include/haul/function.h."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from haul._declaring import Declaring
from haul._native import encode, ffi, lib
from haul.dtypes import DTypeLike, as_dtype
from haul.errors import ArgumentError
from haul.values import Operand, Value
from haul.views import Memory, Place, View

_MOST_RESULTS = 256


class Linking(Declaring):
    def call_text(self, text: str, name: str, *arguments: Operand | Memory, results: int = 1, file: str = "<text>") -> list[Any]:
        """Calls a function of .haul text, and returns its results in a list. Imports need the text's path as `file`."""
        emit, source = self._emit, text.encode(errors="surrogateescape")
        if not 0 <= results <= _MOST_RESULTS:
            raise ArgumentError(f"a function has 0 to {_MOST_RESULTS} results, not {results}")
        given = ffi.new("haul_value *[]", results)
        emit(
            "call_text", source, len(source), encode(file), encode(name), emit.operands(arguments), len(arguments), given, results
        )
        kinds = {lib.HAUL_VIEW: View, lib.HAUL_PLACE: Place}
        return [kinds.get(lib.haul_value_type(handle), Value)(emit, handle) for handle in given]

    def link(self, code: bytes | str | os.PathLike[str], name: str = "<code>") -> None:
        """Adds LLVM bitcode, LLVM's text or PTX, for `call_linked`. It takes the bytes themselves, or a file's path."""
        if not isinstance(code, bytes):
            with open(name := os.fspath(code), "rb") as file:
                code = file.read()
        self._emit("link", encode(name), code, len(code))

    def call_linked(self, function: str, result: DTypeLike | None, *arguments: Operand | Place) -> Value | None:
        """Calls a function of the linked code. A place is passed as a pointer, and with tiles it is applied to each element."""
        code = as_dtype(result).code if result is not None else lib.HAUL_VOID
        value = self._value("call_linked", encode(function), code, self._emit.operands(arguments), len(arguments))
        return None if result is None else value

    def noinline(self, function: Callable[..., Any], *arguments: object) -> Any:  # noqa: ANN401
        """Returns `function(*arguments)`, whose code stays a call on the GPU. It gives a value, a tuple of values or None."""
        emit = self._emit
        passed = [place for place, each in enumerate(arguments) if isinstance(each, Value)]
        handles = ffi.new("haul_value *[]", emit.operands(arguments[place] for place in passed))
        name = getattr(function, "__name__", "")
        emit("begin_noinline_function", encode(name if name.isascii() and name.isidentifier() else "f"), handles, len(passed))
        inside = dict(zip(passed, (Value(emit, handle) for handle in handles), strict=True))
        given = emit.callee(function)(*(inside.get(place, each) for place, each in enumerate(arguments)))
        results = given if isinstance(given, tuple) else () if given is None else (given,)
        emit("return_values", emit.operands(results), len(results))
        outside = ffi.new("haul_value *[]", len(results))
        emit("end_function", outside, len(results))
        values = tuple(Value(emit, handle) for handle in outside)
        return values if isinstance(given, tuple) else values[0] if values else None
