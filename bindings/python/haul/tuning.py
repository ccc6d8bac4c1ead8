"""Searching a kernel's settings for the fastest candidate that is right: include/haul/tune.h."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from haul._native import NULL, Pointer, call, decode, each, encode, fetch, ffi, flags, lib, options, own, read
from haul.arrays import Array, as_array
from haul.builder import Builder, name_of
from haul.compiling import CompileOptions, Path, Program, compile_options, path_string
from haul.devices import Device
from haul.errors import ArgumentError, UnfitError


@dataclass(frozen=True)
class Trial:
    """A candidate, and what had become of it when this was made. `outcome` is "timed", "unfit", "wrong" and so on."""

    settings: dict[str, int]
    outcome: str
    reason: str
    ms: float
    repetitions: int
    is_checked: bool
    is_recalled: bool

    @property
    def passed(self) -> bool:
        return self.outcome in ("timed", "untimed")


@dataclass(frozen=True)
class Problem:
    """Scalars and host arrays by name, and what each array that the kernel writes must then hold, or None for anything."""

    arguments: Mapping[str, object]
    expected: Mapping[str, object]
    atol: float = 0
    rtol: float = 0


def _host_array(name: str, source: object) -> Array:
    array = as_array(source)
    if array.backend != "cpu":
        raise ArgumentError(f"the tuner gives each candidate a fresh copy of '{name}', so it must be a host array")
    return array


class Tuner:
    """`build(builder, **settings)` builds a candidate, for each combination in `space` that `where(**settings)` allows.

    `measure(settings, program)` returns milliseconds in the tuner's place, and `progress(trial)` returns False to stop a run.
    `screen` is True to run each candidate on the checker first, or a smaller problem to do that on. The rest are
    haul_tune_options. With `isolate` off, a candidate that faults or hangs does so in this process.
    """

    def __init__(
        self,
        build: Callable[..., object],
        space: Mapping[str, Iterable[int]],
        problem: Problem | None = None,
        *,
        device: Device | None = None,
        where: Callable[..., bool] | None = None,
        measure: Callable[[dict[str, int], Program], float] | None = None,
        progress: Callable[[Trial], bool | None] | None = None,
        screen: Problem | bool = False,
        isolate: bool = True,
        random: bool = False,
        seed: int = 0,
        max_trials: int = 0,
        budget_ms: int = 0,
        timeout_ms: int = 0,
        threads: int = 0,
        warm_l2: bool = False,
        records: Path | bool = True,
        fresh: bool = False,
        key: str = "",
        compile_with: CompileOptions | None = None,
    ) -> None:
        self.device = device or Device()
        self._names = list(space)
        self._callbacks: list[Pointer] = []
        self._raised: BaseException | None = None
        manner = flags(
            "TUNE_", random=random, isolate=isolate, screen=bool(screen), warm_l2=warm_l2, fresh=fresh, no_record=not records
        )
        limits = {"max_trials": max_trials, "budget_ms": budget_ms, "timeout_ms": timeout_ms, "threads": threads}
        pointers = {
            "problem": path_string(key),
            "records": path_string(None if isinstance(records, bool) else records),
            "compile": compile_options(compile_with),
        }
        chosen = options("haul_tune_options", flags=manner, seed=seed, **limits, **pointers)
        handle = fetch("haul_tuner *", lib.haul_tuner_create, encode(name_of(build)), self.device._handle, chosen)
        self._handle = own(self, handle, lib.haul_tuner_destroy, self.device, compile_with)

        for name, values in space.items():
            listed = list(map(operator.index, values))
            lib.haul_tuner_add_param(handle, encode(name), listed, len(listed))
        self._hook("build", lambda b, trial, _target: self._build(build, b, trial), None)
        if where:
            self._hook("constraint", lambda trial: bool(where(**self._settings(trial))), False)
        if measure:
            self._hook("measure", lambda trial, _program, out_ms: self._measure(measure, trial, out_ms), lib.HAUL_OK)
        # Always, since this is where Python sees Ctrl-C.
        self._hook("progress", lambda trial: not progress or progress(self._read(trial)) is not False, False)
        if problem:
            self._pose(problem)
        if isinstance(screen, Problem):
            lib.haul_tuner_begin_screen_problem(handle)
            self._pose(screen)

    def _hook(self, kind: str, function: Callable[..., object], on_error: int | None) -> None:
        """An exception cannot pass through C, so it waits in `_raised` while the search ends.

        Progress can simply say stop. The others leave a mistake in the tuner, so that it records nothing false.
        """

        def keep(_kind: object, error: BaseException, _traceback: object) -> None:
            self._raised = self._raised or error
            if kind != "progress":
                lib.haul_tuner_add_param(self._handle, NULL, NULL, 0)

        callback = ffi.callback(f"haul_tune_{kind}", lambda _context, *rest: function(*rest), on_error, keep)
        self._callbacks.append(callback)
        getattr(lib, f"haul_tuner_set_{kind}")(self._handle, callback, NULL)

    def _build(self, build: Callable[..., object], handle: Pointer, trial: Pointer) -> None:
        builder = Builder._borrow(handle)
        try:
            build(builder, **self._settings(trial))
        except UnfitError:
            if not lib.haul_builder_error(handle):  # otherwise the tuner finds it there, and skips the candidate
                raise
        finally:
            builder._release()

    def _measure(self, measure: Callable[[dict[str, int], Program], float], trial: Pointer, out_ms: Pointer) -> int:
        out_ms[0] = measure(self._settings(trial), Program(fetch("haul_program *", lib.haul_trial_program, trial)))
        return int(lib.HAUL_OK)

    def _pose(self, problem: Problem) -> None:
        for name, value in problem.arguments.items():
            if isinstance(value, Integral):
                lib.haul_tuner_set_int(self._handle, encode(name), int(value))
            elif isinstance(value, Real):
                lib.haul_tuner_set_float(self._handle, encode(name), float(value))
            else:
                array = _host_array(name, value)
                layout = len(array.shape), list(array.shape), list(array.strides)
                lib.haul_tuner_set_view(self._handle, encode(name), array.dtype.code, ffi.cast("void *", array.address), *layout)
        for name, value in problem.expected.items():
            wanted = None if value is None else _host_array(name, value)
            given = _host_array(name, problem.arguments[name]) if name in problem.arguments else None
            if wanted and given and (wanted.dtype, wanted.shape, wanted.strides) != (given.dtype, given.shape, given.strides):
                raise ArgumentError(f"what is expected of '{name}' must have the argument's type, shape and strides")
            lib.haul_tuner_expect(
                self._handle, encode(name), ffi.cast("void *", wanted.address if wanted else 0), problem.atol, problem.rtol
            )

    def _settings(self, trial: Pointer) -> dict[str, int]:
        return dict(zip(self._names, lib.haul_trial_get_info(trial).values[0 : len(self._names)], strict=True))

    def _read(self, trial: Pointer) -> Trial:
        info = lib.haul_trial_get_info(trial)
        return read(Trial, info, settings=self._settings(trial), outcome=decode(lib.haul_outcome_name(info.outcome)))

    def _guard(self, how: Callable[..., Any], *arguments: object) -> Pointer:
        try:
            return how(*arguments)
        finally:
            raised, self._raised = self._raised, None
            if raised:
                raise raised from raised.__cause__

    def _propose(self, settings: Mapping[str, int]) -> Pointer:
        if sorted(settings) != sorted(self._names):
            raise ArgumentError(f"a candidate has the settings {self._names}, not {list(settings)}")
        return self._guard(fetch, "haul_trial *", lib.haul_tuner_propose, self._handle, [settings[name] for name in self._names])

    def run(self) -> Trial:
        """Tries candidates until the space or the budget is spent, and returns the best."""
        self._guard(call, lib.haul_tuner_run, self._handle)
        return self.trials[0]

    def ask(self) -> Iterator[dict[str, int]]:
        """The settings of each candidate that is still pending."""
        while trial := self._guard(fetch, "haul_trial *", lib.haul_tuner_ask, self._handle):
            yield self._settings(trial)

    def evaluate(self, settings: Mapping[str, int]) -> Trial:
        """Compiles, validates and times one candidate, which need not be in the space. A rejection is no exception."""
        trial = self._propose(settings)
        self._guard(call, lib.haul_tuner_evaluate, self._handle, trial)
        return self._read(trial)

    def tell(self, settings: Mapping[str, int], ms: float = 0, *, rejection: str | None = None) -> None:
        """Settles a candidate by a measurement of your own."""
        self._guard(
            call, lib.haul_tuner_tell, self._handle, self._propose(settings), ms, NULL if rejection is None else encode(rejection)
        )

    def program(self, settings: Mapping[str, int]) -> Program:
        return Program(self._guard(fetch, "haul_program *", lib.haul_trial_program, self._propose(settings)))

    @property
    def trials(self) -> list[Trial]:
        """Those that passed, fastest first, and then the others."""
        return list(map(self._read, each(lib.haul_tuner_trial, self._handle)))

    @property
    def best(self) -> Trial | None:
        """Here or in the record, so it needs no run."""
        trial = self._guard(fetch, "haul_trial *", lib.haul_tuner_best, self._handle)
        return self._read(trial) if trial else None
