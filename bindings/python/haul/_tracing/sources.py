"""A function's syntax tree, from a file or from a notebook's cell, and compiling a tree back into that function's place."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType

from haul._typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_FLAGS = __future__.annotations.compiler_flag
_TELLING = frozenset((*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare))


class Source:
    def __init__(self, tree: Definition, owner: str | None) -> None:
        self.tree = tree
        self.owner = owner  # the class that it stands in, which Python puts into private names

    def compile(self, tree: Definition, like: CodeType, more_free: Sequence[str] = ()) -> CodeType:
        """The code of `tree`, with the free variables of `like`."""
        module = ast.parse(f"def scope({', '.join((*like.co_freevars, *more_free))}):\n    class {self.owner or '_'}: pass")
        scope = module.body[0]
        assert isinstance(scope, ast.FunctionDef) and isinstance(scope.body[0], ast.ClassDef)
        tree = copy.copy(tree)
        bare = [ast.arg(each.arg) for each in (*tree.args.posonlyargs, *tree.args.args)]
        stars = [each and ast.arg(each.arg) for each in (tree.args.vararg, tree.args.kwarg)]
        named = [ast.arg(each.arg) for each in tree.args.kwonlyargs]
        only = len(tree.args.posonlyargs)
        tree.args = ast.arguments(bare[:only], bare[only:], stars[0], named, [None] * len(named), stars[1], [])
        if isinstance(tree, ast.FunctionDef):
            tree.name, tree.decorator_list, tree.returns = "__defined__", [], None
            vars(tree).update(type_params=[])
        (scope.body[0] if self.owner else scope).body = [tree if isinstance(tree, ast.FunctionDef) else ast.Expr(tree)]
        code: CodeType = compile(
            ast.fix_missing_locations(module), like.co_filename, "exec", like.co_flags & _FLAGS, dont_inherit=True
        )
        for _ in range(3 if self.owner else 2):
            code = next(each for each in reversed(code.co_consts) if isinstance(each, CodeType))
        return code


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[int, list[Source]]:
    """By their first lines."""
    found = defaultdict(list)

    def visit(node: ast.AST, owner: str | None) -> None:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            found[min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))].append(Source(node, owner))
        for child in ast.iter_child_nodes(node):
            visit(child, node.name if isinstance(node, ast.ClassDef) else owner)

    try:
        visit(ast.parse(text), None)
    except SyntaxError:  # a cell may have lines for the notebook itself
        lines = ("\n" if line.lstrip()[:1] in ("%", "!") else line for line in text.splitlines(keepends=True))
        return _definitions(bare) if (bare := "".join(lines)) != text else {}
    return found


def _gist(code: CodeType) -> Iterator[object]:
    """What is the same wherever the text is compiled. Whether a name was imported, for one, changes the instructions."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _gist(step.argval)
        elif step.opcode in _TELLING and not (isinstance(step.argval, str) and "<locals>" in step.argval):
            yield sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval)
        elif step.opname.startswith(("BINARY", "INPLACE", "UNARY", "LOAD_SMALL_INT", "CONTAINS_OP", "IS_OP")):
            yield step.opname, step.arg


_files: dict[str, str] = {}


def _texts(function: FunctionType) -> Iterator[str]:
    """What its file may have held. `linecache` is slow to import, and until something has done that, only the disk has text."""
    path = function.__code__.co_filename
    if path not in _files and "linecache" not in sys.modules:
        with suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
            _files[path] = file.read()
    if text := _files.get(path):
        yield text
        _files.pop(path, None)
    import linecache

    for _ in range(2):
        yield "".join(linecache.getlines(path, function.__globals__))
        linecache.checkcache(path)


def source_of(function: FunctionType) -> Source | None:
    """None if Python has kept no text, or if the text is no longer that of the function."""
    code = function.__code__
    has_pytests_asserts = "@py_builtins" in function.__globals__
    for text in _texts(function):
        named = [each for each in _definitions(text).get(code.co_firstlineno, ()) if _name_of(each.tree) == code.co_name]
        for source in named:
            if has_pytests_asserts and any(isinstance(node, ast.Assert) for node in ast.walk(source.tree)):
                return source
            try:
                if list(_gist(source.compile(source.tree, code))) == list(_gist(code)):
                    return source
            except SyntaxError:
                continue
    return None


def _name_of(tree: Definition) -> str:
    return tree.name if isinstance(tree, ast.FunctionDef) else "<lambda>"
