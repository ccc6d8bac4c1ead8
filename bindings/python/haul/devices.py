"""Devices, and their streams and events."""

from __future__ import annotations

from dataclasses import dataclass

from haul._frameworks import untraced
from haul._native import NULL, Pointer, Shared, Unique, call, each, encode, fetch, ffi, lib, own, read
from haul.arrays import Backend
from haul.compiling import CompileOptions
from haul.launching import Function
from haul.programs import Kernel, Program

_BACKENDS: dict[int, Backend] = {lib.HAUL_BACKEND_CPU: "cpu", lib.HAUL_BACKEND_CUDA: "cuda", lib.HAUL_BACKEND_HIP: "hip"}


@dataclass(frozen=True)
class DeviceInfo:
    """A device that is present. `id` opens it, `name` is the card's own, and `target` is the chip to compile for."""

    id: str
    name: str
    target: str
    backend: Backend
    multiprocessors: int
    memory_bytes: int
    max_shared_bytes: int


def _read_info(struct: Pointer) -> DeviceInfo:
    return read(DeviceInfo, struct, backend=_BACKENDS[struct.backend])


@untraced
def list_devices() -> list[DeviceInfo]:
    """The devices that are present, with the GPUs first and the CPU device last."""
    found = fetch("haul_device_list *", lib.haul_device_list_create)
    infos = list(map(_read_info, each(lib.haul_device_list_at, found)))
    lib.haul_device_list_destroy(found)
    return infos


@untraced
class Device(Shared):
    """Opens "cuda", "cuda:N", "hip", "hip:N", "cpu" or "cpu:TARGET", or by default the best present. `info` describes it."""

    def __init__(self, name: str | None = None) -> None:
        handle = fetch("haul_device *", lib.haul_device_open, NULL if name is None else encode(name))
        self._handle = own(self, handle, lib.haul_device_destroy)
        self.info = _read_info(lib.haul_device_get_info(handle))

    def load(self, code: Kernel | Program, options: CompileOptions | None = None) -> Function:
        """Loads a program. A kernel is first compiled for this device, with `options`."""
        return Function(self, code.compile(self.info.target, options) if isinstance(code, Kernel) else code)

    def stream(self, native: int | None = None) -> Stream:
        """A new stream, or one over a CUstream or hipStream_t of the caller's."""
        return Stream(self, native)

    def event(self) -> Event:
        """Makes a new event."""
        return Event(self)

    def synchronize(self) -> None:
        """Waits for all of the device's work, and raises if a kernel has faulted."""
        call(lib.haul_device_synchronize, self._handle)

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self.info.id,)

    def __repr__(self) -> str:
        return f"Device({self.info.id!r})"


@untraced
class Stream(Unique):
    """A queue of work on a device. `native` is its CUstream or hipStream_t."""

    def __init__(self, device: Device, native: int | None = None) -> None:
        if native is None:
            handle = fetch("haul_stream *", lib.haul_stream_create, device._handle)
        else:
            handle = fetch("haul_stream *", lib.haul_stream_wrap, device._handle, ffi.cast("void *", native))
        self._handle = own(self, handle, lib.haul_stream_destroy, device)
        self.native = int(ffi.cast("uintptr_t", lib.haul_stream_native(handle)))

    def wait(self, event: Event) -> None:
        """Makes the stream's later work wait for the event."""
        call(lib.haul_stream_wait, self._handle, event._handle)

    def synchronize(self) -> None:
        """Waits for the stream's work so far."""
        call(lib.haul_stream_synchronize, self._handle)


@untraced
class Event(Unique):
    """A point in a stream's work, which can be waited for and timed."""

    def __init__(self, device: Device) -> None:
        self._handle = own(self, fetch("haul_event *", lib.haul_event_create, device._handle), lib.haul_event_destroy, device)

    def record(self, stream: Stream | None = None) -> None:
        """Puts the event after the work so far of the stream, or of the default stream."""
        call(lib.haul_event_record, self._handle, stream._handle if stream else NULL)

    def synchronize(self) -> None:
        """Waits until the stream has reached the event."""
        call(lib.haul_event_synchronize, self._handle)

    def ms_since(self, start: Event) -> float:
        """Waits for this event, and gives the milliseconds since `start`. On the CPU device that says nothing of a GPU."""
        return float(fetch("double", lib.haul_event_elapsed_ms, start._handle, self._handle))
