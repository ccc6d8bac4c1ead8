"""Python's own functions and comparisons, for when a kernel's value is among their operands."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from haul import functions
from haul._reach import has_attributes
from haul._tracing.exactness import check_use
from haul._tracing.loops import Range
from haul._tracing.promotion import is_number_type
from haul._tracing.trace import current_trace
from haul.arrays import plain
from haul.dtypes import DType, bool_, i64
from haul.values import Value, Var, apply
from haul.views import Memory, View
from haul.windows import Window


def _refuse(text: str) -> Any:  # noqa: ANN401
    current_trace().emit.refuse_here(text)


def truth(thing: object) -> Value | bool:
    if not isinstance(thing, Value):
        return bool(thing)
    if thing.shape or not is_number_type(thing.dtype):
        _refuse(f"{thing!r} is not one truth. Use haul.select, &, | and ~ for each element, or reduce it, as in (t > 0).any()")
    return thing != 0 if thing.dtype != bool_ else thing.get() if isinstance(thing, Var) else thing


def negate(thing: Value | bool) -> Value | bool:
    return ~thing if isinstance(thing, Value) else not thing


def has_values(thing: object) -> bool:
    return isinstance(thing, Value | Range) or (isinstance(thing, tuple | list) and any(map(has_values, thing)))


def _fold(settles: bool, items: Iterable[object]) -> Value | bool:
    """`any` if a truth settles it, and `all` if a falsehood does. A generator runs on, since the kernel's are not yet known."""
    result: Value | bool = not settles
    effects = None
    for item in items:
        if effects is not None and effects != current_trace().emit.effects:
            _refuse("any and all would stop early, and this generator reads memory or does more; give them a list, or use `for`")
        known = truth(item)
        if known is settles:
            return settles
        if isinstance(known, Value):
            result = known if not isinstance(result, Value) else result | known if settles else result & known
            effects = current_trace().emit.effects
    return result


def _equals_other(value: Value | Range, other: Any) -> Any:  # noqa: ANN401
    """`other` is no number and no value of the kernel. Python's False is right only if it could equal no number either."""
    if isinstance(other, Memory | Window):
        return other == value  # which says why not
    is_sequence = isinstance(other, tuple | list | range)
    equals: Any = type(other).__eq__
    if is_sequence and (isinstance(value, Range) or len(value) > 1 or value.shape):
        _refuse(f"a tile, a vector or a kernel's range cannot be compared with a {type(other).__name__}")
    if is_sequence or isinstance(other, str | bytes | dict | set | frozenset | DType | None) or equals is object.__eq__:
        return False
    if not has_attributes(other):
        _refuse(f"a kernel's value cannot be compared with a {type(other).__name__}; make that a Python number, as by .item()")
    answer = equals(other, value)
    return answer is not NotImplemented and answer


def _equal(x: Any, y: Any) -> Any:  # noqa: ANN401
    if not has_values((x, y)) or all(isinstance(plain(each), Value | int | float) for each in (x, y)):
        return x == y
    if isinstance(x, Value | Range) or isinstance(y, Value | Range):
        return _equals_other(*((x, y) if isinstance(x, Value | Range) else (y, x)))
    if any(isinstance(x, kind) and isinstance(y, kind) for kind in (tuple, list)):
        return len(x) == len(y) and _fold(False, list(map(_equal, x, y)))
    return x == y


def _unequal(x: Any, y: Any) -> Any:  # noqa: ANN401
    is_simple = all(isinstance(plain(each), Value | int | float) for each in (x, y))
    return x != y if is_simple or not has_values((x, y)) else negate(_equal(x, y))


def _is(x: object, y: object) -> Value | bool:
    value, other = (x, y) if isinstance(x, Value) else (y, x)
    if x is y or not isinstance(value, Value) or not isinstance(other, Value | int | float):
        return x is y
    if isinstance(other, bool) and value.dtype == bool_:
        return value == other
    return _refuse("`is` cannot tell whether a kernel's value is another number; use ==")  # type: ignore[no-any-return]


