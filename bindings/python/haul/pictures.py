"""Pictures of what haul made of a kernel, as SVG. docs/pictures.md shows them."""

from __future__ import annotations

import math
import pathlib
from dataclasses import dataclass, field

from haul._layouts import layouts_of, picture_of
from haul._timeline import timeline
from haul.compiling import Path
from haul.errors import ArgumentError
from haul.launching import Run
from haul.programs import Program


@dataclass(frozen=True)
class Picture:
    """An SVG document, which a notebook shows."""

    svg: str = field(repr=False)

    def save(self, path: Path) -> None:
        """Writes it to a file."""
        pathlib.Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


def draw_timeline(run: Run | str, *, steps: int = 100) -> Picture:
    """Draws when one block fills each slot of its rings, and when its warps wait.

    `run` is one of the results of a kernel's `check`, or a launch on the CPU device, made with `Checks(trace_block=N)`. It may
    also be the JSON that `haul run --trace` wrote. The picture shows the order of the first `steps` steps, and never time.
    """
    if not isinstance(run, Run | str):
        raise TypeError(f"draw_timeline takes a run, a launch or the JSON of its trace, not {run!r}")
    trace = run if isinstance(run, str) else run.trace
    if not trace:
        raise ArgumentError("nothing was traced; run the kernel on the CPU device, with haul.Checks(trace_block=0)")
    if steps < 1:
        raise ArgumentError(f"a timeline needs at least 1 step, not {steps}")
    return Picture(timeline(trace, steps))


def draw_layout(program: Program, tile: str | None = None) -> Picture:
    """Draws which thread holds each element of a tile in a compiled program.

    `tile` is the name of a variable, or one given by `Value.named`. By default it is the first of the largest tiles.
    """
    if not isinstance(program, Program):
        raise TypeError(f"draw_layout takes a compiled program, since a layout depends on the chip, and not {program!r}")
    layouts = layouts_of(program)
    if not layouts:
        raise ArgumentError(f"{program.name} has no tile value or accumulator, so it has no layout to draw")
    chosen = [layout for layout in layouts if tile in (None, layout.name)]
    if not chosen:
        listed = "; ".join(f"{layout} from {layout.op}" for layout in layouts)
        raise ArgumentError(f"{program.name} has no tile called {tile!r}. It has {listed}")
    largest = max(chosen, key=lambda layout: (math.prod(layout.shape), not layout.name.startswith("$")))
    return Picture(picture_of(largest, f"{program.name}, on {program.target.name}"))
