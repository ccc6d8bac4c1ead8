"""The windows of a convolution, as tile loads take them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

from haul._native import Pointer, options
from haul.errors import ArgumentError

Spatial: TypeAlias = int | Sequence[int]


def for_each_spatial(name: str, numbers: Spatial, rank: int, least: int | None = None) -> list[int]:
    """The entries of a C array. A rank that images cannot have is left for the builder to refuse."""
    if not 3 <= rank <= 5:
        return []
    listed = [operator.index(each) for each in (numbers if isinstance(numbers, Sequence) else [numbers] * (rank - 2))]
    if len(listed) != rank - 2:
        raise ArgumentError(f"{name} takes one number, or {rank - 2}, one for each spatial dimension, and not {numbers}")
    if least is not None and min(listed) < least:
        raise ArgumentError(f"{name} must be {least} or more, and not {numbers}")
    return listed


@dataclass(frozen=True)
class Windows:
    """The windows that a convolution takes of a view [n, spatial..., c].

    Each field is one number, or one for each spatial dimension: the taps of a window, the step to the next window, the padding on
    each side of the view, and the step to the next tap.
    """

    extents: Spatial
    strides: Spatial = 1
    padding: Spatial = 0
    dilations: Spatial = 1

    def _in_c(self, rank: int) -> Pointer:
        names = [field.name for field in fields(self)]
        arrays = {name: for_each_spatial(name, getattr(self, name), rank, int(name != "padding")) for name in names}
        return options("haul_windows", **arrays)
