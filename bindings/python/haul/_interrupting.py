"""Ctrl-C during a long C call. Python runs signal handlers only in the main thread, and only while that is not in C."""

from __future__ import annotations

import threading
from collections.abc import Callable

_POLL_SECONDS = 0.05  # for a signal that another thread took, which does not wake this one


def run_interruptibly(work: Callable[[], None], stop: Callable[[], None], tick: Callable[[], object] | None = None) -> None:
    """If a signal handler or `tick` raises meanwhile, this calls `stop`, waits for the work, and lets that exception through."""
    main = threading.main_thread()
    if not main.is_alive() or (threading.current_thread() is not main and not tick):
        work()
        return
    failures: list[BaseException] = []
    ended = threading.Event()

    def guarded() -> None:
        try:
            work()
        except BaseException as failure:
            failures.append(failure)
        ended.set()

    thread = threading.Thread(target=guarded, name="haul launch")
    try:
        thread.start()
        while not ended.wait(_POLL_SECONDS):
            if tick:
                tick()
    except BaseException:
        stop()
        if thread.ident is not None:
            ended.wait()
        raise
    if failures:
        raise failures.pop()
