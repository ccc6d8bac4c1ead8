"""The tuner, with Python's callbacks."""

import gc
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from samples import scale

import haul

X = np.arange(200, dtype=np.float32).reshape(2, 100)
PROBLEM = haul.Problem({"x": X, "y": np.zeros_like(X), "alpha": 2.0}, expected={"y": 2 * X})


def test_candidates_are_validated_in_the_worker(device):
    space = {"threads": [32, 64, 2048], "stages": range(1, 3)}
    tuner = haul.Tuner(scale, space, PROBLEM, device=device, where=lambda threads, stages: threads * stages != 64, warm_l2=True)
    best = tuner.run()
    assert best.passed and best == tuner.best and tuner.program(best.settings).block[0] == best.settings["threads"]
    assert sorted((trial.settings["threads"], trial.passed) for trial in tuner.trials) == [
        (32, True),
        (64, True),
        *[(2048, False)] * 2,
    ]
    assert tuner.trials[-1].outcome == "unfit" and "2048" in tuner.trials[-1].reason


def test_a_wrong_result_is_a_rejection(cpu):
    wrong = haul.Problem(PROBLEM.arguments, {"y": 3 * X}, rtol=0.1)
    assert haul.Tuner(scale, {"stages": [2]}, wrong, device=cpu).evaluate({"stages": 5}).outcome == "wrong"
    with pytest.raises(haul.ArgumentError, match="type, shape and strides"):
        haul.Tuner(scale, {"stages": [2]}, haul.Problem(PROBLEM.arguments, {"y": X[:1]}), device=cpu)


def test_own_measurements_are_ranked_and_recalled(cpu):
    def tuner():
        return haul.Tuner(scale, {"stages": [1, 2, 3]}, device=cpu, measure=lambda _, program: 1 / program.shared_bytes)

    assert tuner().run().settings == {"stages": 3}
    assert tuner().best.is_recalled


def test_ask_and_tell(cpu):
    tuner = haul.Tuner(scale, {"stages": [1, 2, 3]}, device=cpu, records=False)
    for settings in tuner.ask():
        for neither_or_both in ({}, {"ms": 0, "rejection": "too deep"}):
            with pytest.raises(haul.ArgumentError, match="either a time or a rejection"):
                tuner.tell(settings, **neither_or_both)
        if settings["stages"] == 3:
            tuner.tell(settings, rejection="too deep")
        else:
            tuner.tell(settings, 1 / settings["stages"])
    assert [(trial.ms, trial.reason) for trial in tuner.trials] == [(0.5, ""), (1, ""), (0, "too deep")]


@pytest.mark.parametrize("callback", ["build", "where", "measure", "progress"])
def test_an_exception_in_a_callback_comes_out_and_nothing_false_is_recorded(cpu, callback):
    def fail(*_, **__):
        raise ZeroDivisionError

    fail.__name__ = "scale"
    sound = {"build": scale, "space": {"stages": [1, 2]}, "device": cpu, "measure": lambda *_: 1.0}
    with pytest.raises(ZeroDivisionError):
        haul.Tuner(**{**sound, callback: fail}).run()
    again = haul.Tuner(**sound)
    again.run()
    assert [trial.ms for trial in again.trials] == [1, 1]


class Flaky:
    """A tuner's callbacks. One of them raises when it meets `self.stages`, until that is None."""

    def __init__(self, callback, stages, error=ZeroDivisionError):
        self.callback, self.stages, self.error, self.measured = callback, stages, error, []

    def meet(self, callback, stages):
        if (callback, stages) == (self.callback, self.stages):
            raise self.error

    def build(self, b, stages):
        scale(b, stages=stages)
        self.meet("build", stages)

    def where(self, stages):
        self.meet("where", stages)
        return stages != 3

    def measure(self, settings, _program):
        self.meet("measure", settings["stages"])
        self.measured.append(settings["stages"])
        return 1 / settings["stages"]

    def progress(self, trial):
        self.meet("progress", trial.settings["stages"])

    def tuner(self, device, **more):
        hooks = {"where": self.where, "measure": self.measure, "progress": self.progress}
        return haul.Tuner(self.build, {"stages": [1, 2, 3, 4]}, device=device, **hooks, **more)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, haul.DoesNotFitError("mine")])
@pytest.mark.parametrize(
    ("callback", "stages"), [("build", 2), ("where", 2), ("where", 3), ("where", 4), ("measure", 2), ("progress", 2)]
)
def test_a_search_goes_on_after_an_exception(cpu, callback, stages, error, threads):
    flaky = Flaky(callback, stages, error() if callable(error) else error)
    tuner = flaky.tuner(cpu, records=False, threads=threads)
    for _ in range(1 if callback == "progress" else 2):
        with pytest.raises(type(flaky.error)) as caught:
            tuner.run()
        assert caught.value is flaky.error and caught.value.__context__ is None
    assert sorted(trial.settings["stages"] for trial in tuner.trials) == flaky.measured
    assert tuner.best == next(iter(tuner.trials), None)
    flaky.stages = None
    assert tuner.run().settings == {"stages": 4}
    assert sorted(flaky.measured) == [1, 2, 4]


