"""Reduces the statements of a flat function to the few that staging hooks.

Afterwards there is no `with`, `yield from`, augmented or annotated assignment. Each `while` is
`while True`. Each `try` has one handler, which catches everything, and its `finalbody` runs after
a jump too, but not on an error.

    try:                        try:
        BODY                        BODY
    except KeyError as e:       except as error:
        HANDLER                     if frame.matches(error, KeyError):
                                        e = error; HANDLER
                                    else:
                                        raise error

A `yield` is answered with whether its consumer has stopped, and then the generator returns.
"""

from __future__ import annotations

import ast
from typing import NoReturn

from vitrify.errors import StagingError
from vitrify.location import Location
from vitrify.syntax.protocol import (
    FRAME,
    Scratch,
    assign,
    at,
    constant,
    is_frame_call,
    load,
    method_call,
)
from vitrify.syntax.trees import copy_tree

Block = list[ast.stmt]


class Desugarer:
    def __init__(self, scratch: Scratch, function: Location) -> None:
        self.scratch, self.function = scratch, function
        self.handled: list[str] = []
        self.try_depth = 0

    def refuse(self, node: ast.stmt, construct: str) -> NoReturn:
        raise StagingError(
            f"{construct} cannot be compiled.",
            "Move it into a function marked with @vitrify.not_to_static.",
            Location(self.function.file, node.lineno, self.function.function),
        )

    def block(self, statements: Block) -> Block:
        return [
            new if hasattr(new, "lineno") else at(old, new)
            for old in statements
            for new in self.statement(old)
        ]

    def statement(self, node: ast.stmt) -> Block:
        match node:
            case ast.While():
                return self.while_statement(node)
            case ast.If() | ast.For():
                node.body, node.orelse = self.block(node.body), self.block(node.orelse)
            case ast.Try():
                return self.try_statement(node)
            case ast.With([item], body):
                return self.with_statement(node, item, body)
            case ast.Raise(None) if self.handled:
                node.exc = load(self.handled[-1])
            case ast.AnnAssign(target, _, value):
                return self.statement(at(node, ast.Assign([target], value))) if value else []
            case ast.AugAssign():
                return self.augmented(node)
            case ast.Expr(ast.Yield(value)):
                return self.yield_statement(node, value or constant(None))
            case ast.Expr(ast.YieldFrom(source)):
                name = self.scratch.name("item")
                body = self.yield_statement(node, load(name))
                return [ast.For(ast.Name(name, ast.Store()), source, body, [])]
            case ast.Assign(_, ast.Yield() | ast.YieldFrom()):
                self.refuse(node, "A generator that is sent values")
            case ast.TryStar():
                self.refuse(node, "`except*`")
        return [node]

    def while_statement(self, node: ast.While) -> Block:
        body = self.block(node.body)
        if isinstance(node.test, ast.Constant) and node.test.value:
            return [ast.While(constant(True), body, [])]
        ended = self.scratch.name("ended")
        leave: Block = [at(node, assign(ended, constant(True))), at(node, ast.Break())]
        test = at(node, ast.If(node.test, [], leave))
        loop = ast.While(constant(True), [test, *body], [])
        otherwise = ast.If(load(ended), self.block(node.orelse), [])
        return [assign(ended, constant(False)), loop, otherwise] if node.orelse else [loop]

    def augmented(self, node: ast.AugAssign) -> Block:
        current = copy_tree(node.target)
        current.ctx = ast.Load()
        operator = constant("i" + type(node.op).__name__)
        return [
            ast.Assign([node.target], method_call(FRAME, "operate", operator, current, node.value))
        ]

    def yield_statement(self, node: ast.stmt, value: ast.expr) -> Block:
        if self.try_depth:
            self.refuse(node, "A `yield` inside `try` or `with`")
        stop = self.scratch.name("stop")
        leave = ast.If(load(stop), [at(node, ast.Return(None))], [])
        return [at(node, assign(stop, ast.Yield(value))), at(node, leave)]

    def guarded(self, statements: Block) -> Block:
        self.try_depth += 1
        block = self.block(statements)
        self.try_depth -= 1
        return block

    def handling(self, error: str, statements: Block) -> Block:
        self.handled.append(error)
        block = self.guarded(statements)
        self.handled.pop()
        return block

    def catch_all(
        self, node: ast.stmt, body: Block, error: str, handler: Block, unless_raised: Block
    ) -> Block:
        """`try`, with statements that run however the body is left, except by an exception."""
        before: Block = []
        if unless_raised:
            clean = self.scratch.name("clean")
            before = [assign(clean, constant(True))]
            handler = [at(node, assign(clean, constant(False))), *handler]
            unless_raised = [at(node, ast.If(load(clean), unless_raised, []))]
        catch = at(node, ast.ExceptHandler(None, error, handler))
        return [at(node, new) for new in [*before, ast.Try(body, [catch], [], unless_raised)]]

    def try_statement(self, node: ast.Try) -> Block:
        body = self.guarded(node.body)
        if node.handlers:
            body = self.with_handlers(node, body)
        if not node.finalbody:
            return body
        error = self.scratch.name("error")
        on_error = self.handling(error, [copy_tree(statement) for statement in node.finalbody])
        on_error.append(at(node, ast.Raise(load(error), None)))
        return self.catch_all(node, body, error, on_error, self.guarded(node.finalbody))

    def with_handlers(self, node: ast.Try, body: Block) -> Block:
        error = self.scratch.name("error")
        rest: Block = [at(node, ast.Raise(load(error), None))]
        for handler in reversed(node.handlers):
            block = self.handling(error, handler.body)
            if handler.name:
                block = self.with_name(handler, handler.name, error, block)
            if handler.type is not None:
                matched = self.scratch.name("matched")
                test = assign(matched, method_call(FRAME, "matches", load(error), handler.type))
                block = [at(handler, test), at(handler, ast.If(load(matched), block, rest))]
            rest = block
        if not node.orelse:
            return self.catch_all(node, body, error, rest, [])
        clean = self.scratch.name("clean")
        rest = [at(node, assign(clean, constant(False))), *rest]
        return [
            at(node, assign(clean, constant(True))),
            *self.catch_all(node, body, error, rest, []),
            at(node, ast.If(load(clean), self.guarded(node.orelse), [])),
        ]

    def with_name(self, node: ast.ExceptHandler, name: str, error: str, body: Block) -> Block:
        """`except ... as name` unbinds the name, also when a jump leaves the handler."""

        def unbinding() -> Block:
            delete = ast.Delete([ast.Name(name, ast.Del())])
            return [at(node, assign(name, constant(None))), at(node, delete)]

        def before_jumps(block: Block) -> Block:
            result: Block = []
            for statement in block:
                if isinstance(statement, ast.Break | ast.Continue):
                    result += unbinding()
                elif isinstance(statement, ast.If):
                    statement.body = before_jumps(statement.body)
                    statement.orelse = before_jumps(statement.orelse)
                result.append(statement)
            return result

        return [at(node, assign(name, load(error))), *before_jumps(body), *unbinding()]

    def with_statement(self, node: ast.stmt, item: ast.withitem, body: Block) -> Block:
        manager, error, swallowed = map(self.scratch.name, ("manager", "error", "swallowed"))
        entered = method_call(FRAME, "enter", load(manager))
        target = item.optional_vars
        leave = ast.Expr(method_call(FRAME, "exit", load(manager), constant(None)))
        reraise = at(node, ast.Raise(load(error), None))
        on_error: Block = [
            at(node, assign(swallowed, method_call(FRAME, "exit", load(manager), load(error)))),
            at(node, ast.If(load(swallowed), [], [reraise])),
        ]
        opening: Block = [
            assign(manager, item.context_expr),
            ast.Assign([target], entered) if target else ast.Expr(entered),
        ]
        match item.context_expr:
            case ast.Call(ast.Attribute(_, "entered"), [given]) if is_frame_call(item.context_expr):
                opening = [assign(manager, given)]  # See `managers`.
        closing = self.catch_all(node, self.guarded(body), error, on_error, [at(node, leave)])
        return [*opening, *closing]
