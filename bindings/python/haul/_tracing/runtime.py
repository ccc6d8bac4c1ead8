"""What a rewritten function calls in place of its own statements. Where Python can decide, each does what Python would."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NoReturn

from haul._reach import has_attributes, is_library, is_random
from haul._tracing import builtins, flow, loops, patterns
from haul._tracing.builtins import negate, truth
from haul._tracing.flow import Body, Jump, Signal
from haul._tracing.forms import Poison
from haul._tracing.rewriting import rewrite
from haul._tracing.trace import current_trace
from haul.values import Value

__all__ = ["Signal", "patterns", "truth"]

not_ = negate


def read(thing: object) -> object:
    return thing.refuse() if type(thing) is Poison else thing


def assign(variable: FunctionType, value: object) -> object:
    """`variable` is a lambda that mentions only it."""
    if variable.__closure__:
        variable.__closure__[0].cell_contents = value
    else:
        variable.__globals__[variable.__code__.co_names[0]] = value
    return value


def callee(thing: Any) -> Any:  # noqa: ANN401
    """The user's own functions are rewritten as they are called, and so inlined."""
    if isinstance(thing, FunctionType):
        return thing if is_library(thing.__globals__.get("__name__")) else rewrite(thing, sys.modules[__name__])
    if isinstance(thing, MethodType | BuiltinFunctionType) and is_random(thing.__self__):
        trace = current_trace()
        if any(scope.kind == "body" for scope in trace.scopes):
            trace.emit.refuse_here(
                "a random number is drawn while the kernel is built, so every trip of this loop would get the same"
            )
    if isinstance(thing, MethodType):
        return MethodType(callee(thing.__func__), thing.__self__)
    if isinstance(thing, functools.partial):
        return functools.partial(callee(thing.func), *thing.args, **thing.keywords)
    if type(thing) is type or (isinstance(thing, BuiltinFunctionType) and thing.__module__):
        return builtins.substitute(thing)
    if getattr(type(thing), "_is_inlined", False):
        return callee(thing.__wrapped__)
    return callee(thing.__call__) if callable(thing) and not isinstance(thing, type) and has_attributes(thing) else thing


def function(variables: FunctionType, own: tuple[str, ...], body: Body, may_leave_early: bool) -> object:
    return flow.call(current_trace(), variables, own, body, may_leave_early)


def if_(condition: Value | bool, then: Body, otherwise: Body | None) -> None:
    if isinstance(condition, Value):
        flow.branch(current_trace(), condition, then, otherwise or (lambda: None))
    elif arm := then if condition else otherwise:
        arm()


def choose(condition: Value | bool, then: Body, otherwise: Body) -> object:
    if isinstance(condition, Value):
        return read(flow.choose(current_trace(), condition, then, otherwise))
    return then() if condition else otherwise()


def and_(left: object, right: Body) -> object:
    return choose(truth(left), right, lambda: left)


def or_(left: object, right: Body) -> object:
    return choose(truth(left), lambda: left, right)


def compare(left: object, op: str, later: Body, *rest: Any) -> object:  # noqa: ANN401
    right = later()
    result = builtins.COMPARISONS[op](left, right)
    return and_(result, functools.partial(compare, right, *rest)) if rest else result


def for_(items: Iterable[object], body: FunctionType, otherwise: Body | None, assigned: tuple[str, ...], has_jumps: bool) -> None:
    loop = loops.Loop(current_trace(), body, otherwise, assigned, has_jumps)
    loop.run(lambda: loop.over(items))


def while_(test: Body | None, body: FunctionType, otherwise: Body | None, assigned: tuple[str, ...], has_jumps: bool) -> None:
    loop = loops.Loop(current_trace(), body, otherwise, assigned, has_jumps)
    loop.run(lambda: loop.while_(test))


def break_() -> NoReturn:
    loops.break_(current_trace())


def continue_() -> NoReturn:
    trace = current_trace()
    flow.jump(trace, loops.innermost_trip(trace))


def return_(value: object) -> NoReturn:
    trace = current_trace()
    scope = next(scope for scope in reversed(trace.scopes) if scope.kind in ("function", "kernel"))
    if scope.kind == "kernel" and value is not None:
        trace.emit.refuse_here("a kernel returns nothing; store its result in an array that is marked Out")
    flow.jump(trace, scope, value)


def assert_(condition: Value | bool, message: Callable[[], object] | None, text: str) -> None:
    trace = current_trace()
    if isinstance(condition, Value) or (not condition and any(scope.is_conditional for scope in trace.scopes)):
        trace.builder.assert_(condition, str(message()) if message else text)
    elif not condition:
        raise AssertionError(message() if message else text)


def fence() -> AbstractContextManager[None]:
    return flow.fence(current_trace())


def hold_jump(body: Body) -> Jump | None:
    try:
        with fence():
            body()
    except Jump as jump:
        return jump
    return None


def resume_jump(jump: Jump | None) -> None:
    if jump:
        raise jump
