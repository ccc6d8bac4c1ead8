"""The state of one run of a traced function, and the plans that one run leaves for the next."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from types import CodeType
from typing import TYPE_CHECKING, Literal, NoReturn

from haul._emitter import caller, tracing
from haul._native import Pointer
from haul._reach import Path, Snapshot, identity, spell
from haul._tracing.emitter import Tracing
from haul._tracing.forms import Form
from haul.builder import Builder
from haul.errors import ArgumentError
from haul.values import Value

if TYPE_CHECKING:
    from haul._tracing.joins import Join


class Plan:
    """What the draft learned at one branch or loop. A variable has to be made before that, and is known only after it."""

    def __init__(self, where: tuple[str, int]) -> None:
        self.where = where
        self.forms: dict[Path, Form] = {}
        self.sources: dict[Path, list[object]] = {}  # what each variable is set to
        self.live: set[Path] = set()  # those that are read
        self.kept: set[Path] = set()  # those that some path leaves as they were
        self.has_flag = False
        self.needs_region = False  # a loop that is not unrolled, or a choice that a select cannot make


class Hints:
    """Other ways to build a loop, by its body's code, for when the usual way has failed."""

    def __init__(self) -> None:
        self.unrolled: set[CodeType] = set()
        self.widened: set[CodeType] = set()  # its Python numbers are variables from the first attempt on


class Scope:
    """An "arm" and a "body" are regions of the kernel. The others exist only while it is built."""

    def __init__(
        self,
        kind: Literal["kernel", "function", "loop", "trip", "arm", "body", "fence", "block"],
        join: Join | None = None,
        loop: Scope | None = None,
        exit: Join | None = None,
    ) -> None:
        self.kind = kind
        self.join = join  # of its ends
        self.loop = loop  # that a trip or a body belongs to
        self.exit = exit  # of a body's breaks, unless they have an `else` to skip
        self.guards = 0  # the open regions that skip the rest of it after a jump
        self.escapes: dict[Scope, None] = {}  # the scopes round it that a jump in it goes to the end of

    @property
    def is_conditional(self) -> bool:
        return self.kind in ("arm", "body") or self.guards > 0


class Mark:
    """A point that a draft can go back to. What it built since then stays, as waste."""

    def __init__(
        self, state: Snapshot, plans: int, edges: list[tuple[Join, int]], scopes: list[tuple[Scope, int, dict[Scope, None]]]
    ) -> None:
        self.state, self.plans, self.edges, self.scopes = state, plans, edges, scopes


class Trace:
    """With no `plans` it is a draft, which makes them."""

    def __init__(
        self, builder: Builder, emit: Tracing, target: Pointer, outside: Snapshot, hints: Hints, plans: list[Plan] | None
    ) -> None:
        self.builder, self.emit, self.target, self.outside, self.hints = builder, emit, target, outside, hints
        self.is_draft, self.has_waste = plans is None, False
        self.plans, self._plans_taken = plans or [], 0
        self.frames: list[object] = []  # for each function that is running, a closure over all its variables
        self.scopes: list[Scope] = []
        self.stand_ins: list[tuple[Value, Plan, Path]] = []
        self.jumps = 0  # that the kernel takes, but for `continue`
        self.pipelines = 0  # that are open
        self.rolled: set[CodeType] = set()  # the loops that could have been unrolled
        self.suspects: list[CodeType] = []  # the loops that an error came out of

    def is_in_python_loop(self) -> bool:
        return next((scope.kind == "body" for scope in reversed(self.scopes) if scope.kind in ("body", "block")), False)

    def plan(self) -> Plan:
        if self.is_draft:
            self.plans.append(Plan(caller()))
            return self.plans[-1]
        self._plans_taken += 1
        if self._plans_taken > len(self.plans) or self.plans[self._plans_taken - 1].where != caller():
            self.refuse_change()
        return self.plans[self._plans_taken - 1]

    def refuse_change(self) -> NoReturn:
        self.emit.refuse_here("haul runs a kernel's function more than once, and this time it did something else here")

    def roots(self, *more: object) -> list[tuple[Path, object]]:
        return [((str(depth),), each) for depth, each in enumerate((*self.frames, *more))]

    def snapshot(self, roots: Iterable[tuple[Path, object]]) -> Snapshot:
        sieved: Container[Hashable] = self.outside.held
        return Snapshot(roots, self.outside.words, sieved=sieved, learns=False)

    def restore(self, state: Snapshot) -> None:
        for held in state.changed():
            if identity(held.thing) in self.outside.held:
                self.refuse_outside(held.path)
            if not state.restore(held):
                self.emit.refuse_here(
                    f"`{spell(held.path)}`, a {type(held.thing).__name__}, is changed in a branch or loop that the kernel runs. "
                    "Only variables, and the elements and attributes of lists, dicts and your own objects, can change there"
                )

    def refuse_outside(self, path: Path) -> NoReturn:
        self.emit.refuse_here(
            f"`{spell(path)}` was made outside the kernel's function, and is changed in a branch or loop that the kernel runs. "
            "A kernel cannot change the host's objects; keep it in a variable of the function"
        )

    def mark(self, *roots: object) -> Mark:
        joins = [join for scope in self.scopes for join in (scope.join, scope.exit) if join]
        scopes = [(scope, scope.guards, dict(scope.escapes)) for scope in self.scopes]
        return Mark(self.snapshot(self.roots(*roots)), len(self.plans), [(join, len(join.edges)) for join in joins], scopes)

    def go_back(self, mark: Mark) -> None:
        if not self.is_draft:
            self.refuse_change()
        self.has_waste = True
        self.restore(mark.state)
        del self.plans[mark.plans :]
        for join, count in mark.edges:
            del join.edges[count:]
        for scope, guards, escapes in mark.scopes:
            self.close_guards(scope, guards)
            scope.escapes = dict(escapes)

    def close_guards(self, scope: Scope, left: int = 0) -> None:
        for _ in range(scope.guards - left):
            self.emit.raw("end")
        scope.guards = left

    def find_live_variables(self) -> None:
        """After a draft: those that were read, and those that they are set from."""
        owners = {id(value): (plan, path) for value, plan, path in self.stand_ins}
        pending = [(plan, path) for value, plan, path in self.stand_ins if value._used]
        while pending:
            plan, path = pending.pop()
            if path not in plan.live:
                plan.live.add(path)
                pending += [owners[id(source)] for source in plan.sources.get(path, ()) if id(source) in owners]


def current_trace(needer: str = "this function") -> Trace:
    trace = tracing.get()
    if not isinstance(trace, Trace):
        raise ArgumentError(f"{needer} works only inside a @haul.jit function")
    return trace
