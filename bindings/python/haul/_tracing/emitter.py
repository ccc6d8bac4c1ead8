"""The emitter of a traced function. It adds Python's conversions, and learns from the calls what block the kernel needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from haul._emitter import Emitter, caller, refusal_at, tracing
from haul._native import Pointer, ffi, lib
from haul._tracing import exactness
from haul._tracing.promotion import common_type, is_number_type
from haul.arrays import dtype_of_scalar, plain
from haul.dtypes import DType, bool_, f64, i32, i64, u32, u64
from haul.values import Value

Shape: TypeAlias = tuple[int, ...]

_ARITHMETIC = {"add", "sub", "mul", "fma", "neg", "abs", "shl", "shr"}
_DIVISIONS = {"div", "rem", "floor_div", "floor_mod", "ceil_div"}
_MATH = {"sqrt", "rsqrt", "cbrt", "hypot", "exp", "exp2", "exp10", "expm1", "fast_exp2", "log", "log2", "log10", "log1p", "pow"}
_MATH |= {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "fast_tanh", "asinh", "acosh", "atanh"}
_MATH |= {"erf", "erfc", "sigmoid", "fmod", "copysign", "frexp_fraction", "frexp_exponent"}
_MATH |= {"is_nan", "is_inf", "is_finite", "is_normal", "sign_bit"}
_UNMIXED = {"ldexp", "random_bits", "random_uniform", "philox"}  # their operands do not meet in one type
_LANEWISE = (
    _ARITHMETIC | _DIVISIONS | _MATH | _UNMIXED | {"min", "max", "and", "or", "xor", "not", "select", "convert", "bitcast"}
)
_LANEWISE |= {"eq", "ne", "lt", "le", "gt", "ge", "floor", "ceil", "trunc", "round", "mul_hi", "popcount", "clz", "ctz"}
# These may run where the program would not have reached them.
_HARMLESS = _LANEWISE - _DIVISIONS | {"i32", "int", "float", "number", "bool", "dim", "stride", "get", "thread_id", "block_id"}
# A function that calls one of these is written for each thread, and not for the block.
_OF_A_THREAD = {"thread_id", "lane_id", "warp_id", "elect", "set_block", "role", "element_index", "local", "shuffle", "ballot"}
_OF_A_THREAD |= {"warp_reduce", "block_reduce", "named_barrier", "mbarrier_arrive", "asm", "intrinsic", "call by pointer"}
_OF_A_THREAD |= {"send", "send_reduce"}
_OF_TILES = {"copy_tile", "for_pipelined", "for_blocks", "accumulator"}
_ATOMICS = {"atomic", "atomic_if", "atomic_cas", "atomic_load"}
_WRITES = _ATOMICS | {"store", "store_if", "atomic_store", "print"}
_BY_SHAPE = {"reduce", "scan", "reduce_by", "scan_by", "reshape", "slice", "transpose", "concat"}
_JUMPS = {"break", "continue", "while"}


def type_of(handle: Pointer) -> DType:
    return DType(lib.haul_value_element(handle) if lib.haul_value_rank(handle) else lib.haul_value_type(handle))


def shape_of(handle: Pointer) -> Shape:
    if lib.haul_value_type(handle) != lib.HAUL_TILE:
        return ()
    return tuple(int(lib.haul_value_extent(handle, dim)) for dim in range(lib.haul_value_rank(handle)))


def broadcast(shapes: Sequence[Shape]) -> Shape | None:
    columns = [set(column) - {1} or {1} for column in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
    return None if any(len(column) > 1 for column in columns) else tuple(column.pop() for column in columns)[::-1]


def _handles_in(arguments: Sequence[object]) -> list[Pointer]:
    flat = (each for argument in arguments for each in (argument if isinstance(argument, list) else [argument]))
    return [each for each in flat if isinstance(each, ffi.CData) and ffi.typeof(each) is ffi.typeof("haul_value *") and each]


def _words_of_sums(result: Pointer, arguments: Sequence[Any]) -> int:
    """A product with scales, or of 8-bit floats, may need a second tile of sums."""
    operand, more = type_of(arguments[0]), arguments[3] if len(arguments) > 3 else None
    has_scales = more is not None and (more.left_scales != ffi.NULL or more.right_scales != ffi.NULL)
    return type_of(result).size // 4 * (2 if has_scales or (operand.is_float and operand.size == 1) else 1)


class Tracing(Emitter):
    """With `elects`, one thread makes each scalar store, atomic and print for the block. `real` is the type of Python's float."""

    is_tracing = True

    def __init__(self, handle: Pointer, real: DType, *, elects: bool) -> None:
        super().__init__(handle)
        self.real, self.elects = real, elects
        self.effects = 0  # the calls that are not harmless
        self.called: set[str] = set()
        self.has_scalar_writes = False
        self.tile_words = 0  # of the largest tile
        self.products: dict[object, Shape] = {}  # the shape of the sums in words, for each line that has a product
        # A variable that is a tile on some paths may be smaller on others. These are its shapes there, and those of its results.
        self.narrower: dict[Pointer, frozenset[Shape]] = {}
        self._tiles_of_places: set[Pointer] = set()

    @property
    def is_by_thread(self) -> bool:
        return not self.called.isdisjoint(_OF_A_THREAD)

    @property
    def has_tiles(self) -> bool:
        return self.tile_words > 0 or not self.called.isdisjoint(_OF_TILES)

    def refuse_here(self, text: str) -> NoReturn:
        self.refuse(refusal_at(*caller(), text))

    def raw(self, name: str, *arguments: object) -> Pointer:
        """A call that is haul's own."""
        return super().__call__(name, *arguments)

    def __call__(self, name: str, *arguments: object) -> Pointer:
        by_pointer = name == "call_linked" and lib.HAUL_PLACE in map(lib.haul_value_type, _handles_in(arguments))
        self.called.add("call by pointer" if by_pointer else name)
        self.effects += name not in _HARMLESS
        if name in _JUMPS and tracing.get().is_in_python_loop():
            self.refuse_here(f"this loop is Python's own, so it takes Python's `{name}`, and not b.{name}_()")
        if name in _WRITES and not any(shape_of(each) or each in self._tiles_of_places for each in _handles_in(arguments)):
            self.has_scalar_writes = True
            if self.elects:
                return self._once(name, arguments)
        result = self.raw(name, *arguments)
        if name == "at" and any(map(shape_of, _handles_in(arguments))):
            self._tiles_of_places.add(result)
        elif _handles_in([result]) and (shape := shape_of(result)):
            self.tile_words = max(self.tile_words, math.prod(shape) * max(type_of(result).size // 4, 1))
            if name in ("dot", "dot_with"):
                self.products[caller()] = (shape[0], shape[1] * _words_of_sums(result, arguments))
        if self.narrower and (name in _LANEWISE or name in _BY_SHAPE):
            self._follow_shapes(name, _handles_in(arguments), result)
        return result

    def _once(self, name: str, arguments: Sequence[object]) -> Pointer:
        raw, bits = self.raw, None
        if name in _ATOMICS:
            dtype = DType(lib.haul_value_element(_handles_in(arguments)[0]))
            word = u64 if dtype.size == 8 else u32
            bits = raw("var_create", b"old", raw("int", word.code, 0))
        raw("if", raw("eq", raw("thread_id", 0), raw("i32", 0)))
        result = raw(name, *arguments)
        if bits:
            own = {2: lib.HAUL_U16, 4: lib.HAUL_U32, 8: lib.HAUL_U64}[dtype.size]
            raw("set", bits, raw("bitcast", own, result))
        raw("end")
        if not bits:
            return result
        return raw("bitcast", dtype.code, raw("convert", own, raw("block_reduce", lib.HAUL_REDUCE_OR, raw("get", bits))))

    def _follow_shapes(self, name: str, operands: list[Pointer], result: Pointer) -> None:
        if self.narrower.keys().isdisjoint(operands):
            return
        if name in _LANEWISE:
            ways = itertools.product(*({shape_of(each), *self.narrower.get(each, ())} for each in operands))
            self.narrower[result] = frozenset(broadcast(way) or () for way in ways) - {shape_of(result)}
            return
        for operand in operands:
            for shape in filter(None, self.narrower.get(operand, ())):
                self.refuse_here(
                    f"this tile has the shape {shape_of(operand)} on some paths, and {shape} on others, where a variable is "
                    "still smaller. Give that variable its whole shape from the start, with haul.full"
                )

    def cast(self, operand: Any, dtype: DType) -> Value:  # noqa: ANN401
        if isinstance(operand, Value):
            return operand if operand.dtype == dtype else operand.to(dtype)
        number = plain(operand)
        return Value(self, self.constant(number if dtype == bool_ else number + 0, dtype))

    def promote(self, name: str, operands: Sequence[Any]) -> Sequence[Any]:
        if name == "ldexp":
            return self.cast(operands[0], self.real) if isinstance(operands[0], float) else self.as_real(operands[0]), operands[1]
        if name in _UNMIXED:
            return operands
        first = int(name == "select")
        if name in _DIVISIONS and not isinstance(operands[-1], Value) and plain(operands[-1]) not in (0, -1):
            self.effects -= 1
        dtypes, numbers = split_types(operands[first:])
        if len(dtypes) + len(numbers) < len(operands) - first or not all(map(is_number_type, dtypes)):
            return operands
        if name in ("shl", "shr"):
            return self._for_shift(name, operands)
        if not dtypes:
            return (
                [operands[0], self.cast(operands[1], common), operands[2]]
                if first and (common := self._of(numbers))
                else operands
            )
        if bool_ in dtypes and (name in _ARITHMETIC | _DIVISIONS or any(type(each) is int for each in numbers)):
            dtypes = [each for each in dtypes if each != bool_] or [i32]
        common = common_type(dtypes, numbers, self.real)
        if not common:
            return operands
        common = self.real if name in _MATH and not common.is_float else common
        rest = [each if type(each) in (int, float) else self.cast(each, common) for each in operands[first:]]
        return [*operands[:first], *rest]

    def _for_shift(self, name: str, operands: Sequence[Any]) -> Sequence[Any]:
        """The left operand gives the type, but one of 8 or 16 bits goes left in its count's, if that is wider."""
        x, count = (self.cast(each, i32) if isinstance(each, Value) and each.dtype == bool_ else each for each in operands)
        is_typed = isinstance(x, Value) and isinstance(count, Value) and count._bound is None
        if name == "shl" and is_typed and x.dtype.size < min(count.dtype.size, 4):
            x = self.cast(x, common_type([x.dtype, count.dtype], [], self.real) or i64)
        return x, count

    def _of(self, numbers: list[float]) -> DType | None:
        """For a choice between two of Python's numbers, where the builder's own would not do."""
        common = common_type([], numbers, self.real)
        return common if common == f64 else None

    def observe(self, value: Value, name: str, operands: Sequence[object]) -> None:
        if name == "show":
            exactness.check_use(value)
        else:
            exactness.follow(value, name, operands)

    def callee(self, function: Any) -> Any:  # noqa: ANN401
        from haul._tracing.runtime import callee

        return callee(function)

    def enter_block(self, spelling: str, *, is_loop: bool) -> Callable[[], None]:
        from haul._tracing.flow import enter_block

        return enter_block(tracing.get(), spelling, is_loop=is_loop)

    def as_real(self, operand: Any) -> Any:  # noqa: ANN401
        is_integer = isinstance(operand, Value) and is_number_type(operand.dtype) and not operand.dtype.is_float
        return operand.to(self.real) if is_integer else operand

    def stored(self, value: Any, dtype: DType) -> Any:  # noqa: ANN401
        if isinstance(value, Value):
            return value if value.dtype.scalar == dtype else value.to(dtype)
        number = plain(value)
        if not isinstance(number, int | float):
            return value
        return bool(number) if dtype == bool_ else number + 0 if dtype.is_float else int(number)


def split_types(operands: Sequence[object]) -> tuple[list[DType], list[float]]:
    """The types of those that have one, and the Python numbers. Anything else is left out."""
    dtypes, numbers = [], []
    for operand in operands:
        if isinstance(operand, Value):
            dtypes.append(operand._type())
        elif (dtype := dtype_of_scalar(operand)) and dtype not in (i64, f64):
            dtypes.append(dtype)
        elif isinstance(number := plain(operand), int | float):
            numbers.append(number)
    return dtypes, numbers
