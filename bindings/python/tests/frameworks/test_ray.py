"""Tuning on a real Ray cluster on this host. Its GPUs are those of tests/driver/fake/timing.c, which HAUL_CUDA_LIBRARY names."""

import dataclasses
import os
import signal
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import haul

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "bench/peers"))
from ray_peer import NODE, kill_node, local_cluster, ray

SPACE = {"threads": [*range(32, 513, 32), 1024], "registers": [40, 48, 56, 64, 24], "floats": [1, 1 << 16]}
# Large enough to go through the object store.
Y = np.zeros(1 << 18, np.float32)
PROBLEM = haul.Problem({"y": Y}, {"y": Y})


def knobs(b, threads, registers, floats):
    y = b.view("y", haul.f32, 1, "read_write")
    b.block(threads)
    b.launch_bounds(max_registers=registers)
    b.grid(1)
    room = b.shared("room", haul.f32, floats)
    with b.if_(b.thread_id() == 0):
        room[0] = y[0]
        y[0] = room[0]


@pytest.fixture(scope="module")
def cluster():
    """The head has a GPU of another chip, which no search here wants."""
    assert haul.Device().info.name == "card 0", "HAUL_CUDA_LIBRARY must name the fake driver, as it does under ctest"
    with mock.patch.dict(os.environ, FAKE_GENERATION="80"), local_cluster(num_gpus=1) as cluster:
        del os.environ["FAKE_GENERATION"]
        yield cluster


def test_two_nodes_give_the_trials_of_one_process_though_one_is_killed(cluster):
    manner = {"max_trials": 40, "seed": 2}
    with haul.Tuner(knobs, SPACE, PROBLEM, all_gpus=False, records=False, **manner) as alone:
        alone.run()
        expected, runs = alone.trials, alone.stations[0].runs
    assert {trial.outcome for trial in expected} == {"timed", "dropped", "unfit"}
    nodes = {node.node_id[:8]: node for node in (cluster.add_node(**NODE, num_gpus=1) for _ in range(2))}
    killed = []

    def kill_the_first(_trial):
        first, second = tuner.stations[:2]
        if not killed and min(first.runs, second.runs) >= 3:
            killed.append(len(tuner.trials))
            kill_node(cluster, next(nodes[name] for name in nodes if name in first.name))

    with haul.ray.Tuner(knobs, SPACE, PROBLEM, target="H100", progress=kill_the_first, **manner) as tuner:
        tuner.run()
        first, second, *compilers = tuner.stations
        assert results(tuner.trials) == results(expected)
    assert killed[0] < 30 and "Actor" in first.loss and not second.loss
    assert len(compilers) == 3 and sum(each.compiles for each in compilers) >= 40 and not any(each.loss for each in compilers)
    # Beyond the trials: the yardstick on each, the finalists, and those that went ahead before the first pass allowed drops.
    assert runs <= first.runs + second.runs <= runs + 2 + 4 + 8

    with haul.Tuner(knobs, SPACE, PROBLEM, all_gpus=False, **manner) as later:
        later.run()
        assert len(later.trials) == 40 and all(trial.is_recalled for trial in later.trials)
    assert len(list(Path(os.environ["HAUL_TUNE_DIR"]).iterdir())) == 1
    # Until Ray has noticed the death, the next tuner would wait for the dead node's GPU.
    while ray.cluster_resources()["GPU"] > 2:
        time.sleep(0.1)


def results(trials):
    """How often a candidate ran depends on the best that was known by then."""
    return [dataclasses.replace(trial, repetitions=0) for trial in trials]


def test_a_cluster_without_the_gpu_says_what_it_has(cluster):
    with pytest.raises(haul.NoDeviceError, match=r"no GPU that suits. It has 1 of: card 0 \(sm_80\)"):
        haul.ray.Tuner(knobs, SPACE, PROBLEM, target="gfx942")


