"""The kernel's branches and loops as Python's `with` and `for`. Each refuses a body that would not mean what it says."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, NoReturn, TypeVar

from haul._emitter import Emitter, caller, refusal_at, user_frames
from haul.errors import ArgumentError, KernelError

if TYPE_CHECKING:
    from haul._assignments import Watch

Result = TypeVar("Result")

_IS_GENERATOR = 0x20  # inspect.CO_GENERATOR
_JUMPS = (
    "Python's return, continue and break act while the kernel is built; for the kernel to jump, call b.return_(), b.continue_() "
    "or b.break_()"
)


def _enclosing_frames() -> Iterator[FrameType]:
    """The caller's, and for a generator or context manager of the user's own, the frame whose statement drives that."""
    for frame in user_frames():
        yield frame
        if not frame.f_code.co_flags & _IS_GENERATOR and frame.f_code.co_name not in ("__enter__", "__next__"):
            return


def _is_calling() -> bool:
    """Whether the user's code came here through a call, and not from a `for`."""
    from haul._bytecode import flow_of

    frame = next(user_frames())
    flow = flow_of(frame.f_code)
    return flow.is_call(flow.place_of(frame))


class Block:
    """`spelling` names it in messages."""

    def __init__(self, emit: Emitter, spelling: str, *, is_loop: bool) -> None:
        self._emit, self._spelling, self._is_loop = emit, spelling, is_loop
        self._where = caller()
        self._unfinished = self._refusal(f"this `{spelling}` was left before its end. {_JUMPS}")
        self._watches: list[Watch] = []
        self._opened = 0
        self._leave: Callable[[], None] | None = None
        self._outer_has_break = False

    def _refusal(self, text: str) -> KernelError:
        return refusal_at(*self._where, text)

    def _jump(self, file: str, line: int) -> KernelError:
        return refusal_at(file, line, f"every thread would take this jump out of `{self._spelling}`. {_JUMPS}")

    def _begin(self, open_in_c: Callable[[], Result]) -> Result:
        from haul._assignments import Watch

        self._emit.open_blocks.append(self._unfinished)
        try:
            result = open_in_c()
        except BaseException:
            self._emit.open_blocks.pop()
            raise
        self._opened = self._emit.calls
        if self._is_loop:
            self._outer_has_break, self._emit.has_break = self._emit.has_break, False
        self._leave = self._emit.enter_block(self._spelling, is_loop=self._is_loop)
        self._watches = [Watch(frame, self._opened) for frame in _enclosing_frames()]
        for watch in () if self._leave else self._watches:
            watch.look()
        return result

    def _finish(self) -> None:
        """Before the call that ends it."""
        emit, watches, self._watches = self._emit, self._watches, []
        emit.settle()
        if (innermost := emit.open_blocks.pop()) is not self._unfinished:
            emit.refuse(innermost)
        running = [watch for watch in watches if watch.frame in user_frames()]
        in_loop = emit.while_loops > 0 and emit.calls > self._opened
        for watch in running:
            if line := watch.flow.line_of_jump(watch.flow.place_of(watch.frame), in_loop=in_loop):
                emit.refuse(self._jump(watch.frame.f_code.co_filename, line))
        if self._leave:
            self._leave()
        for watch in () if self._leave else running:
            for refusal in watch.refusals(is_loop=self._is_loop):
                emit.refuse(refusal)
            for refusal in watch.reachable.refusals(emit, is_loop=self._is_loop):
                emit.refuse(refusal)
        if self._is_loop:
            emit.has_break = self._outer_has_break