@pytest.mark.parametrize("callback", ["build", "where", "measure"])
def test_a_candidate_can_be_evaluated_again_after_an_exception(cpu, callback):
    flaky = Flaky(callback, 2)
    tuner = flaky.tuner(cpu)
    with pytest.raises(ZeroDivisionError):
        tuner.evaluate({"stages": 2})
    assert tuner.evaluate({"stages": 1}).ms == 1
    flaky.stages = None
    assert tuner.evaluate({"stages": 2}).ms == 0.5


@pytest.mark.parametrize(("callback", "stages"), [("build", 2), ("where", 2), ("where", 3)])
def test_asking_goes_on_after_an_exception(cpu, callback, stages):
    flaky, asked = Flaky(callback, stages), []
    tuner = flaky.tuner(cpu)
    for outcome in (pytest.raises(ZeroDivisionError), nullcontext()):
        with outcome:
            for settings in tuner.ask():
                asked.append(settings["stages"])
        flaky.stages = None
    assert asked == [1, 2, 4]


@pytest.mark.parametrize("callback", ["build", "where"])
def test_the_recorded_best_is_found_after_an_exception(cpu, callback):
    Flaky(callback, None).tuner(cpu).run()
    flaky = Flaky(callback, 4)
    tuner = flaky.tuner(cpu)
    with pytest.raises(ZeroDivisionError):
        _ = tuner.best
    flaky.stages = None
    assert tuner.best.settings == {"stages": 4} and flaky.measured == []


def test_a_budget_makes_the_search_learn_unless_it_is_in_order(cpu):
    def best(**manner):
        space = {"threads": range(32, 513, 32), "stages": range(1, 7)}
        with haul.Tuner(scale, space, device=cpu, max_trials=16, records=False, **manner) as tuner:
            for settings in tuner.ask():
                tuner.tell(settings, 1 + abs(settings["threads"] - 384) / 256 + abs(settings["stages"] - 4) / 4)
            assert tuner.stations == [haul.Station("cpu:sm_80", "", 1, 0, 0)]
            return tuner.best.settings

    assert best(ahead=1) == {"threads": 384, "stages": 4}
    assert best(in_order=True) == {"threads": 96, "stages": 4}


@pytest.mark.parametrize("stages", [2, 3])
def test_a_search_that_learns_goes_on_after_an_exception_in_where(cpu, stages):
    flaky = Flaky("where", stages)
    tuner = flaky.tuner(cpu, records=False, max_trials=9)
    with pytest.raises(ZeroDivisionError):
        tuner.run()
    flaky.stages = None
    assert tuner.run().settings == {"stages": 4}
    assert sorted(flaky.measured) == [1, 2, 4]


@pytest.mark.parametrize(("answer", "count"), [(False, 1), (np.False_, 1), (0, 1), (None, 3), (True, 3), (np.True_, 3)])
def test_any_false_answer_of_progress_but_none_stops_a_run(cpu, answer, count):
    tuner = haul.Tuner(
        scale, {"stages": np.arange(1, 4)}, device=cpu, measure=lambda *_: np.float32(1), progress=lambda _: answer
    )
    tuner.run()
    assert len(tuner.trials) == count


def children():
    return {child for path in Path("/proc/self/task").glob("*/children") for child in path.read_text().split()}


def test_closing_ends_the_worker_and_keeps_what_was_taken(cpu):
    gc.collect()
    before = children()
    with haul.Tuner(scale, {"stages": [2]}, PROBLEM, device=cpu) as tuner:
        trial = tuner.evaluate({"stages": 2})
        program = tuner.program(trial.settings)
        assert children() > before
    assert children() == before
    assert trial.passed and b"scale" in program.binary()
    tuner.close()
    for use in (
        tuner.run,
        lambda: tuner.trials,
        lambda: tuner.best,
        lambda: next(tuner.ask()),
        lambda: tuner.tell({"stages": 2}, 1),
    ):
        with pytest.raises(haul.ArgumentError, match="has been closed"):
            use()


def test_a_callback_may_read_its_tuner_but_not_close_it(cpu):
    seen = []

    def progress(_trial):
        seen.append(tuner.best.settings)
        tuner.close()

    tuner = haul.Tuner(scale, {"stages": [1, 2]}, device=cpu, measure=lambda *_: 1.0, progress=progress)
    with pytest.raises(haul.ArgumentError, match="cannot be closed during"):
        tuner.run()
    assert seen == [tuner.best.settings] == [{"stages": 1}]


def test_a_wrong_kernel_names_its_python_line(cpu):
    with pytest.raises(haul.KernelError, match=r"samples\.py"):
        haul.Tuner(scale, {"stages": [0]}, PROBLEM, device=cpu).run()
