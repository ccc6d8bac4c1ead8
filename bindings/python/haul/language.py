"""The functions that a `@haul.jit` function calls to place its block, to loop, and to make tiles."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterable
from functools import partial
from typing import Any, overload

import haul
from haul._emitter import tracing
from haul._shaping import Shape
from haul._tracing.loops import Range
from haul._tracing.trace import current_trace
from haul.builder import Builder
from haul.dtypes import DTypeLike, f32, f64, i32
from haul.errors import ArgumentError
from haul.values import Operand, Value
from haul.views import Index, View
from haul.windows import Window


def current_builder() -> Builder:
    """The `Builder` that the running `@haul.jit` function is traced through, for shared arrays and the thread-level ops."""
    return current_trace("haul.current_builder").builder


def current_target() -> haul.Target:
    """The chip that the running `@haul.jit` function is being built for."""
    from haul.targets import read_target

    return read_target(current_trace("haul.current_target").target)


@overload
def blocks(x: Index, /) -> Value: ...
@overload
def blocks(x: Index, y: Index, z: Index = ..., /) -> tuple[Value, ...]: ...
def blocks(*counts: Index) -> Value | tuple[Value, ...]:
    """States the grid as one to three counts of blocks, and gives this block's place along each, as an i32.

    The counts may depend on the arguments' extents and scalars. A kernel that never calls it has one block.
    """
    builder = current_trace("haul.blocks").builder
    if not 1 <= len(counts) <= 3:
        raise ArgumentError(f"haul.blocks takes one to three counts, not {len(counts)}")
    builder.grid(*counts)
    ids = tuple(map(builder.block_id, builtins.range(len(counts))))
    return ids if len(ids) > 1 else ids[0]


def range(
    start: Index,
    stop: Index | None = None,
    step: Index = 1,
    /,
    *,
    stages: int | None = None,
    specialize: bool = False,
    separate_waits: bool = False,
    ping_pong: bool = False,
    unroll: bool | None = None,
) -> Iterable[Any]:
    """Python's `range`, with a say in how the loop is built. With no options, or outside a kernel, it is Python's own.

    With `stages`, the tiles that the body reads are fetched `stages - 1` trips ahead. `specialize` gives that work to a further
    warp on sm_90 and later; docs/tiles.md explains it and the other two options. `unroll` overrides haul's choice for a loop
    whose bounds are Python's integers.
    """
    bounds: Any = (0, start, step) if stop is None else (start, stop, step)
    is_known = not any(isinstance(each, Value) for each in bounds)
    is_plain = stages is None and not (specialize or separate_waits or ping_pong)
    if unroll and not (is_known and is_plain):
        raise ArgumentError("a loop can be unrolled only if its bounds are Python's integers, and it is not pipelined")
    if tracing.get() is None or (is_known and is_plain and unroll is not False):
        return tuple(builtins.range(*bounds)) if unroll else builtins.range(*bounds)
    options = {"stages": stages, "specialize": specialize, "separate_waits": separate_waits, "ping_pong": ping_pong}
    return Range(bounds[0], bounds[1], bounds[2], options)


def full(shape: Shape, value: Operand, dtype: DTypeLike | None = None) -> Value:
    """A tile with `value` in every element. Without `dtype`, a Python float gives f32 and a Python int gives i32."""
    return current_trace("haul.full").builder.full(shape, value, dtype)


def iota(shape: Shape, dim: int | None = None) -> Value:
    """A tile of i32 in which each element is its own index along `dim`. `haul.iota(n)` is 0, 1, ... n - 1."""
    return current_trace("haul.iota").builder.iota(shape, dim)


def dot(
    left: Value | View | Window,
    right: Value | View | Window,
    sums: Operand | None = None,
    *,
    left_scales: Window | Operand | None = None,
    right_scales: Window | Operand | None = None,
    tf32: bool = False,
    fast_sums: bool = False,
) -> Value:
    """`sums + left @ right`, on the chip's matrix units if they take the type. The operands are tiles or shared views.

    Floats of up to 32 bits sum into f32, integers of up to 16 into i32, and the others into their own type. The scales are
    floats, of the shapes [m, groups] and [groups, n] or single numbers, and each counts for an equal part of k. `tf32`
    lets the chip drop the low 13 bits of f32 operands. `fast_sums` lets sm_89 and sm_90 keep the sums of 8-bit floats with 13
    bits of fraction.
    """
    builder = current_trace("haul.dot").builder
    x, y = (each.read() if isinstance(each, Window) else each for each in (left, right))
    s, t = (each.read() if isinstance(each, Window) else each for each in (left_scales, right_scales))
    multiply = partial(builder.dot, x, y, left_scales=s, right_scales=t, tf32=tf32, fast_sums=fast_sums)
    if not (isinstance(sums, Value) and sums.shape):
        return multiply() if sums is None or (not isinstance(sums, Value) and sums == 0) else multiply() + sums
    if x.dtype.is_float or s is not None or t is not None:
        dtype = f64 if x.dtype == f64 else f32
    elif sums.dtype.is_float:
        return multiply().to(sums.dtype) + sums
    else:
        dtype = i32 if x.dtype.size < i32.size else x.dtype
    shape = (*x.shape[:1], *y.shape[1:])
    return multiply(sums.to(dtype) if sums.shape == shape else builder.full(shape, sums, dtype))


def require(condition: Value | bool, message: str) -> None:
    """Makes a call fail with `message`, before anything runs, unless the condition holds of its extents and scalars."""
    current_trace("haul.require").builder.require(condition, message)


def next_power_of_2(number: int) -> int:
    """The least power of two that is no less than a Python integer; 1 for 0. It suits a tuning key or a tile's extent."""
    if isinstance(number, Value):
        raise TypeError("next_power_of_2 takes a Python integer, and this is known only when the kernel runs; pass it as a Const")
    return 1 << max(operator.index(number) - 1, 0).bit_length()
