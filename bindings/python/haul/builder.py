"""Building kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Concatenate, ParamSpec

from haul._clustering import Clustering
from haul._copying import Copying
from haul._emitter import Emitter, locate
from haul._frameworks import untraced
from haul._hinting import Hinting
from haul._linking import Linking
from haul._multiplying import Multiplying
from haul._native import encode, fetch, lib
from haul._syncing import Syncing
from haul._tiling import Tiling
from haul.programs import Kernel

Settings = ParamSpec("Settings")


class Builder(Copying, Syncing, Clustering, Multiplying, Tiling, Hinting, Linking):
    """Builds one kernel. Each method adds to it, as the C function of the same name does."""

    def __init__(self, name: str) -> None:
        self._emit = Emitter(locate(lib.haul_builder_create(encode(name))))

    @classmethod
    def _unlocated(cls, name: str) -> Builder:
        """One whose kernel takes its source position from its first call."""
        builder = cls.__new__(cls)
        builder._emit = Emitter(lib.haul_builder_create(encode(name)))
        return builder

    def finish(self) -> Kernel:
        """Verifies the kernel and returns it. The builder and its values cannot be used afterwards."""
        return Kernel(fetch("haul_kernel *", lib.haul_builder_finish, self._emit.release()))


def name_of(function: object) -> str:
    """A function's name, as a C identifier."""
    name = getattr(getattr(function, "func", function), "__name__", "kernel")
    return "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name)


@untraced
def build(
    function: Callable[Concatenate[Builder, Settings], object], /, *args: Settings.args, **kwargs: Settings.kwargs
) -> Kernel:
    """Calls `function(builder, ...)` with a new builder, and returns the kernel that it built, named after the function."""
    builder = Builder(name_of(function))
    function(builder, *args, **kwargs)
    return builder.finish()