class With(Block):
    def __init__(self, emit: Emitter, call: str, *, is_loop: bool = False) -> None:
        super().__init__(emit, f"with b.{call}", is_loop=is_loop)
        self._misuse = self._refusal(f"b.{call} does nothing by itself; write `with b.{call}:`")
        emit.unentered_blocks.add(self._misuse)

    def __bool__(self) -> NoReturn:
        self._emit.refuse(self._misuse)

    def __del__(self) -> None:
        if self._misuse in self._emit.unentered_blocks:
            self._emit.refuse_next_call(self._misuse)

    def __enter__(self) -> None:
        self._emit.unentered_blocks.discard(self._misuse)
        self._begin(self._open)

    def __exit__(self, kind: type[BaseException] | None, *_exception: object) -> None:
        if kind is None:
            self._finish()
            self._close()
        else:
            self._watches = []
            self._emit.refuse_next_call(self._refusal(f"this `{self._spelling}` was left before its end, by {kind.__name__}"))

    def _open(self) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        self._emit("end")

    def _refusal_if_empty(self) -> KernelError | None:
        is_empty = self._emit.calls == self._opened
        return self._refusal(f"the body of this `{self._spelling}` adds nothing to the kernel. {_JUMPS}") if is_empty else None


class If(With):
    def __init__(self, emit: Emitter, condition: object) -> None:
        super().__init__(emit, "if_(...)")
        self._condition = condition

    def _open(self) -> None:
        self._emit("if", self._emit.operand(self._condition))

    def _close(self) -> None:
        self._emit.awaits_else, self._emit.refusal_without_else = True, self._refusal_if_empty()


class Else(With):
    def __init__(self, emit: Emitter) -> None:
        super().__init__(emit, "else_()")

    def _open(self) -> None:
        if not self._emit.awaits_else:
            raise ArgumentError("`with b.else_()` must come straight after a `with b.if_(...)` block")
        self._emit.awaits_else = False
        self._emit("else")

    def _close(self) -> None:
        if refusal := self._refusal_if_empty():
            self._emit.refuse(refusal)
        super()._close()


class Role(With):
    def __init__(self, emit: Emitter, first_warp: int, warps: int) -> None:
        super().__init__(emit, "role(...)")
        self._warps = first_warp, warps

    def _open(self) -> None:
        self._emit("role", *self._warps)


class Loop(With):
    def __init__(self, emit: Emitter) -> None:
        super().__init__(emit, "loop()", is_loop=True)

    def _open(self) -> None:
        self._emit("loop")
        self._emit.while_loops += 1

    def _close(self) -> None:
        self._emit.while_loops -= 1
        super()._close()


class For(Block, Iterator[Result]):
    """Gives one item, between the loop's opening and its end. Like Python's range, it can serve more than one `for`."""

    def __init__(self, emit: Emitter, call: str, open_loop: Callable[[], Result]) -> None:
        super().__init__(emit, f"for ... in {call}", is_loop=True)
        self._call, self.open_loop = call, open_loop
        self._is_open = self._is_wrapped = self._is_in_for = False

    def __iter__(self) -> For[Result]:
        loop = For(self._emit, self._call, self.open_loop) if self._is_open else self
        loop._is_wrapped = _is_calling()
        return loop

    def __next__(self) -> Result:
        if self._is_open:
            self._is_open = False
            self._check_statement()
            self._finish()
            self._emit("end")
            raise StopIteration
        self._is_in_for = not _is_calling()
        if self._is_wrapped and self._is_in_for:
            text = f"enumerate, zip and the like would see only one trip of {self._call}; compute with the loop's counter instead"
            self._emit.refuse(self._refusal(text))
        counter = self._begin(self.open_loop)
        self._is_open = True
        return counter

    def _check_statement(self) -> None:
        self._emit.settle()
        for watch in (watch for watch in self._watches if watch.frame in user_frames()):
            place = watch.flow.place_of(watch.frame)
            where = watch.frame.f_code.co_filename, watch.flow.steps[place].line
            if watch.is_collecting():
                text = f"a comprehension, sum and the like would see only one trip of {self._call}; use `for` and a b.var"
                self._emit.refuse(refusal_at(*where, text))
            if self._emit.has_break and watch.flow.has_else(place):
                text = "Python would run this loop's `else` even after the kernel's break; set a b.var before that, and test it"
                self._emit.refuse(refusal_at(*where, text))

    def __del__(self) -> None:
        """A jump out of a `for` drops its iterator at once, so the caller still stands at the jump."""
        if self._is_open:
            is_there = self._is_in_for and self._watches[0].frame is next(user_frames(), None)
            self._emit.refuse_next_call(self._jump(*caller()) if is_there else self._unfinished)
