"""The chips that haul compiles for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from haul._frameworks import untraced
from haul._native import Pointer, constant, each, encode, fetch, lib, read

Engine: TypeAlias = Literal["registers", "cp_async", "bulk", "tensor", "lds_dma", "lds_async", "lds_tensor"]
MatrixUnit: TypeAlias = Literal[
    "f16", "bf16", "warpgroup", "f8", "f8_fnuz", "i8", "tf32", "f32", "f64", "scales", "tensor_memory"
]


@dataclass(frozen=True)
class Target:
    """A chip that haul compiles for, with its copy engines and its limits for one block. A family's chips share those."""

    name: str
    vendor: Literal["nvidia", "amd"]
    engines: tuple[Engine, ...]
    matrix_units: tuple[MatrixUnit, ...]
    warp_size: int
    max_threads: int
    max_shared_bytes: int
    max_cluster_size: int
    family: str = ""


def engines_in(mask: int) -> tuple[Engine, ...]:
    return tuple(engine for engine in get_args(Engine) if mask & constant("ENGINE_", engine))


def read_target(struct: Pointer) -> Target:
    vendor = "nvidia" if struct.vendor == lib.HAUL_VENDOR_NVIDIA else "amd"
    units = tuple(unit for unit in get_args(MatrixUnit) if struct.matrix_units & constant("MATRIX_", unit))
    return read(Target, struct, vendor=vendor, engines=engines_in(struct.engines), matrix_units=units)


@untraced
def find_target(chip: str) -> Target:
    """The target that serves a chip, which may be named as "sm_90", "9.0", "gfx942", "H100" or "MI300X"."""
    return read_target(fetch("haul_target *", lib.haul_target_find, encode(chip)))


@untraced
def list_targets() -> list[Target]:
    """Every chip that haul compiles for."""
    return [read_target(struct) for struct in each(lib.haul_target_at)]
