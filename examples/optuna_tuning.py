"""Optuna chooses the candidates. haul builds each, validates it in a worker process, and times it."""

import numpy as np
import optuna
from quickstart import row_sums

import haul

device = haul.Device()
on_gpu = device.info.backend != "cpu"
x = np.random.default_rng(1).integers(0, 97, (4096, 16384) if on_gpu else (2, 3000)).astype(np.float32)
problem = haul.Problem({"x": x, "y": np.zeros(len(x), np.float32)}, expected={"y": x.sum(axis=1)})
tuner = haul.Tuner(row_sums, {"threads": [256], "stages": [3]}, problem, device=device, records=False)


def objective(trial: optuna.Trial) -> float:
    settings = {"threads": 2 ** trial.suggest_int("threads_log2", 5, 11), "stages": trial.suggest_int("stages", 1, 8)}
    result = tuner.evaluate(settings)
    print(f"{settings}: {result.outcome} {result.reason}")
    if not result.passed and result.outcome != "duplicate":
        raise optuna.TrialPruned  # 2048 threads, for one, fit no chip
    return result.ms


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
study.optimize(objective, n_trials=12)
best = tuner.best
if best is None:
    raise SystemExit("No candidate passed.")
print(f"The best is {best.settings}, at {best.ms:.3f} ms." if on_gpu else "The CPU device validates, but cannot rank for a GPU.")
