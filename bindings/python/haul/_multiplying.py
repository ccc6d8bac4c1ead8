"""The builder's ops on Blackwell's tensor memory: include/haul/tensor_memory.h."""

from __future__ import annotations

from typing import Literal, TypeAlias

from haul._declaring import Declaring
from haul._native import choice, encode, flags
from haul.dtypes import DTypeLike, as_dtype
from haul.values import Value
from haul.views import Index, Place, View

CellPattern: TypeAlias = Literal["rows", "operand", "sums"]


class Multiplying(Declaring):
    def tensor_memory(self, name: str, dtype: DTypeLike, columns: int) -> View:
        """A view [128, columns] of tensor memory, on sm_100, sm_103 and sm_110. haul allocates it and frees it."""
        return View(self._emit, self._emit("tensor_memory", encode(name), as_dtype(dtype).code, columns))

    def load_cells(self, place: Place, lanes: int = 1, pattern: CellPattern = "rows") -> Value:
        """Loads a vector for each lane from the warp's own quarter of tensor memory. The place is the same in all lanes."""
        return self._value("load_cells", self._emit.operand(place), lanes, choice("CELLS_", pattern, CellPattern))

    def store_cells(self, place: Place, value: Value, pattern: CellPattern = "rows") -> None:
        """The mirror of `load_cells`."""
        self._emit("store_cells", *self._emit.operands((place, value)), choice("CELLS_", pattern, CellPattern))

    def copy_to_cells(self, to: View, source: View) -> Value:
        """Starts the warp's copy of 128 shared rows to tensor memory, or of 32 to each quarter of it, and returns a token."""
        return self._value("copy_to_cells", *self._emit.operands((to, source)))

    def tensor_mma(
        self,
        sums: View,
        left: View,
        right: View,
        *,
        adds: Value | bool = True,
        scales: tuple[View, View] | None = None,
        rows_64: bool = False,
        paired: bool = False,
    ) -> Value:
        """Starts the warp's product into tensor memory, and returns a token. Unless it `adds`, it replaces the sums.

        `scales` are the left and the right operand's, in tensor memory. A `paired` product is shared with the next block.
        """
        operands = self._emit.operands((sums, left, right, adds, *(scales or (None, None))))
        return self._value("tensor_mma", *operands, flags("TENSOR_", **{"64_rows": rows_64}, paired=paired))

    def mbarrier_arrive_after_products(self, mbarrier: Place, *, multicast: Index | None = None) -> None:
        """Arrives once, when the warp's products and copies to cells are complete. `multicast` is a mask of blocks."""
        self._emit("mbarrier_arrive_after_products", *self._emit.operands((mbarrier, multicast)))
