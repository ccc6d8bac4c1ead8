"""The arithmetic that has no operator. docs/math.md gives each function's accuracy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from haul.dtypes import i32, i64, u64
from haul.values import Operand, Value, apply, divide


def _unary(name: str, doc: str) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        return apply(name, x)

    function.__doc__ = doc
    return function


def _binary(name: str, doc: str, on_numbers: Callable[[Any, Any], Any] | None = None) -> Callable[[Operand, Operand], Value]:
    def function(x: Operand, y: Operand) -> Value:
        is_known = not isinstance(x, Value) and not isinstance(y, Value)
        return cast(Value, on_numbers(x, y)) if on_numbers and is_known else apply(name, x, y)

    function.__doc__ = doc
    return function


floor = _unary("floor", "Rounds a float down to a whole number.")
ceil = _unary("ceil", "Rounds a float up to a whole number.")
trunc = _unary("trunc", "Rounds a float toward zero.")
rint = _unary("round", "Rounds a float to the nearest whole number, with ties to even.")
sqrt = _unary("sqrt", "The square root, correctly rounded.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
tanh = _unary("tanh", "The hyperbolic tangent.")
fast_tanh = _unary("fast_tanh", "`tanh` in five instructions, to within 2^-21. Near zero that is a large relative error.")
sin = _unary("sin", "The sine of an angle in radians.")
cos = _unary("cos", "The cosine of an angle in radians.")
exp = _unary("exp", "e to the power of x.")
exp2 = _unary("exp2", "2 to the power of x.")
fast_exp2 = _unary("fast_exp2", "`exp2` in one instruction, to 2.5 ulp, with zero in place of a subnormal f32.")
log = _unary("log", "The natural logarithm.")
log2 = _unary("log2", "The logarithm to base 2.")
cbrt = _unary("cbrt", "The cube root.")
exp10 = _unary("exp10", "10 to the power of x.")
expm1 = _unary("expm1", "exp(x) - 1, which keeps its accuracy near zero.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "log(1 + x), which keeps its accuracy near zero.")
tan = _unary("tan", "The tangent of an angle in radians.")
asin = _unary("asin", "The inverse sine, in radians.")
acos = _unary("acos", "The inverse cosine, in radians.")
atan = _unary("atan", "The inverse tangent, in radians.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
erf = _unary("erf", "The error function.")
erfc = _unary("erfc", "1 - erf(x), which keeps its accuracy for a large x.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
frexp_fraction = _unary("frexp_fraction", "The first result of `frexp`.")
frexp_exponent = _unary("frexp_exponent", "The second result of `frexp`.")
is_nan = _unary("is_nan", "Whether a float is a NaN.")
is_inf = _unary("is_inf", "Whether a float is infinite.")
is_finite = _unary("is_finite", "Whether a float is neither infinite nor a NaN.")
is_normal = _unary("is_normal", "Whether a float is finite, and neither zero nor subnormal.")
sign_bit = _unary("sign_bit", "Whether a float's sign bit is set, as that of -0.0 is.")
pow = _binary("pow", "x to the power of y, in floats.")
hypot = _binary("hypot", "sqrt(x * x + y * y), with no overflow on the way.")
fmod = _binary("fmod", "What is left of the float x after a division by y that rounds toward zero. It is exact.")
copysign = _binary("copysign", "The size of x with the sign of y.")
popcount = _unary("popcount", "The number of bits that are set.")
clz = _unary("clz", "The number of leading zero bits.")
ctz = _unary("ctz", "The number of trailing zero bits.")
bit_reverse = _unary("bit_reverse", "The integer with its bits in reverse order.")
minimum = _binary("min", "The lesser of the two. If one is a NaN, it gives the other.", lambda x, y: y if x != x else min(x, y))
maximum = _binary("max", "The greater of the two. If one is a NaN, it gives the other.", lambda x, y: y if x != x else max(x, y))
ceil_div = _binary(
    "ceil_div", "The quotient of two integers, rounded up. It takes Python's integers too.", lambda x, y: -(-x // y)
)
mul_hi = _binary("mul_hi", "The high half of the exact product of two integers.")


def trunc_div(x: Operand, y: Operand) -> Value:
    """The quotient of two integers, rounded toward zero as in C."""
    return divide("div", x, y)


def trunc_rem(x: Operand, y: Operand) -> Value:
    """What `trunc_div` leaves over. It has the sign of `x`."""
    return divide("rem", x, y)


def fma(x: Operand, y: Operand, z: Operand) -> Value:
    """x * y + z, rounded once."""
    return apply("fma", x, y, z)


def atan2(y: Operand, x: Operand) -> Value:
    """The angle of the point (x, y), from -pi to pi."""
    return apply("atan2", y, x)


def clamp(x: Operand, low: Operand, high: Operand) -> Value:
    """`minimum(maximum(x, low), high)`, so a NaN becomes `low`."""
    return minimum(maximum(x, low), high)


def ldexp(x: Operand, exponent: Operand) -> Value:
    """x times 2 to the power of an integer."""
    most = 2**20  # it takes every float to zero or infinity
    if isinstance(exponent, int):
        exponent = min(max(exponent, -most), most)
    elif (
        isinstance(exponent, Value)
        and not exponent.dtype.is_float
        and exponent.dtype.scalar.size >= 4
        and exponent.dtype.scalar != i32
    ):
        exponent = clamp(exponent, -most if exponent.dtype.scalar == i64 else 0, most).to(i32)
    return apply("ldexp", float(x) if isinstance(x, int) else x, exponent)


def frexp(x: Value) -> tuple[Value, Value]:
    """A fraction of at least 1/2 and below 1 in size, and the i32 exponent with which `ldexp` makes `x` of it."""
    return frexp_fraction(x), frexp_exponent(x)


def philox(counter: Value, key: Value) -> Value:
    """Philox4x32-10: a vector of four random u32, from a counter of four u32 and a key of two."""
    return apply("philox", counter, key)


def _as_u64(x: Operand) -> Operand:
    """A large Python integer takes the type of the other operand, so that must be wide enough."""
    if isinstance(x, int):
        return x % 2**64
    return x.to(u64) if isinstance(x, Value) and not x.dtype.is_float else x


def random_bits(seed: Operand, index: Operand) -> Value:
    """A random u32 for each seed and index, which are integers. It is the same on every chip."""
    return apply("random_bits", _as_u64(seed), _as_u64(index))


def random_uniform(seed: Operand, index: Operand) -> Value:
    """A random f32 from 0 to just below 1, made of the high 24 bits of `random_bits`."""
    return apply("random_uniform", _as_u64(seed), _as_u64(index))


def select(condition: Value | bool, if_true: Operand, if_false: Operand) -> Value:
    """`if_true` where the condition holds, and `if_false` elsewhere. Both are computed, whichever is chosen."""
    return apply("select", condition, if_true, if_false)


def pack(*lanes: Operand) -> Value:
    """Makes a vector of these lanes, of which at least one must be a kernel's value."""
    first = next((lane for lane in lanes if isinstance(lane, Value)), None)
    if first is None:
        raise TypeError("pack needs a value of a kernel among its lanes")
    emit = first._emit
    return Value(emit, emit("pack", [emit.operand(lane, first.dtype) for lane in lanes], len(lanes)))
