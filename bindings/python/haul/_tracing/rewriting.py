"""Rewrites a function so that its control flow is calls of `runtime`, which can then see whether a kernel's value decides it.

    if a < n and x[a] > 0:          def __1__():
        a += 1                          nonlocal a
                                        a += 1
                                    __haul__.if_(__haul__.and_(..., lambda: ...), __1__, None)

Each body becomes a function over the same variables, so the runtime can run it twice, or not at all, and can read and write those
variables through their cells. Every node keeps its line. Generators and the bodies of classes are left as they are.
"""

from __future__ import annotations

import ast
import copy
import functools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar

from haul._tracing.sources import Definition, source_of

Located = TypeVar("Located", ast.expr, ast.stmt)

RUNTIME = "__haul__"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_SUSPENDS = 0x20 | 0x80 | 0x200  # inspect.CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those that are not inside another function or class, and are not a comprehension's own variables."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _assigned(nodes: Iterable[ast.AST]) -> list[str]:
    names: list[str | None] = []
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif not isinstance(node, ast.Name):
            names += [getattr(node, "name", None), getattr(node, "rest", None)]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _has(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _own_nodes(nodes))


def _parameters(arguments: ast.arguments) -> list[str]:
    every = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return [each.arg for each in every if each]


def _takes(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _at(place: ast.AST, node: Located) -> Located:
    """On the first line of `place` alone, since Python would blame the last line of some calls."""
    node.lineno = node.end_lineno = place.lineno  # type: ignore[attr-defined]
    node.col_offset = node.end_col_offset = place.col_offset  # type: ignore[attr-defined]
    return node


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _runtime(name: str) -> ast.expr:
    return ast.Attribute(_name(RUNTIME), name, ast.Load())


def _call(place: ast.AST, name: str, *arguments: ast.expr | str | bool | None) -> ast.expr:
    return _at(
        place, ast.Call(_runtime(name), [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments], [])
    )


def _do(place: ast.AST, name: str, *arguments: ast.expr | str | bool | None) -> ast.stmt:
    return _at(place, ast.Expr(_call(place, name, *arguments)))


def _later(value: ast.expr) -> ast.expr:
    return _at(value, ast.Lambda(_takes(), value))


def _tuple(items: Iterable[ast.expr]) -> ast.expr:
    return ast.Tuple(list(items), ast.Load())


class _Function:
    def __init__(self, first_parameter: str | None, outer: Iterable[str] = ()) -> None:
        self.first_parameter, self.globals = first_parameter, set(outer)


def _stand_in(name: str) -> ast.expr:
    return ast.Attribute(_runtime("patterns"), f"is_{name.lower()}", ast.Load())


class _PatternRewriter(ast.NodeTransformer):
    def visit_MatchSingleton(self, node: ast.MatchSingleton) -> ast.AST:
        return node if node.value is None else ast.copy_location(ast.MatchClass(_stand_in(str(node.value)), [], [], []), node)

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        if isinstance(node.cls, ast.Name) and node.cls.id in ("bool", "int", "float"):
            node.cls = _stand_in(node.cls.id)
        return self.generic_visit(node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._functions: list[_Function] = []
        self._made = 0

    def _fresh(self) -> str:
        self._made += 1
        return f"__{self._made}__"

    def _statements(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        results = (self.visit(each) for each in statements)
        return [each for result in results for each in (result if isinstance(result, list) else [result])]

    def _define(self, out: list[ast.stmt], place: ast.AST, body: Sequence[ast.stmt], *parameters: str) -> ast.expr | None:
        """Adds to `out` a function that runs `body` on the variables round it."""
        if not body:
            return None
        names, outer = [name for name in _assigned(body) if name not in parameters], self._functions[-1].globals
        declarations: list[ast.stmt] = [ast.Global(sorted(outer))] if outer else []
        declarations += [ast.Nonlocal(own)] if (own := [name for name in names if name not in outer]) else []
        definition = ast.parse(f"def {self._fresh()}(): pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.args, definition.body = _takes(*parameters), declarations + self._statements(body)
        out.append(_at(place, definition))
        return _name(definition.name)

    def _condition(self, test: ast.expr) -> ast.expr:
        """Only its truth counts, so the operands of `and` and `or` need not have one type."""
        if isinstance(test, ast.BoolOp):
            return self._fold(test, [self._condition(each) for each in test.values])
        return _call(test, "truth", self.visit(test))

    def _fold(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        return functools.reduce(lambda left, right: _call(node, name, left, _later(right)), values)

    # Definitions

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if _has(node.body, ast.Yield, ast.YieldFrom):
            return node
        own = list(_own_nodes(node.body))
        outer = {name for each in own if isinstance(each, ast.Global) for name in each.names}
        shared = {name for each in own if isinstance(each, ast.Nonlocal) for name in each.names}
        parameters = _parameters(node.args)
        local = [name for name in _assigned(node.body) if name not in (*outer, *shared, *parameters)]
        mentioned = (each.id for statement in node.body for each in ast.walk(statement) if isinstance(each, ast.Name))
        variables = _later(_at(node, _tuple(map(_name, dict.fromkeys((*parameters, *local, *mentioned))))))
        may_leave_early = _has((each for each in node.body if not isinstance(each, ast.Return)), ast.Return)

        out: list[ast.stmt] = [ast.Global(sorted(outer))] if outer else []
        out += [ast.Nonlocal(sorted(shared))] if shared else []
        out += [ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1) for name in local]
        self._functions.append(_Function(next(iter(parameters), None), outer))
        body = self._define(out, node, node.body)
        self._functions.pop()
        names = _tuple(map(ast.Constant, (*parameters, *local)))
        node.body = [*out, _at(node, ast.Return(_call(node, "function", variables, names, body, may_leave_early)))]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        if not _has([node.body], ast.NamedExpr, ast.Yield, ast.YieldFrom):
            self._functions.append(_Function(None))
            node.body = self.visit(node.body)
            self._functions.pop()
        return node

    def visit(self, node: ast.AST) -> Any:  # noqa: ANN401
        if isinstance(node, ast.pattern):
            return _PatternRewriter().visit(node)
        if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef):
            return node
        if isinstance(node, ast.Global | ast.Nonlocal):  # they have gone to the top of the function
            return _at(node, ast.Pass())
        return super().visit(node)

    # Statements

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        arms = self._define(out, node, node.body), self._define(out, node, node.orelse)
        return [*out, _do(node, "if_", self._condition(node.test), *arms)]

    def _loop(self, node: ast.For | ast.While, name: str, head: ast.expr, body: list[ast.stmt], *item: str) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        names = _tuple(map(ast.Constant, _assigned(body)))
        has_jumps = _has(node.body + node.orelse, ast.Break, ast.Continue, ast.Return)
        bodies = self._define(out, node, body, *item), self._define(out, node, node.orelse)
        return [*out, _do(node, name, head, *bodies, names, has_jumps)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        item = self._fresh()
        return self._loop(
            node, "for_", self.visit(node.iter), [_at(node, ast.Assign([node.target], _name(item))), *node.body], item
        )

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        return self._loop(node, "while_", ast.Constant(None) if is_endless else _later(self._condition(node.test)), node.body)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        """A call whose result is dropped may give different things on different paths."""
        was_call, node.value = isinstance(node.value, ast.Call), self.visit(node.value)
        if was_call and isinstance(node.value, ast.Call) and isinstance(node.value.args[0], ast.Call):
            node.value = node.value.args[0]
        return node

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return _do(node, "break_")

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return _do(node, "continue_")

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return _do(node, "return_", node.value and self.visit(node.value))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        text = f"assert {ast.unparse(node.test)}"
        return _do(node, "assert_", self._condition(node.test), node.msg and _later(self.visit(node.msg)), text)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.generic_visit(_at(node, ast.Assign([node.target], node.value))) if node.value else _at(node, ast.Pass())

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        """A jump is an exception here, which the context manager must not see."""
        out: list[ast.stmt] = []
        jump, body = self._fresh(), self._define(out, node, node.body)
        node.items = [self.visit(each) for each in node.items]
        node.body = [_at(node, ast.Assign([ast.Name(jump, ast.Store())], _call(node, "hold_jump", body)))]
        none = _at(node, ast.Assign([ast.Name(jump, ast.Store())], ast.Constant(None)))
        return [*out, none, node, _do(node, "resume_jump", _name(jump))]

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        if node.handlers:
            node.handlers.insert(0, ast.ExceptHandler(_runtime("Signal"), None, [ast.Raise()]))
        return _at(node, ast.With([ast.withitem(_call(node, "fence"))], [node])) if node.finalbody else node

    # Expressions

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._fold(node, [self.visit(each) for each in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return _call(node, "not_", self._condition(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return _call(node, "choose", self._condition(node.test), _later(self.visit(node.body)), _later(self.visit(node.orelse)))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        pairs = zip(node.ops, node.comparators, strict=True)
        rest = [each for op, right in pairs for each in (ast.Constant(type(op).__name__), _later(self.visit(right)))]
        return _call(node, "compare", self.visit(node.left), *rest)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        """It may end up inside a lambda, where `:=` would make a variable of the lambda's own."""
        return _call(node, "assign", _later(_at(node, _name(node.target.id))), self.visit(node.value))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        first = self._functions[-1].first_parameter
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and first:
            node.args = [_name("__class__"), _name(first)]
            return node
        self.generic_visit(node)
        node.func = _call(node, "callee", node.func)
        return _call(node, "read", node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _call(node, "read", node) if isinstance(node.ctx, ast.Load) and hasattr(node, "lineno") else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return _call(node, "read", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        return _call(node, "read", node) if isinstance(node.ctx, ast.Load) else node


def _renamed(code: CodeType, name: str) -> CodeType:
    """So that a traceback shows the user's function, and not its pieces."""
    name = name if code.co_name[:2] == "__" and (code.co_name[2].isdigit() or code.co_name == "__defined__") else code.co_name
    return code.replace(
        co_name=name, co_consts=tuple(_renamed(c, name) if isinstance(c, CodeType) else c for c in code.co_consts)
    )


_rewritten: dict[int, CodeType | None] = {}


def rewritten_code(function: FunctionType) -> CodeType | None:
    """None if it has to run as it is."""
    code = function.__code__
    if id(code) not in _rewritten:
        source = None if code.co_flags & _SUSPENDS or RUNTIME in code.co_freevars else source_of(function)
        result = None
        if source:
            tree: Definition = _Rewriter().visit(copy.deepcopy(source.tree))
            result = _renamed(source.compile(tree, code, [RUNTIME]), code.co_name)
        _rewritten[id(code)] = result
        weakref.finalize(code, _rewritten.pop, id(code), None)
    return _rewritten[id(code)]


def rewrite(function: FunctionType, runtime: object) -> FunctionType:
    """It shares the function's globals and closed-over variables."""
    code = rewritten_code(function)
    if code is None:
        return function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)) | {RUNTIME: CellType(runtime)}
    closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__, result.__qualname__ = function.__kwdefaults__, function.__qualname__
    return result
