"""One jit of the C library (include/haul/jit.h), and what it holds."""

from __future__ import annotations

from _thread import allocate_lock, get_ident
from collections.abc import Callable
from types import TracebackType
from typing import Any

from haul._emitter import user_frames
from haul._native import Pointer, Unique, call, decode, each, ffi, lib, own
from haul.errors import Error, UnfitError, status_of
from haul.programs import Program


class SlowPathWarning(UserWarning):
    """A variant misses a faster way, as for rows that are not aligned. Each variant warns once, at the kernel's line."""


def _without_tracing(error: BaseException) -> BaseException:
    """A refusal's traceback shows the user's own statements, and not the tracer's between them."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    for earlier in reversed(entries):
        if not earlier.tb_frame.f_globals.get("__name__", "").startswith("haul._tracing") or not isinstance(error, Error):
            entry = TracebackType(entry, earlier.tb_frame, earlier.tb_lasti, earlier.tb_lineno)
    return error.with_traceback(entry)


def read_defines(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in text.split())}


class Variant(Program):
    """The program that a kernel has for some calls.

    `constants` and `setting` spell the values that the calls gave and that the tuner chose. `facts` says what it assumes.
    """

    def __init__(self, struct: Pointer, owner: object) -> None:
        self._describe(struct.program)
        self._owner = owner
        self.constants, self.setting = read_defines(decode(struct.constants)), read_defines(decode(struct.setting))
        self.facts = decode(struct.facts)


class Variants(Unique):
    """Python's exceptions cannot pass through C, so one from a callback waits until the call that ran it has returned."""

    def __init__(self) -> None:
        self.handle: Pointer = None
        self.prints = False
        self._callbacks: list[Pointer] = []
        self._raised: dict[int, list[BaseException]] = {}  # by thread
        self._seen = 0
        self._seeing = allocate_lock()

    def adopt(self, handle: Pointer, *parents: object) -> None:
        self.handle = own(self, handle, lib.haul_jit_destroy, *parents)

    def callback(self, c_type: str, function: Callable[..., None]) -> Pointer:
        raised = self._raised

        def guarded(_context: Pointer, *arguments: Pointer) -> int:
            errors = raised.setdefault(get_ident(), [])
            if all(isinstance(error, UnfitError) for error in errors):
                try:
                    function(*arguments)
                    return int(lib.HAUL_OK)
                except BaseException as error:
                    errors.append(_without_tracing(error))
            return status_of(errors[-1])

        self._callbacks.append(ffi.callback(c_type, guarded, lib.HAUL_ERROR_INTERNAL))
        return self._callbacks[-1]

    def take_error(self, failure: Error | None = None) -> BaseException | None:
        """A candidate that does not fit is an error only if the call failed for that."""
        errors = self._raised.pop(get_ident(), [])
        fatal = (error for error in errors if not isinstance(error, UnfitError))
        return next(fatal, None) or next((error for error in errors if type(error) is type(failure)), failure)

    def run(self, function: Callable[..., int], *arguments: object) -> None:
        failure = None
        try:
            call(function, self.handle, *arguments)
        except Error as error:
            failure = error
        if raised := self.take_error(failure):
            raise raised
        self._warn()

    def fetch(self, c_type: str, function: Callable[..., int], *arguments: object) -> Any:  # noqa: ANN401
        result = ffi.new(f"{c_type} *")
        self.run(function, *arguments, result)
        return result[0]

    def all(self) -> list[Variant]:
        return [Variant(struct, self) for struct in each(lib.haul_jit_variant, self.handle)]

    def silence(self) -> None:
        self._seen = len(self.all())

    def _warn(self) -> None:
        """Of the variants that a call makes, it uses the last."""
        newest = None
        with self._seeing:
            while struct := lib.haul_jit_variant(self.handle, self._seen):
                newest, self._seen = struct, self._seen + 1
        if newest and any(note.slow for note in each(lib.haul_program_note, newest.program)):
            import warnings

            variant = Variant(newest, self)
            notes = [note for note in variant.notes if note.slow]
            lines = "".join(f"\n  {note.file}:{note.line}: {note.message}" for note in notes)
            text = f"{variant.name} takes a slow path on {variant.target.name}:{lines}\nThis variant is for {variant.facts}"
            frame = next(user_frames(), None)
            module = frame.f_globals.get("__name__") if frame else None
            warnings.warn_explicit(text, SlowPathWarning, notes[0].file, notes[0].line, module or "haul")
