"""What the CPU device is asked to look for, and what it finds: include/haul/check.h."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from itertools import count
from typing import Literal, TypeAlias

from haul._native import Pointer, choices, constant, decode, flags, lib, listed, options, read
from haul.errors import ArgumentError

# The kinds of finding that a run can go on from. The others, such as "deadlock", end the block.
Ignorable: TypeAlias = Literal[
    "missing-wait",
    "missing-barrier",
    "early-refill",
    "copy-at-exit",
    "shared-race",
    "global-race",
    "uninitialized",
    "proxy-fence",
    "mbarrier",
    "divergence",
    "copy-rule",
]


class SampleWarning(UserWarning):
    """Only a sample of a launch's blocks ran, so the others' results are missing, and so are their faults."""


@dataclass(frozen=True)
class Progress:
    """How far a run on the CPU device has come.

    `blocks` are the grid's, and `blocks_to_run` are fewer in a sample. `trips` counts all threads' trips round loops, and so
    grows within a long block too.
    """

    blocks: int
    blocks_to_run: int
    blocks_done: int
    trips: int


def read_progress(launch: Pointer) -> Progress:
    return Progress(*(lib.haul_launch_progress(launch, constant("PROGRESS_", field.name)) for field in fields(Progress)))


@dataclass(frozen=True, kw_only=True)
class Checks:
    """The checker's options for a launch on the CPU device.

    With `races` off, a run uses every core and reports only faults and hangs. `early_copies` lands copies when they are issued,
    and not as late as the waits allow. `ignore` names kinds of finding to leave out, such as "uninitialized". `step_limit` bounds
    a block's loop trips, and 0 means 2^28. `seed` 0 runs blocks and threads in order, 1 in reverse, and any other in a random
    order. `bank_conflicts` fills `Launch.bank_usage`, and `trace_block` is the number of the block to record in `Launch.trace`.

    `sample_blocks` runs only so many blocks, leaves the others' results unwritten, and gives a `SampleWarning`. `memory_limit`
    bounds the checker's bytes, and 0 means what the host has free. `progress` is called with a `Progress` many times a second
    while the launch runs, and once after it; an exception from it stops the launch.
    """

    races: bool = True
    early_copies: bool = False
    bank_conflicts: bool = False
    ignore: Collection[Ignorable] = ()
    step_limit: int = 0
    seed: int = 0
    trace_block: int | None = None
    sample_blocks: int = 0
    memory_limit: int = 0
    progress: Callable[[Progress], object] | None = None

    def __post_init__(self) -> None:
        _mask_of(self.ignore)
        for name in ("sample_blocks", "memory_limit"):
            if not 0 <= getattr(self, name) < 2**64:
                raise ArgumentError(f"{name} is {getattr(self, name)}, and must be a count, or 0 for the default")


def _mask_of(kinds: Collection[Ignorable]) -> int:
    for kind in count(lib.HAUL_FINDING_DEADLOCK):
        name = decode(lib.haul_finding_kind_name(kind))
        if not name:
            break
        if name in kinds:
            raise ArgumentError(f"{name!r} ends the block, so it cannot be ignored; these can: {listed(Ignorable)}")
    return sum(1 << kind for kind in choices("FINDING_", kinds, Ignorable))


def check_options(checks: Checks) -> Pointer:
    traces = checks.trace_block is not None
    return options(
        "haul_check_options",
        flags=flags(
            "CHECK_", off=not checks.races, early_copies=checks.early_copies, bank_conflicts=checks.bank_conflicts, trace=traces
        ),
        ignore=_mask_of(checks.ignore),
        step_limit=checks.step_limit,
        seed=checks.seed,
        trace_block=checks.trace_block or 0,
        sample_blocks=checks.sample_blocks,
        memory_limit=checks.memory_limit,
    )


@dataclass(frozen=True)
class Site:
    """One side of a finding: a source line, the op there, and the thread that ran it."""

    file: str
    line: int
    op: str
    block: tuple[int, int, int]
    thread: tuple[int, int, int]


@dataclass(frozen=True)
class Finding:
    """A race, hang or fault that the checker found.

    `text` is the whole message and `mend` the likely cure. `at` is where it showed, and `other` is what that conflicts with or
    waits for. `buffer` and `index` name the element, and `repeats` counts how often the same two lines met in this way.
    """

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
    """How one source line used shared memory: its accesses by whole warps, and the extra passes that bank conflicts cost."""

    file: str
    line: int
    accesses: int
    conflicts: int
