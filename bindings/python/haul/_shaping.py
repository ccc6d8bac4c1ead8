"""What a value can do if it is a tile: include/haul/values.h, with NumPy's rules for dimensions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Literal, TypeAlias

import haul
from haul._emitter import Node
from haul._native import Pointer, choice, flags, lib
from haul.dtypes import DType, DTypeLike, bool_, i32
from haul.errors import ArgumentError

Reduction: TypeAlias = Literal["add", "min", "max", "and", "or", "xor"]
Shape: TypeAlias = int | Sequence[int]
Dims: TypeAlias = int | Sequence[int] | None
Key: TypeAlias = int | slice | EllipsisType | None


def _constant(number: object, role: str) -> int:
    if not hasattr(number, "__index__"):
        raise TypeError(f"a tile's {role} must be a Python integer, not {number!r}")
    return operator.index(number)


def extents(*shape: Shape) -> list[int]:
    """From integers, or from a sequence of them."""
    return [_constant(each, "extent") for part in shape for each in (part if isinstance(part, Sequence) else [part])]


def dimension(dim: int, rank: int) -> int:
    """A negative one counts from the last."""
    if not -rank <= _constant(dim, "dimension") < rank:
        raise ArgumentError(f"a tile of rank {rank} has no dimension {dim}")
    return dim % rank


def _span(key: int | slice, extent: int) -> range:
    if not isinstance(key, slice):
        if not -extent <= _constant(key, "index") < extent:
            raise IndexError(f"index {key} lies outside an extent of {extent}")
        return range(key % extent, key % extent + 1)
    span = range(extent)[slice(*(part if part is None else _constant(part, "index") for part in (key.start, key.stop, key.step)))]
    if not span or span.step != 1:
        raise ArgumentError(f"a tile's slice takes one or more neighbouring elements, and {key} of {extent} does not")
    return span


class Shaping(Node):
    def _new(self, handle: Pointer) -> haul.Value:
        raise NotImplementedError

    def _derive(self, name: str, *arguments: object) -> haul.Value:
        return self._new(self._emit(name, self._handle, *arguments))

    @property
    def dtype(self) -> DType:
        """Its type, or for a tile the type of its elements."""
        self._use()
        return self._type()

    def _type(self) -> DType:
        value = self._pointer
        return DType(lib.haul_value_element(value) if lib.haul_value_rank(value) else lib.haul_value_type(value))

    @property
    def shape(self) -> tuple[int, ...]:
        """A tile's extents, or () for anything else."""
        value = self._use()
        return tuple(int(lib.haul_value_extent(value, dim)) for dim in range(lib.haul_value_rank(value)))

    @property
    def rank(self) -> int:
        """A tile's number of dimensions, or 0 for anything else."""
        return len(self.shape)

    def _tile_shape(self, action: str) -> tuple[int, ...]:
        if not (shape := self.shape):
            raise TypeError(f"{action} needs a tile, and this value is one {self.dtype}")
        return shape

    def to(self, dtype: DTypeLike) -> haul.Value:
        raise NotImplementedError

    def transpose(self, dim: int = 0, other: int = 1) -> haul.Value:
        """The tile with two dimensions exchanged."""
        rank = len(self._tile_shape("transpose"))
        return self._derive("transpose", dimension(dim, rank), dimension(other, rank))

    @property
    def T(self) -> haul.Value:
        """The transpose of a tile of rank 2."""
        if self.rank != 2:
            raise ArgumentError(f"T needs a tile of rank 2, not {self.rank}; use transpose")
        return self.transpose()

    def reshape(self, *shape: Shape) -> haul.Value:
        """The same elements in another shape, of which one extent may be -1. With no extents, one element gives a scalar."""
        old, new = self._tile_shape("reshape"), extents(*shape)
        if new.count(-1) == 1 and 0 not in new and math.prod(old) % math.prod(new) == 0:
            new[new.index(-1)] = math.prod(old) // -math.prod(new)
        if not new and math.prod(old) == 1:
            return self.reduce("or" if self.dtype == bool_ else "max")
        return self._new(self._handle) if tuple(new) == old else self._derive("reshape", len(new), self._emit.operands(new))

    def _part(self, keys: tuple[Key, ...]) -> haul.Value:
        old = self.shape
        left_out = len(old) - sum(key is not None and key is not ... for key in keys)
        ellipses = [at for at, key in enumerate(keys) if key is ...]
        if left_out < 0 or len(ellipses) > 1:
            raise IndexError(f"too many indices for a tile of rank {len(old)}")
        at = ellipses[0] if ellipses else len(keys)
        part, dim, shape = self._new(self._handle), 0, []
        for key in (*keys[:at], *[slice(None)] * left_out, *keys[at + 1 :]):
            if key is None or key is ...:
                shape.append(1)
                continue
            span = _span(key, old[dim])
            if len(span) < old[dim]:
                part = part._derive("slice", dim, *self._emit.operands((span.start, len(span))))
            shape += [len(span)] * isinstance(key, slice)
            dim += 1
        return part.reshape(shape)

    def _combinable(self, op: Reduction) -> haul.Value:
        """As in NumPy, a sum of bools or of narrow integers is wider than they are."""
        is_narrow = op == "add" and not self.dtype.is_float and self.dtype.size < 4
        return self.to(i32) if is_narrow else self._new(self._handle)

    def reduce(self, op: Reduction, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """Combines the elements along one dimension, several, or all. With none left, the result is a scalar."""
        emit, shape, code = self._emit, self._tile_shape("a reduction"), choice("REDUCE_", op, Reduction)
        dims = range(len(shape)) if dim is None else sorted({dimension(each, len(shape)) for each in extents(dim)})
        tile = self._combinable(op)
        if len(dims) == len(shape) and not keepdims:
            return self._new(emit("reduce", code, tile._handle, lib.HAUL_ALL_DIMS))
        for each in dims:
            tile = self._new(emit("reduce", code, tile._handle, each))
        return tile if keepdims else tile.reshape([extent for each, extent in enumerate(shape) if each not in dims])

    def sum(self, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """The sum, shaped as by `reduce`. A sum of bools or of integers under 32 bits is an i32."""
        return self.reduce("add", dim, keepdims=keepdims)

    def max(self, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """The greatest element, shaped as by `reduce`. NaNs are passed over."""
        return self.reduce("max", dim, keepdims=keepdims)

    def min(self, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """The least element, shaped as by `reduce`. NaNs are passed over."""
        return self.reduce("min", dim, keepdims=keepdims)

    def any(self, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """Whether any element is true, or not zero; shaped as by `reduce`."""
        return self.to(bool_).reduce("or", dim, keepdims=keepdims)

    def all(self, dim: Dims = None, *, keepdims: bool = False) -> haul.Value:
        """Whether every element is true, or not zero; shaped as by `reduce`."""
        return self.to(bool_).reduce("and", dim, keepdims=keepdims)

    def scan(self, dim: int, op: Reduction = "add", *, reverse: bool = False) -> haul.Value:
        """Combines each element with all before it along `dim`; in reverse, with all after it."""
        along, code = dimension(dim, len(self._tile_shape("scan"))), choice("REDUCE_", op, Reduction)
        return self._new(self._emit("scan", code, self._combinable(op)._handle, along, flags("SCAN_", reverse=reverse)))
