"""Tuning on a Ray cluster. The C library decides everything, and this carries its bytes. Ray is imported by the first `Tuner`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from haul import tuning
from haul._frameworks import untraced
from haul._native import NULL, Pointer, Unique, call, encode, fetch, ffi, lib, own
from haul.devices import Device, DeviceInfo, list_devices
from haul.errors import ArgumentError, NoDeviceError
from haul.targets import find_target

__all__ = ["Tuner"]

_MOST_REMOTES = 256  # of each kind, in the C library
_LATECOMERS_S = 10  # GPUs that another job holds never answer, so the rest are not waited for long
_LOOK_ROUND_S = 1  # between two looks for new nodes
_LARGE_BYTES = 1 << 20


def _ray() -> Any:  # noqa: ANN401
    try:
        return importlib.import_module("ray")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("haul.ray needs Ray: pip install 'haul-jit[ray]'", name="ray") from error


# On the nodes


class _Remote(Unique):
    def __init__(self, device: str | None) -> None:
        handle = fetch("haul_remote *", lib.haul_remote_create, NULL if device is None else encode(device))
        self._handle = own(self, handle, lib.haul_remote_destroy)

    def answer(self, request: bytes) -> bytes:
        reply, size = ffi.new("void **"), ffi.new("size_t *")
        call(lib.haul_remote_answer, self._handle, ffi.from_buffer(request), len(request), reply, size)
        return bytes(ffi.buffer(reply[0], size[0]))


@functools.cache
def _compiler() -> _Remote:
    """One for each of Ray's workers, since a new one would measure the cache's folder again."""
    return _Remote(None)


def _compile(request: bytes) -> bytes:
    return _compiler().answer(request)


class _Runner:
    """An actor. Ray shows it only the GPU that it was given."""

    def open(self, device: str | None) -> tuple[str, DeviceInfo]:
        info = Device(device).info if device else list_devices()[0]
        if not device and info.backend == "cpu":
            raise NoDeviceError("haul finds no GPU on a node where Ray counts one; `haul devices` there says why")
        self._remote = _Remote(info.id)
        context = _ray().get_runtime_context()
        place = f"GPU {_ray().get_gpu_ids()[0]}" if _ray().get_gpu_ids() else info.id
        return f"{place} of node {context.get_node_id()[:8]} ({_ray().util.get_node_ip_address()})", info

    def answer(self, request: bytes) -> bytes:
        return self._remote.answer(request)


# In the driver


@dataclass(frozen=True)
class _Offer:
    name: str
    info: DeviceInfo
    actor: Any


def _reason(error: BaseException) -> str:
    """Ray wraps an exception of a node in its traceback there."""
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {' '.join(str(cause).split())}"


def _nodes(resource: str = "GPU") -> dict[str, int]:
    """How many of `resource` each that is alive has, by its id."""
    return {node["NodeID"]: int(node["Resources"].get(resource, 0)) for node in _ray().nodes() if node["Alive"]}


def _start_actor(node: str | None, device: str | None, options: Mapping[str, object]) -> Any:  # noqa: ANN401
    needs: dict[str, object] = {"num_cpus": 0} if device else {"num_cpus": 0, "num_gpus": 1}
    if node:
        on_node = importlib.import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy
        needs["scheduling_strategy"] = on_node(node, soft=False)
    return _ray().remote(_Runner).options(**needs | dict(options)).remote()


def _choose(actors: list[Any], device: str | None, suits: Callable[[DeviceInfo], bool], most: int, wait_s: float) -> list[_Offer]:
    """Those of the model that suits and is the most common."""
    ray, deadline = _ray(), time.monotonic() + wait_s
    awaited = {actor.open.remote(device): actor for actor in actors}
    models: dict[tuple[str, str], list[_Offer]] = {}
    others: Counter[str] = Counter()
    while awaited and all(len(offers) < most for offers in models.values()):
        ready, _ = ray.wait(list(awaited), timeout=max(deadline - time.monotonic(), 0))
        if not ready:
            others[f"no answer in {wait_s:g} s, as when another job holds the GPU"] = len(awaited)
            break
        actor = awaited.pop(ready[0])
        try:
            name, info = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            others[_reason(error)] += 1
            continue
        if suits(info):
            models.setdefault((info.target, info.name), []).append(_Offer(name, info, actor))
            deadline = min(deadline, time.monotonic() + _LATECOMERS_S)
        else:
            others[f"{info.name} ({info.target})"] += 1
    if not models:
        found = "; ".join(f"{count} of: {what}" for what, count in sorted(others.items()))
        raise NoDeviceError(f"the Ray cluster has no GPU that suits. It has {found or 'no GPU at all'}")
    return sorted(models[max(models, key=lambda model: (len(models[model]), model))], key=lambda offer: offer.name)


class _Carrier:
    """Takes requests to the cluster, on the C library's threads."""

    def __init__(self, wait_s: float) -> None:
        self._ray, self._wait_s = _ray(), wait_s
        self._compile = self._ray.remote(num_cpus=1, max_retries=-1)(_compile)
        self._lock = threading.Lock()
        self._large: tuple[bytes, Any] = b"", None
        self._is_starved = False

    def run(self, actor: Any, request: bytes) -> bytes:  # noqa: ANN401
        """Every runner is sent the same problem, which the object store need hold only once."""
        if len(request) >= _LARGE_BYTES:
            with self._lock:
                if self._large[0] != request:
                    self._large = request, self._ray.put(request)
                request = self._large[1]
        return bytes(self._ray.get(actor.answer.remote(request)))

    def expect_cpus(self) -> None:
        self._is_starved = False

    def compile(self, request: bytes) -> bytes:
        """Ray runs a task again if its node dies, but would wait for ever for a free CPU."""
        if not self._is_starved:
            task = self._compile.remote(request)
            with contextlib.suppress(self._ray.exceptions.GetTimeoutError):
                return bytes(self._ray.get(task, timeout=self._wait_s))
            self._is_starved = True
            self._ray.cancel(task)
        raise TimeoutError(f"the cluster finished no compile in {self._wait_s:g} s")


