"""Branches, calls and jumps.

A jump that Python can decide is an exception, which its target catches. One that the kernel decides ends a path at its target's
join, and becomes the kernel's own `break`, `continue` or `return` where there is one. Otherwise it is a jump forward, as out of a
helper or an unrolled loop, and the code up to its target is skipped: in the `else` of the branch that jumped, or under a flag.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NoReturn, TypeAlias

from haul._emitter import caller, refusal_at
from haul._reach import CONTENTS, UNBOUND, Global, Path, identity, is_same, names_in, parts_of, put, spell
from haul._tracing.forms import Poison, is_one, leaf_of
from haul._tracing.joins import Join
from haul._tracing.trace import Scope, Trace
from haul.dtypes import bool_
from haul.errors import Error, KernelError
from haul.functions import select
from haul.values import Value

Body: TypeAlias = Callable[[], object]


class Signal(BaseException):
    """Carries control past the user's frames."""


class Jump(Signal):
    def __init__(self, target: Scope, value: object) -> None:
        self.target, self.value = target, value


class Unreachable(Signal):
    """No path of the kernel goes on from here."""


def located(error: BaseException, text: str) -> KernelError:
    """At the user's line that the error came from."""
    where, entry = caller(), error.__traceback__
    while entry:
        if entry.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in ("haul", "contextlib"):
            where = entry.tb_frame.f_code.co_filename, entry.tb_lineno
        entry = entry.tb_next
    return refusal_at(*where, text)


def run(trace: Trace, scope: Scope, body: Body) -> tuple[bool, object]:
    """Whether a path reaches the scope's end, and with what result."""
    trace.scopes.append(scope)
    try:
        return True, body()
    except Jump as jump:
        if jump.target is not scope:
            raise
        return True, jump.value
    except Unreachable:
        return False, None
    except Exception as error:
        if not scope.is_conditional:
            raise
        advice = (
            "" if isinstance(error, TypeError | NameError) else ". It stands where the kernel decides; to stop that, use assert"
        )
        refusal = error if isinstance(error, Error) else located(error, f"{type(error).__name__}: {error}{advice}")
        trace.emit.refuse_next_call(refusal)  # in case the function catches it, and goes on
        if refusal is error:
            raise
        raise refusal from error
    finally:
        trace.scopes.pop()


def _inside(trace: Trace, target: Scope) -> list[Scope]:
    return trace.scopes[trace.scopes.index(target) + 1 :]


def _arriving(trace: Trace, escapes: Iterable[Scope]) -> list[Scope]:
    """The targets of those jumps that come by here. The others have left through a loop's `break`."""
    return [each for each in escapes if each in trace.scopes and all(scope.kind != "body" for scope in _inside(trace, each))]


def _any_flag(targets: list[Scope]) -> Value:
    flag, *others = (target.join.flag() for target in targets if target.join)
    for other in others:
        flag |= other
    return flag


def pass_on_breaks(trace: Trace, escapes: Iterable[Scope]) -> None:
    """After a loop, leaves the next one for the jumps that go further."""
    if targets := [each for each in escapes if each in trace.scopes and not _arriving(trace, [each])]:
        trace.emit.raw("if", _any_flag(targets)._handle)
        trace.emit.raw("break")
        trace.emit.raw("end")


def skip_after(trace: Trace, escapes: Iterable[Scope]) -> None:
    """Has the paths that took these jumps skip the rest of the current scope."""
    if targets := _arriving(trace, escapes):
        trace.emit.raw("if", (~_any_flag(targets))._handle)
        trace.scopes[-1].guards += 1


def in_scope(trace: Trace, scope: Scope, body: Body) -> object:
    """Runs a function, a loop or a trip, whose end the kernel may reach by several paths."""
    ends, value = run(trace, scope, body)
    if scope.join and (scope.join.edges or scope.guards):
        if ends:
            scope.join.arrive(value)
        trace.close_guards(scope)
        if ends := bool(scope.join.edges):
            value = scope.join.merge()
            skip_after(trace, scope.escapes)
    if not ends:
        raise Unreachable
    return value


def check_way(trace: Trace, target: Scope, *, is_decided: bool = False) -> None:
    for scope in _inside(trace, target):
        if scope.kind == "block" or (scope.kind == "fence" and not is_decided):
            trace.emit.refuse_here("a jump that the kernel decides cannot leave a `with`, or a `try` that has a `finally`")


def jump(trace: Trace, target: Scope, value: object = None) -> NoReturn:
    """To the end of a scope."""
    between, emit = _inside(trace, target), trace.emit
    is_decided = not any(scope.is_conditional for scope in between)
    check_way(trace, target, is_decided=is_decided)
    if is_decided:
        raise Jump(target, value)
    trace.jumps += target.kind not in ("trip", "body")
    if not target.join:
        emit.raw("return")
        raise Unreachable
    target.join.arrive(value)
    if target.kind == "body":
        emit.raw("continue")
        raise Unreachable
    target.join.set_flag()
    for scope in between:
        scope.escapes[target] = None
    if any(scope.kind == "body" for scope in between):
        emit.raw("break")
    raise Unreachable


