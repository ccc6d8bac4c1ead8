"""Slices of views, as in `x[row, at : at + 256]`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import haul
from haul._lengths import distance
from haul._native import NULL, choice, flags, lib
from haul.arrays import plain
from haul.dtypes import DType
from haul.errors import ArgumentError
from haul.values import Operand, Value

_FROM_THE_END = "no index of a view counts from its end; compute the position from the view's shape"


def _is_negative(index: object) -> bool:
    return not isinstance(index, Value) and index is not None and plain(index) < 0


def check_index(index: object) -> None:
    if _is_negative(index):
        raise ArgumentError(_FROM_THE_END)


def _span(view: haul.View, dim: int, key: slice) -> tuple[Any, int]:
    extent = int(lib.haul_value_extent(view._handle, dim))
    start, stop = 0 if key.start is None else key.start, key.stop
    if isinstance(key.step, Value) or key.step not in (None, 1):
        raise ArgumentError("a slice of a view has no step; for other elements, index it with a tile")
    if _is_negative(stop) or (stop is None and _is_negative(start)):
        raise ArgumentError(_FROM_THE_END)
    length = None if stop is None and extent < 0 else distance(start, extent if stop is None else stop)
    if length is None:
        raise ArgumentError(
            f"the length of the slice in dimension {dim} is known only when the kernel runs, and a tile's shape is a "
            "constant. Write `start : start + LENGTH`, with one value for both starts; what lies outside the view is filled, "
            "or not stored"
        )
    if length < 1:
        raise ArgumentError(f"the slice in dimension {dim} has the length {length}, and a tile needs 1 or more")
    return start, length


def _update(operation: Callable[[Any, Any], Value]) -> Callable[[Window, Operand], Value]:
    return lambda self, other: operation(self.read(), other)


class Window:
    """A part of a view with a constant shape, from an index that has a slice. It may reach past the view's edges.

    `read` gives it as a tile, and assigning to the same index stores one. An integer in the index drops its dimension, and `None`
    adds one, as in NumPy.
    """

    __array_ufunc__ = None

    def __init__(self, view: haul.View, keys: Sequence[object]) -> None:
        left_out = view.rank - sum(key is not None and key is not ... for key in keys)
        ellipses = [at for at, key in enumerate(keys) if key is ...]
        if left_out < 0 or len(ellipses) > 1:
            raise ArgumentError(f"too many indices for a view of rank {view.rank}")
        at = ellipses[0] if ellipses else len(keys)
        starts: list[Any] = []
        lengths: list[int | None] = []
        shape = []
        for key in (*keys[:at], *[slice(None)] * left_out, *keys[at + 1 :]):
            if isinstance(key, Value) and key.shape:
                raise ArgumentError("an index has either slices or tiles; make the slice a tile too, with iota")
            if key is not None:
                start, length = _span(view, len(starts), key) if isinstance(key, slice) else (key, None)
                check_index(None if length else start)
                starts.append(start)
                lengths.append(length)
            shape += [1] if key is None else [length] if length else []
        # A tile lies along a view's last dimensions, so the others go to the front.
        for end in range(1, len(starts)):
            for dim in range(end, 0, -1):
                if lengths[dim] is None and lengths[dim - 1]:
                    view = view.transpose(dim - 1, dim)
                    for each in (starts, lengths):
                        each[dim - 1], each[dim] = each[dim], each[dim - 1]
        self._view, self._starts, self._extents = view, tuple(starts), [each for each in lengths if each]
        self._shape = tuple(shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its tile."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._view.dtype

    def read(self, other: Operand | None = None, *, same_in_cluster: bool = False) -> Value:
        """Its elements as a tile, with `other`, or else zero, for those that lie outside a global view."""
        place, emit = self._view.at[self._starts], self._view._emit
        if not self._extents:
            return Value(emit, emit("full", place.load()._handle, len(self._shape), self._shape)) if self._shape else place.load()
        fill = None if other is None else emit.stored(other, self.dtype) if isinstance(other, Value | bool) else other
        return place.tile(self._extents, fill=fill, same_in_cluster=same_in_cluster).reshape(self._shape)

    def _tile(self, value: Operand | Window) -> Value:
        emit = self._view._emit
        given = emit.stored(value.read() if isinstance(value, Window) else value, self.dtype)
        tile = given.to(self.dtype) if isinstance(given, Value) else Value(emit, emit.constant(given, self.dtype))
        while tile.rank > len(self._shape) and tile.shape[0] == 1:
            tile = tile[0]
        if tile.shape != self._shape:
            tile = Value(emit, emit("full", tile._handle, len(self._shape), self._shape))
        return tile.reshape(self._extents) if self._shape else tile

    def write(self, value: Operand | Window) -> None:
        """Stores a tile or a number, converted and broadcast, but for what lies outside a global view."""
        place, tile = self._view.at[self._starts], self._tile(value)
        if self._extents:
            self._view._emit("copy_tile", place._handle, tile._handle, NULL)
        else:
            place.store(tile)

    def atomic(self, op: haul.views.AtomicOp, value: Operand, *, may_flush: bool = False) -> None:
        """As `write`, by a relaxed atomic for each element. `may_flush` lets a sum of f32 take subnormals for zero."""
        from haul.views import AtomicOp

        place, tile = self._view.at[self._starts], self._tile(value)
        if self._extents:
            code = choice("ATOMIC_", op, AtomicOp)
            self._view._emit("atomic_tile", code, place._handle, tile._handle, flags("ATOMIC_", may_flush=may_flush))
        else:
            place.atomic(op, tile)

    def _refuse(self, *_operands: object) -> NoReturn:
        raise TypeError("a slice of a view is memory, and not yet a tile; call its .read()")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __float__ = __bool__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__
    __iadd__, __isub__, __imul__ = _update(operator.add), _update(operator.sub), _update(operator.mul)
    __itruediv__, __iand__, __ior__ = _update(operator.truediv), _update(operator.and_), _update(operator.or_)
    __ixor__, __ifloordiv__, __imod__ = _update(operator.xor), _update(operator.floordiv), _update(operator.mod)
