"""What the CPU device is asked to look for, and what it finds: include/haul/check.h."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from haul._native import Pointer, constant, decode, flags, lib, options, read


@dataclass(frozen=True, kw_only=True)
class Checks:
    """As haul_check_options. `ignore` holds kinds such as "uninitialized", and `trace_block` turns the trace on."""

    races: bool = True
    early_copies: bool = False
    bank_conflicts: bool = False
    ignore: Collection[str] = ()
    step_limit: int = 0
    seed: int = 0
    trace_block: int | None = None


def check_options(checks: Checks) -> Pointer:
    traces = checks.trace_block is not None
    return options(
        "haul_check_options",
        flags=flags(
            "CHECK_", off=not checks.races, early_copies=checks.early_copies, bank_conflicts=checks.bank_conflicts, trace=traces
        ),
        ignore=sum(1 << constant("FINDING_", kind.replace("-", "_")) for kind in set(checks.ignore)),
        step_limit=checks.step_limit,
        seed=checks.seed,
        trace_block=checks.trace_block or 0,
    )


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    op: str
    block: tuple[int, int, int]
    thread: tuple[int, int, int]


@dataclass(frozen=True)
class Finding:
    """`at` is where it showed, and `other` what that conflicts with or waits for."""

    kind: str
    text: str
    mend: str
    at: Site
    other: Site | None
    buffer: str
    index: tuple[int, ...]
    repeats: int


def read_finding(struct: Pointer) -> Finding:
    return read(
        Finding,
        struct,
        kind=decode(lib.haul_finding_kind_name(struct.kind)),
        at=read(Site, struct.at),
        other=read(Site, struct.other) if struct.other.line else None,
        index=tuple(struct.index[0 : struct.rank]),
    )


@dataclass(frozen=True)
class BankUsage:
    file: str
    line: int
    accesses: int
    conflicts: int
