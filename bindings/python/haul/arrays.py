"""Other libraries' arrays as views, with no copy: through NumPy's array interface, DLPack or the CUDA array interface."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Literal, TypeAlias

from haul import dtypes
from haul._call import open_capsule
from haul._frameworks import exportable, is_immutable, is_torch, on_its_gpu
from haul._native import ffi
from haul.dtypes import DType
from haul.errors import ArgumentError

Backend: TypeAlias = Literal["cpu", "cuda", "hip"]

_BY_TYPESTR = {
    **{"b1": dtypes.bool_, "f2": dtypes.f16, "f4": dtypes.f32, "f8": dtypes.f64},
    **{"i1": dtypes.i8, "i2": dtypes.i16, "i4": dtypes.i32, "i8": dtypes.i64},
    **{"u1": dtypes.u8, "u2": dtypes.u16, "u4": dtypes.u32, "u8": dtypes.u64},
}
_BY_DLPACK = {  # by code, bits and lanes
    **{({"i": 0, "u": 1, "f": 2, "b": 6}[name[0]], 8 * dtype.size, 1): dtype for name, dtype in _BY_TYPESTR.items()},
    **{(4, 16, 1): dtypes.bf16, (10, 8, 1): dtypes.f8e4m3, (12, 8, 1): dtypes.f8e5m2},
    **{(11, 8, 1): dtypes.f8e4m3fnuz, (13, 8, 1): dtypes.f8e5m2fnuz, (14, 8, 1): dtypes.f8e8m0},
    **{(0, 4, 2): dtypes.i4x2, (1, 4, 2): dtypes.u4x2, (17, 4, 2): dtypes.f4e2m1x2},
}
# Pinned memory is the host's, and managed memory the GPU's.
_DLPACK_BACKENDS: dict[int, Backend] = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
_DLPACK_READ_ONLY = 1
_LEGACY_CUDA_STREAM = 1


class Array:
    """Strides count elements. `backend` is None for a GPU of either vendor, and `ordinal` if the source does not say."""

    def __init__(
        self,
        address: int,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        backend: Backend | None,
        ordinal: int | None,
        is_read_only: bool,
        owner: object,
    ) -> None:
        self.address, self.dtype, self.shape, self.strides = address, dtype, shape, strides
        self.backend, self.ordinal, self.is_read_only, self.owner = backend, ordinal, is_read_only, owner

    @staticmethod
    def dense(address: int, dtype: DType, shape: Sequence[int]) -> Array:
        return Array(address, dtype, tuple(shape), _row_major(shape), "cpu", None, False, None)

    @property
    def span(self) -> tuple[int, int]:
        """Its lowest address, and the one after its highest."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(extent - 1) * stride * self.dtype.size for extent, stride in zip(self.shape, self.strides, strict=True)]
        return self.address + sum(min(r, 0) for r in reaches), self.address + sum(max(r, 0) for r in reaches) + self.dtype.size


def _row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))


