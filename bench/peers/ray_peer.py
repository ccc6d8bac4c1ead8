"""One search in one process, and again on two Ray nodes of which one is killed. It prints how many trials agree.

Both nodes are on this host and run candidates on the CPU device, and the times are a formula. So it shows nothing of speed.
"""

import contextlib
import io
import os
import secrets
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import haul

# Ray reads these as it is imported. The first keeps it on the loopback address.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

# isort: split
import psutil  # Ray brings it

NODE = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
SYSTEM = {"enable_metrics_collection": False, "enable_worker_prestart": False, "prestart_worker_first_driver": False}
NOTICES_DEATHS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 250, "health_check_failure_threshold": 4}


@contextlib.contextmanager
def local_cluster(**head: object) -> Iterator[Any]:
    """Its head, to which this process is connected. Add more with `add_node(**NODE)`."""
    package = os.path.dirname(os.path.dirname(haul.__file__))
    with (
        tempfile.TemporaryDirectory(prefix="", dir="/tmp") as folder,  # short, since it holds sockets
        mock.patch.dict(os.environ, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex(), PYTHONPATH=package),
        mock.patch.dict(os.environ, HAUL_CACHE_DIR=f"{folder}/cache"),
        # This server asks the clouds' metadata addresses where it is, even with no dashboard and no usage statistics.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        cluster = Cluster()
        try:
            quiet = {"include_dashboard": False, "no_monitor": True, "include_log_monitor": False}
            cluster.add_node(**NODE, **quiet, **head, _system_config=SYSTEM | NOTICES_DEATHS)
            ray.init(address=cluster.address, logging_level="error", log_to_driver=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def kill_node(cluster: Cluster, node: Node) -> None:
    """As a power cut would. Ray itself kills only the node's raylet, and the workers go on answering for a while."""
    workers = psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)
    cluster.remove_node(node, allow_graceful=False)
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()


def scale(b: haul.Builder, threads: int, stages: int, each: int) -> None:
    x, y = b.view("x", haul.f32, 1), b.view("y", haul.f32, 1, "write")
    b.block(threads)
    b.grid(1)
    tile, me = b.shared("tile", haul.f32, threads * each), b.thread_id()
    for at in b.range(0, x.shape[0], threads * each, stages=stages):
        b.copy_tile(tile, x.at[at])
        for place in b.range(me, threads * each, threads):
            with b.if_(at + place < x.shape[0]):
                y[at + place] = 2 * tile[place]


def formula(settings: dict[str, int], _program: haul.Program) -> float:
    return 1 + abs(settings["threads"] - 96) / 64 + abs(settings["stages"] - 3) / 2 + abs(settings["each"] - 4) / 16


def main() -> None:
    x = np.arange(512, dtype=np.float32)
    problem = haul.Problem({"x": x, "y": np.zeros_like(x)}, {"y": 2 * x})
    space = {"threads": [32, 64, 96, 128], "stages": [1, 2, 3, 4], "each": [1, 2, 4, 8, 256]}
    manner: dict[str, Any] = {"measure": formula, "max_trials": 30, "records": False}
    with haul.Tuner(scale, space, problem, device=haul.Device("cpu:sm_80"), **manner) as alone:
        alone.run()
        expected = alone.trials
    # Ray reports the death at length.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()), local_cluster() as cluster:
        doomed = cluster.add_node(**NODE)

        def kill_on_the_way(_trial: haul.Trial) -> None:
            if len(tuner.trials) == 10:
                kill_node(cluster, doomed)

        with haul.ray.Tuner(scale, space, problem, device="cpu:sm_80", progress=kill_on_the_way, **manner) as tuner:
            tuner.run()
            same = sum(ours == theirs for ours, theirs in zip(tuner.trials, expected, strict=True))
            lost = sum(bool(station.loss) for station in tuner.stations)
    print(same, len(expected), lost)


if __name__ == "__main__":
    main()
