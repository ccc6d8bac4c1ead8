"""The package imports its modules on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import haul

FOLDER = Path(haul.__file__).resolve().parent


def said_by(script):
    return subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout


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
    assert imported.isdisjoint({"typing", "dataclasses", "inspect", "re", "pathlib", "haul.jitting"})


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


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'haul' has no attribute 'sofmax'"):
        _ = haul.sofmax
