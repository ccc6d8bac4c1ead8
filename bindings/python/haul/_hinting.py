"""The builder's scheduling hints and its two ways out: include/haul/lowlevel.h."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, TypeAlias

from haul._declaring import Declaring
from haul._native import choices, encode, flags, lib
from haul.dtypes import DTypeLike, as_dtype
from haul.values import Operand, Value
from haul.views import Place

Kind: TypeAlias = Literal[
    "alu", "valu", "salu", "matrix", "vmem", "vmem_read", "vmem_write", "lds", "lds_read", "lds_write", "transcendental"
]
Effect: TypeAlias = Literal["reads", "writes", "convergent", "volatile"]


def _kinds(words: Collection[Kind]) -> int:
    return sum(choices("SCHED_", words, Kind))


def _effects(words: Collection[Effect]) -> int:
    return sum(choices("EFFECT_", words, Effect))


class Hinting(Declaring):
    def sched_barrier(self, *may_cross: Kind) -> None:
        """Lets AMD's scheduler move only these kinds of instruction across this point."""
        self._emit("sched_barrier", _kinds(may_cross))

    def sched_group(self, *kinds: Kind, count: int, sequence: int = 0) -> None:
        """Groups `count` earlier instructions of these kinds, for AMD's scheduler. The groups of a sequence keep their order."""
        self._emit("sched_group", _kinds(kinds), count, sequence)

    def set_priority(self, priority: int) -> None:
        """Sets the wave's priority on AMD, from 0 to 3."""
        self._emit("set_priority", priority)

    def set_registers(self, count: int) -> None:
        """Has a warpgroup on sm_90 give up registers, or wait for more, until each thread has `count`."""
        self._emit("set_registers", count)

    def on_cpu(self) -> Value:
        """True on the CPU device and false on a GPU, at no cost. Branch on it to a fallback for your assembly."""
        return self._value("on_cpu")

    def _escape(
        self, name: str, texts: tuple[str, ...], result: DTypeLike | None, operands: tuple[object, ...], manner: int
    ) -> Value | None:
        code = as_dtype(result).code if result is not None else lib.HAUL_VOID
        value = self._value(name, *map(encode, texts), code, self._emit.operands(operands), len(operands), manner)
        return None if result is None else value

    def intrinsic(
        self,
        name: str,
        result: DTypeLike | None,
        *operands: Operand | Place,
        effects: Collection[Effect] = (),
        unchecked: bool = False,
    ) -> Value | None:
        """Calls an LLVM intrinsic by its full name. One that haul has not tested must be `unchecked`."""
        return self._escape("intrinsic", (name,), result, operands, _effects(effects) | flags("INTRINSIC_", unchecked=unchecked))

    def asm(
        self, text: str, constraints: str, result: DTypeLike | None, *operands: Operand, effects: Collection[Effect] = ()
    ) -> Value | None:
        """Inline assembly in LLVM's syntax. With no `effects`, it may be moved, merged or dropped."""
        return self._escape("asm", (text, constraints), result, operands, _effects(effects))