def _arm(trace: Trace, join: Join, body: Body) -> Scope:
    scope = Scope("arm", join)
    ends, value = run(trace, scope, body)
    if ends:
        join.arrive(value)
    trace.close_guards(scope)
    return scope


def branch(trace: Trace, condition: Value, then: Body, otherwise: Body) -> object:
    emit, join = trace.emit, Join(trace, trace.roots(then, otherwise))
    emit.effects += 1
    join.is_exact = condition._bound is not None
    emit.raw("if", condition._handle)
    first = _arm(trace, join, then)
    trace.restore(join.base)
    if not join.edges:  # so the other arm is simply what comes next
        is_skipping = bool(_arriving(trace, first.escapes))
        emit.raw("else" if is_skipping else "end")
        trace.scopes[-1].guards += is_skipping
        return otherwise()
    emit.raw("else")
    second = _arm(trace, join, otherwise)
    emit.raw("end")
    value = join.merge()
    skip_after(trace, first.escapes | second.escapes)
    return value


def _select(trace: Trace, condition: Value, x: object, y: object) -> list[object]:
    """The result, or nothing if a select cannot give it."""
    if is_one(x, y):
        return [x]
    leaf = leaf_of(trace.emit, [x, y])
    if not leaf or leaf.shape or not leaf.dtype.size:
        return []
    yes, no = trace.emit.cast(x, leaf.dtype), trace.emit.cast(y, leaf.dtype)
    if leaf.dtype == bool_ and (x is condition or y is condition):
        return [yes | no if x is condition else yes & no]
    return [select(condition, yes, no)._from("select", condition, x, y)]


def choose(trace: Trace, condition: Value, then: Body, otherwise: Body) -> object:
    """For an expression. If both arms are harmless arithmetic it is a select, which the passes can see through."""
    plan = trace.plan()
    if not plan.needs_region:
        mark, effects, values = trace.mark(then, otherwise), trace.emit.effects, []
        for arm in (then, otherwise):
            value = run(trace, Scope("arm"), arm)[1]
            if trace.emit.effects != effects or mark.state.changed():
                break
            values.append(value)
        if len(values) == 2 and (selected := _select(trace, condition, *values)):
            return selected[0]
        trace.go_back(mark)
        plan.needs_region = True
    return branch(trace, condition, then, otherwise)


def call(trace: Trace, variables: FunctionType, own: tuple[str, ...], body: Body, may_leave_early: bool) -> object:
    """`variables` closes over all that the function mentions, of which `own` end with it."""
    scope = Scope("function" if trace.scopes else "kernel")
    if may_leave_early and trace.scopes:
        cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
        lasting: dict[str, Any] = {name: Global(variables.__globals__, name) for name in names_in(variables.__code__).outer}
        lasting |= {name: (parts_of(cell) or {})[CONTENTS] if name in own else cell for name, cell in cells.items()}
        roots: list[tuple[Path, object]] = [(("-", name), each) for name, each in lasting.items()]
        scope.join = Join(trace, trace.roots() + roots)
    trace.frames.append(variables)
    try:
        return in_scope(trace, scope, body)
    finally:
        trace.frames.pop()


@contextmanager
def fence(trace: Trace) -> Iterator[None]:
    """Python has something to do when this is left, which it can do only once."""
    scope = Scope("fence")
    trace.scopes.append(scope)
    try:
        yield
    finally:
        trace.scopes.remove(scope)


def enter_block(trace: Trace, spelling: str, *, is_loop: bool) -> Callable[[], None]:
    """For one of the builder's own blocks, which makes no variables. Gives what to call at its end."""
    scope, before, line = Scope("block"), trace.snapshot(trace.roots()), caller()[1]
    trace.scopes.append(scope)

    def leave() -> None:
        trace.scopes.remove(scope)
        for held in before.changed():
            now = before.parts_of(held.thing) or {}
            changed = [key for key, old in held.parts.items() if not is_same(old, now.get(key))]
            reason = f"is changed in the `{spelling}` of line {line}, which Python runs only once; use Python's own if or loop"
            is_scratch = all(held.parts[key] is UNBOUND or isinstance(held.parts[key], Poison) for key in changed)
            if list(now) != list(held.parts) or held.state is not None or (is_loop and not is_scratch):
                trace.emit.refuse_here(f"`{spell(held.path)}` {reason}")
            if identity(held.thing) in trace.outside.held:
                trace.refuse_outside(held.path)
            for key in changed:
                put(held.thing, key, Poison(f"`{spell(held.path)}` {reason}", reason))

    return leave
