"""The tuner, with Python's callbacks."""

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
        tuner.tell(settings, 1 / settings["stages"], rejection="too deep" if settings["stages"] == 3 else None)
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


def test_a_wrong_kernel_names_its_python_line(cpu):
    with pytest.raises(haul.KernelError, match=r"samples\.py"):
        haul.Tuner(scale, {"stages": [0]}, PROBLEM, device=cpu).run()
