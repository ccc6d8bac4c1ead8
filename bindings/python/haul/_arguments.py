"""A call's arguments as the C library takes them, and the device and the stream that they choose."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from haul._frameworks import is_a, is_torch
from haul._native import Pointer, ffi, lib
from haul.arrays import Array, as_array, dtype_of_scalar, from_torch, plain, stream_of
from haul.dtypes import DType, bool_, f64, i64, u64
from haul.errors import ArgumentError
from haul.parameters import Parameter, Signature

if TYPE_CHECKING:
    from haul.devices import Device


@functools.cache
def shared_device(name: str | None) -> Device:
    """It lasts as long as the process, and so outlives every jit that has run on it."""
    from haul.devices import Device

    device = Device(name)
    return device if name == device.info.id else shared_device(device.info.id)


class Shaped:
    """Stands for an array that does not exist yet, and will be dense, aligned and apart from the others."""

    def __init__(self, shape: tuple[int, ...], dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype


def _is_array(value: object) -> bool:
    offers = ("__array_interface__", "__dlpack__", "__cuda_array_interface__")
    return is_torch(value) or isinstance(value, Shaped) or any(hasattr(value, name) for name in offers)


def scalar_kind(parameter: Parameter) -> str:
    """What a Python number becomes: "float", "int", "bool", or "any" for what it is."""
    kind = parameter.kind
    if isinstance(kind, DType):
        return "float" if kind.is_float else "bool" if kind == bool_ else "int"
    return kind.__name__ if isinstance(kind, type) else "any"


def _set_scalar(arg: Pointer, parameter: Parameter, value: Any) -> None:  # noqa: ANN401
    own, number, kind = dtype_of_scalar(value), plain(value), scalar_kind(parameter)
    if not isinstance(number, int | float) and not hasattr(number, "__index__"):
        raise TypeError(f"'{parameter.name}' got a {type(value).__name__}, which is no array or number; mark the parameter Const")
    if kind == "float" or (kind == "any" and isinstance(number, float)):
        arg.kind, arg.real = lib.HAUL_ARG_FLOAT, float(number)
    elif isinstance(number, float):
        raise TypeError(f"'{parameter.name}' is an integer, and got {number}")
    else:
        number, lowest = operator.index(number), 0 if u64 in (parameter.kind, own) else -(2**63)
        if not lowest <= number < lowest + 2**64:
            raise ArgumentError(f"{number} does not fit '{parameter.name}', which has 64 bits")
        arg.kind, arg.integer = lib.HAUL_ARG_INT, number - 2**64 if number >= 2**63 else number
    own = bool_ if isinstance(value, bool) else own
    if kind == "any" and own and own not in (i64, f64):
        arg.type = own.code


class Arguments:
    """`arrays` has the views by their positions in `args`. `native` is the stream to use if the arrays are on a GPU."""

    def __init__(self, signature: Signature, bound: Mapping[str, Any], stream: int | None = None) -> None:
        self.parameters = signature.passed
        self.args: Pointer = ffi.new("haul_arg[]", len(self.parameters))
        self.sources: dict[int, object] = {}
        for at, parameter in enumerate(self.parameters):
            value = bound[parameter.name]
            is_number = is_a(value, "numpy", "generic")
            if value is None:
                if not parameter.is_optional:
                    raise TypeError(f"'{parameter.name}' of {signature.name} got None; to allow that, add `| None` to its type")
            elif _is_array(value) and not (is_number and parameter.role != "view"):
                if is_number and parameter.is_written:
                    raise ArgumentError(f"the kernel writes '{parameter.name}', and a NumPy scalar is immutable")
                self.sources[at] = sys.modules["numpy"].asarray(value) if is_number else value
            elif parameter.role == "view":
                raise TypeError(f"'{parameter.name}' of {signature.name} is an array, and got a {type(value).__name__}")
            else:
                _set_scalar(self.args[at], parameter, value)
        self.streams = {stream_of(source) for source in self.sources.values()}
        self.native = next(iter(self.streams - {None}), 0) or 0 if stream is None else stream
        self.arrays = {at: self._accept(at, source) for at, source in self.sources.items()}
        self._layouts = []
        for at, array in self.arrays.items():
            arg, layout = self.args[at], [ffi.new("int64_t[]", list(each)) for each in (array.shape, array.strides)]
            arg.kind, arg.type, arg.rank, (arg.shape, arg.strides) = lib.HAUL_ARG_VIEW, array.dtype.code, len(array.shape), layout
            self._layouts.append(layout)
            self.move(at, array.address)

    def _accept(self, at: int, source: object) -> Array:
        parameter = self.parameters[at]
        if isinstance(source, Shaped):
            array = Array.dense((at + 1) << 48, source.dtype, source.shape)
        else:
            array = from_torch(source) if is_torch(source) else as_array(source, self.native)
        if parameter.role == "scalar" and array.shape:
            raise TypeError(f"'{parameter.name}' is a scalar, and got an array of the shape {array.shape}")
        return array

    def move(self, at: int, address: int) -> None:
        self.args[at].data = ffi.cast("void *", address)

    def is_written(self, at: int) -> bool:
        return self.parameters[at].is_written

    def own_device(self) -> Device:
        """The GPU that the arrays are on, or for host arrays the best device present."""
        gpus = [each for each in self.arrays.values() if each.backend not in (None, "cpu")]
        return shared_device(f"{gpus[0].backend}:{gpus[0].ordinal or 0}" if gpus else None)

    def check_for(self, device: Device) -> None:
        info = device.info
        for at, array in self.arrays.items():
            name = self.parameters[at].name
            is_here = array.backend in (None, info.backend) and (array.ordinal is None or info.id.endswith(f":{array.ordinal}"))
            if array.backend != "cpu" and (info.backend == "cpu" or not is_here):
                raise ArgumentError(f"'{name}' is on another device than {info.id}")
            if self.is_written(at) and array.is_read_only:
                raise ArgumentError(f"the kernel writes '{name}', and that array is read-only or immutable")