def _in(item: Any, items: Any) -> Value | bool:  # noqa: ANN401
    if not has_values((item, items)):
        return item in items
    if not isinstance(items, range | Range):
        return _fold(True, [_equal(item, each) for each in items])
    before, after = (item >= items.start) & (item < items.stop), (item <= items.start) & (item > items.stop)
    return ((before & (items.step > 0)) | (after & (items.step < 0))) & ((item - items.start) % items.step == 0)  # type: ignore[no-any-return]


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"Eq": _equal, "NotEq": _unequal, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge},
    **{"Is": _is, "IsNot": lambda x, y: negate(_is(x, y)), "In": _in, "NotIn": lambda x, y: negate(_in(x, y))},
}


def _extreme(name: str, beats: Callable[[Any, Any], Any]) -> Callable[..., object]:
    def better(best: Any, other: Any) -> Any:  # noqa: ANN401
        if not has_values((best, other)):
            return other if beats(other, best) else best
        is_real = any(each.dtype.is_float if isinstance(each, Value) else isinstance(each, float) for each in (best, other))
        return functions.select(beats(other, best), other, best) if is_real else apply(name, best, other)  # NaNs as in Python

    return lambda *items: functools.reduce(better, items if len(items) > 1 else items[0])


def _range(*bounds: object) -> Range:
    if len(bounds) > 3:
        raise TypeError(f"range takes one to three bounds, not {len(bounds)}")
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return Range(start, stop, step)


def _integer(rounding: Callable[[Value], Value] | None) -> Callable[[Value], Value]:
    def convert(x: Value) -> Value:
        return (rounding(x) if rounding and x.dtype.is_float else x).to(i64)

    return convert


def _real(x: Value) -> Value:
    check_use(x)
    return +x if x.dtype.is_float and x.dtype.size >= 4 else x.to(current_trace().emit.real)


def _is_instance(thing: object, kinds: Any) -> bool:  # noqa: ANN401
    check_use(thing)
    return isinstance(thing, kinds)


def _print(*items: object, sep: str = " ") -> None:
    def escaped(thing: object) -> str:
        return str(thing).replace("{", "{{").replace("}", "}}")

    template = escaped(sep).join("{}" if isinstance(each, Value) else escaped(each) for each in items)
    current_trace().builder.print(template, *(each for each in items if isinstance(each, Value)))


_MATH = ["sqrt", "cbrt", "hypot", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "erf", "erfc"]
_MATH += ["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
_MATH += ["fmod", "copysign", "ldexp", "frexp"]
_ON_VALUES: dict[object, Callable[..., object]] = {
    **{range: _range, bool: truth, int: _integer(None), float: _real, round: _integer(functions.rint), print: _print},
    **{math.floor: _integer(functions.floor), math.ceil: _integer(functions.ceil), math.trunc: _integer(None)},
    **{getattr(math, name): getattr(functions, name) for name in _MATH if hasattr(math, name)},
    **{math.fabs: lambda x: abs(_real(x)), math.isnan: lambda x: x != x, math.isinf: lambda x: abs(x) == math.inf},
    math.isfinite: lambda x: abs(x) < math.inf,
    enumerate: lambda items, start=0: items.enumerated(start) if isinstance(items, Range) else enumerate(items, start),
}
_EXTREMES: dict[object, Callable[..., object]] = {min: _extreme("min", operator.lt), max: _extreme("max", operator.gt)}


def substitute(function: Any) -> Any:  # noqa: ANN401
    """One of Python's own functions in a form that takes a kernel's values too, or else the same function."""
    if function is any or function is all:
        return lambda items: _fold(function is any, items if isinstance(items, Iterator) else list(items))
    if function is isinstance:
        return _is_instance
    if function is len:
        return lambda thing: thing.shape[0] if isinstance(thing, View) else len(thing)
    if function not in _ON_VALUES and function not in _EXTREMES:
        return function

    def either(*arguments: Any, **options: Any) -> object:  # noqa: ANN401
        if function in _EXTREMES:
            arguments = (list(arguments[0]),) if len(arguments) == 1 else arguments
            return _EXTREMES[function](*arguments) if has_values(arguments) and not options else function(*arguments, **options)
        is_mine = any(isinstance(each, Value | Range) for each in arguments)
        return (_ON_VALUES[function] if is_mine else function)(*arguments, **options)

    return either
