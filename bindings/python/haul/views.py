"""Memory inside a kernel: views, the places in them, and accumulators."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias, overload

import haul
from haul._blocks import For
from haul._emitter import Node
from haul._native import NULL, Pointer, choice, flags, lib, options
from haul._shaping import Shape, extents
from haul.dtypes import DType, DTypeLike, as_dtype
from haul.errors import ArgumentError
from haul.values import Operand, Value
from haul.windows import Window, check_index

Index: TypeAlias = Value | int
Slices: TypeAlias = slice | EllipsisType | tuple[Index | slice | EllipsisType | None, ...]
Access: TypeAlias = Literal["read", "write", "read_write"]
Mask: TypeAlias = Value | bool | None
Order: TypeAlias = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
Scope: TypeAlias = Literal["device", "block", "cluster", "system"]
AtomicOp: TypeAlias = Literal["add", "min", "max", "and", "or", "xor", "exchange"]
Policy: TypeAlias = Literal["evict_normal", "evict_first", "evict_last", "no_allocate"]


def ordering(order: Order, scope: Scope) -> tuple[int, int]:
    return choice("", order, Order), choice("SCOPE_", scope, Scope)


class Memory(Node):
    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return DType(lib.haul_value_element(self._handle))

    def _check_untraced(self) -> None:
        """Python would answer for the object, and a traced function means its elements."""
        if self._emit.is_tracing:
            raise TypeError(
                "a view is memory, so it has no truth and cannot be compared. Load an element, as x[i] or for rank 0 x[()], or "
                "call .read() on a slice. To ask for an absent array, write `x is None`"
            )

    def __bool__(self) -> bool:
        self._check_untraced()
        return True

    def __eq__(self, other: object) -> bool:
        self._check_untraced()
        return True if self is other else NotImplemented

    __hash__ = Node.__hash__


class Place(Memory):
    """One position in a view, from `view.at[i, j]`; or a tile of them, if an index is a tile.

    Where an access has a `mask` that is false, it does not happen, and the position may lie anywhere.
    """

    _rank = 0  # of its view

    def _element(self, value: Operand) -> Pointer:
        return self._emit.operand(self._emit.stored(value, self.dtype), self.dtype)

    def load(self, lanes: int = 1, *, mask: Mask = None, fill: Operand | None = None) -> Value:
        """Reads the element, or `lanes` consecutive ones as a vector. Where the mask is false it gives `fill`, or zero."""
        emit = self._emit
        if mask is None:
            if fill is not None:
                raise ArgumentError("a load's fill needs a mask")
            return Value(emit, emit("load", self._handle) if lanes == 1 else emit("load_vector", self._handle, lanes))
        other = fill if isinstance(fill, Value) else Value(emit, emit.constant(0 if fill is None else fill, self.dtype))
        other = other.splat(lanes) if other.dtype.lanes != lanes else other
        return Value(emit, emit("load_if", self._handle, *emit.operands((mask, other))))

    def store(self, value: Operand, *, mask: Mask = None) -> None:
        """Writes a scalar, a tile's elements, or a vector to consecutive elements."""
        if mask is None:
            self._emit("store", self._handle, self._element(value))
        else:
            self._emit("store_if", self._handle, self._element(value), self._emit.operand(mask))

    def tile(self, *shape: Shape, fill: Operand | None = None, same_in_cluster: bool = False) -> Value:
        """The tile that begins here, along the view's last dimensions. Outside a global view it holds `fill`, or zero."""
        emit, listed = self._emit, extents(*shape)
        manner = flags("TILE_", same_in_cluster=same_in_cluster)
        more = options("haul_tile_options", flags=manner, fill=emit.operand(fill, self.dtype))
        return Value(emit, emit("read_tile", self._handle, len(listed), listed, more))

    def read_windows(
        self,
        pixels: int,
        channels: int,
        *,
        extents: haul.convolving.Spatial,
        strides: haul.convolving.Spatial = 1,
        padding: haul.convolving.Spatial = 0,
        dilations: haul.convolving.Spatial = 1,
        fill: Operand | None = None,
        same_in_cluster: bool = False,
    ) -> Value:
        """A tile [pixels, channels] in which each row is one tap of a convolution's window, as `Windows` describes those.

        This place's indices are the first window, counted over all images; the tap along each spatial dimension; and the first
        channel. The padding, and all that lies outside the windows, holds `fill`, or zero.
        """
        from haul.convolving import Windows

        emit, windows = self._emit, Windows(extents, strides, padding, dilations)._in_c(self._rank)
        manner = flags("TILE_", same_in_cluster=same_in_cluster)
        more = options("haul_tile_options", flags=manner, fill=emit.operand(fill, self.dtype), windows=windows)
        return Value(emit, emit("read_tile", self._handle, 2, [operator.index(pixels), operator.index(channels)], more))

    @property
    def address(self) -> Value:
        """The address, as a u64 in global memory or a u32 in shared memory."""
        return Value(self._emit, self._emit("address", self._handle))

    def atomic(
        self, op: AtomicOp, value: Operand, order: Order = "relaxed", scope: Scope = "device", *, mask: Mask = None
    ) -> Value:
        """Combines the element with `value` atomically, and returns what was there. A vector updates consecutive elements."""
        emit, operands = self._emit, (choice("ATOMIC_", op, AtomicOp), self._handle, self._element(value))
        if mask is None:
            return Value(emit, emit("atomic", *operands, *ordering(order, scope)))
        return Value(emit, emit("atomic_if", *operands, emit.operand(mask), *ordering(order, scope)))

    def atomic_cas(self, expected: Operand, desired: Operand, order: Order = "relaxed", scope: Scope = "device") -> Value:
        """Writes `desired` if the element equals `expected`, atomically, and returns what was there."""
        emit = self._emit
        return Value(
            emit, emit("atomic_cas", self._handle, self._element(expected), self._element(desired), *ordering(order, scope))
        )

    def atomic_load(self, order: Order = "relaxed", scope: Scope = "device") -> Value:
        """Reads the element atomically."""
        return Value(self._emit, self._emit("atomic_load", self._handle, *ordering(order, scope)))

    def atomic_store(self, value: Operand, order: Order = "relaxed", scope: Scope = "device") -> None:
        """Writes the element atomically."""
        self._emit("atomic_store", self._handle, self._element(value), *ordering(order, scope))


