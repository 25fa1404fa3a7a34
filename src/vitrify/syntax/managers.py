"""Turns the flat generator of a `contextlib.contextmanager` into a function with no `yield`.

    def timed():                def timed():
        start = now()               def leave(failed, error):
        try:                            try:
            yield start                     if failed: raise error
        finally:                        finally:
            report(start)                   report(start)
                                    start = now()
                                    return start, leave

Staging leaves a `with` block once for an error and once for none, and a generator cannot be resumed
twice. `leave` can be called twice.
"""

from __future__ import annotations

import ast

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax import scopes
from vitrify.syntax.protocol import FRAME, Scratch, assign, at, constant, load, method_call
from vitrify.syntax.trees import function_def, located, signature

Block = list[ast.stmt]


class CannotSplit(Exception):
    """The generator does not reach exactly one `yield`, by way of `try` and `with` alone."""


@lazy_dataclass
class _Halves:
    before: Block
    protected: Block  # runs before the `yield`, but inside the same `try` or `with`
    value: ast.expr
    after: Block


class Splitter:
    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self.leave, self.failed, self.error = map(scratch.name, ("leave", "failed", "error"))

    def function(self, node: ast.FunctionDef) -> None:
        own = list(scopes.own_nodes(node.body))
        yields = [child for child in own if isinstance(child, ast.Yield | ast.YieldFrom)]
        if len(yields) != 1:
            raise CannotSplit
        halves = self.block(node.body)
        if _contains([*halves.before, *halves.protected], ast.Return):
            raise CannotSplit
        scope = scopes.analyse_scope(node)
        bound = {
            n for child in scopes.own_nodes(halves.after) for n in scopes.names_bound_by(child)
        }
        shared = sorted(bound - scope.globals_declared)
        declarations: Block = [ast.Nonlocal(shared)] if shared else []
        if scope.globals_declared:
            declarations.append(ast.Global(sorted(scope.globals_declared)))
        arguments = signature(self.failed, self.error)
        result = self.scratch.name("result")
        node.body = [
            function_def(self.leave, arguments, [*declarations, *halves.after]),
            *halves.before,
            *self.leaving_on_error(halves.protected),
            assign(result, ast.Tuple([halves.value, load(self.leave)], ast.Load())),
            ast.Return(load(result)),
            *(assign(name, constant(None)) for name in shared),  # These only make them locals.
        ]
        for statement in node.body:
            located(statement, yields[0])

    def leaving_on_error(self, statements: Block) -> Block:
        if not statements:
            return []
        error, complaint = self.scratch.name("error"), self.scratch.name("complaint")
        handler: Block = [
            ast.Expr(ast.Call(load(self.leave), [constant(True), load(error)], [])),
            assign(
                complaint, ast.Call(load("RuntimeError"), [constant("generator didn't yield")], [])
            ),
            ast.Raise(load(complaint), None),
        ]
        return [ast.Try(statements, [ast.ExceptHandler(None, error, handler)], [], [])]

    def block(self, statements: Block) -> _Halves:
        index = next((i for i, s in enumerate(statements) if _contains([s], ast.Yield)), None)
        if index is None:
            raise CannotSplit
        halves = self.statement(statements[index])
        halves.before[:0] = statements[:index]
        halves.after += statements[index + 1 :]
        return halves

    def statement(self, node: ast.stmt) -> _Halves:
        match node:
            case ast.Expr(ast.Yield(value)):
                resume = ast.If(load(self.failed), [ast.Raise(load(self.error), None)], [])
                return _Halves([], [], value or constant(None), [located(resume, node)])
            case ast.Try():
                halves = self.inside(node.body)
                node.body, halves.after = halves.after, [node]
                return halves
            case ast.With([item]):
                halves, manager = self.inside(node.body), self.scratch.name("manager")
                entered = method_call(FRAME, "enter", load(manager))
                target = item.optional_vars
                halves.before = [
                    at(node, assign(manager, item.context_expr)),
                    at(node, ast.Assign([target], entered) if target else ast.Expr(entered)),
                ]
                node.items = [ast.withitem(method_call(FRAME, "entered", load(manager)))]
                node.body, halves.after = halves.after, [node]
                return halves
        raise CannotSplit

    def inside(self, body: Block) -> _Halves:
        """Only the innermost block may do anything first, since `leave` resumes in that one."""
        is_innermost = any(isinstance(getattr(s, "value", None), ast.Yield) for s in body)
        halves = self.block(body)
        if halves.before and not is_innermost:
            raise CannotSplit
        return _Halves([], halves.before + halves.protected, halves.value, halves.after)


def _contains(statements: Block, kind: type) -> bool:
    return any(isinstance(node, kind) for node in scopes.own_nodes(statements))
