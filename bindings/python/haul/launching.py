"""Loaded functions, and launches of them."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import haul
from haul._frameworks import announce_write, untraced
from haul._interrupting import run_interruptibly
from haul._native import Pointer, Shared, Unique, call, decode, each, encode, fetch, ffi, lib, own, read
from haul._staging import Staging
from haul.arrays import Array, as_array, plain, stream_of
from haul.checks import BankUsage, Checks, Finding, Progress, SampleWarning, check_options, read_finding, read_progress
from haul.compiling import Param
from haul.dtypes import u64
from haul.errors import ArgumentError, FindingsError
from haul.programs import Program

Extents: TypeAlias = int | Sequence[int]

_OPTIONS = ("grid", "cluster", "stream", "checks")


def three(extents: Extents) -> list[int]:
    extents = plain(extents)
    given = list(extents) if isinstance(extents, Iterable) else [extents]
    if not 1 <= len(given) <= 3 or not all(0 <= extent < 2**32 for extent in given):
        raise ArgumentError(f"{extents} is not one to three counts of blocks")
    return [*given, 1, 1][:3]


def _by_name(params: Sequence[Param], values: Sequence[object], named: Mapping[str, object]) -> dict[str, Any]:
    names = [param.name for param in params]
    if len(values) > len(names) or sorted(named) != sorted(names[len(values) :]):
        advice = "; give the launch's own options to with_options" if set(names) & set(_OPTIONS) else ""
        raise TypeError(
            f"the kernel takes ({', '.join(names)}), and got {len(values)} by position and {sorted(named)} by name{advice}"
        )
    return {**dict(zip(names, values, strict=False)), **named}


def _levels_to_user() -> int:
    """`untraced` puts frames of PyTorch's among haul's."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("haul.", "torch._dynamo.")):
        level, frame = level + 1, frame.f_back
    return level


@untraced
class Run(Unique):
    """What a run on the CPU device has left."""

    _handle: Pointer

    @property
    def findings(self) -> list[Finding]:
        """What the checker found in the last run on the CPU device."""
        return list(map(read_finding, each(lib.haul_launch_finding, self._handle)))

    @property
    def bank_usage(self) -> list[BankUsage]:
        """Each line's use of shared memory in the last run, under `Checks(bank_conflicts=True)`."""
        return [read(BankUsage, struct) for struct in each(lib.haul_launch_bank_usage, self._handle)]

    @property
    def trace(self) -> str:
        """One block's copies, waits and barriers as JSON for Perfetto, under `Checks(trace_block=N)`."""
        return decode(lib.haul_launch_trace(self._handle))

    @property
    def output(self) -> str:
        """What the kernel printed on the CPU device or on AMD, where this waits for the device."""
        return decode(lib.haul_launch_output(self._handle))

    @property
    def progress(self) -> Progress:
        """The counts of the run on the CPU device that is under way, or else of the last. Any thread may ask."""
        return read_progress(self._handle)

    def _run_on_cpu(self, work: Callable[[], None], stop: Callable[[], None], checks: Checks | None) -> None:
        listener = checks.progress if checks else None
        try:
            run_interruptibly(work, stop, (lambda: listener(self.progress)) if listener else None)
        except FindingsError as error:
            error.findings = tuple(self.findings)
            raise
        if listener:
            listener(self.progress)
        if checks and checks.sample_blocks and (counts := self.progress).blocks_to_run < counts.blocks:
            text = f"only {counts.blocks_to_run} of the {counts.blocks} blocks ran, so the others' results are unwritten"
            warnings.warn(text, SampleWarning, stacklevel=_levels_to_user())


