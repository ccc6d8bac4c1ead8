"""Arrays, buffers and containers that are too large to copy at each block of a kernel, and how to notice a change in one."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from haul._frameworks import is_a, is_torch
from haul._tensors import is_readable, state_of_tensor

_MOST_ELEMENTS = 4096
_PIECE = 1 << 16  # elements, which are copied together


def is_array(thing: object) -> bool:
    return is_a(thing, "numpy", "ndarray") or is_a(thing, "cupy", "ndarray")


def holds_objects(thing: Any) -> bool:  # noqa: ANN401
    return is_a(thing, "numpy", "ndarray") and thing.dtype.kind == "O"


def is_buffer(thing: object) -> bool:
    is_of_ctypes = any(is_a(thing, "ctypes", name) for name in ("Array", "Structure", "Union", "_SimpleCData"))
    is_mapped = is_a(thing, "mmap", "mmap")
    return is_of_ctypes or is_mapped or is_a(thing, "array", "array") or isinstance(thing, bytearray | memoryview)


def is_container(thing: object) -> bool:
    return isinstance(thing, list | tuple | deque | dict | set) or holds_objects(thing)


def is_large(thing: Any) -> bool:  # noqa: ANN401
    if is_array(thing):
        return bool(thing.size > _MOST_ELEMENTS)
    if is_buffer(thing):
        with suppress(ValueError), memoryview(thing) as view:  # it may have been closed
            return view.nbytes > _MOST_ELEMENTS * view.itemsize or view.itemsize > _MOST_ELEMENTS
        return False
    return not is_readable(thing) if is_torch(thing) else is_container(thing) and len(thing) > _MOST_ELEMENTS


def _owner_of(thing: Any) -> Any:  # noqa: ANN401
    with suppress(ValueError):
        inner = thing.base if is_array(thing) else thing.obj if isinstance(thing, memoryview) else None
        if inner is not None:
            return _owner_of(inner)
    return thing


def memory_of(thing: object) -> Hashable:
    """The same for all views of one array's memory."""
    owner = _owner_of(thing)
    if is_a(owner, "numpy", "ndarray"):
        return "at", owner.__array_interface__["data"][0]
    if is_torch(owner):
        with suppress(RuntimeError):  # a sparse tensor has no one storage
            return "at", owner.untyped_storage().data_ptr()
    return id(owner)


def _is_immutable(thing: object) -> bool:
    owner = _owner_of(thing)
    return isinstance(owner, bytes) or (is_a(owner, "mmap", "mmap") and not owner.closed and memoryview(owner).readonly)


def _pieces_of_tensor(tensor: Any) -> Iterator[Any]:  # noqa: ANN401
    """Of its whole storage, whatever its type and strides."""
    torch = sys.modules["torch"]
    with suppress(RuntimeError):  # a sparse or a fake one has only its version
        if (storage := tensor.untyped_storage()).device.type != "meta":
            whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            yield from (piece.cpu().numpy() for piece in whole.split(_PIECE << 8))


def _pieces_of(thing: Any) -> Iterator[Any]:  # noqa: ANN401
    if is_torch(thing):
        yield from _pieces_of_tensor(thing)
    elif is_a(thing, "numpy", "ndarray"):
        distinct = sys.modules["numpy"].asarray(thing)[tuple(slice(None if stride else 1) for stride in thing.strides)]
        for piece in sys.modules["numpy"].nditer(distinct, ["external_loop", "buffered", "refs_ok"], buffersize=_PIECE):
            yield repr(piece.tolist()).encode() if thing.dtype.hasobject else piece.tobytes()
    elif is_array(thing):
        yield from (thing.flat[at : at + (_PIECE << 6)].tobytes() for at in range(0, thing.size, _PIECE << 6))
    else:
        with suppress(ValueError), memoryview(thing) as view:
            yield view if view.c_contiguous else view.tobytes()


def elements_of(thing: Any) -> tuple[object, ...]:  # noqa: ANN401
    return (*thing, *thing.values()) if isinstance(thing, dict) else tuple(thing.flat if holds_objects(thing) else thing)


class Outline:
    """What can be told of a large thing without keeping a copy. Only if `in_full` does that cost a pass over an array."""

    def __init__(self, thing: Any, *, in_full: bool) -> None:  # noqa: ANN401
        self._in_full = in_full
        self.elements = elements_of(thing) if is_container(thing) and (in_full or not is_array(thing)) else ()
        self._marks: list[object] = [thing.shape, thing.dtype] if is_array(thing) else []
        if is_torch(thing):
            self._marks += [state_of_tensor(thing), None if thing.is_inference() else thing._version]
        if in_full and not is_container(thing) and not _is_immutable(thing):
            import zlib

            checksum = 0
            for piece in _pieces_of(thing):
                checksum = zlib.crc32(piece, checksum)
            self._marks.append(checksum)

    def fits(self, thing: object) -> bool:
        now = Outline(thing, in_full=self._in_full)
        is_alike = now._marks == self._marks and len(now.elements) == len(self.elements)
        return is_alike and all(map(operator.is_, now.elements, self.elements))