def test_compiles_stay_here_while_the_clusters_cpus_are_taken_until_a_node_joins(cluster):
    space, everything = (
        {"threads": [64, 128, 256, 320], "registers": [48], "floats": [1]},
        [{"CPU": 1}] * int(ray.cluster_resources()["CPU"]),
    )

    def join(_trial):
        if len(tuner.trials) == 2:
            assert len(tuner.stations) == 2
            tuner._carrier._wait_s = 60
            cluster.add_node(**NODE)

    with haul.ray.Tuner(knobs, space, PROBLEM, target="sm_80", gpus=1, threads=1, progress=join) as tuner:
        group = ray.util.placement_group(everything)
        assert group.wait(60)
        tuner._carrier._wait_s = 0.2
        with mock.patch.object(haul.ray, "_LOOK_ROUND_S", 0):
            assert tuner.run().settings["threads"] == 320
        _runner, starved, late = tuner.stations
        assert starved.loss == "TimeoutError: the cluster finished no compile in 0.2 s"
        assert (late.compiles, late.loss) == (2, "")
    ray.util.remove_placement_group(group)


@pytest.mark.parametrize("errand", ["run", "compile"])
def test_ctrl_c_during_a_request_stops_the_search_and_loses_no_station(cluster, errand):
    space, usual, calls = {"threads": [64, 128, 320], "registers": [48], "floats": [1]}, getattr(haul.ray._Carrier, errand), []

    def interrupted(*arguments):
        calls.append(threading.current_thread())
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments)

    with (
        mock.patch.object(haul.ray._Carrier, errand, interrupted),
        haul.ray.Tuner(knobs, space, PROBLEM, target="sm_80", gpus=1, threads=1, records=False) as tuner,
    ):
        with pytest.raises(KeyboardInterrupt):
            tuner.run()
        assert calls[1] is threading.main_thread() and len(tuner.trials) < 3
        assert tuner.run().settings["threads"] == 320
        assert [trial.outcome for trial in tuner.trials] == ["timed"] * 3
        assert [station.loss for station in tuner.stations] == ["", ""]


def test_a_node_that_joins_during_a_search_is_used_if_it_suits(cluster):
    manner = {"max_trials": 30, "seed": 2, "records": False}
    with haul.ray.Tuner(knobs, SPACE, PROBLEM, target="sm_80", **manner) as alone:
        alone.run()
        expected = alone.trials
    nodes = {}

    def join(_trial):
        if not nodes:
            for chip in ("80", "90"):
                with mock.patch.dict(os.environ, FAKE_GENERATION=chip):
                    nodes[chip] = cluster.add_node(**NODE, num_gpus=1)
            time.sleep(haul.ray._LOOK_ROUND_S)
        for answer in tuner._awaited:  # or this short search would end first
            ray.wait([answer], timeout=60)

    with haul.ray.Tuner(knobs, SPACE, PROBLEM, target="sm_80", progress=join, **manner) as tuner:
        cpus = ray.cluster_resources()["CPU"]
        tuner.run()
        _first, second, *compilers = tuner.stations
        assert results(tuner.trials) == results(expected)
        assert nodes["80"].node_id[:8] in second.name and second.runs > 1 and not second.loss
        assert [each.name for each in compilers] == [f"compiler {number}" for number in range(int(cpus) + 2)]
        assert len(tuner._actors) == 2


@pytest.mark.parametrize("wrong", [{"isolate": False}, {"all_gpus": True}, {"gpus": -1}, {"device": haul.Device("cpu")}])
def test_what_a_cluster_cannot_do_is_refused(wrong):
    with pytest.raises(haul.ArgumentError):
        haul.ray.Tuner(knobs, SPACE, PROBLEM, **wrong)


def test_without_ray_the_error_names_the_extra():
    with mock.patch.dict(sys.modules, ray=None), pytest.raises(ModuleNotFoundError, match=r"haul-jit\[ray\]"):
        haul.ray.Tuner(knobs, SPACE, PROBLEM)
