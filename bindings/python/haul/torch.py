"""A kernel as an op of PyTorch's. PyTorch is imported when `op` is first called."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

from haul._arguments import scalar_kind
from haul._outputs import Outputs, needs
from haul.arrays import plain
from haul.calling import Launcher
from haul.dtypes import DType, as_dtype, find_dtype
from haul.errors import ArgumentError
from haul.parameters import REQUIRED, Parameter

__all__ = ["op"]

_CONSTANTS: dict[object, str] = {int: "int", float: "float", bool: "bool", str: "str", DType: "ScalarType"}


def _their_dtype(torch: Any, dtype: object) -> Any:  # noqa: ANN401
    for each in vars(torch).values():
        if type(each) is torch.dtype and find_dtype(each) == as_dtype(dtype):
            return each
    raise ArgumentError(f"PyTorch has no type like {dtype}; make the tensor of uint8, and reinterpret the view in the kernel")


def _type_of(torch: Any, parameter: Parameter, alias: int) -> str | None:  # noqa: ANN401
    default = DType if find_dtype(parameter.default) else type(plain(parameter.default))
    if parameter.role == "const":
        return _CONSTANTS.get(DType if parameter.kind is torch.dtype else parameter.kind) or _CONSTANTS.get(default)
    if parameter.role == "scalar":
        return {"int": "SymInt", "float": "float", "bool": "bool"}[scalar_kind(parameter)]
    return f"Tensor(a{alias}!)" if parameter.is_written else "Scalar" if default in (int, float, bool) else "Tensor"


def _spelled(default: object) -> str | None:
    """None if a schema cannot spell it, as for an infinity or most dtypes."""
    default = plain(default)
    if type(default) is str:
        return f'"{default}"' if default.isascii() and default.isprintable() and not {'"', "\\"} & set(default) else None
    is_number = type(default) in (int, bool) or (type(default) is float and math.isfinite(default))
    return repr(default) if is_number or default is None else None


class _Schema:
    """A constant that a schema cannot hold keeps its default. For each of the `unspelled` defaults, the schema has None.

    The `unmarked` parameters are tensors to the schema, and take numbers too.
    """

    def __init__(self, torch: Any, kernel: Launcher, outputs: Outputs) -> None:  # noqa: ANN401
        words: list[str] = []
        self.positional: list[str] = []
        self.unmarked: list[str] = []
        self.unspelled: dict[str, object] = {}
        for alias, parameter in enumerate(outputs.inputs.parameters):
            kind, default = _type_of(torch, parameter, alias), parameter.default
            if parameter.name in kernel._chosen or (not kind and default is not REQUIRED):
                continue
            if not kind:
                raise TypeError(f"an op cannot take '{parameter.name}'; mark it Const of int, float, bool, str or haul.DType")
            if not parameter.is_keyword_only:
                self.positional.append(parameter.name)
            elif "*" not in words:
                words.append("*")
            if parameter.role == "any" and kind == "Tensor":
                self.unmarked.append(parameter.name)
            if default is not REQUIRED and not _spelled(default):
                self.unspelled[parameter.name], default = plain(default), None
            is_optional = default is None or (parameter.is_optional and parameter.role != "any")
            words.append(f"{kind}{'?' * is_optional} {parameter.name}{'' if default is REQUIRED else f'={_spelled(default)}'}")
        results = "Tensor" if len(outputs.names) == 1 else f"({', '.join(['Tensor'] * len(outputs.names))})"
        self.text = f"({', '.join(words)}) -> {results}"


def _number_types(torch: Any) -> dict[type, object]:  # noqa: ANN401
    return {bool: torch.bool, int: torch.int64, float: torch.float64}


def _adapt(torch: Any, definition: Any, schema: _Schema) -> None:  # noqa: ANN401
    """Has the op take what its schema cannot say. An unmarked number goes as a host tensor of rank 0, which is PyTorch's own
    stand-in for one, and a float that is left out gets its default here, so that a backward pass sees it."""
    positional, unmarked, dtypes = schema.positional, schema.unmarked, _number_types(torch)
    floats: dict[str, object] = {name: default for name, default in schema.unspelled.items() if isinstance(default, float)}

    def accepted(name: str, value: object) -> object:
        if value is None and name in floats:
            raise TypeError(f"an op cannot take None for '{name}', since its schema has that in place of {floats[name]}")
        for kind, dtype in dtypes.items():
            if name in unmarked and isinstance(value, kind):
                return torch.full((), value, dtype=dtype, device="cpu")
        return value

    def call(self: Any, /, *values: object, **named: object) -> object:  # noqa: ANN401
        first = [accepted(positional[at], value) if at < len(positional) else value for at, value in enumerate(values)]
        rest: dict[str, object] = {name: default for name, default in floats.items() if name not in positional[: len(values)]}
        rest.update({name: accepted(name, value) for name, value in named.items()})
        return base.__call__(self, *first, **rest)

    base = type(definition)
    if unmarked or floats:
        definition.__class__ = type(base.__name__, (base,), {"__call__": call})


def op(name: str, kernel: Launcher, /, **outputs: Callable[..., object]) -> Any:  # noqa: ANN401
    """Registers a kernel as the op `name`, such as "mine::softmax", and returns what `torch.library.custom_op` does.

    The op takes the kernel's arguments, and is declared to mutate those that are `Out` or `InOut`. An output that is named here
    is allocated and returned instead, and starts as zeros if it is `InOut`. Its function takes any of the other arguments, by
    their names, and gives a tensor to imitate or `(shape, dtype)`, as in `y=lambda x: x`. An op that mutates nothing takes a
    backward pass, through its `register_autograd`.
    """
    torch, made = importlib.import_module("torch"), Outputs(kernel, outputs)
    needs("torch", "2.4", hasattr(torch.library, "custom_op"))
    schema, numbers = _Schema(torch, kernel, made), tuple(_number_types(torch).values())

    def bind(values: tuple[object, ...], named: dict[str, object]) -> dict[str, Any]:
        given = dict(zip(schema.positional, values, strict=False)) | named
        return made.inputs.bind(
            (), {k: v for k, v in given.items() if v is not None or k not in schema.unspelled}, kernel._chosen
        )

    def allocate(bound: dict[str, Any]) -> list[object]:
        devices = [each.device for each in bound.values() if isinstance(each, torch.Tensor)]
        device = min(devices, key=lambda each: each.type == "cpu", default=None)
        for output, (shape, dtype) in made.describe(bound).items():
            bound[output] = (torch.zeros if output in made.zeroed else torch.empty)(
                shape, dtype=dtype if type(dtype) is torch.dtype else _their_dtype(torch, dtype), device=device
            )
        return [bound[output] for output in made.names]

    def results_of(results: list[object]) -> object:
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def run(*values: object, **named: object) -> object:
        bound = bind(values, named)
        for each in schema.unmarked:
            if (value := bound[each]) is not None and value.is_cpu and not value.ndim and value.dtype in numbers:
                bound[each] = value.item()
        results = allocate(bound)
        kernel(**bound)
        return results_of(results)

    mutated = [each.name for each in made.inputs.parameters if each.is_written]
    definition = torch.library.custom_op(name, run, mutates_args=mutated, schema=schema.text)
    definition.register_fake(lambda *values, **named: results_of(allocate(bind(values, named))))
    _adapt(torch, definition, schema)
    return definition
