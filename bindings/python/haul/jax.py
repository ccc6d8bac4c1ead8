"""A kernel as a call of XLA's foreign function interface. JAX is imported when `op` is first called."""

from __future__ import annotations

import functools
import hashlib
import importlib
import struct
import threading
from collections.abc import Callable, Hashable
from typing import Any

from haul import _call
from haul._arguments import Arguments, Shaped, shared_device
from haul._native import ffi, lib, take_error
from haul._outputs import Outputs, needs
from haul._shortcuts import address_of
from haul.calling import Choice, Launcher
from haul.devices import Device
from haul.dtypes import ML_DTYPES, PAIRS, DType, as_dtype
from haul.errors import ArgumentError

__all__ = ["op"]

_TARGET = "haul_jit_call"
_PLATFORMS = {"cpu": "cpu", "CUDA": "cuda", "ROCM": "hip"}
_NUMPY_NAMES = {str(dtype): name for name, dtype in ML_DTYPES.items()} | {"bool": "bool"}

_recorded: dict[Hashable, tuple[int, object]] = {}  # with all that the handler's record points to
_recording = threading.Lock()


@functools.cache
def _jax() -> Any:  # noqa: ANN401
    jax = importlib.import_module("jax")
    needs("jax", "0.5", hasattr(jax, "ffi"))
    for platform, backend in _PLATFORMS.items():
        jax.ffi.register_ffi_target(_TARGET, _call.xla_handler(backend), platform=platform)
    return jax


def _their_dtype(dtype: object) -> object:
    if not isinstance(dtype, DType):
        return dtype
    if dtype in PAIRS:
        raise ArgumentError(f"JAX has no type like {dtype}; make the array of uint8, and reinterpret the view in the kernel")
    return _NUMPY_NAMES.get(str(dtype)) or f"{str(dtype)[0]}{dtype.size}"


def record(choice: Choice, cpu: Device, arguments: Arguments, sources: bytes, counts: tuple[int, int]) -> int:
    """The number by which the handler knows such a call. The same program gets the same numbers, which suits JAX's own cache."""
    args, strings = arguments.args, (ffi.string(choice.options.constants), ffi.string(choice.options.key))
    gist = strings, tuple(choice.options.grid), sources, counts, *((a.kind, a.type, a.integer, a.real.hex()) for a in args)
    with _recording:
        if (key := (address_of(choice.variants.handle), cpu.info.id, gist)) not in _recorded:
            number = int.from_bytes(hashlib.blake2b(repr((len(_recorded), gist)).encode(), digest_size=7).digest(), "little")

            def explain(diag: int) -> str:
                error = choice.variants.take_error(take_error(ffi.cast("haul_diag *", diag)))
                return f"{type(error).__name__}: {error}"

            addresses = choice.variants.handle, cpu._handle, args, choice.options
            jit, device, first, chosen = map(address_of, addresses)
            _call.add_xla_call(number, jit, device, first, chosen, sources, *counts, explain)
            _recorded[key] = number, (choice, args)
        return _recorded[key][0]


def _likely_device(jax: Any, cpu: Device) -> Device:  # noqa: ANN401
    own = jax.local_devices()[0]
    if own.platform == "cpu":
        return cpu
    return shared_device(f"{'hip' if 'rocm' in own.client.platform_version.lower() else 'cuda'}:{own.local_hardware_id}")


def op(kernel: Launcher, /, **outputs: Callable[..., object]) -> Callable[..., Any]:
    """A function of JAX's arrays that runs the kernel, under `jax.jit` or not, on the device and the stream that XLA is using.

    Name each `Out` parameter here, with a function that takes any of the other arguments by their names, and gives an array to
    imitate or `(shape, dtype)`, as in `y=lambda x: x`. The result takes the other arguments, and returns the new values of the
    `Out` and `InOut` ones, in their order. A Python number is built into the call, and a traced one is read by the kernel.
    An `InOut` parameter that is named here starts as zeros.
    """
    jax, made = _jax(), Outputs(kernel, outputs)
    signature, numpy, chosen = kernel._signature, importlib.import_module("numpy"), kernel._options.device or ""
    for each in made.inputs.parameters:
        if each.access == "write" and each.default is not None:
            raise TypeError(
                f"JAX makes the outputs, so it needs the shape and type of '{each.name}', as in {each.name}=lambda x: x"
            )
    if kernel._options.stream is not None or kernel._options.checks or (chosen and not chosen.startswith("cpu")):
        raise ArgumentError("XLA chooses the GPU and the stream of a call, and runs it with the usual checks")
    cpu = shared_device(chosen or "cpu")

    def call(*values: object, **named: object) -> Any:  # noqa: ANN401
        bound = made.inputs.bind(values, named, kernel._chosen)
        is_array = (jax.Array, numpy.ndarray)
        operands = {
            each.name: jax.numpy.asarray(bound[each.name])
            for each in made.inputs.passed
            if isinstance(bound[each.name], is_array)
        }
        described = {name: (shape, _their_dtype(dtype)) for name, (shape, dtype) in made.describe(bound).items()}
        described |= {name: (each.shape, each.dtype) for name, each in operands.items()}
        shapes = {n: jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for n, (shape, dtype) in described.items()}
        operands |= {name: jax.numpy.zeros(shapes[name].shape, shapes[name].dtype) for name in made.zeroed}
        results = [each.name for each in signature.passed if each.is_written and each.name in shapes]

        arguments = Arguments(
            signature, bound | {name: Shaped(each.shape, as_dtype(each.dtype)) for name, each in shapes.items()}
        )
        choice = kernel._choose(bound | shapes)
        # So that a mistake in the kernel is raised here, at its line, and not by XLA.
        kernel._compile(choice, arguments, _likely_device(jax, cpu).info.target)
        places = {name: at for at, name in enumerate([*operands, *results])}
        sources = struct.pack(f"={len(signature.passed)}I", *(places.get(each.name, 0) for each in signature.passed))
        for arg, each in zip(arguments.args, signature.passed, strict=True):
            if arg.kind == lib.HAUL_ARG_VIEW and each.name not in places:
                raise TypeError(f"'{each.name}' got an array that is not JAX's or NumPy's")
        number = record(choice, cpu, arguments, sources, (len(operands), len(results)))
        aliases = {at: results.index(name) for at, name in enumerate(operands) if name in results}
        foreign = jax.ffi.ffi_call(
            _TARGET, [shapes[name] for name in results], vmap_method="sequential", input_output_aliases=aliases
        )
        made_now = foreign(*operands.values(), call=numpy.int64(number))
        return made_now[0] if len(results) == 1 else tuple(made_now)

    call.__name__ = call.__qualname__ = signature.name
    return call
