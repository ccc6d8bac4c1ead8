"""Classes that stand in for the patterns of a `match` that ask what an object is, and so would pass a kernel's number by."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from haul._tracing.trace import current_trace
from haul.values import Value


class _Pattern(type):
    matches: Callable[[object], bool]

    def __instancecheck__(cls, thing: object) -> bool:
        if isinstance(thing, Value) and not thing.shape:
            current_trace().emit.refuse_here("a `match` cannot test a value that is known only when the kernel runs; use `if`")
        return cls.matches(thing)


def _pattern(matches: Callable[[object], bool]) -> Any:  # noqa: ANN401
    """As a subclass of int, it gives the subject itself to a pattern inside it."""
    return _Pattern("pattern", (int,), {"matches": staticmethod(matches)})


is_true, is_false = _pattern(lambda thing: thing is True), _pattern(lambda thing: thing is False)
is_bool, is_int = _pattern(lambda thing: isinstance(thing, bool)), _pattern(lambda thing: isinstance(thing, int))
is_float = _pattern(lambda thing: isinstance(thing, float))
