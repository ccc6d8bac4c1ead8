"""How a `@haul.jit` function says what each of its parameters is."""

from __future__ import annotations

import sys
import types
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from haul._frameworks import is_a
from haul._reach import CONTENTS, parts_of
from haul.dtypes import DType, find_dtype
from haul.values import Value
from haul.views import Access, View

if TYPE_CHECKING:
    from typing import Annotated

    Kind = TypeVar("Kind")
    Const: TypeAlias = Annotated[Kind, "haul.Const"]
else:

    class Const:
        """Marks a parameter that is known while the kernel is built, as in `BLOCK: Const[int]`. Each value gets a variant."""

        __class_getitem__ = classmethod(types.GenericAlias)


REQUIRED: Any = type("Required", (), {})  # in the place of a default, or of an annotation
_GATHERS = 0x04 | 0x08  # inspect.CO_VARARGS and CO_VARKEYWORDS


class In(View):
    """Marks an array that the kernel only reads. Inside the function it is a `View`."""


class Out(View):
    """Marks an array that the kernel only writes. Inside the function it is a `View`."""


class InOut(View):
    """Marks an array that the kernel reads and writes, or updates with atomics. Inside the function it is a `View`."""


_ACCESS: dict[object, Access] = {In: "read", Out: "write", InOut: "read_write"}


class Parameter:
    """One of role "any" is what its argument is. `kind` is the type of a scalar or a constant, where the annotation gives one."""

    def __init__(
        self,
        name: str,
        role: Literal["view", "scalar", "const", "any"],
        access: Access = "read",
        kind: object = None,
        default: object = REQUIRED,
        is_optional: bool = True,
        is_keyword_only: bool = False,
    ) -> None:
        self.name, self.role, self.access, self.kind, self.default = name, role, access, kind, default
        self.is_optional, self.is_keyword_only = is_optional, is_keyword_only

    @property
    def is_written(self) -> bool:
        return self.access != "read"


def _evaluate(annotation: Any, function: types.FunctionType) -> Any:  # noqa: ANN401
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    # Python keeps no name that only a postponed annotation mentions, so haul's own stand in for those.
    package = sys.modules["haul"]
    names = ChainMap({name: (parts_of(cell) or {})[CONTENTS] for name, cell in cells}, function.__globals__, {"haul": package})
    names.maps.append({name: getattr(package, name) for name in ("In", "Out", "InOut", "Const")})
    while isinstance(annotation, str) or is_a(annotation, "typing", "ForwardRef"):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        try:
            annotation = eval(text, function.__globals__, names)
        except NameError:
            if not text.partition("[")[0].endswith("Const"):
                raise
            annotation = Const
    return annotation


def _declared(function: types.FunctionType) -> Iterator[tuple[str, object, object, bool]]:
    """Each parameter's name, annotation and default, and whether it goes by name only. A plain function needs no `inspect`."""
    code = function.__code__
    if not vars(function) and not code.co_flags & _GATHERS:
        names, count = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], code.co_argcount
        defaults = dict(zip(names[:count][::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        for at, name in enumerate(names):
            yield name, function.__annotations__.get(name, REQUIRED), defaults.get(name, REQUIRED), at >= count
        return
    import inspect

    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise TypeError(f"{function.__name__} is called as a kernel, so it cannot have the parameter {each}")
        annotation, default = (REQUIRED if part is each.empty else part for part in (each.annotation, each.default))
        yield each.name, annotation, default, each.kind == each.KEYWORD_ONLY


def _of_typing(name: str) -> object:
    """A program that uses it has imported that module."""
    return getattr(sys.modules.get("typing"), name, REQUIRED)


def _read(function: types.FunctionType, name: str, written: object, default: object, is_keyword_only: bool) -> Parameter:
    annotation = _evaluate(written, function)
    is_union = isinstance(annotation, types.UnionType) or getattr(annotation, "__origin__", None) is _of_typing("Union")
    choices = [each for each in (annotation.__args__ if is_union else [annotation]) if each is not type(None)]
    is_optional = default is None or (is_union and type(None) in annotation.__args__)
    rest: dict[str, Any] = {"default": default, "is_keyword_only": is_keyword_only}
    first: Any = choices[0] if choices else None
    bare = first.__origin__ if hasattr(first, "__metadata__") else first  # of an Annotated
    if getattr(bare, "__origin__", bare) is Const:
        return Parameter(name, "const", kind=getattr(bare, "__args__", [None])[0], is_optional=is_optional, **rest)
    if len(choices) == 1 and isinstance(first, type) and first in _ACCESS:
        return Parameter(name, "view", _ACCESS[first], is_optional=is_optional, **rest)
    if len(choices) == 1 and (kind := first if any(first is each for each in (bool, int, float)) else find_dtype(first)):
        return Parameter(name, "scalar", kind=kind, is_optional=is_optional, **rest)
    if all(any(each is known for known in (REQUIRED, _of_typing("Any"), object, View, Value, int, float)) for each in choices):
        return Parameter(name, "any", **rest)
    raise TypeError(
        f"'{name}' of {function.__name__} is marked {annotation}. A kernel's parameter is In, Out or InOut for an "
        "array; int, float, bool or a dtype for a scalar; or Const for anything that is known while it is built"
    )


class Signature:
    """`passed` are the parameters whose arguments go to the C library, in its order."""

    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self.name, self.parameters = name, tuple(parameters)
        self.by_name = {each.name: each for each in parameters}
        self.passed = [each for each in parameters if each.role != "const"]
        self.positional = [each.name for each in parameters if not each.is_keyword_only]

    @staticmethod
    def of(function: types.FunctionType) -> Signature:
        return Signature(function.__name__, [_read(function, *each) for each in _declared(function)])

    def bind(self, values: Sequence[object], named: Mapping[str, object], chosen: Container[str] = ()) -> dict[str, Any]:
        """The arguments by name, with defaults. Those that are `chosen` for the caller may be missing."""
        bound = dict(zip(self.positional, values, strict=False))
        faults = [f"has no parameter '{name}'" for name in named if name not in self.by_name]
        faults += [f"got '{name}' twice" for name in named if name in bound]
        if len(values) > len(self.positional):
            faults.append(f"takes {len(self.positional)} arguments by position, and got {len(values)}")
        bound |= named
        for each in self.parameters:
            if each.name not in bound and each.name not in chosen:
                faults += [f"needs an argument for '{each.name}'"] if each.default is REQUIRED else []
                bound[each.name] = each.default
        if faults:
            is_option = any(
                name in named and name not in self.by_name for name in ("device", "warps", "stream", "grid", "checks")
            )
            advice = "; a call's own options go to with_options" if is_option else ""
            raise TypeError(f"{self.name}({', '.join(self.by_name)}) {faults[0]}{advice}")
        return bound

    def asked_by(self, function: Callable[..., object], role: str, known: Container[str]) -> list[str]:
        """The parameters that a function of the user's takes, which it picks by their names."""
        import inspect

        theirs = inspect.signature(function).parameters.values()
        names = [each.name for each in theirs if each.name in known or each.default is each.empty]
        for name in names:
            if name not in known:
                listed = ", ".join(each for each in self.by_name if each in known)
                raise TypeError(f"{role} of {self.name} takes '{name}', and may take only these, by their names: {listed}")
        return names


def scalar_type(parameter: Parameter) -> DType | None:
    return parameter.kind if isinstance(parameter.kind, DType) else None
