"""`@haul.jit` and `@haul.tune`."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from _thread import RLock
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, overload

import haul
from haul._constants import Constants
from haul._emitter import tracing
from haul._environment import Environment
from haul._native import NULL, Pointer, call, decode, encode, fetch, flags, lib, options
from haul._reach import Snapshot
from haul._tracing import runtime
from haul._tracing.passes import Request, trace_kernel
from haul._tracing.rewriting import rewritten_code
from haul.arrays import as_numpy
from haul.builder import Builder, name_of
from haul.calling import Launcher
from haul.dtypes import DType, bool_, f32, f64, i64
from haul.errors import ArgumentError, LimitError, UnfitError
from haul.language import next_power_of_2
from haul.parameters import REQUIRED, Parameter, Signature
from haul.programs import Program, native_options
from haul.variants import Variants, read_defines
from haul.views import Cell

_MOST_ENVIRONMENTS = 256


class _Tuning:
    def __init__(
        self,
        settings: Sequence[Mapping[str, object]] = (),
        key: Callable[..., object] | None = None,
        reference: Callable[..., object] | None = None,
        measure: Callable[[dict[str, Any], Program], float] | None = None,
        tolerances: Mapping[str, float] | None = None,
        limits: Mapping[str, int] | None = None,
    ) -> None:
        self.settings, self.key, self.reference, self.measure = settings, key, reference, measure
        self.tolerances, self.limits = tolerances or {}, limits or {}


def _usual_key(*arguments: object) -> object:
    return tuple(tuple(map(next_power_of_2, getattr(each, "shape", ()))) for each in arguments)


def _declare(builder: Builder, parameter: Parameter, arg: Pointer, real: DType) -> object:
    if arg.kind == lib.HAUL_ARG_NONE:
        return None
    dtype = parameter.kind if isinstance(parameter.kind, DType) else bool_ if parameter.kind is bool else None
    if arg.kind != lib.HAUL_ARG_VIEW:
        usual = DType(arg.type) if arg.type else real if arg.kind == lib.HAUL_ARG_FLOAT else i64
        return builder.param(parameter.name, dtype or usual)
    view = builder.view(parameter.name, DType(arg.type), arg.rank or 1, parameter.access)
    if arg.rank or parameter.role == "view":
        return view if arg.rank else Cell(view._emit, view._pointer)
    if parameter.kind is int and view.dtype.is_float:
        raise TypeError(f"'{parameter.name}' is an integer, and got an array of {view.dtype}")
    dtype = real if parameter.kind is float and not view.dtype.is_float else dtype
    return view[0].to(dtype) if dtype else view[0]


class _Family:
    """What a function's `Jit`s share, whatever their options: a jit of the C library for each state of its globals."""

    def __init__(self, function: FunctionType, tuning: _Tuning, *, fast_math: bool) -> None:
        self.function, self.tuning, self.fast_math, self.constants = function, tuning, fast_math, Constants()
        self.chosen = frozenset(name for setting in tuning.settings for name in setting)
        self._environment: Environment | None = None
        self._jits: dict[Hashable, tuple[Variants, Environment]] = {}
        self._known: tuple[tuple[object, ...], Signature] | None = None
        self._lock = RLock()

    @property
    def signature(self) -> Signature:
        """A new one if the function's defaults have been assigned."""
        known, named = self._known, self.function.__kwdefaults__ or {}
        defaults = (self.function.__defaults__, *named, *named.values())
        if not known or len(known[0]) != len(defaults) or any(map(operator.is_not, known[0], defaults)):
            known = self._known = defaults, Signature.of(self.function)
        return known[1]

    @functools.cached_property
    def key_function(self) -> tuple[Callable[..., object], list[str]] | None:
        signature, key = self.signature, self.tuning.key
        if key:
            names = signature.asked_by(key, "the key", signature.by_name.keys() - self.chosen)
            return key, names
        return (_usual_key, [each.name for each in signature.passed]) if self.tuning.settings else None

    def environment(self) -> Environment:
        if not self._environment or not self._environment.holds():
            values = (value for setting in self.tuning.settings for value in setting.values() if not isinstance(value, int))
            self._environment = Environment([self.function, *values])
        return self._environment

    def variants(self, compile: haul.CompileOptions | None) -> tuple[Variants, Environment]:
        with self._lock:
            environment = self.environment()
            if (environment.key, compile) not in self._jits:
                if len({id(variants) for variants, _ in self._jits.values()}) >= _MOST_ENVIRONMENTS:
                    raise LimitError(
                        f"{self.function.__name__} has been compiled for {_MOST_ENVIRONMENTS} values of the globals and "
                        "closed-over variables that it reads, and may have no more. If one keeps changing, pass it as an argument"
                    )
                self._jits[environment.key, compile] = self._create(compile, environment), environment
            return self._jits[environment.key, compile][0], environment

    def _create(self, compile: haul.CompileOptions | None, environment: Environment) -> Variants:
        variants, tuning = Variants(), self.tuning
        make = variants.callback("haul_jit_make", functools.partial(self._make, weakref.ref(variants), compile))
        inner = {"compile": native_options(compile), "tune": options("haul_tune_options", **tuning.limits)}
        chosen = options("haul_jit_options", **inner, **tuning.tolerances)
        variants.adopt(fetch("haul_jit *", lib.haul_jit_create, encode(name_of(self.function)), make, NULL, chosen), compile)
        for setting in tuning.settings:
            text = " ".join(f"{name}={spelling}" for name, spelling in self.constants.spell_all(setting, environment)[0].items())
            call(lib.haul_jit_add_setting, variants.handle, encode(text))
        if tuning.reference:
            call(lib.haul_jit_set_reference, variants.handle, variants.callback("haul_jit_reference", self._refer), NULL)
        if tuning.measure:
            call(lib.haul_jit_set_measure, variants.handle, variants.callback("haul_tune_measure", self._measure), NULL)
        return variants

    def _values(self, text: str) -> dict[str, Any]:
        return {name: self.constants.values[spelling] for name, spelling in read_defines(text).items()}

    def _make(
        self,
        own: weakref.ref[Variants],
        compile: haul.CompileOptions | None,
        request: Pointer,
        out_kernel: Pointer,
        _out_diag: Pointer,
    ) -> None:
        variants, function = own(), self.function
        if not variants or self.variants(compile)[0] is not variants:
            raise ArgumentError(f"a global that {function.__name__} reads changed while a call of it was under way")
        values = self._values(" ".join(decode(request.defines[at]) for at in range(request.define_count)))
        args = [request.args[at] for at in range(request.arg_count)]
        real = f64 if any(arg.kind == lib.HAUL_ARG_VIEW and arg.type == lib.HAUL_F64 for arg in args) else f32
        parameters = self.signature.parameters

        def declare(builder: Builder) -> Callable[[], object]:
            if self.fast_math:
                builder.fast_math()
            passed = zip(self.signature.passed, args, strict=True)
            given = {each.name: _declare(builder, each, arg, real) for each, arg in passed}
            given |= {each.name: values.get(each.name, each.default) for each in parameters if each.role == "const"}
            named = {each.name: given[each.name] for each in parameters if each.is_keyword_only}
            return functools.partial(runtime.callee(function), *(given[name] for name in self.signature.positional), **named)

        def outside() -> Snapshot:
            return Snapshot([(("#",), function), *(((name,), value) for name, value in values.items())])

        where = function.__code__.co_filename, function.__code__.co_firstlineno
        try:
            kernel = trace_kernel(Request(name_of(function), where, declare, outside, request.target, real, values.get("warps")))
        except UnfitError:
            self._keep(variants, compile)
            raise
        self._keep(variants, compile)
        variants.prints |= "print(" in str(kernel)
        out_kernel[0] = kernel._give_up()

    def _keep(self, variants: Variants, compile: haul.CompileOptions | None) -> None:
        """The function may have changed what it can reach, as by keeping a count, with no effect on the kernel."""
        with self._lock:
            self._jits.setdefault((self.environment().key, compile), (variants, self.environment()))

    def _refer(self, args: Pointer, _count: int) -> None:
        reference, given = self.tuning.reference, {}
        assert reference
        for at, parameter in enumerate(self.signature.passed):
            arg = args[at]
            number = {lib.HAUL_ARG_NONE: None, lib.HAUL_ARG_INT: arg.integer}.get(arg.kind, arg.real)
            given[parameter.name] = as_numpy(arg) if arg.kind == lib.HAUL_ARG_VIEW else number
        reference(*(given[name] for name in self.signature.asked_by(reference, "the reference", given)))

    def _measure(self, trial: Pointer, _program: Pointer, out_ms: Pointer) -> None:
        assert self.tuning.measure
        setting = self._values(decode(lib.haul_trial_get_info(trial).label))
        out_ms[0] = self.tuning.measure(setting, Program(fetch("haul_program *", lib.haul_trial_program, trial)))


