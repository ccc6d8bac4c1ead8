"""The calls into one C builder: each is given the user's line, and raises at once if it fails."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn

from haul._native import NULL, Pointer, Shared, Unique, encode, error_of, lib
from haul.arrays import dtype_of_scalar, plain
from haul.dtypes import DType, bool_, f64, i64, u32, u64
from haul.errors import ArgumentError, Error, KernelError

# The trace of the `@haul.jit` function that this thread is running.
tracing: ContextVar[Any] = ContextVar("tracing", default=None)


def user_frames() -> Iterator[FrameType]:
    """The calls in progress, innermost first, but for haul's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("haul", "contextlib"):
            yield frame
        frame = frame.f_back


def caller() -> tuple[str, int]:
    frame = next(user_frames(), None)
    return (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("", 0)


def locate(builder: Pointer, where: tuple[str, int] | None = None) -> Pointer:
    file, line = where or caller()
    return lib.haul_builder_locate(builder, encode(file), line)


def refusal_at(file: str, line: int, text: str) -> KernelError:
    return KernelError(f"{file}:{line}: {text}", file, line)


class Emitter(Unique):
    is_tracing = False

    def __init__(self, handle: Pointer) -> None:
        self.handle = handle
        self.calls = 0
        self.changes = 0  # the calls after which a variable may hold something else
        self.pinned: tuple[str, int] | None = None  # a line to give in place of the caller's
        # An `if` whose `with` block has ended stays open until it is clear that no `else` follows.
        self.awaits_else = False
        self.refusal_without_else: KernelError | None = None
        # Each block stands here as the error that it becomes if it stays so.
        self.open_blocks: list[KernelError] = []
        self.unentered_blocks: set[KernelError] = set()
        self.while_loops = 0  # of the open blocks
        self.has_break = False  # whether the innermost loop does
        # Each gives an error once the user's code has gone where it may not add to the kernel.
        self.tripwires: list[Callable[[], KernelError | None]] = []
        # The first error stays, whether it is the C builder's or the package's.
        self._has_failed_in_c = False
        self._refusal: Error | None = None

    def __del__(self, destroy: Callable[[Pointer], None] = lib.haul_builder_destroy) -> None:
        destroy(self.handle)

    def refuse_next_call(self, refusal: Error) -> None:
        if not self._has_failed_in_c:
            self._refusal = self._refusal or refusal

    def refuse(self, refusal: KernelError) -> NoReturn:
        self.refuse_next_call(refusal)
        raise self._refusal or refusal

    def settle(self) -> None:
        if not self.handle:
            raise ArgumentError("this builder has been finished, and its values with it")
        if self._refusal:
            raise self._refusal
        if self.awaits_else:
            self.awaits_else = False
            if self.refusal_without_else:
                self.refuse(self.refusal_without_else)
            lib.haul_end(self.handle)

    def release(self) -> Pointer:
        """Hands the C builder over, for haul_builder_finish."""
        for refusal in (*reversed(self.open_blocks), *sorted(self.unentered_blocks, key=lambda each: each.line)):
            self.refuse_next_call(refusal)
        self.tripwires.clear()
        self.settle()
        handle, self.handle = self.handle, NULL
        return handle

    def __call__(self, name: str, *arguments: object) -> Pointer:
        self.settle()
        for tripwire in self.tripwires:
            if refusal := tripwire():
                self.refuse(refusal)
        self.calls += 1
        self.changes += name in ("set", "for", "for_pipelined", "for_blocks", "loop", "else", "end")
        result = getattr(lib, f"haul_{name}")(locate(self.handle, self.pinned), *arguments)
        diag = lib.haul_builder_error(self.handle)
        if diag:
            self._has_failed_in_c = True
            raise error_of(diag)
        return result

    # A traced function's emitter does more in these.

    def promote(self, name: str, operands: Sequence[Any]) -> Sequence[Any]:
        """The operands that a lanewise op gets."""
        return operands

    def as_real(self, operand: Any) -> Any:  # noqa: ANN401
        """What `/` divides."""
        return operand

    def stored(self, value: Any, dtype: DType) -> Any:  # noqa: ANN401
        """What goes to an element."""
        return value

    def observe(self, value: Any, name: str, operands: Sequence[object]) -> None:  # noqa: ANN401
        """Hears how a value was made, or with "show", of a use that would tell it from Python's number."""

    def callee(self, function: Any) -> Any:  # noqa: ANN401
        """What to call for a function of the user's."""
        return function

    def enter_block(self, spelling: str, *, is_loop: bool) -> Callable[[], None] | None:
        """Something to call at a block's end that takes care of its assignments."""
        return None

    def constant(self, number: float, dtype: DType) -> Pointer:
        number = plain(number)
        if dtype == bool_ and isinstance(number, bool):
            return self("bool", number)
        if dtype.is_float:
            return self("float", dtype.code, number)
        highest = 2**64 if dtype.scalar == u64 else 2**63
        if not isinstance(number, int) or not -(2**63) <= number < highest:
            raise ArgumentError(f"{number} is not a value of {dtype}")
        return self("int", dtype.code, number - 2**64 if number >= 2**63 else number)

    def operand(self, value: object, like: DType | None = None) -> Pointer:
        """A value's handle, or a literal for a Python number.

        C has no literal for an integer beyond an i32, so `like`, the type that it will meet, chooses what stands in for one.
        """
        if value is None:
            return NULL
        if isinstance(value, Node):
            if value._emit is not self:
                raise ArgumentError("this value belongs to another builder")
            return value._handle
        # np.arange and np.sqrt give these two types unasked, so they say no more than Python's int and float do.
        if (dtype := dtype_of_scalar(value)) and dtype not in (i64, f64):
            return self.constant(plain(value), dtype)
        value = plain(value)
        if isinstance(value, bool):
            return self("bool", value)
        if hasattr(value, "__index__"):
            number = value.__index__()
            if -(2**31) <= number < 2**31:
                return self("i32", number)
            if not (like and like.is_float):
                return self.constant(
                    number, like.scalar if like and like.scalar in (u32, u64) else i64 if number < 2**63 else u64
                )
        if hasattr(value, "__float__"):
            return self("number", value.__float__())
        raise TypeError(f"a kernel cannot use a {type(value).__name__} as a value")

    def operands(self, values: Iterable[object]) -> list[Pointer]:
        return [self.operand(value) for value in values]


class Node(Shared):
    """Anything that a builder returns."""

    _instead = "pickle the finished kernel"

    def __init__(self, emit: Emitter, handle: Pointer) -> None:
        self._emit, self._pointer = emit, handle
        # When it was made and last used, as counts of the builder's calls, and why it may be used no more.
        self._made, self._used = emit.calls, 0
        self._refusal: KernelError | None = None
        self._block = emit.open_blocks[-1] if emit.open_blocks else None

    def _is_in_scope(self) -> bool:
        return self._block is None or self._block in self._emit.open_blocks

    def _use(self) -> Pointer:
        self._emit.settle()
        if self._refusal:
            self._emit.refuse(self._refusal)
        self._used = self._emit.calls
        return self._pointer

    @property
    def _handle(self) -> Pointer:
        return self._use()
