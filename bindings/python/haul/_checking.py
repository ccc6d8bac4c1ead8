"""Running a call on the CPU device, and on copies of its arrays for `check`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial

from haul._arguments import Arguments, shared_device
from haul._native import NULL, Pointer, call, ffi, lib, own
from haul._staging import Staging
from haul.arrays import Array
from haul.checks import Checks, check_options
from haul.devices import Device
from haul.errors import ArgumentError, FindingsError
from haul.launching import Run
from haul.variants import Variants


def run_on_cpu(variants: Variants, device: Device, args: Pointer, options: Pointer, checks: Checks | None) -> Run:
    """It makes a launch, since that has the findings and can be interrupted."""
    handle, run = variants.fetch("haul_launch *", lib.haul_jit_prepare, device._handle, args, len(args), options), Run()
    run._handle = own(run, handle, lib.haul_launch_destroy, variants)
    if checks:
        lib.haul_launch_set_checks(handle, check_options(checks))
    try:
        run._run_on_cpu(partial(call, lib.haul_launch_run, handle, NULL), partial(lib.haul_launch_interrupt, handle), checks)
    finally:
        sys.stdout.write(run.output)
    return run


class _Mirror:
    """A GPU's arrays on the host, with their strides, alignments and overlaps."""

    def __init__(self, gpu: Device, arrays: Sequence[Array]) -> None:
        self._gpu = gpu
        self._copy = Staging(shared_device("cpu")._handle, None, [(array, False) for array in arrays])
        gpu.synchronize()
        for array in arrays:
            self._move(lib.haul_memory_download, self.of(array), array)

    def of(self, array: Array) -> Array:
        address = self._copy.address_of(array)
        return Array(address, array.dtype, array.shape, array.strides, "cpu", array.ordinal, array.is_read_only, array.owner)

    def _move(self, function: Pointer, to: Array, source: Array) -> None:
        (begin, end), start = to.span, source.span[0]
        if begin < end:
            call(function, self._gpu._handle, ffi.cast("void *", begin), ffi.cast("void *", start), end - begin, NULL)

    def write_back(self, array: Array) -> None:
        self._move(lib.haul_memory_upload, array, self.of(array))


def check(
    variants: Variants, arguments: Arguments, options: Pointer, chips: Sequence[str], checks: Checks | None
) -> dict[str, Run]:
    """Each chip starts from the same arrays, and the last one's results go to the caller's."""
    if not chips:
        raise ArgumentError("check needs at least one chip")
    arrays, runs = dict(arguments.arrays), {}
    on_gpu = {at: array for at, array in arrays.items() if array.backend != "cpu"}
    arguments.check_for(arguments.own_device() if on_gpu else shared_device("cpu"))
    mirror = _Mirror(arguments.own_device(), list(on_gpu.values())) if on_gpu else None
    arrays |= {at: mirror.of(array) for at, array in on_gpu.items() if mirror}
    copies = Staging(shared_device("cpu")._handle, None, [(array, arguments.is_written(at)) for at, array in arrays.items()])
    for at, array in arrays.items():
        arguments.move(at, copies.address_of(array))
    for chip in chips:
        copies.upload(NULL)
        try:
            runs[chip] = run_on_cpu(variants, shared_device(f"cpu:{chip}"), arguments.args, options, checks)
        except FindingsError as error:
            error.args = (f"on {chip}: {error}",)
            raise
    copies.download(NULL)
    for at, array in on_gpu.items():
        if mirror and arguments.is_written(at):
            mirror.write_back(array)
    return runs
