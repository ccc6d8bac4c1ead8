"""The numbers, tiles, variables and tokens of a kernel that is being built. Operators mean what include/haul/ops.h says."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, cast

from haul._emitter import Emitter, Node, caller, refusal_at, tracing
from haul._native import Pointer, Unique, encode
from haul._shaping import Key, Shaping
from haul.arrays import dtype_of_scalar, plain
from haul.dtypes import DType, DTypeLike, as_dtype, i32, i64
from haul.errors import ArgumentError


def apply(name: str, *operands: Operand) -> Value:
    """A lanewise op."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    if not values and not tracing.get():
        raise TypeError(f"{name} needs a value of a kernel; make one from a number with Builder.constant")
    emit = values[-1]._emit if values else tracing.get().emit
    given = emit.promote(name, operands)
    like = next((operand.dtype for operand in reversed(given) if isinstance(operand, Value)), None)
    origin = [operand._identity() if isinstance(operand, Var) else operand for operand in operands]
    return Value(emit, emit(name, *(emit.operand(operand, like) for operand in given)))._from(name, *origin)


def _operator(name: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: apply(name, self, other)


def _reflected(name: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: apply(name, other, self)


def divide(name: str, x: Operand, y: Operand) -> Value:
    """One of the divisions that only integers have."""
    if _is_float(x) or _is_float(y):
        raise TypeError("divide floats with /, and integers with //, %, haul.trunc_div or haul.trunc_rem")
    return apply(name, x, y)


def _real_power(x: Operand, y: Operand) -> Value:
    if not (_is_float(x) or _is_float(y)):
        raise TypeError("an integer's power must be a Python integer of 0 or more, unless the base is 2; make one side a float")
    return apply("pow", x, y)


def _true_divide(x: Operand, y: Operand) -> Value:
    emit = (x if isinstance(x, Value) else cast(Value, y))._emit
    quotient = apply("div", x, y) if _is_float(x) or _is_float(y) else apply("div", emit.as_real(x), emit.as_real(y))
    emit.observe(quotient, "div", (x, y))
    if not quotient.dtype.is_float:
        raise TypeError("divide floats with /, and integers with //")
    return quotient


def _is_float(operand: Operand) -> bool:
    return operand.dtype.is_float if isinstance(operand, Value) else isinstance(plain(operand), float)


def _shift(name: str, x: Operand, count: Operand) -> Value:
    """The op takes its count modulo the width. In a traced function a count beyond that shifts every bit out, as in NumPy."""
    result = apply(name, x, count)
    if not result._emit.is_tracing:
        return result
    width, count = 8 * result.dtype.scalar.size, plain(count)
    if not isinstance(count, Value) and count < 0:
        raise ArgumentError("a shift's count cannot be negative")
    is_inside = (count >= 0) & (count < width)
    if is_inside is True:
        return result
    sign = result >> (width - 1) >> 1 if name == "shr" else 0
    return apply("select", is_inside, result, sign)


def _shifter(name: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: _shift(name, self, other)


def _shifted_by(name: str) -> Callable[[Value, Operand], Value]:
    """The left operand gives a shift its width, so there even an np.int64 keeps its type."""

    def shift(self: Value, other: Operand) -> Value:
        dtype = dtype_of_scalar(other)
        return _shift(name, Value(self._emit, self._emit.constant(plain(other), dtype)) if dtype else other, self)

    return shift


class Value(Shaping):
    """A scalar, a vector, a tile or a token of the kernel that is being built.

    It has Python's arithmetic, bitwise and comparison operators, which work on each element of a tile and broadcast as in NumPy.
    `//` and `%` are for integers, and round as Python's do. Outside `@haul.jit`, `/` is only for floats. Indexing gives a
    vector's lane, or a part of a tile.
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left leaves the operator to this class

    _origin: tuple[Any, ...] = ()  # the op that made it, and its operands: see _lengths.py
    _bound: float | None = None  # see _tracing/exactness.py

    if TYPE_CHECKING:  # a traced function may give one to `range`, and a view takes one in a slice

        def __index__(self) -> int: ...

    def _from(self, name: str, *operands: object) -> Value:
        self._origin = name, *operands
        self._emit.observe(self, name, operands)
        return self

    def _identity(self) -> Hashable:
        return cast(Hashable, self._pointer)

    def to(self, dtype: DTypeLike) -> Value:
        """Converts each element. Integers wrap, and floats become integers by rounding toward zero and saturating."""
        result = self._new(self._emit("convert", as_dtype(dtype).code, self._handle))
        return (
            result._from("same", self)
            if as_dtype(dtype) == i64 and self.dtype in (i32, i64) and not isinstance(self, Var)
            else result
        )

    def _new(self, handle: Pointer) -> Value:
        return Value(self._emit, handle)

    def bitcast(self, dtype: DTypeLike) -> Value:
        """The same bits as another type of the same size."""
        return Value(self._emit, self._emit("bitcast", as_dtype(dtype).code, self._handle))

    def from_pairs(self, dtype: DTypeLike) -> Value:
        """The two 4-bit numbers in each pair, the low half first, converted to `dtype`. There are twice as many as pairs."""
        return Value(self._emit, self._emit("from_pairs", as_dtype(dtype).code, self._handle))

    def to_pairs(self, dtype: DTypeLike) -> Value:
        """Each two lanes as one pair of `dtype`, which is `i4x2`, `u4x2` or `f4e2m1x2`. They round to nearest and saturate."""
        return Value(self._emit, self._emit("to_pairs", as_dtype(dtype).code, self._handle))

    def splat(self, lanes: int) -> Value:
        """A vector with this scalar in every lane."""
        return Value(self._emit, self._emit("splat", self._handle, lanes))

    def insert(self, lane: int, value: Operand) -> Value:
        """This vector with one lane replaced."""
        return Value(self._emit, self._emit("insert", self._handle, lane, self._emit.operand(value, self.dtype)))

    def assume_multiple(self, factor: int) -> Value:
        """This integer, now known to be a multiple of `factor`. The launch or the checker tests that."""
        return Value(self._emit, self._emit("assume_multiple", self._handle, factor))

    def named(self, name: str) -> Value:
        """This value, with a name for diagnostics and printed IR."""
        return Value(self._emit, self._emit("name", self._handle, encode(name)))

    def __len__(self) -> int:
        return self.shape[0] if self.shape else self.dtype.lanes

    def __getitem__(self, key: Key | tuple[Key, ...]) -> Value:
        """A vector's lane, or a part of a tile by NumPy's integers, slices, `None` and `...`."""
        if self.shape:
            return self._part(key if isinstance(key, tuple) else (key,))
        if not hasattr(key, "__index__"):
            raise TypeError(f"this value is one {self.dtype} and no tile, so it takes only the number of a lane")
        return self._derive("extract", range(len(self))[cast(int, key)])

    def __bool__(self) -> NoReturn:
        if self._emit.is_tracing:
            text = (
                "this value is known only when the kernel runs, and Python needs its truth here. haul builds the tests of if, "
                "while, and, or and not, but not in a generator, a comprehension's filter, a match, a library, a method that "
                "Python calls by itself, or a function whose source Python has not kept"
            )
            self._emit.refuse(refusal_at(*caller(), text))
        raise TypeError("this value is known only when the kernel runs; use `with b.if_(...)`, haul.select, & and |")

    def __repr__(self) -> str:
        if not self._emit.handle:
            return "<haul value of a finished builder>"
        self._emit.observe(self, "show", ())
        return f"<haul {self.dtype}{list(self.shape) or ''}>"

    def __truediv__(self, other: Operand) -> Value:
        return _true_divide(self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _true_divide(other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return divide("floor_div", self, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return divide("floor_div", other, self)

    def __mod__(self, other: Operand) -> Value:
        return divide("floor_mod", self, other)

    def __rmod__(self, other: Operand) -> Value:
        return divide("floor_mod", other, self)

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple[Value, Value]:
        return other // self, other % self

    def __pow__(self, power: Value | float) -> Value:
        if isinstance(power, Value) or (power % 1 != 0 and power != 0.5):
            return _real_power(self, power)
        if power < 0 and not self.dtype.is_float:
            return _real_power(self, power)
        if power == 0.5:
            return apply("sqrt", self)
        if power < 0:
            return 1 / self**-power
        if power < 2:
            return +self if power else apply("select", True, 1, self)
        half = self ** (int(power) // 2)
        return half * half * self if int(power) % 2 else half * half

    def __rpow__(self, base: float) -> Value:
        if base != 2:
            return _real_power(base, self)
        if self.dtype.is_float or isinstance(base, float):
            return apply("exp2", self)
        self._emit.observe(self, "show", ())  # Python's own result may be a float
        power = self.to(i64)
        is_whole = (power >= 0).all() if self.shape else power >= 0
        self._emit("assert", is_whole._handle, encode("2 ** n is an integer, so n cannot be negative; write 2.0 ** n"))
        return apply("select", power < 64, 1 << power, 0)

    def __matmul__(self, other: Value) -> Value:
        return Value(self._emit, self._emit("dot", *self._emit.operands((self, other, None))))

    def __pos__(self) -> Value:
        return Value(self._emit, self._handle)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __invert__(self) -> Value:
        return apply("not", self)

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __and__, __rand__ = _operator("and"), _reflected("and")
    __or__, __ror__ = _operator("or"), _reflected("or")
    __xor__, __rxor__ = _operator("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _shifter("shl"), _shifted_by("shl")
    __rshift__, __rrshift__ = _shifter("shr"), _shifted_by("shr")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]

    def __hash__(self) -> int:
        if self._emit.is_tracing:
            raise TypeError("this value is known only when the kernel runs, so it cannot be a key or be in a set")
        return Node.__hash__(self)


Operand: TypeAlias = Value | int | float


def _in_place(operator: Callable[[Value, Operand], Value]) -> Callable[[Var, Operand], Var]:
    def update(self: Var, other: Operand) -> Var:
        self.set(operator(self, other))
        return self

    return update


class Var(Value):
    """A value that changes across branches and trips. Each use reads it afresh, and `set` and operators such as `+=` write it."""

    _instead = "make another with b.var(...), or pickle the finished kernel"
    __copy__ = Unique.__copy__

    def __init__(self, emit: Emitter, name: str, initial: Pointer) -> None:
        super().__init__(emit, emit("var_create", encode(name), initial))
        first = Value(emit, initial)
        self._dtype, self._shape = first.dtype, first.shape

    @property
    def _handle(self) -> Pointer:
        return self._emit("get", self._use())

    @property
    def dtype(self) -> DType:
        """The type of what it holds, or of a tile's elements."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tile that it holds, or () for anything else."""
        return self._shape

    def _identity(self) -> Hashable:
        return self._pointer, self._emit.changes

    def _type(self) -> DType:
        return self._dtype

    def get(self) -> Value:
        """What it holds now."""
        return Value(self._emit, self._handle)

    def set(self, value: Operand) -> None:
        """Gives it a new value."""
        self._emit("set", self._use(), self._emit.operand(value, self._dtype))

    __iadd__, __isub__, __imul__ = _in_place(Value.__add__), _in_place(Value.__sub__), _in_place(Value.__mul__)
    __itruediv__, __ifloordiv__, __imod__ = _in_place(Value.__truediv__), _in_place(Value.__floordiv__), _in_place(Value.__mod__)
    __iand__, __ior__, __ixor__ = _in_place(Value.__and__), _in_place(_operator("or")), _in_place(Value.__xor__)
    __ilshift__, __irshift__ = _in_place(Value.__lshift__), _in_place(Value.__rshift__)
