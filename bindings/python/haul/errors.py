"""One exception for each status of the C library."""

from __future__ import annotations

import haul


class Error(Exception):
    """The base of haul's exceptions. `file` and `line` are the source position that is to blame, or "" and 0."""

    def __init__(self, text: str, file: str = "", line: int = 0) -> None:
        super().__init__(text)
        self.file, self.line = file, line


class ArgumentError(Error, ValueError):
    """A call was misused, or a launch's arguments do not suit the kernel."""


class KernelError(Error):
    """The kernel is wrong, on any chip."""


class ParseError(KernelError):
    """The text is not in the .haul grammar."""


class UnfitError(Error):
    """The kernel may be right, but not as it is for this chip. A tuner skips these."""


class UnsupportedError(UnfitError):
    """The chip cannot do what the kernel asks."""


class DoesNotFitError(UnfitError):
    """The kernel needs more shared memory, registers or threads than the chip has."""


class SlowPathError(UnfitError):
    """A copy missed its engine, under `strict`."""


class LimitError(UnfitError):
    """The kernel is past one of haul's own limits on size."""


class NoDeviceError(Error):
    """There is no such device, or its driver is missing."""


class DriverError(Error):
    """The driver refused a call. The device is still usable."""


class DeviceLostError(Error):
    """A kernel faulted on a GPU, which stays unusable until the process ends."""


class FindingsError(Error):
    """The CPU device found a race, hang or fault. `findings` lists them."""

    findings: tuple[haul.Finding, ...] = ()


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


class InternalError(Error):
    """A bug in haul."""


_BY_STATUS: tuple[type[Error], ...] = (
    Error,
    ArgumentError,
    ParseError,
    KernelError,
    UnsupportedError,
    DoesNotFitError,
    SlowPathError,
    NoDeviceError,
    DriverError,
    DeviceLostError,
    FindingsError,
    OutOfMemoryError,
    LimitError,
    InternalError,
)


def status_of(error: BaseException) -> int:
    """Of an exception that is not haul's own, that of a wrong kernel."""
    return _BY_STATUS.index(type(error) if type(error) in _BY_STATUS[1:] else KernelError)


def error_class(status: int) -> type[Error]:
    return _BY_STATUS[status] if status < len(_BY_STATUS) else Error
