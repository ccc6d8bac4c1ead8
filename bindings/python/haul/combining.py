"""Functions over several tiles: joining them, and folding them with a combiner that is written in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias, overload

from haul._native import ffi, flags
from haul._shaping import dimension
from haul.errors import ArgumentError
from haul.values import Operand, Value

Values: TypeAlias = tuple[Value, ...]
OfOne: TypeAlias = Callable[[Value, Value], Operand]
OfSeveral: TypeAlias = Callable[[Values, Values], Sequence[Operand]]


def _listed(name: str, tiles: Value | Sequence[Value]) -> list[Value]:
    listed = [tiles] if isinstance(tiles, Value) else list(tiles)
    if not listed or not all(isinstance(tile, Value) and tile.shape for tile in listed):
        raise TypeError(f"{name} needs one or more tiles, not {tiles!r}")
    return listed


def concat(tiles: Sequence[Value], dim: int = 0) -> Value:
    """Joins the tiles along `dim`."""
    listed = _listed("concat", tiles)
    emit = listed[0]._emit
    return Value(emit, emit("concat", emit.operands(listed), len(listed), dimension(dim, listed[0].rank)))


def _fold(name: str, combine: Callable[[Any, Any], Any], tiles: Value | Sequence[Value], dim: int, *more: int) -> list[Value]:
    listed = _listed(name, tiles)
    emit, count = listed[0]._emit, len(listed)
    shape = [max(column) for column in zip_longest(*(tile.shape[::-1] for tile in listed), fillvalue=1)][::-1]
    handles = [tile._handle if list(tile.shape) == shape else emit("full", tile._handle, len(shape), shape) for tile in listed]
    earlier, later = (
        tuple(Value(emit, emit(side, tile.dtype.code, index)) for index, tile in enumerate(listed))
        for side in ("earlier", "later")
    )
    combine = emit.callee(combine)
    results = [combine(earlier[0], later[0])] if isinstance(tiles, Value) else combine(earlier, later)
    if not isinstance(results, Sequence) or len(results) != count or any(result is None for result in results):
        raise ArgumentError(f"the combiner of {name} must return a value for each of its {count} tiles, not {results!r}")
    combined = [
        emit.operand(result) if isinstance(result, Value) else emit.constant(result, tile.dtype)
        for result, tile in zip(results, listed, strict=True)
    ]
    folded = ffi.new("haul_value *[]", count)
    emit("scan_by" if name == "scan" else "reduce_by", handles, combined, count, dimension(dim, len(shape)), *more, folded)
    return [Value(emit, handle) for handle in folded]


@overload
def reduce(combine: OfOne, tiles: Value, dim: int, *, keepdims: bool = False) -> Value: ...
@overload
def reduce(combine: OfSeveral, tiles: Sequence[Value], dim: int, *, keepdims: bool = False) -> Values: ...
def reduce(combine: OfOne | OfSeveral, tiles: Value | Sequence[Value], dim: int, *, keepdims: bool = False) -> Value | Values:
    """Reduces a tile, or several together, along `dim` with your own function.

    `combine(a, b)` merges two partial results, which are tuples if `tiles` is a sequence. It may get them in any order, so it
    must be associative and commutative.
    """
    results = _fold("reduce", combine, tiles, dim)
    if not keepdims:
        shape = list(results[0].shape)
        del shape[dim]
        results = [result.reshape(shape) for result in results]
    return results[0] if isinstance(tiles, Value) else tuple(results)


@overload
def scan(combine: OfOne, tiles: Value, dim: int, *, reverse: bool = False) -> Value: ...
@overload
def scan(combine: OfSeveral, tiles: Sequence[Value], dim: int, *, reverse: bool = False) -> Values: ...
def scan(combine: OfOne | OfSeveral, tiles: Value | Sequence[Value], dim: int, *, reverse: bool = False) -> Value | Values:
    """Gives the running results along `dim` of a tile, or of several together, with your own function.

    `combine(earlier, later)` merges two neighbouring stretches, and must be associative. In reverse, the earlier one has the
    higher indices.
    """
    results = _fold("scan", combine, tiles, dim, flags("SCAN_", reverse=reverse))
    return results[0] if isinstance(tiles, Value) else tuple(results)
