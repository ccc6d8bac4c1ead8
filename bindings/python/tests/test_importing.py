"""The package imports its modules on first use."""

import ast
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import haul

FOLDER = Path(haul.__file__).resolve().parent


SLOW = {"typing", "dataclasses", "inspect", "re", "pathlib", "linecache", "tokenize", "ctypes", "hashlib", "json", "random"}
SLOW |= {"urllib", "threading", "warnings", "importlib", "mmap", "zlib", "haul.devices", "haul.checks", "haul._assignments"}
PRELUDE = """import sys
before = set(sys.modules)
import haul
from haul import Const, In, Out, exp
class Array:
    __cuda_array_interface__ = {"shape": (512,), "typestr": "<f4", "data": (1 << 20, False), "version": 3}
"""


def said_by(script, file=None):
    if file:
        file.write_bytes(script.encode("latin-1"))
    command = [sys.executable, file] if file else [sys.executable, "-c", script]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_a_first_compile_needs_no_slow_module():
    script = """import sys
before = set(sys.modules)
import haul
program = haul.parse("haul 1; kernel k(y: write f32[?]) { grid(1); y[0] = 1.0 }").compile("sm_90")
assert b".entry" in program.binary()
print(*set(sys.modules) - before)
assert (program.target.name, program.params[0].dtype) == ("sm_90", haul.f32)"""
    imported = set(said_by(script).split())
    assert "haul.programs" in imported
    assert imported.isdisjoint({*SLOW, "haul.jitting"})


def test_nor_does_that_of_a_function(tmp_path):
    script = """
def soften(tile):
    return exp(tile)
@haul.jit
def k(x: In, y: Out, bias: In | None = None, *, BLOCK: Const[int] = 128, dtype: Const = haul.f16):
    sums = haul.full(BLOCK, 0.0)
    for at in range(0, x.shape[0], BLOCK):
        if at > 7:
            sums += soften(x[at : at + BLOCK].read().to(dtype))
    y[0:BLOCK] = sums
assert b".entry" in k.variant(Array(), Array(), target="sm_90").binary()
print(*set(sys.modules) - before)"""
    imported = set(said_by(PRELUDE + script, tmp_path / "first.py").split())
    assert "haul._tracing.loops" in imported
    assert imported & SLOW <= {"typing", "re", "warnings"}  # the first imports the others


@pytest.mark.parametrize("opening", ["", "# coding: latin-1\n# \xe9\n"])
def test_a_first_function_keeps_the_source_of_its_file_in_any_encoding(tmp_path, opening):
    script = """
def count(x):
    return 123 if x.shape[0] > 5 else 456
@haul.jit
def k(x: In, y: Out):
    y[0] = count(x)
open(__file__, "w").close()
print(k.variant(Array(), Array(), target="sm_90").text("lowered"))"""
    lowered = said_by(opening + PRELUDE + script, tmp_path / "first.py")
    assert "123" in lowered and "456" in lowered


def test_any_module_may_be_the_first():
    script = """import sys, haul
for name in [*haul._NAMES, *haul._FRAMEWORKS]:
    for module in [each for each in sys.modules if each.startswith("haul.") and each not in first]:
        del sys.modules[module]
        vars(haul).pop(module.split(".")[1], None)
    print(getattr(haul, name).__name__)"""
    names = said_by(f"first = {('haul._native', 'haul._declarations', 'haul._call')}\n{script}").split()
    assert {"haul.jitting", "haul.values", "haul.torch"} < set(names)


def test_type_checkers_see_the_same_names():
    stub = ast.parse((FOLDER / "__init__.pyi").read_text()).body
    modules = {name.name: line.module for line in stub if isinstance(line, ast.ImportFrom) for name in line.names}
    wanted = {name: f"haul.{module}" for name, module in haul._MODULE_OF.items()} | dict.fromkeys(haul._FRAMEWORKS, "haul")
    assert modules == wanted
    assert sorted(ast.literal_eval(stub[-1].value)) == haul.__all__
    assert set(wanted) < set(dir(haul))


def test_every_public_annotation_can_be_evaluated():
    things = [getattr(module, name) for module in (haul, haul.jax, haul.ray, haul.torch) for name in module.__all__]
    members = [member for kind in filter(inspect.isclass, things) for _, member in inspect.getmembers(kind)]
    for thing in (*things, *members):
        thing = getattr(thing, "fget", None) or getattr(thing, "func", thing)
        if inspect.isclass(thing) or inspect.isfunction(thing) or inspect.ismethod(thing):
            typing.get_type_hints(thing)
    assert typing.get_type_hints(haul.Builder.view)["access"] == typing.Literal["read", "write", "read_write"]
    assert typing.get_type_hints(haul.Kernel.compile)["options"] == haul.CompileOptions | None


def test_a_dtype_matches_by_position():
    match haul.f32:
        case haul.DType(code):
            assert code == haul.f32.code
        case _:
            pytest.fail("it did not match")


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'haul' has no attribute 'sofmax'"):
        _ = haul.sofmax
