"""A function's syntax tree, from a file or from a notebook's cell, and compiling a tree back into that function's place."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_FLAGS = __future__.annotations.compiler_flag
_SCOPE = "__scope__"
_STARS = 0x0C  # the flags for *args and **kwargs
_PARTS: tuple[str, ...] = ("co_code", "co_exceptiontable", "co_names", "co_varnames", "co_cellvars", "co_freevars")
_PARTS += ("co_argcount", "co_posonlyargcount", "co_kwonlyargcount")


class Source:
    def __init__(self, tree: Definition, owner: str | None, imports: Iterable[list[str]]) -> None:
        self.tree = tree
        self.owner = owner  # the class that it stands in, which Python puts into private names
        self.imports = imports  # the names that Python may have seen imported, whose functions it calls in another way

    def compile(self, tree: Definition, like: CodeType, more_free: Sequence[str] = (), imports: Sequence[str] = ()) -> CodeType:
        """The code of `tree`, with the free variables of `like`. The underscore keeps the class from hiding the real one."""
        module = ast.parse(f"def {_SCOPE}({', '.join((*like.co_freevars, *more_free))}):\n    class _{self.owner or ''}: pass")
        scope = module.body[0]
        module.body[:0] = [ast.Import([ast.alias(name)]) for name in imports]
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
    of_file: list[str] = []

    def visit(node: ast.AST, owner: str | None, is_global: bool, of_statement: list[str]) -> None:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found[first].append(Source(node, owner, (of_file, of_statement)))
        elif is_global and isinstance(node, ast.Import | ast.ImportFrom):
            names = [each.asname or each.name for each in node.names if each.name != "*"]
            of_statement.extend(names)
            of_file.extend(names)
        is_global = is_global and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for child in ast.iter_child_nodes(node):
            visit(child, node.name if isinstance(node, ast.ClassDef) else owner, is_global, of_statement)

    try:
        for statement in ast.parse(text).body:  # a notebook compiles each alone
            visit(statement, None, True, [])
    except SyntaxError:  # a cell may have lines for the notebook itself
        lines = ("\n" if line.lstrip()[:1] in ("%", "!") else line for line in text.splitlines(keepends=True))
        return _definitions(bare) if (bare := "".join(lines)) != text else {}
    return found


def _is_same(made: object, running: object) -> bool:
    """Whether two code objects, or two of their constants, differ in nothing but their names and those of the scopes around."""
    if isinstance(made, CodeType) and isinstance(running, CodeType):
        return (
            all(getattr(made, part, None) == getattr(running, part, None) for part in _PARTS)
            and made.co_flags & _STARS == running.co_flags & _STARS
            and list(made.co_lines()) == list(running.co_lines())
            and _is_same(made.co_consts, running.co_consts)
        )
    if isinstance(made, tuple) and isinstance(running, tuple):
        return len(made) == len(running) and all(map(_is_same, made, running))
    if isinstance(made, frozenset) and isinstance(running, frozenset):
        return sorted(map(repr, made)) == sorted(map(repr, running))
    return repr(made) == repr(running) or (isinstance(made, str) and made.startswith(f"{_SCOPE}.<locals>."))


def _readings(source: Source, function: FunctionType, text: str) -> Iterator[tuple[Definition, list[str]]]:
    """What Python's compiler may have been given for it: a tree, and the names that were imported."""
    tree = copy.copy(source.tree)
    tree.lineno = function.__code__.co_firstlineno  # that of its first decorator
    for imports in source.imports:
        yield tree, imports
        if (pytests := function.__globals__.get("@pytest_ar")) and any(isinstance(node, ast.Assert) for node in ast.walk(tree)):
            module = ast.Module([copy.deepcopy(tree)], [])  # type: ignore[list-item]
            pytests.rewrite_asserts(module, text.encode(), None, getattr(function.__globals__.get("__loader__"), "config", None))
            rewritten = module.body[-1]
            assert isinstance(rewritten, ast.FunctionDef)
            yield rewritten, [*imports, "@py_builtins", "@pytest_ar"]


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
    for text in _texts(function):
        named = [each for each in _definitions(text).get(code.co_firstlineno, ()) if _name_of(each.tree) == code.co_name]
        for source in named:
            for tree, imports in _readings(source, function, text):
                with suppress(SyntaxError):
                    if _is_same(source.compile(tree, code, imports=imports), code):
                        return source
    return None


def _name_of(tree: Definition) -> str:
    return tree.name if isinstance(tree, ast.FunctionDef) else "<lambda>"
