"""The options of a compile, the cache, and what a kernel or a program says of itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

from haul._frameworks import untraced
from haul._native import (
    NULL,
    Pointer,
    Shared,
    choice,
    constant,
    encode,
    error_of,
    fetch,
    ffi,
    flags,
    lib,
    options,
    own,
    read,
)
from haul.dtypes import DType
from haul.errors import Error
from haul.programs import Kernel, Program, parse  # noqa: F401 (stored pickles name this module for `parse`)
from haul.targets import Engine, engines_in

Path: TypeAlias = str | os.PathLike[str]
Counter: TypeAlias = Literal["memory_hits", "disk_hits", "misses", "disk_failures", "cubin_hits"]
OptLevel: TypeAlias = Literal["default", "none", "full"]
Form: TypeAlias = Literal["lowered", "llvm", "asm", "report"]


def path_string(path: Path | None) -> Pointer:
    return NULL if path is None else ffi.new("char[]", encode(os.fspath(path)))


@untraced
class Cache(Shared):
    """Keeps compiled programs in memory and on disk, for `CompileOptions`.

    By default the folder is $HAUL_CACHE_DIR or ~/.cache/haul, and it holds 1 GiB on disk and 64 MiB in memory. A pickle holds
    only these settings.
    """

    def __init__(
        self, folder: Path | None = None, *, disk: bool = True, memory: bool = True, disk_bytes: int = 0, memory_bytes: int = 0
    ) -> None:
        name, tiers = path_string(folder), flags("CACHE_NO_", disk=not disk, memory=not memory)
        chosen = options("haul_cache_options", flags=tiers, folder=name, disk_bytes=disk_bytes, memory_bytes=memory_bytes)
        self._handle = own(self, fetch("haul_cache *", lib.haul_cache_create, chosen), lib.haul_cache_destroy)
        self._again = partial(Cache, folder, disk=disk, memory=memory, disk_bytes=disk_bytes, memory_bytes=memory_bytes)

    def count(self, counter: Counter) -> int:
        """How many hits, misses or failures of this kind there have been."""
        return int(lib.haul_cache_count(self._handle, choice("CACHE_", counter, Counter)))

    def __reduce__(self) -> tuple[Callable[[], Cache], tuple[()]]:
        return self._again, ()


@dataclass(frozen=True, kw_only=True)
class CompileOptions:
    """How to compile.

    `opt` chooses LLVM's IR passes: only those that local arrays need, "none", or "full" for O3. `strict` makes a slow path an
    error. `line_info` puts source lines in the code, for profilers. `verify` checks the IR after every pass. An mbarrier wait
    that lasts `mbarrier_timeout_ms` on a GPU fails with its line. `no_made_maps` keeps tile copies from making tensor maps in the
    kernel, which needs CUDA 12.7.
    """

    opt: OptLevel = "default"
    strict: bool = False
    line_info: bool = False
    verify: bool = False
    no_made_maps: bool = False
    mbarrier_timeout_ms: int = 0
    cache: Cache | None = None

    def __post_init__(self) -> None:
        choice("OPT_", self.opt, OptLevel)


def compile_options(chosen: CompileOptions | None) -> Pointer:
    if chosen is None:
        return NULL
    return options(
        "haul_compile_options",
        flags=flags(
            "COMPILE_",
            no_slow_paths=chosen.strict,
            line_info=chosen.line_info,
            verify=chosen.verify,
            no_made_maps=chosen.no_made_maps,
        ),
        opt_level=constant("OPT_", chosen.opt),
        mbarrier_timeout_ms=chosen.mbarrier_timeout_ms,
        cache=chosen.cache._handle if chosen.cache else NULL,
    )


@dataclass(frozen=True)
class Param:
    """A kernel's parameter. A scalar has the shape (), and None stands for an extent that comes at launch."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...]
    is_written: bool


def read_param(struct: Pointer) -> Param:
    shape = tuple(extent if extent >= 0 else None for extent in struct.shape[0 : struct.rank])
    return read(Param, struct, dtype=DType(struct.type), shape=shape, is_written=bool(struct.access & lib.HAUL_WRITE))


@dataclass(frozen=True)
class Note:
    """One line of the compile report. If `slow` is set, a faster way exists and `message` says what ruled it out.

    `count` is a copy's instructions for each thread, a wait's count (-1 if it was dropped), or a shared array's bytes.
    """

    kind: Literal["copy", "wait", "commit", "shared", "remark"]
    slow: bool
    file: str
    line: int
    engine: Engine | None
    count: int
    message: str


def read_note(struct: Pointer) -> Note:
    kind = next(word for word in ("copy", "wait", "commit", "shared", "remark") if constant("NOTE_", word) == struct.kind)
    return read(Note, struct, kind=kind, engine=next(iter(engines_in(struct.engine)), None))


@untraced
def compile_all(
    kernels: Sequence[Kernel], target: str, options: CompileOptions | None = None, *, threads: int = 0
) -> list[Program | Error]:
    """Compiles on every core. Each kernel gets its program, or the error that `compile` would have raised."""
    programs, diags = ffi.new("haul_program *[]", len(kernels)), ffi.new("haul_diag *[]", len(kernels))
    handles = [kernel._handle for kernel in kernels]
    lib.haul_compile_batch(handles, len(handles), encode(target), compile_options(options), threads, programs, diags)
    results = [Program(program) if program else error_of(diag) for program, diag in zip(programs, diags, strict=True)]
    for diag in diags:
        lib.haul_diag_destroy(diag)
    return results
