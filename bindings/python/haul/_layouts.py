"""A tile's layout as a picture. The layouts are read from the IR as it stands once the compiler has chosen them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from haul._svg import COLOURS, FAINT, INK, MARGIN, Canvas
from haul.programs import Program, parse

_TILE = re.compile(r"^ *let (\S+): (\w+)\[([\d, ]+)\] \{registers(.*?); lanes(.*?); warps(.*?)\} = (\w+)", re.MULTILINE)
_DIGIT = re.compile(r"(?:\*|([i-m])(\d+))(?:\((\d+)\))?")
_SAVED_HEADER, _SAVED_CHECKSUM = 20, 8

LINE, MOST_SIDE, OVERVIEW = 16, 256, 192
ROWS, COLUMNS, CELL_WIDTH, CELL_HEIGHT = 16, 16, 34, 20


class Digit(NamedTuple):
    """Of a register's, a lane's or a warp's number. Threads that differ only in one with no `dim` hold copies."""

    dim: int | None
    step: int
    size: int


class Holder(NamedTuple):
    register: int
    lane: int
    warp: int


@dataclass(frozen=True)
class Layout:
    name: str
    dtype: str
    shape: tuple[int, ...]
    op: str
    tiers: tuple[tuple[Digit, ...], ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"

    @property
    def copies(self) -> int:
        return math.prod(digit.size for tier in self.tiers[1:] for digit in tier if digit.dim is None)

    def holder(self, index: tuple[int, ...]) -> Holder:
        """The lowest, where there are several."""
        numbers = []
        for tier in self.tiers:
            number = 0
            for dim, step, size in reversed(tier):
                number = number * size + (0 if dim is None else index[dim] // step % size)
            numbers.append(number)
        return Holder(*numbers)


def _source_of(program: Program) -> str:
    """The section of a saved program that has its kernel, with all that a variant assumes."""
    saved, at, strings = program.save(), _SAVED_HEADER, []
    while at < len(saved) - _SAVED_CHECKSUM:
        size = int.from_bytes(saved[at : at + 8], "little")
        strings.append(saved[at + 8 : at + 8 + size])
        at += 8 + size + 1
    return dict(zip(strings[::2], strings[1::2], strict=True))[b"Source"][8:-1].decode(errors="surrogateescape")


def _digits(text: str) -> Iterator[Digit]:
    for letter, step, size in _DIGIT.findall(text):
        yield Digit(ord(letter) - ord("i") if letter else None, int(step or 1), int(size or 2))


def layouts_of(program: Program) -> list[Layout]:
    text = parse(_source_of(program)).text_after("choose layouts", program.target.name)
    return [
        Layout(name, dtype, tuple(map(int, shape.split(","))), op, tuple(tuple(_digits(tier)) for tier in tiers))
        for name, dtype, shape, *tiers, op in _TILE.findall(text)
    ]


class _Grid:
    """The tile's last two dimensions that are longer than 1. If it has only one, that is wrapped into lines."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.dims = [dim for dim, extent in enumerate(layout.shape) if extent > 1][-2:] or [0]
        self.is_wrapped = len(self.dims) == 1
        last = layout.shape[self.dims[-1]]
        self.rows, self.columns = (-(-last // LINE), min(last, LINE)) if self.is_wrapped else (layout.shape[self.dims[0]], last)

    def holder(self, row: int, column: int) -> Holder | None:
        position = dict(zip(self.dims, (row * LINE + column,) if self.is_wrapped else (row, column), strict=True))
        index = tuple(position.get(dim, 0) for dim in range(len(self.layout.shape)))
        return self.layout.holder(index) if index[self.dims[-1]] < self.layout.shape[self.dims[-1]] else None


def _draw_corner(canvas: Canvas, grid: _Grid, left: int, top: int) -> tuple[int, int]:
    """Neighbours that one thread holds share a box. Returns the corner's rows and columns."""
    rows, columns = min(grid.rows, ROWS), min(grid.columns, COLUMNS)
    for column in range(columns):
        canvas.text(left + (column + 0.5) * CELL_WIDTH, top - 5, column, size=10, fill=FAINT, anchor="middle")
    for row in range(rows):
        y, x = top + row * CELL_HEIGHT, left
        canvas.text(left - 6, y + 14, row * LINE if grid.is_wrapped else row, size=10, fill=FAINT, anchor="end")
        holders = filter(None, (grid.holder(row, column) for column in range(columns)))
        for (lane, warp), run in groupby(holders, lambda holder: holder[1:]):
            registers, is_first = [holder.register for holder in run], lane == warp == 0
            strong, pale = COLOURS[warp % len(COLOURS)]
            tip = f"lane {lane} of warp {warp}"
            canvas.box(x, y, len(registers) * CELL_WIDTH - 2, CELL_HEIGHT - 2, strong if is_first else pale, tip, rx=2)
            for register in registers:
                canvas.text(x + 17, y + 13, lane, size=11, fill="#ffffff" if is_first else INK, anchor="end")
                canvas.text(x + 18, y + 15, register, size=8, fill="#ffffff" if is_first else FAINT)
                x += CELL_WIDTH
    return rows, columns


def _draw_whole(canvas: Canvas, grid: _Grid, left: int, top: int, corner: tuple[int, int]) -> int:
    """Equal rows make a band, and a warp's run in a band makes a box. Returns the lowest point."""
    rows, columns = min(grid.rows, MOST_SIDE), min(grid.columns, MOST_SIDE)
    scale = OVERVIEW / max(rows, columns)
    across, down = max(scale, 48 / columns), max(scale, 48 / rows)
    is_whole = (rows, columns) == (grid.rows, grid.columns)
    canvas.text(left, top - 5, "The whole tile, by warp" if is_whole else f"Its first {rows} x {columns}, by warp", fill=FAINT)
    lines = ([holder and holder.warp for holder in map(grid.holder, [row] * columns, range(columns))] for row in range(rows))
    y = float(top)
    for line, band in groupby(lines):
        x, height = float(left), len(list(band)) * down
        for warp, run in groupby(line):
            width = len(list(run)) * across
            if warp is not None:
                canvas.box(x, y, width, height, COLOURS[warp % len(COLOURS)][1], f"warp {warp}")
                if width >= 14 and height >= 10:
                    canvas.text(x + width - 4, y + height / 2 + 3.5, warp, size=10, anchor="end")
            x += width
        y += height
    canvas.box(left, top, corner[1] * across, corner[0] * down, "none", stroke=INK)
    return round(y)


def picture_of(layout: Layout, title: str) -> str:
    grid, canvas = _Grid(layout), Canvas(f"{layout} in {title}")
    left, top = MARGIN + 24, MARGIN + 44
    corner = _draw_corner(canvas, grid, left, top)
    bottom = top + corner[0] * CELL_HEIGHT
    if corner != (grid.rows, grid.columns):
        bottom = max(bottom, _draw_whole(canvas, grid, left + corner[1] * CELL_WIDTH + 20, top, corner))
    registers, lanes, warps = (math.prod(digit.size for digit in tier) for tier in layout.tiers)
    notes = [
        "Each cell is an element, with the lane that holds it and, in small type, its place among that lane's elements.",
        f"Colour is the warp, and thread 0 is dark. Warps: {warps}. Lanes in each: {lanes}. Elements in each lane: {registers}.",
    ]
    if layout.copies > 1:
        notes.append(f"{layout.copies} threads hold each element, and the lowest is shown.")
    if any(extent > 1 for dim, extent in enumerate(layout.shape) if dim not in grid.dims):
        notes.append(f"This is the plane of dimensions {grid.dims[0]} and {grid.dims[1]}, with the other indices at 0.")
    for at, note in enumerate(notes):
        canvas.text(MARGIN, bottom + 20 + 17 * at, note, fill=FAINT)
    return canvas.finish()
