"""Searching a kernel's settings for the fastest candidate that is right: include/haul/tune.h."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from haul._frameworks import untraced
from haul._native import NULL, Pointer, Unique, call, decode, each, encode, fetch, ffi, finalizer, flags, lib, options, read
from haul.arrays import Array, as_array, plain
from haul.builder import Builder, name_of
from haul.compiling import CompileOptions, Path, compile_options, path_string
from haul.devices import Device
from haul.errors import ArgumentError, Error, UnfitError
from haul.programs import Program


@dataclass(frozen=True)
class Trial:
    """A candidate, and what had become of it when this was made.

    `outcome` is "timed", "unfit", "wrong" and so on, and `reason` explains a rejection. `ms` is the median time, or 0.
    `is_checked` says that the checker passed it, `is_recalled` that it comes from the record, and `is_validated` that a tuner has
    compared its outputs.
    """

    settings: dict[str, int]
    outcome: str
    reason: str
    ms: float
    repetitions: int
    is_checked: bool
    is_recalled: bool
    is_validated: bool

    @property
    def passed(self) -> bool:
        """Whether its results were right. On the CPU device a candidate passes without being timed."""
        return self.outcome in ("timed", "untimed")


@dataclass(frozen=True)
class Winner:
    """The fastest `setting` for one `key` on one card, with its time in milliseconds."""

    card: str
    target: str
    types: str
    constants: str
    key: str
    setting: str
    ms: float


@dataclass(frozen=True)
class Station:
    """A device or a machine that a `Tuner` uses, with the count of its `runs` or `compiles` so far.

    `scale` multiplies its times to make them the first device's, and is 0 until it is known. `loss` says why the tuner has
    stopped using it, or is "".
    """

    name: str
    loss: str
    scale: float
    runs: int
    compiles: int


@dataclass(frozen=True)
class Problem:
    """What a `Tuner` runs each candidate on.

    `arguments` has the scalars and host arrays by name. `expected` has what each array that the kernel writes must then hold, to
    within `atol + rtol * abs(expected)`, or None to accept anything.
    """

    arguments: Mapping[str, object]
    expected: Mapping[str, object]
    atol: float = 0
    rtol: float = 0


def _host_array(name: str, source: object) -> Array:
    array = as_array(source)
    if array.backend != "cpu":
        raise ArgumentError(f"the tuner gives each candidate a fresh copy of '{name}', so it must be a host array")
    return array


@untraced
class Tuner(Unique):
    """Searches a builder function's settings for the fastest candidate that is right.

    `build(builder, **settings)` builds a candidate, for each combination in `space` that `where(**settings)` allows.
    `measure(settings, program)` returns milliseconds in the tuner's place, and `progress(trial)` returns False to stop a run.
    `screen` is True to run each candidate on the checker first, or a smaller problem to do that on. With `isolate` off, a
    candidate that faults or hangs does so in this process.

    With `max_trials` or `budget_ms`, the search learns which candidates to try, unless it is `random` or `in_order`. With `drops`
    off, it times even those that spill. `all_gpus` has it use every GPU of the device's model, as it does by default if you give
    no `device`. The rest are the fields and flags of `haul_tune_options`.

    An exception in a callback comes out of the call that ran it. The results stay, and the next call goes on from there.
    """

    _instead = "make another, which recalls this one's record"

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
        all_gpus: bool | None = None,
        drops: bool = True,
        random: bool = False,
        in_order: bool = False,
        ahead: int = 0,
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
        self._names, self._where = list(space), where
        self._callbacks: list[Pointer] = []
        self._raised: BaseException | None = None
        self._where_raised = False
        self._undecided: list[dict[str, int]] = []  # the C tuner holds them as candidates, though `where` gave no answer
        self._is_busy = False
        manner = flags(
            "TUNE_",
            random=random,
            in_order=in_order,
            all_gpus=device is None and isolate if all_gpus is None else all_gpus,
            no_drops=not drops,
            in_process=not isolate,
            screen=bool(screen),
            warm_l2=warm_l2,
            fresh=fresh,
            no_record=not records,
        )
        limits = {"max_trials": max_trials, "budget_ms": budget_ms, "timeout_ms": timeout_ms, "threads": threads}
        pointers = {
            "problem": path_string(key),
            "records": path_string(records if isinstance(records, str | os.PathLike) else None),
            "compile": compile_options(compile_with),
        }
        chosen = options("haul_tune_options", flags=manner, seed=seed, ahead=ahead, **limits, **pointers)
        handle = fetch("haul_tuner *", lib.haul_tuner_create, encode(name_of(build)), self.device._handle, chosen)
        self._pointer, self._destroy = handle, finalizer(self, handle, lib.haul_tuner_destroy, self.device, compile_with)

        for name, values in space.items():
            listed = list(map(operator.index, values))
            lib.haul_tuner_add_param(handle, encode(name), listed, len(listed))
        self._hook("make", lambda trial, _target, *outs: self._make(build, trial, *outs), lib.HAUL_ERROR_ARGUMENT)
        if where:
            self._hook("constraint", lambda trial: bool(where(**self._settings(trial))), True)
        if measure:
            self._hook("measure", lambda trial, _program, out_ms: self._measure(measure, trial, out_ms), lib.HAUL_OK)
        # Always, since this is where Python sees Ctrl-C.
        self._hook("progress", lambda trial: self._goes_on(progress, trial), False)
        if problem:
            self._pose(problem)
        if isinstance(screen, Problem):
            lib.haul_tuner_begin_screen_problem(handle)
            self._pose(screen)

    @property
    def _handle(self) -> Pointer:
        if not self._pointer:
            raise ArgumentError("this tuner has been closed")
        return self._pointer

    def _postpone(self, error: BaseException) -> None:
        if self._raised is None:
            self._raised = error

    def _hook(self, kind: str, function: Callable[..., object], on_error: int) -> None:
        """An exception cannot pass through C, so it waits in `_raised` while `on_error` ends the call and settles nothing.

        Make fails, measure gives no time, and progress says stop. A constraint cannot fail, and its no would be final. So it says
        yes, and the make that follows fails in its place.
        """

        def keep(_kind: object, error: BaseException, _traceback: object) -> None:
            self._postpone(error)
            self._where_raised |= kind == "constraint"

        callback = ffi.callback(f"haul_tune_{kind}", lambda _context, *rest: function(*rest), on_error, keep)
        self._callbacks.append(callback)
        getattr(lib, f"haul_tuner_set_{kind}")(self._handle, callback, NULL)

    def _make(self, build: Callable[..., object], trial: Pointer, out_kernel: Pointer, out_diag: Pointer) -> int:
        settings = self._settings(trial)
        if self._where_raised:
            self._undecided.append(settings)
            return int(lib.HAUL_ERROR_ARGUMENT)
        builder = Builder._unlocated(name_of(build))
        try:
            build(builder, **settings)
        except UnfitError:
            if not lib.haul_builder_error(builder._emit.handle):  # otherwise the tuner gets it below, and skips the candidate
                raise
        return int(lib.haul_builder_finish(builder._emit.release(), out_kernel, out_diag))

    def _goes_on(self, progress: Callable[[Trial], bool | None] | None, trial: Pointer) -> bool:
        answer = progress(self._read(trial)) if progress else None
        return self._raised is None and (answer is None or bool(answer))

    def _measure(self, measure: Callable[[dict[str, int], Program], float], trial: Pointer, out_ms: Pointer) -> int:
        out_ms[0] = measure(self._settings(trial), Program(fetch("haul_program *", lib.haul_trial_program, trial)))
        return int(lib.HAUL_OK)

    def _pose(self, problem: Problem) -> None:
        for name, argument in problem.arguments.items():
            value = plain(argument)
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
        """Makes a call that may run callbacks. Their exception replaces the failure that it caused."""
        if self._is_busy:
            return how(*arguments)
        result = None
        try:
            self._is_busy = True
            result = how(*arguments)
        except Error:
            if self._raised is None:
                raise
        finally:
            self._is_busy = False
            raised, self._raised, self._where_raised = self._raised, None, False
        if raised is not None:
            raise raised
        return result

    def _decide(self) -> None:
        """Asks `where` again about those that it raised on. Proposing one that it refuses takes that out of the search."""
        while self._where and self._undecided:
            if not self._where(**self._undecided[-1]):
                self._propose(self._undecided[-1])
            self._undecided.pop()

    def _propose(self, settings: Mapping[str, int]) -> Pointer:
        if sorted(settings) != sorted(self._names):
            raise ArgumentError(f"a candidate has the settings {self._names}, not {list(settings)}")
        return self._guard(fetch, "haul_trial *", lib.haul_tuner_propose, self._handle, [settings[name] for name in self._names])

    def run(self) -> Trial:
        """Tries candidates until the space or the budget is spent, and returns the best."""
        self._decide()
        self._guard(call, lib.haul_tuner_run, self._handle)
        return self.trials[0]

    def ask(self) -> Iterator[dict[str, int]]:
        """Yields the settings of each candidate that is still pending, for you to measure and `tell`."""
        self._decide()
        while trial := self._guard(fetch, "haul_trial *", lib.haul_tuner_ask, self._handle):
            yield self._settings(trial)

    def evaluate(self, settings: Mapping[str, int]) -> Trial:
        """Compiles, validates and times one candidate, which need not be in the space. A rejection is no exception."""
        trial = self._propose(settings)
        self._guard(call, lib.haul_tuner_evaluate, self._handle, trial)
        return self._read(trial)

    def tell(self, settings: Mapping[str, int], ms: float | None = None, *, rejection: str | None = None) -> None:
        """Settles a candidate by a measurement of your own: either its time, or the reason to reject it."""
        if (ms is None) == (rejection is None):
            raise ArgumentError(f"tell needs either a time or a rejection, and got {'neither' if ms is None else 'both'}")
        verdict = (ms, NULL) if rejection is None else (0, encode(rejection))
        self._guard(call, lib.haul_tuner_tell, self._handle, self._propose(settings), *verdict)

    def program(self, settings: Mapping[str, int]) -> Program:
        """The compiled program of the candidate with these settings."""
        return Program(self._guard(fetch, "haul_program *", lib.haul_trial_program, self._propose(settings)))

    @property
    def trials(self) -> list[Trial]:
        """The settled trials: those that passed, fastest first, and then the others."""
        return list(map(self._read, each(lib.haul_tuner_trial, self._handle)))

    @property
    def stations(self) -> list[Station]:
        """The devices and machines that it uses, once the search has begun: those that run, and then those that compile."""
        return [read(Station, info) for info in each(lib.haul_tuner_station, self._handle)]

    @property
    def best(self) -> Trial | None:
        """The fastest trial that passed, in this search or in the record, or None. It needs no run."""
        trial = self._guard(fetch, "haul_trial *", lib.haul_tuner_best, self._handle)
        return self._read(trial) if trial else None

    def close(self) -> None:
        """Ends the worker, and frees the tuner's memory on the host and the device. Trials and programs from it stay valid."""
        if self._is_busy:
            raise ArgumentError("a tuner cannot be closed during one of its own calls; to stop a run, return False from progress")
        self._pointer = NULL
        self._destroy()
        self._callbacks.clear()

    def __enter__(self) -> Tuner:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
