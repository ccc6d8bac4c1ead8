"""What native/caller.c needs in order to repeat a call on PyTorch's tensors with no Python code."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from haul import _call
from haul._arguments import scalar_kind
from haul._frameworks import announce_write
from haul._native import Pointer, ffi, lib
from haul._reach import UNBOUND
from haul.devices import Device
from haul.dtypes import find_dtype, u64
from haul.parameters import Parameter, Signature

if TYPE_CHECKING:
    from haul.calling import Choice


def address_of(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


_call.bind(address_of(lib.haul_jit_call), address_of(lib.haul_device_open))


def _announce_each(tensors: Sequence[object]) -> None:
    for tensor in tensors:
        announce_write(tensor)


_known: Any = None


def _introduce(torch: Any) -> None:  # noqa: ANN401
    """PyTorch's private functions are several times as fast as its public ones, and are used where they do the same."""
    global _known
    if _known is torch:
        return
    announce = _announce_each
    with suppress(AttributeError, TypeError, RuntimeError):
        with torch.inference_mode(False):
            usual = torch.empty(0, device="cpu")
        with torch.inference_mode():
            unversioned = torch.empty(0, device="cpu")
        if torch._C._increment_version((usual, unversioned)) is None and usual._version == 1:
            announce = torch._C._increment_version
    dtypes = {each: ours.code for each in vars(torch).values() if type(each) is torch.dtype and (ours := find_dtype(each))}
    _call.know_tensors((torch.Tensor, torch.nn.Parameter), dtypes, announce)
    _known = torch


def _role(parameter: Parameter) -> str:
    if parameter.role == "const" or parameter.is_written:
        return "w" if parameter.is_written else "c"
    return "u" if parameter.kind == u64 else scalar_kind(parameter)[0]


def plan_of(
    signature: Signature, chosen: Container[str], key: tuple[Callable[..., object], list[str]] | None
) -> tuple[object, ...]:
    """How to read a call. A constant that the tuner chooses has no default, so that a call that gives one is told apart."""
    _introduce(sys.modules["torch"])
    places = {name: at for at, name in enumerate(signature.by_name)}
    defaults = tuple(UNBOUND if each.name in chosen else each.default for each in signature.parameters)
    function, names = key or (None, [])
    roles = "".join(map(_role, signature.parameters)).encode()
    return places, defaults, roles, len(signature.positional), function, tuple(places[name] for name in names), UNBOUND


def route_of(choice: Choice, device: Device, ordinal: int | None, constants: object) -> tuple[object, ...]:
    """Where a call goes, for as long as the function's globals stay the same."""
    torch = sys.modules["torch"]
    raw = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None)
    stream = functools.partial(raw or (lambda index: torch.cuda.current_stream(index).cuda_stream), ordinal)
    guards = tuple(part for each in choice.environments for guard in each.guards for part in guard)
    checks = tuple(each.rest_holds for each in choice.environments if each.rest)
    return *map(address_of, (choice.variants.handle, device._handle, choice.options)), stream, guards, checks, choice, constants
