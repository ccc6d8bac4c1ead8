"""GPU kernels with asynchronous copies, built and compiled at run time. docs/tutorial.md is the place to begin."""

import sys

from haul import _native

# A module is imported when one of its names is first used, since all of them take several times as long as a compile.
_NAMES = {
    "builder": "Builder build",
    "calling": "Launcher",
    "checks": "BankUsage Checks Finding Progress SampleWarning Site",
    "combining": "concat reduce scan",
    "compiling": "Cache CompileOptions Note Param compile_all",
    "convolving": "Windows",
    "devices": "Device DeviceInfo Event Stream list_devices",
    "dtypes": (
        "DType as_dtype bf16 bool_ f4e2m1x2 f8e4m3 f8e4m3fnuz f8e5m2 f8e5m2fnuz f8e8m0 f16 f32 f64 i4x2 i8 i16 "
        "i32 i64 u4x2 u8 u16 u32 u64"
    ),
    "errors": (
        "ArgumentError DeviceLostError DoesNotFitError DriverError Error FindingsError InternalError KernelError "
        "LimitError NoDeviceError OutOfMemoryError ParseError SlowPathError UnfitError UnsupportedError"
    ),
    "functions": (
        "acos acosh asin asinh atan atan2 atanh bit_reverse cbrt ceil ceil_div clamp clz copysign cos cosh ctz "
        "erf erfc exp exp2 exp10 expm1 fast_exp2 fast_tanh floor fma fmod frexp frexp_exponent frexp_fraction "
        "hypot is_finite is_inf is_nan is_normal ldexp log log1p log2 log10 maximum minimum mul_hi pack philox "
        "popcount pow random_bits random_uniform rint rsqrt select sigmoid sign_bit sin sinh sqrt tan tanh trunc "
        "trunc_div trunc_rem"
    ),
    "jitting": "Jit jit space tune",
    "language": "blocks current_builder current_target dot full iota next_power_of_2 range require",
    "launching": "Function Launch Run",
    "packs": "Pack open_pack",
    "parameters": "Const In InOut Out",
    "pictures": "Picture draw_layout draw_timeline",
    "programs": "Kernel Program parse",
    "targets": "Target find_target list_targets",
    "tuning": "Problem Station Trial Tuner Winner",
    "values": "Value Var",
    "variants": "SlowPathWarning Variant",
    "views": "Accumulator Place View",
    "windows": "Window",
}
_FRAMEWORKS = ("jax", "ray", "torch")
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}

__version__ = _native.decode(_native.lib.haul_version())
__all__ = sorted(_MODULE_OF)


def _module(name: str) -> object:
    __import__(f"haul.{name}")
    return sys.modules[f"haul.{name}"]


def __getattr__(name: str) -> object:
    if name in _MODULE_OF:
        return globals().setdefault(name, getattr(_module(_MODULE_OF[name]), name))
    if name in _NAMES or name in _FRAMEWORKS:
        return _module(name)
    raise AttributeError(f"module 'haul' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_FRAMEWORKS})
