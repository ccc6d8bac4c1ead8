"""`for` and `while`.

A loop that Python can run is unrolled, for as long as that stays small and the kernel decides none of its jumps. Otherwise the
draft goes back to its start, and builds a loop of the kernel. It tries that loop's body again until no variable has to be added
or widened, as when a sum begins as 0 and goes on as a tile.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NoReturn

from haul._blocks import For
from haul._emitter import caller, refusal_at
from haul._tracing.flow import Body, Unreachable, check_way, in_scope, jump, pass_on_breaks, run, skip_after
from haul._tracing.joins import Join
from haul._tracing.trace import Mark, Scope, Trace
from haul.dtypes import i64
from haul.errors import LimitError
from haul.functions import ceil_div
from haul.values import Value

_FEW_TRIPS = 4  # are always unrolled
_MOST_CALLS = 512  # of the builder, for a loop that is unrolled
_MOST_CALLS_IN_A_PIPELINE = 8192  # which cannot fetch ahead for an inner loop
_MOST_TRIPS = 1024  # of a loop that is unrolled because it cannot be built otherwise
_MOST_ATTEMPTS = 64


class Range:
    """A range that the kernel runs. `options` are those of `Builder.range`, and `item` makes each item from the counter."""

    def __init__(
        self,
        start: object,
        stop: object,
        step: object,
        options: dict[str, Any] | None = None,
        item: Callable[[Value], object] = lambda counter: counter,
    ) -> None:
        self.start: Any = start
        self.stop: Any = stop
        self.step: Any = step
        self.options, self.item = options or {}, item

    def _giving(self, item: Callable[[Value], object]) -> Range:
        return Range(self.start, self.stop, self.step, self.options, item)

    def __iter__(self) -> NoReturn:
        raise refusal_at(
            *caller(),
            "the kernel runs this range, so it serves only a `for` statement, in a function whose source Python has kept. "
            "A comprehension, a generator, zip, sum and the like cannot take it",
        )

    def __reversed__(self) -> Range:
        last = self.start + (ceil_div(self.stop - self.start, self.step) - 1) * self.step
        return self._giving(lambda counter: self.item(last - (counter - self.start)))

    def enumerated(self, start: Any = 0) -> Range:  # noqa: ANN401
        return self._giving(lambda counter: (start + (counter - self.start) // self.step, self.item(counter)))


class Loop:
    """`assigned` are the names that the body assigns."""

    def __init__(
        self, trace: Trace, body: FunctionType, otherwise: Body | None, assigned: tuple[str, ...], has_jumps: bool
    ) -> None:
        self._trace, self._body, self._otherwise, self._assigned, self._has_jumps = trace, body, otherwise, assigned, has_jumps
        self._site, self._scope = body.__code__, self._new_scope("loop")
        self._bound: float | None = None  # of the counter, if it is only for its size that the loop is not unrolled

    def _new_scope(self, kind: Any) -> Scope:  # noqa: ANN401
        return Scope(kind, Join(self._trace, self._trace.roots()) if self._has_jumps else None)

    def run(self, trips: Body) -> None:
        in_scope(self._trace, self._scope, lambda: (trips(), self._otherwise and self._otherwise())[1])

    def _trip(self, *item: object) -> None:
        scope = self._new_scope("trip")
        scope.loop = self._scope
        in_scope(self._trace, scope, lambda: self._body(*item))

    def _is_too_large(self, calls: int) -> bool:
        return calls > (_MOST_CALLS_IN_A_PIPELINE if self._trace.pipelines else _MOST_CALLS)

    def _go_back(self, mark: Mark, *, could_unroll: bool) -> None:
        self._trace.rolled |= {self._site} if could_unroll else set()
        self._trace.go_back(mark)

    def over(self, items: Iterable[object]) -> None:
        trace = self._trace
        if isinstance(items, For):
            self._build(items.open_loop)
        elif isinstance(items, Range):
            self._count(items)
        elif isinstance(items, range) and len(items) > 1 and self._site not in trace.hints.unrolled:
            self._over_range(items)
        else:
            for item in items:
                self._trip(item)

    def _over_range(self, items: range) -> None:
        trace, plan = self._trace, self._trace.plan()
        if not plan.needs_region:
            mark, calls = trace.mark() if trace.is_draft else None, trace.emit.calls
            for done, item in enumerate(items):
                is_large = len(items) > _FEW_TRIPS and self._is_too_large((trace.emit.calls - calls) * len(items) // max(done, 1))
                if mark and (self._scope.guards or is_large):
                    if not self._scope.guards and len(items) <= _MOST_TRIPS:
                        self._bound = float(max(abs(items.start), abs(items.stop)))
                    self._go_back(mark, could_unroll=len(items) <= _MOST_TRIPS)
                    plan.needs_region = True
                    break
                self._trip(item)
        if plan.needs_region:
            self._count(Range(trace.builder.constant(items.start, i64), items.stop, items.step))

    def _count(self, items: Range) -> None:
        options = {"name": next((name for name in self._assigned if name.isascii()), "i"), **items.options}
        loop = self._trace.builder.range(items.start, items.stop, items.step, **options)
        assert isinstance(loop, For)
        is_pipelined = options.get("stages") is not None
        self._trace.pipelines += is_pipelined
        try:
            self._build(lambda: items.item(loop.open_loop()))
        finally:
            self._trace.pipelines -= is_pipelined

    def while_(self, test: Body | None) -> None:
        trace, plan = self._trace, self._trace.plan()
        if not plan.needs_region:
            mark, calls, jumps = trace.mark(), trace.emit.calls, trace.jumps
            must_unroll = self._site in trace.hints.unrolled
            for done in itertools.count():
                goes_on = test() if test else True
                if goes_on is False:
                    return
                is_long = done > _MOST_TRIPS and trace.emit.calls > calls
                if is_long and must_unroll:
                    raise LimitError(f"a loop that has to be unrolled may have at most {_MOST_TRIPS} trips")
                if goes_on is not True or is_long or (trace.jumps > jumps and not must_unroll):
                    self._go_back(mark, could_unroll=goes_on is True and bool(test) and not is_long)
                    break
                self._trip()
        plan.needs_region = True
        self._build(lambda: trace.emit.raw("loop"), test or (lambda: True))

    def _leave_unless(self, condition: object, exit: Join) -> None:
        emit = self._trace.emit
        if condition is not True:
            emit.raw("if", emit.operand(~condition if isinstance(condition, Value) else True))
            exit.arrive()
            emit.raw("break")
            emit.raw("end")

    def _build(self, open_loop: Body, test: Body | None = None) -> None:
        """A `for` ends at its head, so one join serves. A `while` has another for its end, where more may be assigned."""
        trace = self._trace
        trace.emit.effects += 1
        end, head = Join(trace, trace.roots()) if test else None, Join(trace, trace.roots())
        head.is_exact, head.is_head = self._bound is not None, True
        head.arrive()
        try:
            scope = self._settle(head, end, open_loop, test)
            head.check_growth()
        except Exception:
            trace.suspects.append(self._site)
            raise
        pass_on_breaks(trace, scope.escapes)
        if end and not end.edges:
            raise Unreachable
        if end:
            end.merge()
        else:
            head.go_on()
        skip_after(trace, scope.escapes)

    def _settle(self, head: Join, end: Join | None, open_loop: Body, test: Body | None) -> Scope:
        trace = self._trace
        mark = trace.mark() if trace.is_draft else None
        if mark and self._site in trace.hints.widened:
            cells = zip(self._site.co_freevars, self._body.__closure__ or (), strict=True)
            head.arrive_with_unknown([cell for name, cell in cells if name in self._assigned])
            head.compare()

        def trip() -> None:
            if test and end:
                self._leave_unless(test(), end)
            self._body(*([] if test else [item]))

        for _ in range(_MOST_ATTEMPTS):
            item = open_loop()
            if isinstance(item, Value):
                item._bound = self._bound
            head.go_on()
            scope = Scope("body", head, self._scope, None if self._otherwise else end or head)
            if run(trace, scope, trip)[0]:
                head.arrive()
            trace.emit.raw("end")
            if not head.compare() or not mark:
                return scope
            trace.go_back(mark)
            if end:
                end.edges.clear()
        trace.emit.refuse_here("each trip of this loop changes the type or the shape of a variable")


def innermost_trip(trace: Trace) -> Scope:
    return next(scope for scope in reversed(trace.scopes) if scope.loop)


def break_(trace: Trace) -> NoReturn:
    scope = innermost_trip(trace)
    if not scope.exit:
        assert scope.loop
        jump(trace, scope.loop)
    check_way(trace, scope)
    scope.exit.arrive()
    trace.emit.raw("break")
    raise Unreachable
