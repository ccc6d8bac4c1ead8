"""A kernel as a function that returns new arrays, which is how PyTorch's autograd and JAX want it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from haul.calling import Launcher
from haul.parameters import Signature


def needs(framework: str, version: str, has_it: bool) -> None:
    if not has_it:
        raise ImportError(
            f"haul.{framework}.op needs {framework} {version} or later, and this is {sys.modules[framework].__version__}"
        )


class Outputs:
    """`inputs` is the kernel's signature without the outputs that have a function. `zeroed` names those that the kernel reads."""

    def __init__(self, kernel: Launcher, functions: Mapping[str, Callable[..., object]]) -> None:
        if not isinstance(kernel, Launcher):
            raise TypeError(f"an op is made from a @haul.jit function or a pack, not from a {type(kernel).__name__}")
        signature = kernel._signature
        for name, function in functions.items():
            if name not in signature.by_name or not signature.by_name[name].is_written:
                raise TypeError(f"{signature.name} has no Out or InOut parameter '{name}'")
            if not callable(function):
                raise TypeError(f"the output '{name}' needs a function that gives its shape and type, such as `lambda x: x`")
        self.names = [name for name in signature.by_name if name in functions]
        self.zeroed = [name for name in self.names if signature.by_name[name].access == "read_write"]
        self.inputs = Signature(signature.name, [each for each in signature.parameters if each.name not in functions])
        known = self.inputs.by_name.keys() - set(kernel._chosen)
        self._functions = {n: (functions[n], signature.asked_by(functions[n], f"the output '{n}'", known)) for n in self.names}

    def describe(self, bound: Mapping[str, object]) -> dict[str, tuple[tuple[Any, ...], Any]]:
        """Each output's shape and type."""
        described = {}
        for name, (function, names) in self._functions.items():
            like: Any = function(*(bound[each] for each in names))
            if not hasattr(like, "dtype") and not (
                isinstance(like, tuple) and len(like) == 2 and isinstance(like[0], tuple | list)
            ):
                raise TypeError(f"the function for '{name}' must give an array, or (shape, dtype), and gave {like!r}")
            described[name] = (tuple(like.shape), like.dtype) if hasattr(like, "dtype") else (tuple(like[0]), like[1])
        return described
