"""Runs a function until it has given a kernel: a draft, which plans the variables, and then a run that follows the plans."""

from __future__ import annotations

from collections.abc import Callable

from haul._emitter import locate, tracing
from haul._native import Pointer, encode, lib
from haul._reach import Snapshot, spell
from haul._tensors import guarding_tensors
from haul._tracing import flow
from haul._tracing.emitter import Tracing
from haul._tracing.trace import Hints, Plan, Trace
from haul.builder import Builder
from haul.dtypes import DType
from haul.errors import Error, KernelError, LimitError, UnfitError
from haul.programs import Kernel

_WORDS_FOR_A_THREAD = 16  # of a tile that is only computed on
_SUMS_FOR_A_THREAD = 128  # of products, which leaves registers for their operands


class Request:
    """`declare` adds the parameters, and gives the function's call. `outside` gives what that can reach of the host's state."""

    def __init__(
        self,
        name: str,
        where: tuple[str, int],
        declare: Callable[[Builder], Callable[[], object]],
        outside: Callable[[], Snapshot],
        target: Pointer,
        real: DType,
        warps: int | None,
    ) -> None:
        self.name, self.where, self.declare, self.outside = name, where, declare, outside
        self.target, self.real, self.warps = target, real, warps


def _threads(emit: Tracing, request: Request) -> int:
    warp, most = int(request.target.warp_size), int(request.target.max_threads)
    if not emit.is_by_thread and not emit.has_tiles:
        return 1
    if request.warps:
        return request.warps * warp
    if emit.is_by_thread:
        return 128
    wanted, least = emit.tile_words // _WORDS_FOR_A_THREAD, 4 * warp if emit.tile_words > 256 or not emit.tile_words else warp
    if emit.products:
        wanted, least = sum(rows * columns for rows, columns in emit.products.values()) // _SUMS_FOR_A_THREAD, 4 * warp
        # Between two products, as in attention, one warpgroup can compute while another multiplies. Each takes 64 rows.
        if len(emit.products) > 1 and all(rows >= 128 for rows, _ in emit.products.values()):
            wanted = max(wanted, 256)
    return min(max(1 << max(wanted - 1, 0).bit_length(), least), 512 if emit.products else most)


class _Tracer:
    def __init__(self, request: Request) -> None:
        self._request, self._hints = request, Hints()
        self._last: Trace | None = None

    def _run(self, plans: list[Plan] | None, *, elects: bool = False, lacks_grid: bool = False) -> Trace:
        request, builder = self._request, Builder.__new__(Builder)
        handle = locate(lib.haul_builder_create(encode(request.name)), request.where)
        emit = builder._emit = Tracing(handle, request.real, elects=elects)
        trace = Trace(builder, emit, request.target, request.outside(), self._hints, plans)
        self._last = trace if plans is None else self._last
        token = tracing.set(trace)
        try:
            emit.pinned = request.where
            call = request.declare(builder)
            if lacks_grid:  # first, since the function's end may never be reached
                builder.grid(1)
            emit.pinned = None
            with guarding_tensors(held.thing for held in trace.outside.held.values()):
                call()
        except flow.Unreachable:
            pass
        except (TypeError, NameError) as error:
            raise flow.located(error, f"{type(error).__name__}: {error}") from error
        except Error as error:
            if error.line:
                raise
            place = flow.located(error, str(error))
            raise type(error)(str(place), place.file, place.line) from error
        finally:
            tracing.reset(token)
            emit.pinned = request.where
        return trace

    def _build(self) -> Kernel:
        trace = self._run(None)
        elects = trace.emit.has_tiles and not trace.emit.is_by_thread and trace.emit.has_scalar_writes
        lacks_grid = "set_grid" not in trace.emit.called
        if trace.has_waste or elects or lacks_grid:
            trace.find_live_variables()
            trace = self._run(trace.plans, elects=elects, lacks_grid=lacks_grid)
        emit = trace.emit
        if "set_block" not in emit.called:
            trace.builder.block(_threads(emit, self._request))
        return trace.builder.finish()

    def kernel(self) -> Kernel:
        """A loop that fails may only need to be built another way. The error of one that is unrolled is the plainest."""
        reported: Exception | None = None
        is_plainer = True
        while True:
            try:
                return self._build()
            except Exception as error:
                if reported is None or (is_plainer and not isinstance(error, LimitError)):
                    reported = error
                if isinstance(error, UnfitError) or not self._last:
                    raise reported from reported.__cause__
            hints, rolled = self._hints, self._last.rolled - self._hints.unrolled
            suspects = [site for site in self._last.suspects if site in rolled or site not in hints.widened]
            is_plainer = not suspects or suspects[0] in rolled
            if suspects:
                (hints.unrolled if is_plainer else hints.widened).add(suspects[0])
            elif rolled:
                hints.unrolled |= rolled
            else:
                raise reported


def trace_kernel(request: Request) -> Kernel:
    before = request.outside()
    kernel = _Tracer(request).kernel()
    if (changed := before.changed()) and str(_Tracer(request).kernel()) != str(kernel):
        file, line = request.where
        text = f"the kernel depends on `{spell(changed[0].path)}`, which was made outside its function and is changed by it"
        raise KernelError(f"{file}:{line}: {text}", file, line)
    return kernel