def _callback(send: Callable[[bytes], bytes], postpone: Callable[[BaseException], None]) -> Pointer:
    """Some requests go from the thread that Ctrl-C interrupts. A failure would cost the station, so such a one is sent again."""
    kept: list[Pointer] = []

    def carry(*arguments: Pointer) -> int:
        _context, request, size, out_reply, out_size = arguments
        try:
            status, reply = lib.HAUL_OK, send(bytes(ffi.buffer(request, size)))
        except Exception as error:
            status, reply = lib.HAUL_ERROR_NO_DEVICE, _reason(error).encode(errors="replace")
        kept[:] = [ffi.from_buffer(reply)]
        out_reply[0], out_size[0] = kept[0], len(reply)
        return int(status)

    def carry_again(_kind: object, error: BaseException, traceback: TracebackType) -> int:
        """The exception may have come before the first line of `carry`. A second one gives the station up."""
        postpone(error)
        with contextlib.suppress(BaseException):
            return carry(*traceback.tb_frame.f_locals["arguments"])
        return int(lib.HAUL_ERROR_NO_DEVICE)

    return ffi.callback("haul_tune_send", carry, lib.HAUL_ERROR_INTERNAL, carry_again)


@untraced
class Tuner(tuning.Tuner):
    """A `haul.Tuner` that compiles on any node of a Ray cluster, and runs candidates on its GPUs. It needs no GPU here.

    It takes the cluster's most common model of GPU, among those that have the chip `target` and whose names contain `card`. It
    holds `gpus` of them at most, until it is closed. `device`, such as "cpu:sm_90", has it use that on each node instead.
    `actor_options` go to Ray for each GPU's actor. It waits `wait_s` seconds at most for a GPU, and for a compile. `threads` is
    the number of compiles at once, and by default that of the cluster's CPUs. The rest are as for `haul.Tuner`.

    Your callbacks run in this process, which also keeps the one record. The trials of a node that dies go to the others, and
    a node that joins during a run gets its share.
    """

    def __init__(
        self,
        build: Callable[..., object],
        space: Mapping[str, Iterable[int]],
        problem: tuning.Problem | None = None,
        *,
        target: str | None = None,
        card: str = "",
        gpus: int = 0,
        device: str | None = None,
        actor_options: Mapping[str, object] | None = None,
        wait_s: float = 120,
        threads: int = 0,
        **rest: Any,  # noqa: ANN401
    ) -> None:
        if gpus < 0 or threads < 0 or not wait_s > 0:
            raise ArgumentError("gpus and threads must be 0 or more, and wait_s more than 0")
        if not rest.get("isolate", True) or rest.get("all_gpus"):
            raise ArgumentError(
                "a tuner on Ray runs candidates in workers on the cluster, so it takes neither isolate nor all_gpus"
            )
        if device is not None and not isinstance(device, str):
            raise ArgumentError(f"a tuner on Ray opens its device on the nodes, so it needs the id, and not {device!r}")
        ray, chip = _ray(), target and find_target(target).name
        if not ray.is_initialized():
            ray.init()
        self._start = functools.partial(_start_actor, device=device, options=actor_options or {})
        self._on_each_node, self._threads, self._most = device, threads, (most := min(gpus or _MOST_REMOTES, _MOST_REMOTES))
        self._known, self._looked = _nodes(), time.monotonic()
        self._awaited: dict[Any, Any] = {}  # the actors of new nodes, by their answers
        # One for each GPU, since only haul can tell a GPU's model.
        places: Iterable[str | None] = self._known if device else [None] * max(sum(self._known.values()), gpus)
        self._actors = list(map(self._start, places))
        try:
            offers = _choose(self._actors, device, lambda info: chip in (None, info.target) and card in info.name, most, wait_s)
            self._keep([offer.actor for offer in offers])
            super().__init__(build, space, problem, device=Device(f"cpu:{offers[0].info.target}"), threads=threads, **rest)
        except BaseException:
            self._keep([])
            raise
        self._carrier, self._model = _Carrier(wait_s), offers[0].info
        self._runners = self._compilers = self._written_off = 0
        self._with_cpus: set[str] = set()
        for offer in offers:
            self._add_runner(offer.name, offer.actor)
        self._add_compilers()

    def _add_runner(self, name: str, actor: Any) -> None:  # noqa: ANN401
        self._add_remote(name, self._model.name, functools.partial(self._carrier.run, actor))
        self._runners += 1

    def _add_compilers(self) -> None:
        """Lost ones are replaced only when a node joins, since each try on a cluster with no free CPU costs `wait_s`."""
        cpus = {node: count for node, count in _nodes("CPU").items() if count}
        if cpus.keys() - self._with_cpus:
            self._with_cpus.update(cpus)
            self._written_off = sum(bool(station.loss) for station in self.stations[self._runners :])
        while self._compilers < min(self._written_off + (self._threads or sum(cpus.values())), _MOST_REMOTES):
            self._carrier.expect_cpus()
            self._add_remote(f"compiler {self._compilers}", None, self._carrier.compile)
            self._compilers += 1

    def _has_room(self) -> bool:
        lost = sum(bool(station.loss) for station in self.stations[: self._runners])
        return self._runners - lost < self._most and self._runners < _MOST_REMOTES

    def _look_round(self) -> None:
        """Asks the GPUs of new nodes what they are. With no room for more, that waits until one has been lost."""
        self._add_compilers()
        for node, gpus in _nodes().items() if self._has_room() else ():
            if node not in self._known:
                self._known[node] = gpus
                for _ in range(1 if self._on_each_node else gpus):
                    self._actors.append(actor := self._start(node))
                    self._awaited[actor.open.remote(self._on_each_node)] = actor

    def _recruit(self) -> None:
        """Takes those that have answered and suit, and waits for none."""
        ray = _ray()
        if time.monotonic() >= self._looked + _LOOK_ROUND_S:
            self._looked = time.monotonic()
            self._look_round()
        for answer in ray.wait(list(self._awaited), num_returns=len(self._awaited), timeout=0)[0] if self._awaited else ():
            actor = self._awaited.pop(answer)
            with contextlib.suppress(ray.exceptions.RayError):
                name, info = ray.get(answer)
                if (info.target, info.name) == (self._model.target, self._model.name) and self._has_room():
                    self._add_runner(name, actor)
                    continue
            self._keep([each for each in self._actors if each is not actor])

    def _goes_on(self, progress: Callable[[tuning.Trial], bool | None] | None, trial: Pointer) -> bool:
        if goes_on := super()._goes_on(progress, trial):
            self._recruit()
        return goes_on

    def _add_remote(self, name: str, card: str | None, send: Callable[[bytes], bytes]) -> None:
        self._callbacks.append(_callback(send, self._postpone))
        lib.haul_tuner_add_remote(self._handle, encode(name), NULL if card is None else encode(card), self._callbacks[-1], NULL)

    def _keep(self, kept: list[Any]) -> None:
        for actor in self._actors:
            if all(actor is not each for each in kept) and _ray().is_initialized():
                _ray().kill(actor)
        self._actors = kept

    def close(self) -> None:
        """Also gives the GPUs back to the cluster."""
        super().close()
        self._keep([])
