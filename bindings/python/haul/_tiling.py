"""The builder's tile level and matrix products: include/haul/tile.h, values.h and matrix.h."""

from __future__ import annotations

import haul
from haul._declaring import Declaring
from haul._native import NULL, choice, encode, flags, options
from haul._shaping import Reduction, Shape, dimension, extents
from haul.dtypes import DTypeLike, as_dtype, f32
from haul.errors import ArgumentError
from haul.values import Operand, Value
from haul.views import Accumulator, AtomicOp, Place, View


def _engine(engine: haul.targets.Engine | None) -> int:
    if engine is None:
        return 0
    from haul.targets import Engine

    return choice("ENGINE_", engine, Engine)


class Tiling(Declaring):
    def copy_tile(
        self,
        to: View | Place,
        source: View | Place | Value,
        *,
        fill: Operand | None = None,
        rows: View | None = None,
        windows: haul.Windows | None = None,
        engine: haul.targets.Engine | None = None,
        same_in_cluster: bool = False,
    ) -> None:
        """Copies between a shared array and the global place where it begins, or stores a tile or an accumulator in either."""
        emit = self._emit
        ends = emit.operands((to, source))
        taken = NULL if windows is None else windows._in_c(source._rank if isinstance(source, Place) else 0)
        more = options(
            "haul_tile_options",
            flags=flags("TILE_", same_in_cluster=same_in_cluster),
            engine=_engine(engine),
            fill=emit.operand(fill, to.dtype),
            rows=emit.operand(rows),
            windows=taken,
        )
        emit("copy_tile", *ends, more)

    def prefetch_tile(self, source: Place, shape: Shape) -> None:
        """Brings the tile that begins at a global place into L2, on NVIDIA's chips. It may come before `wait_for_previous`."""
        listed = extents(shape)
        self._emit("prefetch_tile", self._emit.operand(source), len(listed), listed)

    def atomic_tile(self, op: AtomicOp, to: View | Place, tile: Value, *, may_flush: bool = False) -> None:
        """Stores a tile as `copy_tile` does, but by a relaxed atomic for each element.

        `may_flush` lets a sum of f32 take subnormals for zero, which allows the tensor engine.
        """
        ends = self._emit.operands((to, tile))
        self._emit("atomic_tile", choice("ATOMIC_", op, AtomicOp), *ends, flags("ATOMIC_", may_flush=may_flush))

    def full(self, shape: Shape, value: Operand, dtype: DTypeLike | None = None) -> Value:
        """A tile with a scalar in every element, or another tile broadcast to the shape."""
        listed = extents(shape)
        return self._value("full", self._in_type(value, dtype), len(listed), listed)

    def iota(self, shape: Shape, dim: int | None = None) -> Value:
        """A tile of i32 that holds each element's own index along `dim`, which a tile of rank 1 need not state."""
        listed = extents(shape)
        if dim is None and len(listed) > 1:
            raise ArgumentError(f"an iota of rank {len(listed)} needs the dimension to count along")
        return self._value("iota", len(listed), listed, dimension(dim or 0, len(listed)))

    def dot(
        self,
        left: Value | View,
        right: Value | View,
        sums: Value | None = None,
        *,
        left_scales: Operand | None = None,
        right_scales: Operand | None = None,
        tf32: bool = False,
        fast_sums: bool = False,
    ) -> Value:
        """sums + left @ right. Each operand is a tile or a shared view. `haul.dot` describes the types and the options."""
        emit = self._emit
        more = options(
            "haul_dot_options",
            flags=flags("DOT_", tf32=tf32, fast_sums=fast_sums),
            left_scales=emit.operand(left_scales),
            right_scales=emit.operand(right_scales),
        )
        return self._value("dot_with", *emit.operands((left, right, sums)), more)

    def warp_reduce(self, value: Value, op: Reduction = "add") -> Value:
        """Combines a number from every lane of the warp, and gives each lane the result."""
        return self._value("warp_reduce", choice("REDUCE_", op, Reduction), self._emit.operand(value))

    def block_reduce(self, value: Value, op: Reduction = "add") -> Value:
        """Combines a number from every thread of the block, and gives each thread the result."""
        return self._value("block_reduce", choice("REDUCE_", op, Reduction), self._emit.operand(value))

    def accumulator(self, name: str, rows: int, columns: int = 0, dtype: DTypeLike = f32) -> Accumulator:
        """A matrix in the block's registers, filled with zeros. With no columns it is a vector, with an element for each row."""
        return Accumulator(self._emit, self._emit("accumulator", encode(name), as_dtype(dtype).code, rows, columns))

    def mma(self, sums: Accumulator, left: View, right: View) -> None:
        """sums += left @ right, where each operand is a shared view, or the left one an accumulator."""
        self._emit("mma", *self._emit.operands((sums, left, right)))

    def reduce_rows(self, vector: Accumulator, matrix: Accumulator, op: Reduction = "add") -> None:
        """Sets each element of the vector to the reduction of that row of the matrix."""
        self._emit("reduce_rows", choice("REDUCE_", op, Reduction), *self._emit.operands((vector, matrix)))

    def warp_mma(self, left: Value, right: Value, sums: Value) -> Value:
        """One matrix instruction of the warp, over fragments that you lay out. The vectors' lengths choose it."""
        return self._value("warp_mma", *self._emit.operands((left, right, sums)))

    def load_matrices(self, place: Place, count: int, *, transposed: bool = False) -> Value:
        """NVIDIA's ldmatrix, which loads 1, 2 or 4 matrices of 8 x 8. Each lane names one row."""
        return self._value("load_matrices", self._emit.operand(place), count, transposed)

    def store_matrices(self, place: Place, value: Value, *, transposed: bool = False) -> None:
        """NVIDIA's stmatrix, the mirror of `load_matrices`, on sm_90 and later."""
        self._emit("store_matrices", *self._emit.operands((place, value)), transposed)
