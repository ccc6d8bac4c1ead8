"""The text that is traced is that of the code that runs."""

import ast
import importlib
import linecache
import sys

import numpy as np
import pytest

import haul
from haul._tracing.sources import source_of

KERNEL = """import haul
@haul.jit
def k(x: haul.In, y: haul.Out):
    y[0] = 111.0 if x[0] > 0 {} x[1] > 0 else 222.0
"""
EDITS = [
    ("return a and b", "return a or b"),
    ("return 1 if a else 2", "return 1 if not a else 2"),
    ("return 1 if a is None else 2", "return 1 if a is not None else 2"),
    ("for c in a:\n  if c: break\n  b()", "for c in a:\n  if c: continue\n  b()"),
    ("if a:\n  b()\n  a()\n b()", "if a:\n  b()\n a()\n b()"),
    ("if a: b()", "while a: b()"),
    ("return a, b", "return [a, b]"),
    ("return a[b:]", "return a[:b]"),
    ("return a(b)", "return a(*b)"),
    ("return a(a(b), b)", "return a(a(b, b))"),
    ("return a, 0.0", "return a, -0.0"),
    ("return a, 1", "return a, True"),
    ("return '<locals>1'", "return '<locals>2'"),
    ("return lambda c, d: c", "return lambda d, c: c"),
    ("return lambda: a and b", "return lambda: a or b"),
    ("return a", "\n return a"),
]


def run(kernel):
    y = np.zeros(1, np.float32)
    kernel.with_options(device="cpu")(np.array([1, -1], np.float32), y)
    return y[0]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the module, and imports or reloads it. Its name has pytest rewrite its asserts."""

    def load(text):
        (tmp_path / "test_edited.py").write_text(text)
        return importlib.reload(sys.modules["test_edited"]) if "test_edited" in sys.modules else __import__("test_edited")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    del sys.modules["test_edited"]


def test_a_reloaded_kernel_runs_its_new_text(load):
    assert [run(load(KERNEL.format(word)).k) for word in ("and", "or")] == [222, 111]


def test_a_change_of_stars_is_noticed(load):
    old = load("def f(*a):\n return a\n").f
    assert source_of(load("def f(**a):\n return a\n").f).tree.args.kwarg
    assert source_of(old) is None


@pytest.mark.parametrize("opening", ["", "assert a\n "])
@pytest.mark.parametrize("bodies", [*EDITS, ("assert a and b", "assert a or b")])
def test_no_edit_goes_unnoticed(load, opening, bodies):
    functions = []
    for body in bodies:
        text = f"import os\ndef f(a, b):\n {opening}{body}\n" + "#" * len(functions) * 99  # linecache goes by size and time
        functions.append(load(text).f)
        assert ast.dump(source_of(functions[-1]).tree, include_attributes=True) == ast.dump(
            ast.parse(text).body[1], include_attributes=True
        )
    assert source_of(functions[0]) is None


@pytest.mark.parametrize("is_cell", [False, True])
def test_a_function_that_calls_into_a_module_keeps_its_source(monkeypatch, is_cell):
    text, scope = "import math\nfrom os import *\ndef f(a):\n    return math.floor(path.join(a))\n", {}
    monkeypatch.setitem(linecache.cache, "<cell>", (len(text), None, text.splitlines(keepends=True), "<cell>"))
    body = ast.parse(text).body
    for statements in [[each] for each in body] if is_cell else [body]:
        exec(compile(ast.Module(statements, []), "<cell>", "exec"), scope)
    assert source_of(scope["f"]).tree.name == "f"


class Chooser:
    __HIGH = 111.0

    def choose(self, value):
        return Chooser.__HIGH if value > 0 else 222.0


def test_a_method_may_name_its_class():
    @haul.jit
    def k(x: haul.In, y: haul.Out):
        y[0] = Chooser().choose(x[0])

    assert run(k) == 111
