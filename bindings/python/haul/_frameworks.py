"""What array libraries need beyond their protocols. None is imported here: a program that has its arrays has done that."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType

from haul.errors import ArgumentError

TYPE_CHECKING = False  # see programs.py
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Entry = TypeVar("Entry", bound=Callable[..., Any])

# Their capsules do not say that they are read-only.
_IMMUTABLE = (("jax", "Array"), ("tensorflow", "Tensor"))


def is_a(source: object, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def is_torch(source: object) -> bool:
    return is_a(source, "torch", "Tensor")


def is_immutable(source: object) -> bool:
    return any(is_a(source, *kind) for kind in _IMMUTABLE)


def exportable(source: Any) -> Any:  # noqa: ANN401
    """The array in the form in which its library gives it to DLPack."""
    if not is_torch(source):
        return source
    if source.is_neg():
        raise ArgumentError("this tensor's memory holds its values with the other sign; pass its resolve_neg()")
    return source.detach()


def on_its_gpu(source: Any) -> AbstractContextManager[object]:  # noqa: ANN401
    """PyTorch and CuPy answer for the current GPU, whichever the array is on. So this makes the array's the current one."""
    if is_torch(source) and source.is_cuda:
        return sys.modules["torch"].cuda.device(source.device)  # type: ignore[no-any-return]
    return source.device if is_a(source, "cupy", "ndarray") else nullcontext()


def announce_write(source: Any) -> None:  # noqa: ANN401
    """Autograd then refuses a backward pass that needs what the tensor held before."""
    if is_torch(source) and not source.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(source)


def _call(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return function(*args, **kwargs)


_call_eagerly: Callable[..., object] | None = None


def untraced(entry: Entry) -> Entry:
    """Has torch.compile run a function, or a class's methods, as they are. It would trace them down to each C call."""
    if isinstance(entry, type):
        for name, member in list(vars(entry).items()):
            if isinstance(member, property) and member.fget:
                setattr(entry, name, property(untraced(member.fget)))
            elif isinstance(member, FunctionType) and (name[0] != "_" or name in ("__init__", "__call__")):
                setattr(entry, name, untraced(member))
        return entry

    @functools.wraps(entry)
    def enter(*args: object, **kwargs: object) -> object:
        global _call_eagerly
        if "torch._dynamo" not in sys.modules:
            return entry(*args, **kwargs)
        _call_eagerly = _call_eagerly or sys.modules["torch"].compiler.disable(_call)
        return _call_eagerly(entry, args, kwargs)

    return enter  # type: ignore[return-value]
