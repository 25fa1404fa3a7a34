"""The rest of a function, from one of its statements on, as plain Python.

    for v in xs:                    def rest(receiver, frame, total, v):
        a = f(v)                        for _ in (None,):
        total += a      <- here             total += a
    return total                        else:
                                            for v in frame.iterators[0]: a = f(v); total += a
                                        return total

It is made from the same desugared tree as the code that was staged, so its statements have the same
numbers and its variables the same names. It takes the live ones in the order of those names.
"""

from __future__ import annotations

import ast
from types import CodeType
from typing import Any

from vitrify.syntax import scopes
from vitrify.syntax.desugar import Desugarer
from vitrify.syntax.expression_hooks import ExpressionHooks
from vitrify.syntax.liveness import COMPOUND, Liveness, resumption_points
from vitrify.syntax.patterns import STAGING_BUILTINS_NAME
from vitrify.syntax.protocol import (
    FRAME,
    Scratch,
    at,
    constant,
    is_frame_call,
    load,
    method_call,
)
from vitrify.syntax.rewrite import flat_function, start_of
from vitrify.syntax.source import compile_definition, find_definition
from vitrify.syntax.trees import (
    copy_tree,
    deep_recursion,
    function_def,
    give_valid_ranges,
    replaced,
    signature,
)

Block = list[ast.stmt]
_RECEIVER = "__vitrify_receiver__"  # `super()` looks at the first argument.
_ONCE = "__vitrify_once__"


def rest_of(
    code: CodeType, module_globals: dict[str, Any], point: int, is_in_call: bool
) -> CodeType:
    """With `is_in_call`, that statement's call has begun, and `frame.finish_call()` ends it."""
    definition = find_definition(code, module_globals)
    function, _ = flat_function(code, definition)
    with deep_recursion():
        body = Desugarer(Scratch(), start_of(code)).block(function.body)
        function.body = body = [*body, at(body[-1] if body else function, ast.Return(None))]
        scope = scopes.analyse_scope(function)
        mangled = ExpressionHooks(definition.class_name, (), ()).mangled
        free = {name for name in scope.free if mangled(name) in code.co_freevars}
        target = list(resumption_points(body))[point]
        live = Liveness(body, frozenset()).before[target] & scope.locals - scope.captured
        names = sorted(live, key=mangled)
        unbind = [at(target, _deleting_if_unbound(name)) for name in names]
        declared: Block = [ast.Global(sorted(scope.globals_declared))] * bool(
            scope.globals_declared
        )
        shared = sorted(scope.captured | scope.nonlocals_declared & free)
        declared += [ast.Nonlocal(shared)] * bool(shared)
        rest = _Rest(target, is_in_call).of(body)
        assert rest is not None
        statements = [
            *declared,
            *unbind,
            *map(_Plain().visit, copy_tree(ast.Module(rest, [])).body),
        ]
        resumed = at(
            function, function_def("rest", signature(_RECEIVER, FRAME, *names), statements)
        )
        give_valid_ranges(resumed)
        cells = (*map(mangled, scope.captured), STAGING_BUILTINS_NAME)
        return compile_definition(resumed, definition, code, cells)


class _Rest:
    def __init__(self, target: ast.stmt, is_in_call: bool) -> None:
        self.target, self.is_in_call = target, is_in_call

    def of(self, block: Block, depth: int = 0) -> Block | None:
        """None if the target is not in this block. `depth` loops are open around it."""
        for index, node in enumerate(block):
            if (begun := self.within(node, depth)) is not None:
                return [*begun, *block[index + 1 :]]
        return None

    def within(self, node: ast.stmt, depth: int) -> Block | None:
        if node is self.target:
            finished = at(node, method_call(FRAME, "finish_call"))
            return [replaced(node, value=finished) if self.is_in_call else node]
        if not isinstance(node, COMPOUND):
            return None
        is_loop = isinstance(node, ast.For | ast.While)
        if (rest := self.of(node.body, depth + is_loop)) is None:
            return self.of(node.orelse, depth)
        if not is_loop:
            return rest if isinstance(node, ast.If) else [replaced(node, body=rest)]
        if isinstance(node, ast.For):
            node = replaced(node, iter=at(node, method_call(FRAME, "iterator", constant(depth))))
        once = ast.Name(_ONCE, ast.Store()), ast.Tuple([constant(None)], ast.Load())
        return [at(node, ast.For(*once, rest, [node]))]


class _Plain(ast.NodeTransformer):
    """Takes back what desugaring does only for staging's sake."""

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match node.value:
            case ast.Call(ast.Attribute(_, "operate"), [ast.Constant(str(name)), _, value]) if (
                is_frame_call(node.value)
            ):
                target: Any = node.targets[0]
                return at(node, ast.AugAssign(target, getattr(ast, name[1:])(), value))
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.type = node.type or at(node, ast.Attribute(load(FRAME), "anything", ast.Load()))
        return node

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return at(node, ast.Pass())

    def visit_Nonlocal(self, node: ast.stmt) -> ast.stmt:
        return at(node, ast.Pass())

    def visit_FunctionDef(self, node: ast.stmt) -> ast.stmt:
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.If) and not node.body:
            node.body = [at(node, ast.Pass())]
        return super().generic_visit(node)


def _deleting_if_unbound(name: str) -> ast.stmt:
    unbound = ast.Attribute(load(FRAME), "unbound", ast.Load())
    return ast.If(
        ast.Compare(load(name), [ast.Is()], [unbound]),
        [ast.Delete([ast.Name(name, ast.Del())])],
        [],
    )
