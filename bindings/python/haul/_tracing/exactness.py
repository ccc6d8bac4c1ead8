"""Keeps a loop's meaning when haul chooses not to unroll it.

The counter of such a loop would have been Python's integer, and so would all that follows from it and from constants alone. Each
of those values has a `_bound` on its size. Where 64 bits or an f32 might give another result than Python's own arithmetic, or the
function asks what the value is, the draft fails, and the next one unrolls the loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NoReturn

from haul._emitter import caller, refusal_at
from haul.arrays import plain
from haul.values import Value

CARRIED = 2.0**50  # the bound of a variable at a loop's head
GROWTH = 2.0**38  # that a trip may add to it


def refuse() -> NoReturn:
    raise refusal_at(
        *caller(),
        "this needs Python's own numbers, and so an unrolled loop, which would be too large. For a loop of the kernel, with the "
        "kernel's arithmetic, write haul.range(..., unroll=False)",
    )


def bounds_of(operands: Sequence[object]) -> list[float] | None:
    """None if one of them is the kernel's in any case. A float has no bound."""
    bounds = []
    for operand in map(plain, operands):
        if isinstance(operand, Value) and operand._bound is not None:
            bounds.append(operand._bound)
        elif isinstance(operand, int | float):
            bounds.append(float(min(abs(operand), 2**64)) if isinstance(operand, int) else math.inf)
        else:
            return None
    return bounds


def limit(value: Value, bound: float) -> None:
    if not bound < 2.0**63 or value._type().is_float:
        refuse()
    value._bound = bound


def follow(result: Value, name: str, operands: Sequence[object]) -> None:
    if not any(isinstance(each, Value) for each in operands) or not (bounds := bounds_of(operands)):
        return
    if math.inf in bounds:
        refuse()
    first, last = bounds[0], bounds[-1]
    rules = {"add": first + last, "sub": first + last, "mul": first * last, "shl": first * 2 ** min(last, 64), "not": first + 1}
    rules |= {"floor_mod": last, "floor_div": first, "shr": first, "or": first + last, "xor": first + last}
    limit(result, 1 if name in ("eq", "ne", "lt", "le", "gt", "ge") else rules.get(name, max(bounds)))


def check_use(*things: object) -> None:
    """For what would tell a kernel's value from Python's number."""
    if any(isinstance(each, Value) and each._bound is not None for each in things):
        refuse()
