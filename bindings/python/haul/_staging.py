"""Host arrays that a GPU is to use: copied there for a run, and back if the kernel writes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from haul._native import Pointer, Unique, call, fetch, ffi, lib, own
from haul.arrays import Array

_ALIGNMENT = 256
_FORMATS: dict[int, Literal["B", "H", "I", "Q"]] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_LONG_RUN = 32  # elements that are worth a trip of a Python loop


@dataclass
class _Stretch:
    begin: int
    end: int
    on_device: int = 0


def _axes(array: Array) -> list[range]:
    """Sums of one offset from each of these are the array's elements, counted from its lowest. The first has the least step."""
    axes: list[range] = []
    for step, extent in sorted((abs(stride), extent) for stride, extent in zip(array.strides, array.shape, strict=True)):
        if axes and step == axes[-1].stop:
            axes[-1] = range(0, step * extent, axes[-1].step)
        elif step and extent > 1:
            axes.append(range(0, step * extent, step))
    return axes or [range(1)]


def _copy_elements(to: memoryview, source: memoryview, axes: list[range]) -> None:
    run = next((axis for axis in axes if len(axis) >= _LONG_RUN), max(axes, key=len))
    for start in map(sum, product(*(axis for axis in axes if axis is not run))):
        part = slice(start, start + run.stop, run.step)
        to[part] = source[part]


class Staging(Unique):
    """Arrays keep their strides and alignment, and those that share memory share it on the device too."""

    def __init__(self, device: Pointer, keep: object, arrays: Sequence[tuple[Array, bool]]) -> None:
        self._device = device
        self._written = [array for array, is_written in arrays if is_written and 0 not in array.shape]
        self._stretches: list[_Stretch] = []
        for begin, end in sorted(array.span for array, _ in arrays):
            if self._stretches and begin < self._stretches[-1].end:
                self._stretches[-1].end = max(self._stretches[-1].end, end)
            elif begin < end:
                self._stretches.append(_Stretch(begin, end))
        for stretch in self._stretches:
            lead = stretch.begin % _ALIGNMENT
            memory = fetch("void *", lib.haul_memory_allocate, device, lead + stretch.end - stretch.begin)
            own(self, memory, lambda pointer: lib.haul_memory_free(device, pointer, ffi.NULL), keep)
            stretch.on_device = int(ffi.cast("uintptr_t", memory)) + lead

    def address_of(self, array: Array) -> int:
        return next((s.on_device + array.address - s.begin for s in self._stretches if s.begin <= array.address < s.end), 0)

    def upload(self, stream: Pointer) -> None:
        for s in self._stretches:
            call(
                lib.haul_memory_upload,
                self._device,
                ffi.cast("void *", s.on_device),
                ffi.cast("void *", s.begin),
                s.end - s.begin,
                stream,
            )

    def download(self, stream: Pointer) -> None:
        """What lies between an array's elements is another's, who may have changed it since the upload."""
        for array in self._written:
            (begin, end), axes = array.span, _axes(array)
            home, on_device = ffi.cast("char *", begin), ffi.cast("void *", self.address_of(array) + begin - array.address)
            is_dense = len(axes) == 1 and axes[0].step == 1
            landing = home if is_dense else ffi.new("char[]", end - begin)
            call(lib.haul_memory_download, self._device, landing, on_device, end - begin, stream)
            if not is_dense:
                to, source = (memoryview(ffi.buffer(at, end - begin)).cast(_FORMATS[array.dtype.size]) for at in (home, landing))
                _copy_elements(to, source, axes)