@untraced
class Launch(Run):
    """A function with its arguments, which it keeps alive. `run` can be called again, at the cost of one C call.

    It runs on `stream`, or else on the stream of the arrays' own library. If there is no one such stream, or if a host array has
    to be copied for a GPU, then `run` returns when the kernel is done.
    """

    _instead = "bind the function again"

    def __init__(
        self,
        function: Function,
        arguments: Mapping[str, Any],
        grid: Extents | None = None,
        cluster: Extents | None = None,
        stream: haul.Stream | int | None = None,
        checks: Checks | None = None,
    ) -> None:
        self._function, self._checks = function, checks
        self._settings: list[tuple[str, tuple[object, ...]]] = []
        device, views = function.device, [param for param in function.program.params if param.shape]
        theirs = {stream_of(arguments[view.name]) for view in views} if device.info.backend != "cpu" else set()
        chosen = next(iter(theirs - {None}), 0) if stream is None else plain(stream)
        self.stream: haul.Stream = device.stream(chosen) if isinstance(chosen, int) else chosen  # type: ignore[assignment]
        self._other_streams = [device.stream(native) for native in theirs - {self.stream.native} if native is not None]
        self._waits = stream is None and (None in theirs or len(theirs) > 1)

        self._arrays = {view.name: self._accept(device, view, arguments[view.name]) for view in views}
        self._written = [arguments[view.name] for view in views if view.is_written]
        staged = [view for view in views if self._arrays[view.name].backend == "cpu" != device.info.backend]
        self._staging = Staging(device._handle, device, [(self._arrays[view.name], view.is_written) for view in staged])
        for param in function.program.params:
            if param.shape:
                array = self._arrays[param.name]
                self._set_view(param, array, self._staging.address_of(array) if param in staged else array.address)
            else:
                self._set_scalar(param, arguments[param.name])
        if grid is not None:
            self._set("grid", *three(grid))
        if cluster is not None:
            self._set("cluster", *three(cluster))
        if checks is not None:
            self._set("checks", check_options(checks))
        self._create()

    def _set(self, what: str, *arguments: object) -> None:
        self._settings.append((what, arguments))

    def _create(self) -> None:
        handle = fetch("haul_launch *", lib.haul_launch_create, self._function._handle)
        self._handle = own(self, handle, lib.haul_launch_destroy, self._function)
        for what, arguments in self._settings:
            getattr(lib, f"haul_launch_set_{what}")(handle, *arguments)
        self._was_interrupted = False

    def _interrupt(self) -> None:
        self._was_interrupted = True
        lib.haul_launch_interrupt(self._handle)

    def _accept(self, device: haul.Device, param: Param, source: object) -> Array:
        array, info = as_array(source, self.stream.native), device.info
        is_here = array.backend in (None, info.backend) and (array.ordinal is None or info.id.endswith(f":{array.ordinal}"))
        if array.backend != "cpu" and (info.backend == "cpu" or not is_here):
            raise ArgumentError(f"'{param.name}' is on another device than {info.id}")
        if param.is_written and array.is_read_only:
            raise ArgumentError(f"the kernel writes '{param.name}', and that array is read-only or immutable")
        return array

    def _set_view(self, param: Param, array: Array, address: int) -> None:
        layout = len(array.shape), list(array.shape), list(array.strides)
        self._set("view", encode(param.name), array.dtype.code, ffi.cast("void *", address), *layout)

    def _set_scalar(self, param: Param, value: Any) -> None:  # noqa: ANN401
        if param.dtype.is_float:
            self._set("float", encode(param.name), float(value))
            return
        number, lowest = operator.index(plain(value)), 0 if param.dtype == u64 else -(2**63)
        if not lowest <= number < lowest + 2**64:
            raise ArgumentError(f"{number} does not fit '{param.name}', which is {param.dtype}")
        self._set("int", encode(param.name), number - 2**64 if number >= 2**63 else number)

    def run(self) -> Launch:
        """Queues the kernel, and returns this launch. On the CPU device it runs it, and raises if the checker finds anything."""
        if self._was_interrupted:  # a request that came too late for its run would stop this one
            self._create()
        stream: Pointer = self.stream._handle
        queue = partial(call, lib.haul_launch_run, self._handle, stream)
        for other in self._other_streams:
            other.synchronize()
        for source in self._written:
            announce_write(source)
        self._staging.upload(stream)
        if self._function.device.info.backend == "cpu":
            self._run_on_cpu(queue, self._interrupt, self._checks)
        else:
            queue()
        self._staging.download(stream)
        if self._waits:
            self.stream.synchronize()
        return self


@untraced
class Function(Shared):
    """A program that is loaded on a device. Call it with the kernel's arguments, by position or by name.

    `registers`, `local_bytes` and `blocks_per_multiprocessor` are as the driver reports them, and zeros on the CPU device.
    `was_recompiled` says that the device cannot make tensor maps, so that some copies take a slower engine than the report's.
    """

    _instead = "pickle its program, and load that"

    def __init__(self, device: haul.Device, program: Program) -> None:
        handle = fetch("haul_function *", lib.haul_function_load, device._handle, program._handle)
        self._handle = own(self, handle, lib.haul_function_destroy, device)
        self.device, self.program = device, program
        self._options: dict[str, Any] = {}
        info = lib.haul_function_get_info(handle)
        self.registers: int = info.registers
        self.local_bytes: int = info.local_bytes
        self.blocks_per_multiprocessor: int = info.blocks_per_multiprocessor
        self.was_recompiled = bool(info.was_recompiled)

    def with_options(
        self,
        *,
        grid: Extents | None = None,
        cluster: Extents | None = None,
        stream: haul.Stream | int | None = None,
        checks: Checks | None = None,
    ) -> Function:
        """The same loaded code, whose launches have these options too, whatever the kernel's parameters are called."""
        given = {name: value for name, value in zip(_OPTIONS, (grid, cluster, stream, checks), strict=True) if value is not None}
        function = Function.__new__(Function)
        vars(function).update(vars(self), _options=self._options | given, _owner=vars(self).get("_owner", self))
        return function

    def bind(self, /, *values: object, **named: object) -> Launch:
        """A launch that has not run yet. Arguments go by position or by name.

        A keyword that no parameter has may be one of `with_options`.
        """
        params, chosen = self.program.params, dict(self._options)
        for name in _OPTIONS:
            if name in named and all(param.name != name for param in params) and (value := named.pop(name)) is not None:
                chosen[name] = value
        return Launch(self, _by_name(params, values, named), **chosen)

    def __call__(self, /, *values: object, **named: object) -> Launch:
        """Binds and runs."""
        return self.bind(*values, **named).run()
