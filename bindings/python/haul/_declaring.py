"""The builder's first part: parameters, arrays, the launch's shape, ids and control flow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal, TypeAlias

import haul
from haul._blocks import Else, For, If, Loop, Role
from haul._emitter import Emitter
from haul._native import NULL, Pointer, Unique, choice, encode, flags, lib, options
from haul.arrays import dtype_of_scalar, plain
from haul.dtypes import DType, DTypeLike, as_dtype
from haul.errors import ArgumentError
from haul.values import Operand, Value, Var
from haul.views import Access, Index, View

Swizzle: TypeAlias = Literal[0, 32, 64, 128]


def _access(access: Access, may_overlap: bool) -> int:
    return choice("", access, Access) | flags("", may_overlap=may_overlap)


def _bytes_of(number: float, dtype: DType) -> bytes:
    bits = lib.haul_float_to_bits(dtype.code, number) if dtype.is_float else number
    if isinstance(bits, int):
        with suppress(OverflowError):
            return bits.to_bytes(dtype.size, "little", signed=str(dtype).startswith("i"))
    raise ArgumentError(f"{number} is not a value of {dtype}")


class Declaring(Unique):
    _emit: Emitter
    _instead = "finish it, and use the kernel"

    def _value(self, name: str, *arguments: object) -> Value:
        value = Value(self._emit, self._emit(name, *arguments))
        return value._from(name, *arguments) if name.endswith(("_id", "_dim")) else value

    def param(self, name: str, dtype: DTypeLike) -> Value:
        """Declares a scalar parameter."""
        return self._value("param", encode(name), as_dtype(dtype).code)

    def view(
        self,
        name: str,
        dtype: DTypeLike,
        shape: int | Sequence[int | None],
        access: Access = "read",
        *,
        strides: Sequence[int | None] = (),
        aligned: int | None = None,
        rows_aligned: int | None = None,
        dim_multiples: Mapping[int, int] | None = None,
        stride_multiples: Mapping[int, int] | None = None,
        offsets_fit: bool = False,
        may_overlap: bool = False,
    ) -> View:
        """Declares a view parameter. `shape` is its rank, or its extents, with None for those that come at launch.

        The keywords state facts that allow faster copies, and every launch checks them. `aligned` and `rows_aligned` are the
        alignments in bytes of the first element and of each row. The two mappings give a factor for some dimensions' extents or
        strides. `offsets_fit` says that the view spans less than 2 GiB. Two views may share memory if both have `may_overlap`.
        """
        shape = plain(shape)
        extents = [None] * shape if isinstance(shape, int) else shape
        view = self._emit("param_view", encode(name), as_dtype(dtype).code, len(extents), _access(access, may_overlap))
        facts: dict[str, Any] = {"dim_multiples": dim_multiples, "stride_multiples": stride_multiples, "offsets_fit": offsets_fit}
        return View(self._emit, view).assume(extents, strides=strides, aligned=aligned, rows_aligned=rows_aligned, **facts)

    def tensor_map(
        self,
        name: str,
        dtype: DTypeLike,
        box: Sequence[int],
        access: Access = "read",
        *,
        swizzle: Swizzle = 0,
        fill_nan: bool = False,
        l2_promotion: int = 0,
        element_strides: Sequence[int] = (),
        may_overlap: bool = False,
    ) -> View:
        """Declares a parameter for the tensor engine, which moves boxes of this shape. A launch passes it an ordinary array."""
        more = options(
            "haul_tensor_map_options",
            swizzle=swizzle,
            fill_nan=fill_nan,
            l2_promotion=l2_promotion,
            element_strides=list(element_strides),
        )
        mode = _access(access, may_overlap)
        return View(
            self._emit, self._emit("param_tensor_map", encode(name), as_dtype(dtype).code, len(box), mode, list(box), more)
        )

    def im2col_map(
        self,
        name: str,
        dtype: DTypeLike,
        rank: int,
        box: tuple[int, int],
        access: Access = "read",
        *,
        lower: haul.convolving.Spatial = 0,
        upper: haul.convolving.Spatial = 0,
        strides: haul.convolving.Spatial = 1,
        swizzle: Swizzle = 0,
        fill_nan: bool = False,
        l2_promotion: int = 0,
        may_overlap: bool = False,
    ) -> View:
        """Declares a `tensor_map` over images [n, spatial..., c], whose box is so many pixels and channels.

        From each pixel to the next, a filter's base moves by `strides`, from `lower` to the view's last index plus `upper`.
        """
        from haul.convolving import for_each_spatial

        more = options(
            "haul_im2col_options",
            swizzle=swizzle,
            fill_nan=fill_nan,
            l2_promotion=l2_promotion,
            lower=for_each_spatial("lower", lower, rank),
            upper=for_each_spatial("upper", upper, rank),
            strides=for_each_spatial("strides", strides, rank, 1),
        )
        element, (pixels, channels) = as_dtype(dtype).code, box
        mode = _access(access, may_overlap)
        return View(self._emit, self._emit("param_im2col_map", encode(name), element, rank, mode, pixels, channels, more))

    def view_at(
        self,
        address: Value,
        dtype: DTypeLike,
        shape: Sequence[Index],
        access: Access = "read",
        *,
        strides: Sequence[Index] | None = None,
    ) -> View:
        """A view of global memory at a u64 address, such as one that was loaded from a table."""
        emit = self._emit
        if strides is not None and len(strides) != len(shape):
            raise ArgumentError(f"{len(shape)} extents need as many strides, not {len(strides)}")
        steps = NULL if strides is None else emit.operands(strides)
        return View(
            emit,
            emit(
                "view_at",
                emit.operand(address),
                as_dtype(dtype).code,
                _access(access, False),
                len(shape),
                emit.operands(shape),
                steps,
            ),
        )

    def table(self, values: Iterable[float], dtype: DTypeLike) -> View:
        """A read-only view of constants, which become part of the kernel. It has rank 1, and `reshape` gives it more."""
        element = as_dtype(dtype)
        cells = [_bytes_of(plain(value), element) for value in values]
        return View(self._emit, self._emit("table", element.code, 1, [len(cells)], b"".join(cells)))

    def shared(
        self, name: str, dtype: DTypeLike, *shape: int, swizzle: Swizzle | None = None, padding: int | None = None
    ) -> View:
        """An array in shared memory. haul chooses its layout unless one is stated."""
        array = self._emit("shared", encode(name), as_dtype(dtype).code, len(shape), list(shape))
        if swizzle is not None or padding is not None:
            self._emit("set_layout", array, swizzle or 0, padding or 0)
        return View(self._emit, array)

    def shared_dynamic(self, name: str, dtype: DTypeLike, count: Index) -> View:
        """A shared array whose length the launch computes from the arguments. A kernel has one at most."""
        return View(self._emit, self._emit("shared_dynamic", encode(name), as_dtype(dtype).code, self._emit.operand(count)))

    def local(self, name: str, dtype: DTypeLike, *shape: int) -> View:
        """An array that is private to the thread, filled with zeros. It stays in registers while every index is a constant."""
        return View(self._emit, self._emit("local", encode(name), as_dtype(dtype).code, len(shape), list(shape)))

    def block(self, x: int, y: int = 1, z: int = 1) -> None:
        """Sets the threads in a block, which are 128 by default."""
        self._emit("set_block", x, y, z)

    def grid(self, x: Index, y: Index = 1, z: Index = 1) -> None:
        """Sets the blocks in the grid, from constants, scalar parameters, and views' extents and strides."""
        self._emit("set_grid", *self._emit.operands((x, y, z)))

    def cluster(self, x: int, y: int = 1, z: int = 1) -> None:
        """Sets the blocks in a cluster, on sm_90 and later."""
        self._emit("set_cluster", x, y, z)

    def launch_bounds(self, min_blocks: int = 0, max_registers: int = 0) -> None:
        """Limits a thread's registers to `max_registers`, and so that `min_blocks` fit on a multiprocessor. 0 is no limit."""
        self._emit("set_launch_bounds", min_blocks, max_registers)

    def fast_math(self) -> None:
        """Lets the whole kernel fuse products with sums, and use the chip's approximate division, roots and functions."""
        self._emit("set_fast_math")

    def require(self, condition: Value | bool, message: str) -> None:
        """Makes a launch fail unless the condition, over parameters and extents, holds."""
        self._emit("require", self._emit.operand(condition), encode(message))

    def resident_blocks(self) -> Value:
        """About how many of this kernel's blocks the device holds at once, for the grid of a persistent kernel."""
        return self._value("resident_blocks")

    def constant(self, number: float, dtype: DTypeLike | None = None) -> Value:
        """A number as a kernel's value. Without `dtype`, a NumPy scalar keeps its type, and a Python number takes the one it
        meets.
        """
        own = dtype_of_scalar(number) if dtype is None else as_dtype(dtype)
        return Value(self._emit, self._emit.constant(number, own) if own else self._emit.operand(number))

    def _in_type(self, operand: Operand, dtype: DTypeLike | None) -> Pointer:
        value = operand if isinstance(operand, Value) else self.constant(operand, dtype)
        return self._emit.operand(value if dtype is None else value.to(dtype))

    def var(self, initial: Operand, dtype: DTypeLike | None = None, *, name: str = "variable") -> Var:
        """A variable, which can change across branches and trips."""
        return Var(self._emit, name, self._in_type(initial, dtype))

    def thread_id(self, axis: int = 0) -> Value:
        """The thread's index in its block, as an i32."""
        return self._value("thread_id", axis)

    def block_id(self, axis: int = 0) -> Value:
        """The block's index in the grid, as an i32."""
        return self._value("block_id", axis)

    def block_dim(self, axis: int = 0) -> Value:
        """The threads in a block along this axis."""
        return self._value("block_dim", axis)

    def grid_dim(self, axis: int = 0) -> Value:
        """The blocks in the grid along this axis."""
        return self._value("grid_dim", axis)

    def lane_id(self) -> Value:
        """The thread's index in its warp."""
        return self._value("lane_id")

    def warp_id(self) -> Value:
        """The warp's index in its block."""
        return self._value("warp_id")

    def warp_size(self) -> Value:
        """The lanes in a warp, which are 32 or 64."""
        return self._value("warp_size")

    def block_order(self) -> Value:
        """A number for the block along axis 0, in an order in which neighbours share an L2 cache."""
        return self._value("block_order")

    def cluster_rank(self) -> Value:
        """The block's index in its cluster, or 0 on a chip with no clusters."""
        return self._value("cluster_rank")

    def cluster_size(self) -> Value:
        """The blocks in a cluster, or 1 on a chip with no clusters."""
        return self._value("cluster_size")

    def if_(self, condition: Value | bool) -> AbstractContextManager[None, None]:
        """A branch of the kernel, written as `with b.if_(condition):`."""
        return If(self._emit, condition)

    def else_(self) -> AbstractContextManager[None, None]:
        """The other arm of the branch, written as `with b.else_():` straight after it."""
        return Else(self._emit)

    def role(self, first_warp: int, warps: int) -> AbstractContextManager[None, None]:
        """These warps run the body as a block of their own. Roles that follow one another run side by side."""
        return Role(self._emit, first_warp, warps)

    def range(
        self,
        begin: Index,
        end: Index | None = None,
        step: Index = 1,
        *,
        stages: int | None = None,
        specialize: bool = False,
        separate_waits: bool = False,
        ping_pong: bool = False,
        name: str = "i",
    ) -> Iterator[Value]:
        """A loop of the kernel, which `stages` makes a pipeline. Its Python body runs once; leave it with `break_`."""
        manner = flags("PIPELINE_", specialize=specialize, separate_waits=separate_waits, ping_pong=ping_pong)
        if stages is None and manner:
            raise ArgumentError("specialize, separate_waits and ping_pong are options of a pipeline, and need stages")

        def open_loop() -> Value:
            bounds = self._emit.operands((0, begin, step) if end is None else (begin, end, step))
            if stages is None:
                return self._value("for", encode(name), *bounds)
            return self._value("for_pipelined", encode(name), *bounds, stages, manner)

        return For(self._emit, "b.range(...)", open_loop)

    def blocks(self, name: str = "block") -> Iterator[Value]:
        """A persistent loop over this block's id along axis 0, and then over those of the blocks that it takes over."""
        return For(self._emit, "b.blocks()", lambda: self._value("for_blocks", encode(name)))

    def unroll(self, trips: int = 0) -> None:
        """In the body of a `range`, has its trips written out, so many at a time. 0 means all, and 1 keeps the loop."""
        self._emit("unroll", trips)

    def loop(self) -> AbstractContextManager[None, None]:
        """Repeats until `while_`, `break_` or `return_` leaves it."""
        return Loop(self._emit)

    def while_(self, condition: Value) -> None:
        """Leaves the innermost loop unless the condition holds."""
        self._emit("while", self._emit.operand(condition))
        self._emit.has_break = True

    def break_(self) -> None:
        """Leaves the kernel's innermost loop."""
        self._emit("break")
        self._emit.has_break = True

    def continue_(self) -> None:
        """Goes on to the next trip of the kernel's innermost loop."""
        self._emit("continue")

    def return_(self) -> None:
        """Ends the thread."""
        self._emit("return")

    def assert_(self, condition: Value | bool, message: str) -> None:
        """Stops the launch with this message unless the condition holds."""
        self._emit("assert", self._emit.operand(condition), encode(message))

    def print(self, template: str, *values: Operand) -> None:
        """Each thread prints a line, with a value in place of each {}. With tiles, there is a line for each element."""
        self._emit("print", encode(template), self._emit.operands(values), len(values))
