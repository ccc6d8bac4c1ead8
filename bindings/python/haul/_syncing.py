"""The builder's barriers, warp-wide ops and mbarriers: include/haul/sync.h."""

from __future__ import annotations

from typing import Literal, TypeAlias

from haul._declaring import Declaring
from haul._native import choice, encode
from haul.values import Value
from haul.views import Index, Order, Place, Scope, View, ordering

Shuffle: TypeAlias = Literal["index", "up", "down", "xor"]


class Syncing(Declaring):
    def barrier(self) -> None:
        """Waits for every thread of the block, and orders their accesses. Copies in flight stay in flight."""
        self._emit("barrier")

    def named_barrier(self, number: int, threads: int, *, wait: bool = True) -> None:
        """One of NVIDIA's barriers 1 to 15, among a multiple of 32 threads. Without `wait`, the thread only arrives."""
        self._emit("named_barrier" if wait else "named_barrier_arrive", number, threads)

    def warp_barrier(self) -> None:
        """Waits for the warp's lanes, and orders their accesses."""
        self._emit("warp_barrier")

    def cluster_barrier(self) -> None:
        """Waits for every thread of the cluster."""
        self._emit("cluster_barrier")

    def cluster_arrive(self) -> None:
        """The first half of `cluster_barrier`, which does not wait."""
        self._emit("cluster_arrive")

    def cluster_wait(self) -> None:
        """The second half of `cluster_barrier`."""
        self._emit("cluster_wait")

    def wait_for_previous(self) -> None:
        """Lets this kernel start early on sm_90 and later, and waits here for the kernels ahead of it in the stream."""
        self._emit("wait_for_previous")

    def let_next_start(self) -> None:
        """Lets the stream's next kernel start, if that has `wait_for_previous`. It orders no memory."""
        self._emit("let_next_start")

    def fence(self, order: Order = "acq_rel", scope: Scope = "device") -> None:
        """A memory fence, with an order and a scope as in C11 and CUDA."""
        self._emit("fence", *ordering(order, scope))

    def shuffle(self, value: Value, n: Index, mode: Shuffle = "index") -> Value:
        """The value of another lane: lane `n`, the lane `n` below or above this one, or this lane's id xor `n`."""
        return self._value("shuffle", choice("SHUFFLE_", mode, Shuffle), *self._emit.operands((value, n)))

    def broadcast(self, value: Value) -> Value:
        """Lane 0's value, which haul then knows to be the same across the warp."""
        return self._value("broadcast", self._emit.operand(value))

    def vote_all(self, condition: Value) -> Value:
        """Whether the condition holds in every lane of the warp."""
        return self._value("vote_all", self._emit.operand(condition))

    def vote_any(self, condition: Value) -> Value:
        """Whether the condition holds in any lane of the warp."""
        return self._value("vote_any", self._emit.operand(condition))

    def ballot(self, condition: Value) -> Value:
        """A u64 with a bit for each lane in which the condition holds."""
        return self._value("ballot", self._emit.operand(condition))

    def elect(self) -> Value:
        """True in one lane of the warp, the same one each time."""
        return self._value("elect")

    def mbarriers(self, name: str, count: int = 1) -> View:
        """Declares an array of mbarriers in shared memory, on sm_80 and later."""
        return View(self._emit, self._emit("mbarriers", encode(name), count))

    def mbarrier_init(self, mbarrier: Place, arrivals: Index) -> None:
        """Sets the arrivals that each phase expects. One thread runs it, and a barrier must follow."""
        self._emit("mbarrier_init", *self._emit.operands((mbarrier, arrivals)))

    def mbarrier_invalidate(self, mbarrier: Place) -> None:
        """Ends an mbarrier's life, after which it may be initialised again."""
        self._emit("mbarrier_invalidate", self._emit.operand(mbarrier))

    def mbarrier_arrive(self, mbarrier: Place, expect_bytes: Index | None = None) -> Value:
        """Arrives, first adding `expect_bytes` to what the phase expects. Returns the phase's state."""
        return self._value("mbarrier_arrive", *self._emit.operands((mbarrier, expect_bytes)))

    def mbarrier_arrive_remote(self, mbarrier: Place, rank: Index) -> None:
        """Arrives on the same mbarrier of the cluster's block `rank`."""
        self._emit("mbarrier_arrive_remote", *self._emit.operands((mbarrier, rank)))

    def mbarrier_arrive_after_copies(self, mbarrier: Place) -> None:
        """Arrives once all of this thread's earlier `copy_async` copies have landed."""
        self._emit("mbarrier_arrive_after_copies", self._emit.operand(mbarrier))

    def mbarrier_expect(self, mbarrier: Place, expect_bytes: Index) -> None:
        """Adds bytes to what the phase expects."""
        self._emit("mbarrier_expect", *self._emit.operands((mbarrier, expect_bytes)))

    def mbarrier_wait(self, mbarrier: Place, phase: Index) -> None:
        """Waits for the end of the phase whose number has the parity of `phase`. The first phase is 0."""
        self._emit("mbarrier_wait", *self._emit.operands((mbarrier, phase)))

    def mbarrier_wait_state(self, mbarrier: Place, state: Value) -> None:
        """Waits for the end of the phase that `mbarrier_arrive` returned."""
        self._emit("mbarrier_wait_state", *self._emit.operands((mbarrier, state)))

    def mbarrier_test(self, mbarrier: Place, phase: Index) -> Value:
        """Whether `mbarrier_wait` would pass now."""
        return self._value("mbarrier_test", *self._emit.operands((mbarrier, phase)))

    def mbarrier_test_state(self, mbarrier: Place, state: Value) -> Value:
        """Whether `mbarrier_wait_state` would pass now."""
        return self._value("mbarrier_test_state", *self._emit.operands((mbarrier, state)))

    def fence_mbarrier_init(self) -> None:
        """Makes this thread's initialisations of mbarriers visible to the cluster at its next barrier."""
        self._emit("fence_mbarrier_init")
