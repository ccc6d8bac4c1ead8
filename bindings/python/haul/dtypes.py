"""The types of values and of elements."""

from __future__ import annotations

import sys
from typing import NoReturn, TypeAlias

from haul._native import decode, lib
from haul.errors import ArgumentError


class DType:
    """A scalar type, or a vector of one: `f16 * 8`. It equals NumPy's and PyTorch's dtype of the same meaning."""

    __match_args__ = ("code",)
    code: int

    def __init__(self, code: int) -> None:
        object.__setattr__(self, "code", code)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete field {name!r}")

    @property
    def scalar(self) -> DType:
        """The type of one lane."""
        return DType(lib.haul_type_scalar(self.code))

    @property
    def lanes(self) -> int:
        """The length of a vector, or 1 for a scalar."""
        return int(lib.haul_type_lanes(self.code))

    @property
    def size(self) -> int:
        """The bytes that it takes in memory."""
        return int(lib.haul_type_size(self.code))

    @property
    def is_float(self) -> bool:
        """Whether its lanes are floats, of any width. A pair of 4-bit floats is not one."""
        return bool(lib.HAUL_F16 <= self.scalar.code <= lib.HAUL_F8E8M0)

    def __mul__(self, lanes: int) -> DType:
        code = lib.haul_type_vector(self.code, lanes)
        if code == lib.HAUL_VOID:
            raise ArgumentError(f"there is no vector of {lanes} {self}")
        return DType(code)

    def __eq__(self, other: object) -> bool:
        known = other if isinstance(other, DType) else find_dtype(other)
        return known is not None and known.code == self.code

    def __hash__(self) -> int:
        return self.code

    def __repr__(self) -> str:
        return decode(lib.haul_type_name(self.code)) + (f"x{self.lanes}" if self.lanes > 1 else "")


bool_ = DType(lib.HAUL_BOOL)
i8, i16, i32, i64 = DType(lib.HAUL_I8), DType(lib.HAUL_I16), DType(lib.HAUL_I32), DType(lib.HAUL_I64)
u8, u16, u32, u64 = DType(lib.HAUL_U8), DType(lib.HAUL_U16), DType(lib.HAUL_U32), DType(lib.HAUL_U64)
f16, bf16, f32, f64 = DType(lib.HAUL_F16), DType(lib.HAUL_BF16), DType(lib.HAUL_F32), DType(lib.HAUL_F64)
f8e4m3, f8e5m2 = DType(lib.HAUL_F8E4M3), DType(lib.HAUL_F8E5M2)
f8e4m3fnuz, f8e5m2fnuz, f8e8m0 = DType(lib.HAUL_F8E4M3FNUZ), DType(lib.HAUL_F8E5M2FNUZ), DType(lib.HAUL_F8E8M0)
i4x2, u4x2, f4e2m1x2 = DType(lib.HAUL_I4X2), DType(lib.HAUL_U4X2), DType(lib.HAUL_F4E2M1X2)

PAIRS = i4x2, u4x2, f4e2m1x2
ML_DTYPES = {  # the types that NumPy has only through that package, by their names there
    "bfloat16": bf16,
    "float8_e4m3fn": f8e4m3,
    "float8_e5m2": f8e5m2,
    "float8_e4m3fnuz": f8e4m3fnuz,
    "float8_e5m2fnuz": f8e5m2fnuz,
    "float8_e8m0fnu": f8e8m0,
}

DTypeLike: TypeAlias = DType | object  # what `as_dtype` takes


def find_dtype(thing: object) -> DType | None:
    """haul's type for one of its own, of NumPy, JAX or PyTorch, or for `bool`. None for anything else."""
    if isinstance(thing, DType) or thing is bool:
        return bool_ if thing is bool else thing  # type: ignore[return-value]
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if isinstance(thing, getattr(torch, "dtype", ())):
        name = str(thing).removeprefix("torch.")
    elif not numpy or not isinstance(thing, numpy.dtype | type):
        return None
    elif isinstance(thing, numpy.dtype) or issubclass(thing, numpy.generic) or type(thing).__module__.startswith("jax"):
        name = numpy.dtype(thing).name if numpy.dtype(thing).isnative else ""
    else:
        return None
    code = lib.haul_type_from_name(name.encode())
    return DType(code) if code else None


def as_dtype(thing: DTypeLike) -> DType:
    """haul's type for a `DType`, or for a dtype of NumPy, JAX or PyTorch, such as `np.float16` or `torch.bfloat16`."""
    if dtype := find_dtype(thing):
        return dtype
    raise TypeError(f"{thing!r} is not a type that haul has; give one such as haul.f32, np.float32 or torch.float32")
