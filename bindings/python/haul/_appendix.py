"""What a pack needs beyond C's part to be called as its Python function was. docs/saved.md gives the format."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from haul._constants import Constant, normal
from haul._contents import OpaqueError, digest_of
from haul._environment import Environment
from haul._native import lib
from haul.arrays import plain
from haul.dtypes import DType
from haul.errors import ArgumentError, UnsupportedError
from haul.parameters import REQUIRED, Parameter, Signature

_MARK = b"\x89HAPX\r\n\x1a"
_KINDS = {kind.__name__.lower(): kind for kind in (bool, int, float, str, DType)}

UNSTORED: Any = type("Unstored", (), {"__repr__": lambda _: "its default"})()  # stands for a constant's default


def _encoded(value: object) -> object:
    """Raises `OpaqueError` for what JSON would not give back."""
    if type(value) is tuple:
        return [_encoded(each) for each in value]
    if isinstance(value, DType):
        return {"dtype": str(value)}
    if type(value) not in (bool, int, float, str, type(None)):
        raise OpaqueError(type(value).__name__)
    return value


def _decoded(value: Any) -> object:  # noqa: ANN401
    if isinstance(value, dict):
        return DType(lib.haul_type_from_name(value["dtype"].encode()))
    return tuple(map(_decoded, value)) if isinstance(value, list) else value


def _write_parameter(parameter: Parameter) -> dict[str, object]:
    """A default that is an array, or an unmarked NumPy scalar with a type of its own, is lost, so each call must give one."""
    fields, kind, default = dict(vars(parameter)), parameter.kind, parameter.default
    fields["kind"] = getattr(kind, "__name__", "").lower()
    if isinstance(kind, DType):
        fields["kind"] = _encoded(kind)
    try:
        fields["default"] = _encoded(plain(default) if parameter.role == "scalar" else normal(default))
    except OpaqueError:
        del fields["default"]
        fields["has_default"] = parameter.role == "const" and default is not REQUIRED
    return fields


def _read_parameter(fields: dict[str, Any]) -> Parameter:
    has_default, kind = fields.pop("has_default", False), fields["kind"]
    default = _decoded(fields["default"]) if "default" in fields else UNSTORED if has_default else REQUIRED
    return Parameter(**fields | {"kind": _decoded(kind) if isinstance(kind, dict) else _KINDS.get(kind), "default": default})


@dataclass(frozen=True)
class Meaning:
    """Of one spelling. `words` are the attributes that its digest covers, and `default_of` names parameters."""

    digest: str | None
    words: list[str]
    default_of: list[str]

    @staticmethod
    def of(constant: Constant, signature: Signature) -> Meaning:
        words = sorted(filter(str.isidentifier, constant.environment.snapshot.words))
        having = (each for each in signature.parameters if each.role == "const" and each.default is not REQUIRED)
        return Meaning(constant.digest, words, [each.name for each in having if constant.is_value(each.default)])


@dataclass(frozen=True)
class Appendix:
    """`chosen` are the constants that a call may leave to the tuner. `meanings` goes by spelling."""

    signature: Signature
    chosen: list[str]
    meanings: dict[str, Meaning]

    def __bytes__(self) -> bytes:
        parameters = [_write_parameter(each) for each in self.signature.parameters]
        meanings = {spelling: asdict(meaning) for spelling, meaning in self.meanings.items()}
        text = json.dumps({"name": self.signature.name, "parameters": parameters, "chosen": self.chosen, "meanings": meanings})
        return _MARK + zlib.crc32(text.encode()).to_bytes(4, "little") + text.encode()

    @staticmethod
    def of_pack(pack: bytes) -> Appendix | None:
        """The C library has opened the pack."""
        if not (rest := pack[int.from_bytes(pack[12:20], "little") :]):
            return None
        if rest[8:12] != zlib.crc32(rest[12:]).to_bytes(4, "little") or not rest[12:]:
            raise ArgumentError("the pack is damaged: the checksum of its appendix is wrong")
        fields = json.loads(rest[12:])
        signature = Signature(fields["name"], [_read_parameter(each) for each in fields["parameters"]])
        return Appendix(signature, fields["chosen"], {name: Meaning(**each) for name, each in fields["meanings"].items()})

    def find(self, given: Mapping[str, object], offered: Iterable[dict[str, str]]) -> tuple[dict[str, str], list[Environment]]:
        """Those of the variants' constants that spell the given values, and what must hold for them to go on doing so."""
        seen: dict[tuple[str, frozenset[str]], tuple[Environment, str | None]] = {}
        reasons = []

        def means(name: str, spelling: str) -> bool:
            if not (meaning := self.meanings.get(spelling)) or given[name] is UNSTORED:
                return bool(meaning and name in meaning.default_of)
            if (key := (name, frozenset(meaning.words))) not in seen:
                value = normal(given[name])
                environment = Environment([value], key[1])
                try:
                    seen[key] = environment, digest_of(value, environment.snapshot)
                except OpaqueError as error:
                    seen[key] = environment, None
                    reasons.append(f". '{name}' is or holds a {error}, and a pack cannot tell one of those from another")
            return meaning.digest is not None and seen[key][1] == meaning.digest

        for constants in offered:
            if constants.keys() == given.keys() and all(means(*each) for each in constants.items()):
                return constants, [environment for environment, _ in seen.values()]
        listed = ", ".join(f"{name}={value!r}" for name, value in given.items())
        raise UnsupportedError(
            f"the pack of '{self.signature.name}' has no variant for the constants ({listed}){''.join(reasons[:1])}"
        )
