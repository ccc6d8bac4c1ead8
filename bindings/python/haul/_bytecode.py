"""What a Python function may do next, read from its bytecode. The source would not serve, since a prompt or `exec` keeps none."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import re
import weakref
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from types import CodeType, FrameType
from typing import Literal, TypeAlias

Use: TypeAlias = Literal["read", "write"]

_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")
_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_IDLE = ("NOP", "POP_TOP", "POP_EXCEPT", "NOT_TAKEN", *_GOTOS)
_LOOP_ENDS = ("END_FOR", "POP_ITER", "POP_TOP", *_GOTOS)
_USES: dict[str, Use] = {"LOAD": "read", "STORE": "write", "DELETE": "write"}
_SCOPES = ("FAST", "DEREF", "CLOSURE", "NAME", "GLOBAL")


@dataclass(frozen=True)
class Step:
    """An instruction. One that stands for two, as `STORE_FAST_LOAD_FAST` does, is two steps."""

    op: str
    argument: object
    line: int
    growth: int  # of the stack, if it does not jump
    use: Use | None = None


def _steps_of(instruction: dis.Instruction, line: int) -> list[Step]:
    op, words = instruction.opname, instruction.opname.split("_")
    growth = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
    if op == "BINARY_OP" and instruction.argrepr == "[]":
        op = "BINARY_SUBSCR"
    if words[0] not in _USES or words[1] not in _SCOPES or op == "LOAD_FAST_AND_CLEAR":
        return [Step(op, instruction.argval, line, growth)]
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    verbs = [word for word in words if word in _USES]
    growths = [growth] if len(verbs) == 1 else [1 if verb == "LOAD" else -1 for verb in verbs]
    return [Step(f"{v}_{words[1]}", name, line, g, _USES[v]) for v, name, g in zip(verbs, names, growths, strict=True)]


@functools.lru_cache(maxsize=8)
def _loops_with_else(source: str) -> list[range]:
    """The lines of their heads."""
    with suppress(SyntaxError):  # a notebook's cell need not be Python
        loops = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.For) and node.orelse]
        return [range(loop.lineno, (loop.iter.end_lineno or 0) + 1) for loop in loops]
    return []


class Flow:
    """A function's steps, and the ways between them when nothing raises. A place in it is the index of a step."""

    def __init__(self, code: CodeType) -> None:
        self._file = code.co_filename
        self.steps: list[Step] = []
        self._offsets: list[int] = []
        lines, targets = dict(dis.findlinestarts(code)), {}
        line, offset = code.co_firstlineno, None
        for instruction in dis.get_instructions(code):
            line = lines.get(instruction.offset) or line
            offset = instruction.offset if offset is None else offset
            if instruction.opname == "EXTENDED_ARG":
                continue
            if instruction.opcode in (*dis.hasjrel, *dis.hasjabs) and not instruction.opname.startswith("SETUP_"):
                targets[len(self.steps)] = instruction.argval
            for step in _steps_of(instruction, line):
                self.steps.append(step)
                self._offsets.append(offset)
            offset = None
        first_at = {offset: place for place, offset in reversed(list(enumerate(self._offsets)))}
        self._targets = {place: first_at[offset] for place, offset in targets.items()}
        self.names = {str(step.argument) for step in self.steps if step.use}
        self.written = {str(step.argument) for step in self.steps if step.use == "write"}
        # A `with` whose __exit__ swallows an exception goes on at the statement after it, so its handler shows where that is.
        self._after_with: dict[int, list[int]] = {}
        for place, step in enumerate(self.steps):
            if step.op == "WITH_EXCEPT_START":
                test = next(later for later in range(place, len(self.steps)) if later in self._targets)
                self._after_with.setdefault(step.line, []).append(self._targets[test])

    def place_of(self, frame: FrameType) -> int:
        return bisect_right(self._offsets, frame.f_lasti) - 1

    def is_call(self, place: int) -> bool:
        return self.steps[place].op.startswith(("CALL", "PRECALL"))

    def is_comprehension(self, place: int) -> bool:
        """Whether `place` takes the next item for one."""
        if self.steps[place].op != "FOR_ITER":
            return False
        last = next(at for at in range(self._targets[place] - 1, -1, -1) if not self.steps[at].op.startswith(_LOOP_ENDS))
        return self.steps[last].op in ("LIST_APPEND", "SET_ADD", "MAP_ADD")

    def has_else(self, place: int) -> bool:
        """Whether `place` heads a `for` with an `else`. Only the source shows that."""
        return any(self.steps[place].line in head for head in _loops_with_else("".join(linecache.getlines(self._file))))

    def after(self, place: int) -> list[int]:
        op = self.steps[place].op
        falls_through = not op.startswith(_GOTOS + _ENDINGS)
        return [place + 1] * falls_through + ([self._targets[place]] if place in self._targets else [])

    def reach(self, starts: Iterable[int], stops: Callable[[int], bool]) -> list[int]:
        """The places that can run from `starts` on, in order. One that `stops` is listed, but not passed."""
        found, pending = set(), list(starts)
        while pending:
            place = pending.pop()
            if place not in found:
                found.add(place)
                pending += [] if stops(place) else self.after(place)
        return sorted(found)

    def body_at(self, entry: int) -> list[int]:
        """The places that may run in the `for` or `with` that `entry` begins, and the handlers. For any other step, all."""
        head, everywhere = self.steps[entry], range(len(self.steps))
        is_with = head.op in ("BEFORE_WITH", "SETUP_WITH") or self.steps[entry - 1].op == "LOAD_SPECIAL"
        if head.op != "FOR_ITER" and not is_with:
            return list(everywhere)

        def leaves(place: int) -> bool:
            """A `with` comes back to its own line to call __exit__."""
            step = self.steps[place]
            is_exit = step.op == "POP_BLOCK" or (step.op == "LOAD_CONST" and step.argument is None)
            return is_exit and step.line == head.line < self.steps[place - 1].line if is_with else place == entry

        return [*self.reach([entry + 1], leaves), *set(everywhere).difference(self.reach([0], lambda _: False))]

    def uses(self, place: int, use: Use, names: Collection[str]) -> bool:
        return self.steps[place].use == use and self.steps[place].argument in names

    def reads_first(self, name: str) -> bool:
        """Whether a call can read what the name held before it."""
        return any(self.uses(at, "read", [name]) for at in self.reach([0], lambda at: self.uses(at, "write", [name])))

    def returns_at(self, place: int) -> bool:
        return self.steps[place].op.startswith("RETURN_")

    def _ahead(self, place: int) -> Iterator[int]:
        """The steps that do something, for as long as there is one way to go."""
        seen = set()
        while place not in seen:
            seen.add(place)
            if not self.steps[place].op.startswith(_IDLE):
                yield place
            if len(self.after(place)) != 1:
                return
            (place,) = self.after(place)

    def _go_on_alike(self, one: int, other: int) -> bool:
        """They need not meet, since the compiler copies a function's last steps."""
        for mine, theirs in zip_longest(self._ahead(one), self._ahead(other)):
            if mine == theirs:
                return True
            if mine is None or theirs is None or self.steps[mine].op != self.steps[theirs].op:
                return False
            if repr(self.steps[mine].argument) != repr(self.steps[theirs].argument):
                return False
        return True

    def _is_return(self, begin: int, end: int) -> bool:
        """Whether these steps only mark the line of a `return`. Without the source, a `pass` looks the same."""
        source = linecache.getline(self._file, self.steps[begin].line)
        is_mark = self.steps[begin].op == "NOP" and all(step.op != "POP_TOP" for step in self.steps[begin:end])
        return is_mark and bool(re.match(r"\s*return\b|$", source))

    def line_of_jump(self, place: int, *, in_loop: bool) -> int | None:
        """If `place` calls the __exit__ of a `with` for a return, break or continue, the line of that.

        A jump that skips nothing does not count, unless it returns from a `with` that stands for a loop.
        """
        line = self.steps[place].line
        if not self.is_call(place) or line not in self._after_with:
            return None
        start = next(at for at in range(place, len(self.steps)) if self.steps[at].op.startswith("CALL")) + 1
        before = next((at for at in range(place, 0, -1) if self.steps[at].line not in self._after_with), place)
        skips = not any(self._go_on_alike(start, usual) for usual in self._after_with[line])
        return max(line, self.steps[before].line) if skips or (in_loop and self._is_return(before, place)) else None


_flows: dict[int, Flow] = {}


def flow_of(code: CodeType) -> Flow:
    """Kept by identity, since to hash a code object reads all of it."""
    if id(code) not in _flows:
        _flows[id(code)] = Flow(code)
        weakref.finalize(code, _flows.pop, id(code), None)
    return _flows[id(code)]