class Jit(Launcher):
    """A `@haul.jit` function. Call it on arrays to run it as a kernel, or from another such function to have it inlined."""

    _is_inlined = True
    __wrapped__: FunctionType

    def __init__(self, function: FunctionType, tuning: _Tuning, *, fast_math: bool = False) -> None:
        super().__init__()
        functools.update_wrapper(self, function, updated=())
        self._family = _Family(function, tuning, fast_math=fast_math)
        self._chosen = self._family.chosen

    @property
    def _signature(self) -> Signature:
        return self._family.signature

    def _key_function(self) -> tuple[Callable[..., object], list[str]] | None:
        return self._family.key_function

    def _variants(self) -> Variants:
        return self._family.variants(self._options.compile)[0]

    def _spell(self, constants: Mapping[str, object]) -> tuple[Variants, dict[str, str], list[Environment]]:
        variants, environment = self._family.variants(self._options.compile)
        return variants, *self._family.constants.spell_all(constants, environment)

    def _appendix(self) -> bytes:
        from haul._appendix import Appendix, Meaning

        (variants, environment), known = self._family.variants(self._options.compile), self._family.constants.known
        used = {spelling: known[spelling] for variant in variants.all() for spelling in variant.constants.values()}
        meanings = {spelling: Meaning.of(each, self._signature) for spelling, each in used.items() if each.holds_in(environment)}
        return bytes(Appendix(self._signature, sorted(self._chosen), meanings))

    def _call_slowly(self, values: Sequence[object], named: Mapping[str, object] | None, spelling: bytes | None) -> object:
        if tracing.get():  # from code that is not rewritten, such as `map`
            return runtime.callee(self.__wrapped__)(*values, **named or {})
        return super()._call_slowly(values, named, spelling)

    def __repr__(self) -> str:
        return f"<haul.jit {self.__wrapped__.__qualname__}>"

    def __reduce__(self) -> str:
        """By its name, as a function is."""
        return self.__wrapped__.__qualname__


