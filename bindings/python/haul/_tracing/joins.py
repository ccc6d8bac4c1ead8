"""A point where paths meet: after a branch, at the head of a loop, or at the end of a function that returns from several places.

A join takes a snapshot of all that the function can reach where the paths part, and another at the end of each. Whatever differs
between those gets a variable of the kernel, which each path sets, so names, elements and attributes are all treated alike. A
draft has no variables yet. It goes on with stand-ins of the right types, and leaves a plan from which the next run makes the
variables.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from types import CellType
from typing import Any

from haul._emitter import refusal_at
from haul._native import NULL, lib
from haul._reach import CONTENTS, UNBOUND, Global, Held, Path, Snapshot, identity, parts_of, put, spell, step_to
from haul._tracing import exactness
from haul._tracing.forms import Clash, Comparison, Form, Leaf, Parts, Poison, is_one, leaf_of, rebuild
from haul._tracing.trace import Trace
from haul.dtypes import bool_
from haul.values import Value, Var

_FLAG = Leaf(bool_, (), frozenset())


def _name_for(path: Path) -> str:
    runs = groupby(spell(path), lambda letter: letter == "_" or (letter.isascii() and letter.isalnum()))
    return "".join("".join(run) if is_word else "_" for is_word, run in runs).rstrip("_") or "variable"


def _leaves(form: Form, value: object, path: Path, state: Snapshot | None) -> Iterator[tuple[Path, Leaf, object]]:
    """Each variable within a form, and what `value` has there: in a snapshot, or else now. UNBOUND if it has nothing."""
    if isinstance(form, Leaf):
        yield path, form, value
    elif isinstance(form, Parts):
        held = state.held.get(id(value)) if state else None
        parts = list((held.parts if held else {} if state else parts_of(value) or {}).values())
        for position, inner in form.forms:
            yield from _leaves(inner, parts[position] if position < len(parts) else UNBOUND, (*path, f"[{position}]"), state)


class Join:
    def __init__(self, trace: Trace, roots: Iterable[tuple[Path, object]]) -> None:
        self._trace, self._emit, self.plan = trace, trace.emit, trace.plan()
        self._result = CellType(None)
        self.base = trace.snapshot([*roots, (("result",), self._result)])
        self.edges: list[Snapshot] = []
        # Whether Python would have chosen the path, had a loop been unrolled; and whether this is that loop's head.
        self.is_exact = self.is_head = False
        self._opened = self._emit.calls
        self._variables: dict[Path, Var] = {}
        self._holds: dict[Path, object] = {}  # what a variable is known to hold, so that no path need set it to that
        self._emit.effects += bool(self.plan.forms)
        for path, leaf, first in self._planned(self.base) if self.plan.live else ():
            if path in self.plan.live:
                is_kept = path in self.plan.kept
                self._variables[path] = self._variable(path, self._cast(first, leaf) if is_kept else self._zero(leaf))
                self._holds[path] = first if is_kept else UNBOUND
        self._flag = self._variable(("has_left",), self._zero(_FLAG)) if self.plan.has_flag else None

    def _slots(self, state: Snapshot) -> Iterator[tuple[Path, Held, Any]]:
        """Each part, in `state`, of the holders that there were when the paths parted."""
        for key, old in self.base.held.items():
            held = state.held[key]
            for position, name in enumerate(() if isinstance(held.thing, tuple | slice) else held.parts):
                yield (*old.path, step_to(held.thing, name, position)), held, name

    def _planned(self, state: Snapshot) -> Iterator[tuple[Path, Leaf, object]]:
        for path, held, key in self._slots(state):
            if form := self.plan.forms.get(path):
                yield from _leaves(form, held.parts[key], path, state)

    def _variable(self, path: Path, first: Value) -> Var:
        return Var(self._emit, _name_for(path), first._handle)

    def _cast(self, value: object, leaf: Leaf) -> Value:
        result = self._emit.cast(value, leaf.dtype)
        return result if result.shape == leaf.shape else self._trace.builder.full(leaf.shape, result)

    def _zero(self, leaf: Leaf) -> Value:
        return self._trace.builder.token_none() if leaf.dtype.code == lib.HAUL_TOKEN else self._cast(False, leaf)

    def arrive(self, result: object = None) -> None:
        """Ends a path here."""
        self._result.cell_contents = result
        state = self._trace.snapshot((held.path, held.thing) for held in self.base.held.values())
        self._result.cell_contents = None
        self.edges.append(state)
        for path, leaf, value in self._planned(state) if self._variables else ():
            if path in self._variables and not is_one(value, self._holds[path]):
                self._variables[path].set(self._cast(value, leaf))

    def arrive_with_unknown(self, cells: Sequence[CellType]) -> None:
        """Adds a path on which these variables' Python numbers are a kernel's values."""
        for cell in cells:
            number = (parts_of(cell) or {})[CONTENTS]
            if isinstance(number, int | float) and (leaf := leaf_of(self._emit, [number])):
                cell.cell_contents = self._zero(leaf)
        self.arrive()
        self._trace.restore(self.base)

    def set_flag(self) -> None:
        """Says that a path has arrived by a jump, so that the code between may be skipped."""
        if self._flag is not None:
            self._flag.set(True)

    def flag(self) -> Value:
        if self._trace.is_draft:
            self.plan.has_flag = self._trace.has_waste = True
            return self._variable(("has_left",), self._zero(_FLAG)).get()
        return self._trace.refuse_change() if self._flag is None else self._flag.get()

    def _check_holders(self) -> None:
        for key, first in self.edges[0].held.items():
            others = [edge.held[key] for edge in self.edges[1:] if key in edge.held]
            is_unseen = key not in self.base.held and (isinstance(first.thing, CellType | Global) or first.state is not None)
            if key not in self.base.held and not is_unseen:
                continue
            for other in others:
                differs = is_unseen and not all(map(is_one, first.parts.values(), other.parts.values()))
                if differs or other.state != first.state or list(other.parts) != list(first.parts):
                    self._emit.refuse_here(
                        f"`{spell(first.path)}`, a {type(first.thing).__name__}, is changed in a way that depends on this branch "
                        "or loop, which the kernel runs. Elements and attributes can be assigned there, but not added or removed"
                    )

    def compare(self) -> bool:
        """In a draft, plans for the paths so far. True if that needs a variable, or a wider one, that the plan lacked."""
        self._check_holders()
        plan, comparison, forms, is_new = self.plan, Comparison(self._emit, self.base, self.edges, self._opened), {}, False
        is_draft = self._trace.is_draft
        for path, held, key in self._slots(self.edges[0]):
            values = [edge.held[identity(held.thing)].parts[key] for edge in self.edges]
            if not is_draft:
                if path not in plan.forms and not all(is_one(values[0], each) for each in values):
                    self._trace.refuse_change()
            elif form := comparison.form_of(values):
                if identity(held.thing) in self._trace.outside.held:
                    self._trace.refuse_outside(path)
                forms[path] = form
                is_new |= form != plan.forms.get(path) and values[0] is not UNBOUND and not isinstance(values[0], Poison)
        if is_draft:
            plan.forms, plan.sources = forms, {}
            for path, _, value in (each for edge in self.edges for each in self._planned(edge)):
                plan.sources.setdefault(path, []).append(value)
            firsts = [(path, first) for path, _, first in self._planned(self.base)]
            plan.kept = {path for path, first in firsts if any(is_one(first, each) for each in plan.sources[path])}
        return is_new

    def check_growth(self) -> None:
        """At a loop's head, that no number which one trip leaves for the next can outgrow 64 bits."""
        read = {path for value, plan, path in self._trace.stand_ins if plan is self.plan and value._used}
        for path in read & self.plan.sources.keys() if self.is_exact else ():
            if max(exactness.bounds_of(self.plan.sources[path]) or [0]) > exactness.CARRIED + exactness.GROWTH:
                exactness.refuse()

    def _stand_in(self, leaf: Leaf, path: Path) -> Value:
        if path in self._variables:
            value = self._holds[path] = self._variables[path].get()
        elif self._trace.is_draft:
            value = self._variable(path, self._zero(leaf)).get()
            self._trace.stand_ins.append((value, self.plan, path))
            self._trace.has_waste = True
            if self.is_exact and (bounds := exactness.bounds_of(self.plan.sources[path])):
                exactness.limit(value, exactness.CARRIED if self.is_head else max(bounds))
        else:  # the draft never read it
            value = Value(self._emit, NULL)
            value._refusal = refusal_at(
                *self.plan.where, "haul runs a kernel's function more than once, and it did not do the same"
            )
            return value
        if leaf.narrower:
            self._emit.narrower[value._pointer] = leaf.narrower
        return value

    def _realize(self, form: Form, value: object, path: Path) -> object:
        if isinstance(form, Leaf):
            return self._stand_in(form, path)
        if isinstance(form, Clash):
            name = "the result" if path[0] == "result" else f"`{spell(path)}`"
            return Poison(f"{name} depends on the branch or loop of line {self.plan.where[1]}, and {form.reason}", form.reason)
        parts = dict(self.edges[0].held[id(value)].parts)
        keys = list(parts)
        for position, inner in form.forms:
            parts[keys[position]] = self._realize(inner, parts[keys[position]], (*path, f"[{position}]"))
        return rebuild(value, parts)

    def go_on(self) -> object:
        """Makes Python's state the one where the paths have met, and gives their result."""
        self._trace.restore(self.edges[0])
        for path, held, key in self._slots(self.edges[0]) if self.plan.forms else ():
            if form := self.plan.forms.get(path):
                put(held.thing, key, self._realize(form, held.parts[key], path))
        result, self._result.cell_contents = self._result.cell_contents, None
        return result

    def merge(self) -> object:
        self.compare()
        return self.go_on()