def _keys(index: object) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _has_slice(keys: tuple[object, ...]) -> bool:
    return any(isinstance(key, slice) or key is ... or key is None for key in keys)


class Places:
    def __init__(self, view: View) -> None:
        self._view = view

    def __getitem__(self, indices: Index | tuple[Index, ...]) -> Place:
        emit = self._view._emit
        handles = emit.operands(_keys(indices))
        place = Place(emit, emit("at", self._view._handle, handles, len(handles)))
        place._rank = len(handles)
        return place


class View(Memory):
    """An array in global, shared or local memory.

    `view[i, j]` loads or stores an element, and `view.at[i, j]` is its place. With a slice in it, as in
    `view[i, j : j + 64]`, the index gives a `Window`, or stores a tile. No index counts from the end.
    """

    __iter__ = None  # Python would otherwise index it for ever

    def _derive(self, name: str, *arguments: object) -> View:
        return View(self._emit, self._emit(name, self._handle, *arguments))

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return int(lib.haul_value_rank(self._handle))

    @property
    def shape(self) -> tuple[Value, ...]:
        """The extents, as i64 values of the kernel. In a `@haul.jit` function, one that is a constant is Python's integer."""
        emit, view = self._emit, self._handle
        known: list[Any] = [lib.haul_value_extent(view, dim) if emit.is_tracing else -1 for dim in range(self.rank)]
        return tuple(n if n >= 0 else Value(emit, emit("dim", view, dim))._from("dim", view, dim) for dim, n in enumerate(known))

    @property
    def strides(self) -> tuple[Value, ...]:
        """The strides in elements, as i64 values of the kernel."""
        return tuple(Value(self._emit, self._emit("stride", self._handle, dim)) for dim in range(self.rank))

    @property
    def at(self) -> Places:
        """Index this to get a `Place`, as in `view.at[i, j]`."""
        return Places(self)

    def _is_partial(self, keys: tuple[Any, ...]) -> bool:
        return self._emit.is_tracing and len(keys) < self.rank

    def _place(self, keys: tuple[Any, ...]) -> Place:
        for key in keys if self._emit.is_tracing else ():
            check_index(key)
        return self.at[keys]

    @overload
    def __getitem__(self, indices: Index | tuple[Index, ...]) -> Value: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, indices: Slices) -> Window: ...
    def __getitem__(self, indices: Index | Slices) -> Value | Window | View:
        keys = _keys(indices)
        if self._is_partial(keys) and not _has_slice(keys):
            for key in keys:
                check_index(key)
            return functools.reduce(View.row, keys, self)
        return Window(self, keys) if _has_slice(keys) else self._place(keys).load()

    def __setitem__(self, indices: Index | Slices, value: Operand | Window) -> None:
        if _has_slice(keys := _keys(indices)) or self._is_partial(keys):
            Window(self, keys).write(value)
        else:
            self._place(keys).store(value.read() if isinstance(value, Window) else value)

    def assume(
        self,
        shape: Sequence[int | None] = (),
        *,
        strides: Sequence[int | None] = (),
        aligned: int | None = None,
        rows_aligned: int | None = None,
        dim_multiples: Mapping[int, int] | None = None,
        stride_multiples: Mapping[int, int] | None = None,
        offsets_fit: bool = False,
    ) -> View:
        """States facts of a parameter before its first use, as `Builder.view` does, and returns it. Every call checks them."""
        for fact, numbers in (
            ("assume_dim", enumerate(shape)),
            ("assume_stride", enumerate(strides)),
            ("assume_dim_multiple", (dim_multiples or {}).items()),
            ("assume_stride_multiple", (stride_multiples or {}).items()),
        ):
            for dim, number in numbers:
                if number is not None:
                    self._emit(fact, self._handle, dim, number)
        for fact, size in (("assume_aligned", aligned), ("assume_rows_aligned", rows_aligned)):
            if size is not None:
                self._emit(fact, self._handle, size)
        if offsets_fit:
            self._emit("assume_offsets_fit", self._handle)
        return self

    def tile(self) -> Value:
        """The whole of a shared view, as a tile."""
        return Value(self._emit, self._emit("read_tile", self._handle, 0, NULL, NULL))

    def row(self, index: Index) -> View:
        """The view of one rank less whose first index is fixed."""
        return self._derive("row", self._emit.operand(index))

    def fix(self, dim: int, index: Index) -> View:
        """The view of one rank less whose index along `dim` is fixed."""
        return self._derive("fix", dim, self._emit.operand(index))

    def slice(self, dim: int, start: Index, length: Index) -> View:
        """`length` positions along `dim`, from `start`. A slice of a global view ends where that view ends."""
        return self._derive("slice", dim, *self._emit.operands((start, length)))

    def transpose(self, dim: int = 0, other: int = 1) -> View:
        """The view with two dimensions exchanged. No data moves."""
        return self._derive("transpose", dim, other)

    def cached(self, policy: Policy) -> View:
        """The same global view, with a cache policy for each load, store and copy through it."""
        return self._derive("cached", choice("", policy, Policy))

    @property
    def T(self) -> View:
        """The transpose of a view of rank 2."""
        if self.rank != 2:
            raise ArgumentError(f"T needs a view of rank 2, not {self.rank}; use transpose")
        return self.transpose()

    def reinterpret(self, dtype: DTypeLike) -> View:
        """The same bytes as another type. If the sizes differ, the dimension of stride 1 is rescaled."""
        return self._derive("reinterpret", as_dtype(dtype).code)

    def field(self, dtype: DTypeLike, offset: int) -> View:
        """Of a view whose last dimension holds the bytes of a struct, the field at `offset` bytes. It has one rank less."""
        return self._derive("field", as_dtype(dtype).code, offset)

    def reshape(self, *shape: Index) -> View:
        """The same elements in another shape. The view must be row-major, with no gaps."""
        return self._derive("reshape", len(shape), self._emit.operands(shape))


class Cell(View):
    """An argument of rank 0, which the kernel has as a view of one element. `x[()]` loads or stores that."""

    @property
    def rank(self) -> int:
        return 0

    @property
    def at(self) -> Places:
        return _OnePlace(View(self._emit, self._handle))


class _OnePlace(Places):
    def __getitem__(self, indices: Index | tuple[Index, ...]) -> Place:
        if _keys(indices):
            raise ArgumentError("this argument has rank 0, so its only index is ()")
        return super().__getitem__(0)


class Accumulator(View):
    """A matrix, or a vector with an element for each row, that is spread over the block's registers."""

    def elements(self) -> Iterator[tuple[Value, ...]]:
        """Loops over this thread's elements, as `for i, j in sums.elements()`, or `for (i,) in vector.elements()`."""
        emit = self._emit

        def open_loop() -> tuple[Value, ...]:
            counter = emit("for", b"element", emit.operand(0), emit("element_count", self._handle), emit.operand(1))
            return tuple(Value(emit, emit("element_index", self._handle, counter, dim)) for dim in range(self.rank))

        return For(emit, "sums.elements()", open_loop)
