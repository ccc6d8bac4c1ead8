"""What can be called on arrays: the part that a `@haul.jit` function and a pack have in common."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import haul
from haul._arguments import Arguments, shared_device
from haul._call import Caller
from haul._environment import Environment
from haul._frameworks import announce_write, is_torch, untraced
from haul._native import NULL, Pointer, call, each, encode, ffi, lib, options, read, take_error
from haul.arrays import Array, plain
from haul.errors import ArgumentError
from haul.parameters import Signature
from haul.variants import Variant, Variants

Same = TypeVar("Same", bound="Launcher")

_MOST_KEPT, _MOST_ROUTES = 256, 4096


class Options:
    device: str | None = None
    warps: int | None = None
    stream: haul.Stream | int | None = None
    grid: tuple[int, ...] | None = None
    checks: haul.Checks | None = None
    compile: haul.CompileOptions | None = None

    def __init__(self, **given: object) -> None:
        vars(self).update(given)


class Choice:
    """All that picks a call's variant but the arguments' facts. It stays the same while its `environments` hold."""

    def __init__(self, variants: Variants, options: Pointer, environments: list[Environment], strings: object) -> None:
        self.variants, self.environments = variants, environments
        self.options, self.strings = options, strings  # a haul_call_options with no stream, and what it points to


def _spell_key(key: object) -> str:
    key = plain(key)
    return f"({','.join(map(_spell_key, key))})" if isinstance(key, tuple | list) else str(key)


class Launcher(Caller):
    """A kernel that is called on arrays: what `Jit` and `Pack` have in common. A call queues it, and returns None."""

    _options = Options()
    _chosen: Collection[str] = ()  # the constants that a call may leave to the tuner

    def __init__(self) -> None:
        self._derived: dict[frozenset[tuple[str, object]], Any] = {}
        self._routes = {}
        self._planned: Signature | None = None

    @property
    def _signature(self) -> Signature:
        raise NotImplementedError

    def _key_function(self) -> tuple[Callable[..., object], list[str]] | None:
        """The function that gives a call's tuning key, and the parameters that it takes."""
        raise NotImplementedError

    def _variants(self) -> Variants:
        raise NotImplementedError

    def _spell(self, constants: Mapping[str, object]) -> tuple[Variants, dict[str, str], list[Environment]]:
        """The jit for a call with these constants, how it spells them, and what must hold for both to stay the same."""
        raise NotImplementedError

    def _appendix(self) -> bytes:
        """What follows the C library's part of a pack."""
        raise NotImplementedError

    def _choose(self, bound: Mapping[str, Any]) -> Choice:
        parameters = self._signature.by_name
        constants = {name: value for name, value in bound.items() if parameters[name].role == "const"}
        variants, defines, environments = self._spell(constants | ({"warps": self._options.warps} if self._options.warps else {}))
        keyed = self._key_function()
        key = _spell_key(keyed[0](*(bound[name] for name in keyed[1]))) if keyed else ""
        strings = [ffi.new("char[]", encode(text)) for text in (" ".join(f"{n}={v}" for n, v in defines.items()), key)]
        chosen = options("haul_call_options", constants=strings[0], key=strings[1], grid=self._options.grid or ())
        return Choice(variants, chosen, environments, strings)

    def _device_for(self, arguments: Arguments) -> haul.Device:
        return shared_device(self._options.device) if self._options.device else arguments.own_device()

    def _fail(self, diag: int) -> None:
        raise take_error(ffi.cast("haul_diag *", diag))

    @untraced
    def _call_slowly(self, values: Sequence[object], named: Mapping[str, object] | None, spelling: bytes | None) -> object:
        """Any call that `Caller` has no route for. A route would be found under `spelling`."""
        from haul._checking import run_on_cpu
        from haul.devices import Stream

        bound, stream = self._signature.bind(values, named or {}, self._chosen), self._options.stream
        arguments = Arguments(self._signature, bound, stream.native if isinstance(stream, Stream) else stream)
        device, choice = self._device_for(arguments), self._choose(bound)
        arguments.check_for(device)
        self._announce_writes(arguments)
        if device.info.backend == "cpu":
            run_on_cpu(choice.variants, device, arguments.args, choice.options, self._options.checks)
        else:
            self._queue(choice, device, arguments)
        if arguments.sources and all(map(is_torch, arguments.sources.values())) and stream is None and not self._options.checks:
            self._add_route(spelling, choice, device, next(iter(arguments.arrays.values())), bound)
        return None

    def _add_route(
        self, spelling: bytes | None, choice: Choice, device: haul.Device, array: Array, bound: Mapping[str, object]
    ) -> None:
        from haul._shortcuts import plan_of, route_of

        if self._planned is not (signature := self._signature):  # so `spelling` may have other defaults
            self._routes.clear()
            self._plan, self._planned = plan_of(signature, self._chosen, self._key_function()), signature
            return
        needs_launch = device.info.backend == "cpu" and choice.variants.prints
        if spelling and array.backend == device.info.backend and not needs_launch:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            constants = [value for name, value in bound.items() if self._signature.by_name[name].role == "const"]
            self._routes[spelling] = route_of(choice, device, array.ordinal, constants)

    def _announce_writes(self, arguments: Arguments) -> None:
        for at, source in arguments.sources.items():
            if arguments.is_written(at):
                announce_write(source)

    def _queue(self, choice: Choice, device: haul.Device, arguments: Arguments) -> None:
        from haul._staging import Staging

        for native in arguments.streams - {arguments.native, None}:
            device.stream(native).synchronize()
        staged = {at: array for at, array in arguments.arrays.items() if array.backend == "cpu"}
        staging = Staging(device._handle, device, [(array, arguments.is_written(at)) for at, array in staged.items()])
        waits = self._options.stream is None and (None in arguments.streams or len(arguments.streams) > 1)
        stream = device.stream(arguments.native) if staged or waits else None
        for at, array in staged.items():
            arguments.move(at, staging.address_of(array))
        staging.upload(stream._handle if stream else NULL)
        chosen = ffi.new("haul_call_options *", choice.options[0])
        chosen.stream = ffi.cast("void *", arguments.native)
        choice.variants.run(lib.haul_jit_call, device._handle, arguments.args, len(arguments.args), chosen)
        if stream:
            staging.download(stream._handle)
            stream.synchronize()

    @untraced
    def with_options(
        self: Same,
        *,
        device: haul.Device | str | None = None,
        warps: int | None = None,
        stream: haul.Stream | int | None = None,
        grid: haul.launching.Extents | None = None,
        checks: haul.Checks | None = None,
        compile: haul.CompileOptions | None = None,
    ) -> Same:
        """The same kernel with these options too. It shares this one's variants, and is worth keeping for calls in a loop.

        `device` replaces the arrays' own, which for host arrays is the best present. `warps` is the size of a block, `grid`
        replaces the kernel's, and `stream` replaces that of the arrays' library. `checks` are for the CPU device.
        """
        from haul.devices import Device
        from haul.launching import three

        if warps is not None and not (isinstance(warps := plain(warps), int) and 1 <= warps <= 32):
            raise ArgumentError(f"a block has 1 to 32 warps, not {warps!r}")
        name, counts = device.info.id if isinstance(device, Device) else device, None if grid is None else tuple(three(grid))
        counts = counts if not counts or any(counts) else (0, 1, 1)  # to the C library, three zeros are no grid at all
        given = {"device": name, "warps": warps, "stream": plain(stream), "grid": counts, "checks": checks, "compile": compile}
        chosen = Options(**vars(self._options) | {name: value for name, value in given.items() if value is not None})
        with suppress(KeyError, TypeError):
            return self._derived[frozenset(vars(chosen).items())]  # type: ignore[no-any-return]
        derived = type(self).__new__(type(self))
        vars(derived).update(vars(self), _options=chosen)
        Launcher.__init__(derived)
        if len(self._derived) < _MOST_KEPT and chosen.stream is None and chosen.checks is None:
            self._derived[frozenset(vars(chosen).items())] = derived
        return derived

    def _own_option(self, name: str, named: dict[str, Any]) -> Any:  # noqa: ANN401
        """A keyword that names a parameter goes to the parameter."""
        return None if name in self._signature.by_name else named.pop(name, None)

    @untraced
    def check(self, /, *values: object, **named: Any) -> dict[str, haul.Run]:  # noqa: ANN401
        """Makes the same call on the checker, wherever the arrays are, and raises `FindingsError` for a race or a fault.

        `chips=` lists the chips to model, by default that of the call's device, and `checks=` takes `Checks`. Each chip starts
        from the same arrays, which end as after one plain call. It returns each chip's `Run`.
        """
        from haul._checking import check

        chips, checks = self._own_option("chips", named), self._own_option("checks", named) or self._options.checks
        bound = self._signature.bind(values, named, self._chosen)
        arguments, choice = Arguments(self._signature, bound), self._choose(bound)
        chips = [self._device_for(arguments).info.target] if chips is None else [chips] if isinstance(chips, str) else list(chips)
        self._announce_writes(arguments)
        return check(choice.variants, arguments, choice.options, chips, checks)

    @untraced
    def variant(self, /, *values: object, **named: Any) -> Variant:  # noqa: ANN401
        """The program that this call would run, compiled but not run. `target=` names a chip, which need not be here.

        For a tuned kernel it has the key's winning setting if that is known, and otherwise the first that fits.
        """
        target = self._own_option("target", named)
        bound = self._signature.bind(values, named, self._chosen)
        arguments = Arguments(self._signature, bound)
        return self._compile(self._choose(bound), arguments, target or self._device_for(arguments).info.target)

    def _compile(self, choice: Choice, arguments: Arguments, target: str) -> Variant:
        rest = encode(target), arguments.args, len(arguments.args), choice.options
        return Variant(choice.variants.fetch("haul_variant *", lib.haul_jit_compile, *rest), choice.variants)

    @property
    def variants(self) -> list[Variant]:
        """All that have been compiled for the present values of the function's globals, in the order in which they were."""
        return self._variants().all()

    @property
    def winners(self) -> list[haul.Winner]:
        """The settings that tuning has found or recalled."""
        from haul.tuning import Winner

        variants = self._variants()
        return [read(Winner, struct) for struct in each(lib.haul_jit_winner, variants.handle)]

    @untraced
    def export(self, path: haul.compiling.Path) -> None:
        """Writes `variants` and `winners` as one file, which `haul.open_pack` and C's `haul_jit_open` run without compiling."""
        variants, data, size = self._variants(), ffi.new("void **"), ffi.new("size_t *")
        if not variants.all():
            raise ArgumentError(f"{self._signature.name} has no variant to export yet; call it, or its `variant`, first")
        call(lib.haul_jit_export, variants.handle, data, size)
        try:
            pack = bytes(ffi.buffer(data[0], size[0])) + self._appendix()
            with open(os.fspath(path), "wb") as file:
                file.write(pack)
        finally:
            lib.haul_pack_destroy(data[0])
