from collections.abc import Callable
from typing import Any

class Caller:
    _plan: tuple[object, ...] | None
    _routes: dict[bytes, tuple[object, ...]]
    def __call__(self, /, *values: object, **named: object) -> Any: ...  # noqa: ANN401

def bind(jit_call: int, device_open: int, /) -> None: ...
def open_capsule(capsule: object, /) -> tuple[bytes | None, int]: ...
def know_tensors(types: tuple[type, ...], dtypes: dict[object, int], announce: Callable[[Any], None], /) -> None: ...
def xla_handler(backend: str, /) -> object: ...
def add_xla_call(
    id: int,
    jit: int,
    cpu: int,
    args: int,
    options: int,
    sources: bytes,
    operands: int,
    results: int,
    explain: Callable[[int], str],
    /,
) -> None: ...
