"""PyTorch's tensors that a kernel's function reaches other than as arguments.

A tensor's version misses a write through `.data`, NumPy or a pointer. So a small one on the host counts by its elements. To
compare any other at each call would take too long, so the function may read only what describes it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from haul._emitter import caller, refusal_at
from haul._frameworks import is_torch

_MOST_ELEMENTS = 1024
_DESCRIPTIONS = {"shape", "size", "__len__", "ndim", "dim", "numel", "stride", "is_contiguous", "layout", "is_quantized"}
_DESCRIPTIONS |= {"dtype", "element_size", "itemsize", "is_floating_point", "device", "is_cpu", "is_cuda", "__hash__"}


def is_readable(tensor: Any) -> bool:  # noqa: ANN401
    is_plain = tensor.layout == sys.modules["torch"].strided and not tensor.is_quantized
    return bool(is_plain and tensor.is_cpu and tensor.numel() <= _MOST_ELEMENTS)


def state_of_tensor(tensor: Any) -> Hashable:  # noqa: ANN401
    """All of it that a kernel may depend on."""
    strides = tensor.stride() if tensor.layout == sys.modules["torch"].strided else str(tensor.layout)
    elements = repr(tensor.tolist()) if is_readable(tensor) else None
    return tuple(tensor.shape), strides, str(tensor.dtype), str(tensor.device), elements


def _flat(things: Iterable[object]) -> Iterator[object]:
    for thing in things:
        yield from _flat(thing) if isinstance(thing, tuple | list) else [thing]


def guarding_tensors(things: Iterable[object]) -> AbstractContextManager[object]:
    """Refuses to read the elements of those tensors among `things` whose state lacks them."""
    guarded = {id(thing) for thing in things if is_torch(thing) and not is_readable(thing)}
    if not guarded:
        return nullcontext()

    def intercept(
        _mode: object,
        func: Callable[..., object],
        _types: object,
        args: tuple[object, ...] = (),
        kwargs: Any = None,  # noqa: ANN401
    ) -> object:
        name = getattr(func, "__name__", "")
        name = getattr(getattr(func, "__self__", None), "__name__", "") if name == "__get__" else name
        if name not in _DESCRIPTIONS and not guarded.isdisjoint(map(id, _flat((*args, *(kwargs or {}).values())))):
            raise refusal_at(
                *caller(),
                f"this reads a tensor that is not on the host or has over {_MOST_ELEMENTS} elements, and no later call would "
                "notice a change in it. Pass the tensor as an argument, or its value as a Const",
            )
        return func(*args, **kwargs or {})

    mode: AbstractContextManager[object]
    mode = type("Guard", (sys.modules["torch"].overrides.TorchFunctionMode,), {"__torch_function__": intercept})()
    return mode
