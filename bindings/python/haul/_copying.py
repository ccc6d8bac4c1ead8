"""The builder's thread-level copies, and the waits for them: include/haul/async.h and bulk.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from haul._declaring import Declaring, Swizzle
from haul._native import choice, flags, options
from haul.dtypes import DTypeLike, as_dtype
from haul.errors import ArgumentError
from haul.values import Value
from haul.views import AtomicOp, Index, Place, View

Evict: TypeAlias = Literal["first", "last"]
Rest: TypeAlias = Literal["zero_fill", "skip"]


def _bulk_flags(evict: Evict | None, *, expect: bool = False, arrive: bool = False) -> int:
    return flags("BULK_", expect=expect, arrive=arrive) | (0 if evict is None else choice("BULK_EVICT_", evict, Evict))


class Copying(Declaring):
    def _over(self, name: str, tokens: tuple[Value, ...]) -> Value:
        return self._value(name, self._emit.operands(tokens), len(tokens))

    def copy_async(
        self,
        to: Place,
        source: Place,
        count: int = 1,
        *,
        valid: Index | None = None,
        rest: Rest = "zero_fill",
        bypass_l1: bool = False,
    ) -> Value:
        """Starts this thread's copy of `count` consecutive elements from global to shared memory, and returns its token.

        With `valid`, a bool or a count, it reads only so many, and `rest` says what becomes of the others.
        """
        ends, manner = self._emit.operands((to, source)), flags("COPY_", bypass_l1=bypass_l1)
        masking = choice("COPY_", rest, Rest)
        if valid is None:
            return self._value("copy_async", *ends, count, manner)
        return self._value("copy_async_masked", *ends, count, self._emit.operand(valid), manner | masking)

    def store_async(self, to: Place, source: Place, count: int = 1) -> Value:
        """Starts this thread's copy from shared to global memory, and returns its token. Only gfx1250 has an engine for it."""
        return self._value("store_async", *self._emit.operands((to, source)), count)

    def gather_to_lds(
        self, to: Place, source: Place, transfer: DTypeLike, *, asynchronous: bool = False, buffer: bool = False
    ) -> Value:
        """AMD's load to LDS, with a source for each lane and one destination for the wave. Returns its token."""
        manner = flags("GATHER_", buffer=buffer, **{"async": asynchronous})
        return self._value("gather_to_lds", *self._emit.operands((to, source)), as_dtype(transfer).code, manner)

    def token_none(self) -> Value:
        """A token that is already complete, for a path that issues no copy."""
        return self._value("token_none")

    def token_join(self, *tokens: Value) -> Value:
        """One token that stands for all of these."""
        return self._over("token_join", tokens)

    def commit(self, *tokens: Value) -> Value:
        """Closes a group over this thread's copies since the last commit, and returns the group's token. It is optional."""
        return self._over("commit", tokens)

    def commit_stores(self, *tokens: Value) -> Value:
        """The same as `commit`, for stores from shared memory."""
        return self._over("commit_stores", tokens)

    def mark(self) -> Value:
        """AMD's word for `commit`. It covers every earlier copy and gather."""
        return self._value("mark")

    def wait(self, *tokens: Value) -> None:
        """Waits until this thread's copies with these tokens have landed. Other threads need a barrier after it."""
        self._over("wait", tokens)

    def wait_read(self, *tokens: Value) -> None:
        """Waits only until these stores have read their shared memory, which may then be reused."""
        self._over("wait_read", tokens)

    def wait_groups(self, pending: int) -> None:
        """Waits for all but the last `pending` groups that you committed."""
        self._emit("wait_groups", pending)

    def wait_marks(self, pending: int) -> None:
        """Waits for all but the last `pending` marks."""
        self._emit("wait_marks", pending)

    def wait_store_groups(self, pending: int, *, read: bool = False) -> None:
        """Waits for all but the last `pending` groups of stores, or with `read` only until they have read their source."""
        self._emit("wait_store_groups_read" if read else "wait_store_groups", pending)

    def bulk_load(
        self,
        to: Place,
        source: Place,
        count: Index,
        mbarrier: Place,
        *,
        when: Value | None = None,
        multicast: Index | None = None,
        expect: bool = False,
        arrive: bool = False,
        evict: Evict | None = None,
    ) -> None:
        """Copies `count` consecutive elements to shared memory on sm_90 and later, and completes on the mbarrier.

        `when` is a predicate, and `multicast` has a bit for each block of the cluster that receives the data. `expect` first adds
        the load's bytes to what the mbarrier expects, and `arrive` does that and arrives too. `evict` is a hint for L2.
        """
        operands = self._emit.operands((to, source, count, mbarrier, when, multicast))
        self._emit("bulk_load", *operands, _bulk_flags(evict, expect=expect, arrive=arrive))

    def bulk_store(
        self, to: Place, source: Place, count: Index, *, when: Value | None = None, evict: Evict | None = None
    ) -> Value:
        """Copies `count` consecutive elements out of shared memory on sm_90 and later, and returns a token."""
        return self._value("bulk_store", *self._emit.operands((to, source, count, when)), _bulk_flags(evict))

    def bulk_reduce(
        self, op: AtomicOp, to: Place, source: Place, count: Index, *, when: Value | None = None, evict: Evict | None = None
    ) -> Value:
        """A `bulk_store` that combines each element with what is there, atomically."""
        operands = self._emit.operands((to, source, count, when))
        return self._value("bulk_reduce", choice("ATOMIC_", op, AtomicOp), *operands, _bulk_flags(evict))

    def bulk_prefetch(self, source: Place, count: Index, *, when: Value | None = None, evict: Evict | None = None) -> None:
        """Brings `count` consecutive elements into L2."""
        self._emit("bulk_prefetch", *self._emit.operands((source, count, when)), _bulk_flags(evict))

    def im2col_at(self, images: View, indices: Sequence[Index], offsets: Sequence[Index]) -> Place:
        """Names a box of an `im2col_map` by its first base and channel, and an offset along each spatial dimension."""
        emit = self._emit
        lists = emit.operands(indices), len(indices), emit.operands(offsets), len(offsets)
        return Place(emit, emit("im2col_at", emit.operand(images), *lists))

    def rows_at(self, tensor_map: View, rows: Sequence[Index], column: Index) -> Place:
        """Names any four rows of a map of rank 2 whose box is one row, for a tensor load, store or prefetch."""
        if len(rows) != 4:
            raise ArgumentError(f"rows_at: it takes 4 rows, not {len(rows)}")
        emit = self._emit
        return Place(emit, emit("rows_at", emit.operand(tensor_map), emit.operands(rows), emit.operand(column)))

    def make_tensor_map(
        self,
        view: View,
        box: Sequence[int],
        *,
        swizzle: Swizzle = 0,
        fill_nan: bool = False,
        l2_promotion: int = 0,
        element_strides: Sequence[int] = (),
    ) -> View:
        """A map like a `tensor_map` parameter, over any global view. Each thread that copies through it first writes its own."""
        if len(box) != view.rank:
            raise ArgumentError(f"make_tensor_map: the view has rank {view.rank}, and the box has {len(box)} sides")
        more = options(
            "haul_tensor_map_options",
            swizzle=swizzle,
            fill_nan=fill_nan,
            l2_promotion=l2_promotion,
            element_strides=list(element_strides),
        )
        return View(self._emit, self._emit("make_tensor_map", self._emit.operand(view), list(box), more))

    def tensor_load(
        self,
        to: Place,
        box: Place,
        mbarrier: Place,
        *,
        when: Value | None = None,
        multicast: Index | None = None,
        expect: bool = False,
        arrive: bool = False,
        evict: Evict | None = None,
    ) -> None:
        """Copies the box that begins at a place in a `tensor_map` to shared memory. The keywords are those of `bulk_load`."""
        operands = self._emit.operands((to, box, mbarrier, when, multicast))
        self._emit("tensor_load", *operands, _bulk_flags(evict, expect=expect, arrive=arrive))

    def tensor_store(self, box: Place, source: Place, *, when: Value | None = None, evict: Evict | None = None) -> Value:
        """Copies a box out of shared memory, but for what lies outside the view, and returns a token."""
        return self._value("tensor_store", *self._emit.operands((box, source, when)), _bulk_flags(evict))

    def tensor_reduce(
        self, op: AtomicOp, box: Place, source: Place, *, when: Value | None = None, evict: Evict | None = None
    ) -> Value:
        """A `tensor_store` that combines each element with what is there, atomically."""
        return self._value(
            "tensor_reduce", choice("ATOMIC_", op, AtomicOp), *self._emit.operands((box, source, when)), _bulk_flags(evict)
        )

    def tensor_prefetch(self, box: Place, *, when: Value | None = None, evict: Evict | None = None) -> None:
        """Brings a box into L2."""
        self._emit("tensor_prefetch", *self._emit.operands((box, when)), _bulk_flags(evict))

    def fence_proxy(self) -> None:
        """Orders earlier ordinary accesses before later bulk and tensor copies of the same memory."""
        self._emit("fence_proxy")