@overload
def jit(function: Callable[..., object], *, fast_math: bool = False) -> Jit: ...
@overload
def jit(*, fast_math: bool = False) -> Callable[[Callable[..., object]], Jit]: ...
def jit(
    function: Callable[..., object] | None = None, *, fast_math: bool = False
) -> Jit | Callable[[Callable[..., object]], Jit]:
    """Makes a Python function a kernel, which is compiled for the arrays that it is called on.

    Mark each array `In`, `Out` or `InOut`, and each value that the kernel is built for `Const`. Python's own `if`, `for` and
    `while` work on the kernel's values. docs/python-jit.md is the manual.

    `@haul.jit(fast_math=True)` is `Builder.fast_math` for this kernel. A function that is inlined follows its caller.
    """
    if function is None:
        return functools.partial(jit, fast_math=fast_math)
    if not isinstance(function, FunctionType):
        raise TypeError(f"haul.jit takes a Python function, not a {type(function).__name__}")
    rewritten_code(function)  # now, in case the file is edited before the first call
    return Jit(function, _Tuning(), fast_math=fast_math)


def space(**axes: Iterable[object]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, as a list of settings for `haul.tune`. The last axis varies fastest."""
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"the axis '{name}' needs a list of values, not {values!r}")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def tune(
    settings: Iterable[Mapping[str, object]],
    key: Callable[..., object] | None = None,
    *,
    reference: Callable[..., object] | None = None,
    atol: float = 0,
    rtol: float = 0,
    budget_ms: int = 0,
    isolate: bool = True,
    all_gpus: bool = False,
    measure: Callable[[dict[str, Any], Program], float] | None = None,
) -> Callable[[Jit], Jit]:
    """Has the first call of each key time the `settings`, which give values to `Const` parameters and to `warps`.

    `key` takes any of the kernel's arguments, by their names; by default it is every extent, rounded up to a power of two.
    Candidates must agree with the first, or with `reference`, which likewise takes NumPy copies and fills the outputs among them.
    `atol` and `rtol` replace the usual tolerances. With `isolate` off, a candidate that faults does so in this process.
    `measure(setting, program)` gives milliseconds in the tuner's place, and makes the CPU device tune too. With
    `budget_ms` the search learns which settings to try, and with `all_gpus` it uses every GPU of the call's model.
    """
    if isinstance(settings, Mapping | Jit):
        raise TypeError("haul.tune takes a list of settings, such as haul.space(...) gives")
    limits = {"budget_ms": budget_ms, "flags": flags("TUNE_", in_process=not isolate, all_gpus=all_gpus)}
    tuning = _Tuning([dict(each) for each in settings], key, reference, measure, {"absolute": atol, "relative": rtol}, limits)
    if not tuning.settings:
        raise ArgumentError("haul.tune needs at least one setting")

    def decorate(kernel: Jit) -> Jit:
        if not isinstance(kernel, Jit) or kernel._chosen:
            raise TypeError("@haul.tune goes directly above @haul.jit")
        tuned = Jit(kernel._family.function, tuning, fast_math=kernel._family.fast_math)
        tuned._options, signature = kernel._options, tuned._signature
        for name in sorted(tuned._chosen):
            parameter = signature.by_name.get(name)
            if parameter.role != "const" if parameter else name != "warps":
                raise ArgumentError(f"a setting has '{name}', which is no Const parameter of {signature.name}")
            if parameter and parameter.default is REQUIRED and any(name not in setting for setting in tuning.settings):
                raise ArgumentError(f"a setting lacks '{name}', which has no default")
        _ = tuned._family.key_function  # a mistake in it shows here
        return tuned

    return decorate