def _from_interface(source: object, interface: Mapping[str, Any], backend: Backend | None) -> Array:
    typestr, shape = interface["typestr"], tuple(interface["shape"])
    name = str(getattr(source, "dtype", ""))
    dtype = dtypes.ML_DTYPES.get(name) or _BY_TYPESTR.get(typestr[1:])
    if name in ("int4", "uint4", "float4_e2m1fn"):
        raise ArgumentError(
            f"an array of {name} has one number in each byte; put two in each uint8, and reinterpret the view in the kernel"
        )
    if dtype is None or typestr[0] == ">":
        raise ArgumentError(f"haul has no type for the elements {typestr!r}")
    steps = interface.get("strides")
    if (steps and any(step % dtype.size for step in steps)) or interface.get("mask") is not None:
        raise ArgumentError("an array must have no mask, and strides that are whole elements")
    strides = tuple(step // dtype.size for step in steps) if steps else _row_major(shape)
    address, is_read_only = interface["data"]
    return Array(address or 0, dtype, shape, strides, backend, None, is_read_only, source)


def _from_dlpack(source: Any, stream: int) -> Array:  # noqa: ANN401
    """The capsule stays its producer's, which frees it when the Array goes."""
    device_type, ordinal = source.__dlpack_device__()
    backend = _DLPACK_BACKENDS.get(device_type)
    if backend is None:
        raise ArgumentError(f"haul cannot reach arrays on DLPack's device type {device_type}")
    order = {} if backend == "cpu" else {"stream": stream or (_LEGACY_CUDA_STREAM if backend == "cuda" else 0)}
    with on_its_gpu(source):
        try:
            capsule = source.__dlpack__(max_version=(1, 0), **order)
        except TypeError:
            capsule = source.__dlpack__(**order)
    name, pointer = open_capsule(capsule)
    versioned = ffi.cast("dlpack_versioned *", pointer) if name == b"dltensor_versioned" else None
    tensor = versioned.tensor if versioned else ffi.cast("dlpack_tensor *", pointer)
    dtype = _BY_DLPACK.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise ArgumentError(f"haul has no type for DLPack's code {tensor.code} with {tensor.lanes} x {tensor.bits} bits")
    shape = tuple(tensor.shape[dim] for dim in range(tensor.ndim))
    strides = tuple(tensor.strides[dim] for dim in range(tensor.ndim)) if tensor.strides else _row_major(shape)
    address = int(ffi.cast("uintptr_t", tensor.data)) + tensor.byte_offset
    is_read_only = bool(versioned and versioned.flags & _DLPACK_READ_ONLY) or is_immutable(source)
    return Array(address, dtype, shape, strides, backend, ordinal, is_read_only, (source, capsule))


def from_torch(tensor: Any) -> Array:  # noqa: ANN401
    """By the tensor's own methods, which cost a tenth of what DLPack does."""
    torch, dtype = sys.modules["torch"], dtypes.find_dtype(tensor.dtype)
    if dtype is None:
        raise ArgumentError(f"haul has no type for {tensor.dtype}")
    if tensor.is_neg():
        raise ArgumentError("this tensor's memory holds its values with the other sign; pass its resolve_neg()")
    try:
        address, strides = tensor.data_ptr(), tuple(tensor.stride())
    except RuntimeError as error:
        raise ArgumentError(f"this tensor has no plain memory to pass: {error}") from error
    if not (tensor.is_cuda or tensor.is_cpu) or (not address and 0 not in tensor.shape):
        raise ArgumentError(
            f"haul cannot reach a tensor on {tensor.device}, or one with no memory; for tracing, use haul.torch.op"
        )
    backend: Backend = "cpu" if tensor.is_cpu else "hip" if torch.version.hip else "cuda"
    return Array(
        address, dtype, tuple(tensor.shape), strides, backend, tensor.get_device() if tensor.is_cuda else None, False, tensor
    )


def as_numpy(arg: Any) -> Any:  # noqa: ANN401
    """A NumPy array over the host memory of a haul_arg. Pairs come as their bytes."""
    import importlib

    numpy, dtype = importlib.import_module("numpy"), DType(arg.type)
    special = next((name for name, each in dtypes.ML_DTYPES.items() if each == dtype), None)
    theirs = (
        getattr(importlib.import_module("ml_dtypes"), special)
        if special
        else next(k for k, v in _BY_TYPESTR.items() if v == (dtypes.u8 if dtype in dtypes.PAIRS else dtype))
    )
    shape, address = tuple(arg.shape[0 : arg.rank]) if arg.rank else (), int(ffi.cast("uintptr_t", arg.data))
    array = Array(address, dtype, shape, tuple(arg.strides[0 : arg.rank]) if arg.rank else (), "cpu", None, False, None)
    begin, end = array.span
    memory = ffi.buffer(ffi.cast("char *", begin), end - begin)
    return numpy.ndarray(shape, theirs, memory, address - begin, [stride * dtype.size for stride in array.strides])


def as_array(source: Any, stream: int = 0) -> Array:  # noqa: ANN401
    """A DLPack producer makes `stream` wait for its own work on the array."""
    if hasattr(source, "__array_interface__"):
        return _from_interface(source, source.__array_interface__, "cpu")
    if hasattr(source, "__dlpack__"):
        return _from_dlpack(exportable(source), stream)
    if hasattr(source, "__cuda_array_interface__"):
        return _from_interface(source, source.__cuda_array_interface__, None)
    raise TypeError(f"a {type(source).__name__} is not an array: it offers neither DLPack nor an array interface")


def plain(value: Any) -> Any:  # noqa: ANN401
    """A NumPy scalar as Python's own bool, int or float, and anything else as it is."""
    return value.item() if _is_scalar(value) else value


def dtype_of_scalar(value: object) -> DType | None:
    """None for a Python number, which has no type of its own."""
    return as_array(value).dtype if _is_scalar(value) else None


def _is_scalar(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.generic | numpy.ndarray) and value.shape == ()


def stream_of(source: Any) -> int | None:  # noqa: ANN401
    """The stream on which the array's library works now, with 0 for the default one. None if it does not say."""
    if is_torch(source):
        return int(sys.modules["torch"].cuda.current_stream(source.device).cuda_stream) if source.is_cuda else None
    try:
        with on_its_gpu(source):
            stream: int | None = source.__cuda_array_interface__.get("stream")
    except (AttributeError, RuntimeError, TypeError):  # some have the attribute, and refuse it on the host or for bf16
        return None
    return 0 if stream == _LEGACY_CUDA_STREAM else stream
