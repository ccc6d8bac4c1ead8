"""What the package takes from `typing`, which Python needs longer to import than haul needs to compile a kernel.

Type checkers see the real names. At run time nearly all of them stand only in annotations, which are never evaluated.

For the same reason, the modules that a first compile needs use no `dataclasses`, `inspect` or `re`, and import those that do
inside the functions that need them. tests/test_importing.py has the whole list.
"""

from types import GenericAlias

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "Concatenate",
    "Literal",
    "NoReturn",
    "ParamSpec",
    "TypeAlias",
    "TypeVar",
    "cast",
    "overload",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Concatenate, Literal, NoReturn, ParamSpec, TypeAlias, TypeVar, cast, overload
else:
    Any = Concatenate = NoReturn = TypeAlias = object

    class Literal:
        __class_getitem__ = classmethod(GenericAlias)

    def _variable(*_constraints: object, **_bound: object) -> object:
        return object

    ParamSpec = TypeVar = _variable

    def cast(_kind: object, value: object) -> object:
        return value

    def overload(function: object) -> object:
        return function
