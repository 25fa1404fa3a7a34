"""Control flow, with flat headers. A header that is evaluated again takes its work along:

while len(xs) > n:        while True:
    BODY                      len_var = len(xs)
                              if not len_var > n:
                                  break
                              BODY
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence

from vitrify.syntax import scopes
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.assignments import Assignments
from vitrify.syntax.flatten.conditions import Arm
from vitrify.syntax.patterns import STAGING_BUILTINS_NAME, lower_match
from vitrify.syntax.trees import load, located, replaced, store


class Statements(Assignments):
    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                flat = self.operation(value)
                if not self.is_atom(flat) or shapes.is_atom(value):
                    self.emit(replaced(node, value=flat), node)
            case ast.Assign(targets, value):
                self.assignment(targets, value, node)
            case ast.AugAssign():
                self.augmented_assignment(node)
            case ast.AnnAssign():
                self.annotated_assignment(node)
            case ast.Delete(targets) if self.staging or not all(map(shapes.is_atom, targets)):
                self.deletion(targets, node)
            case ast.Return(ast.expr() as value):
                self.emit(replaced(node, value=self.header(value)), node)
            case ast.Raise(ast.expr() as error, cause):
                self._raise(node, error, cause)
            case ast.Assert():
                self._assert(node)
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case ast.For() | ast.AsyncFor():
                self._for(node)
            case ast.With() | ast.AsyncWith():
                self._with(node, node.items)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.Match() if self.staging:
                self.statements(lower_match(node, self.new_name))
            case ast.Match():
                self._match(node)
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                self.out.append(node)
                self.bound.update(*map(scopes.names_bound_by, aliases))
            case _:
                self.out.append(node)

    def suite(self, nodes: Sequence[ast.stmt], origin: ast.AST) -> list[ast.stmt]:
        """The flat form of a block that may not run."""
        with self.block(origin) as body:
            self.statements(nodes)
        return body

    def _raise(self, node: ast.Raise, error: ast.expr, cause: ast.expr | None) -> None:
        if cause is None or (not self.staging and shapes.is_atom(cause)):
            error = self.header(error)
            cause = cause and self.atom(cause)
        else:
            error, cause = self.operands([error, cause])
        self.emit(replaced(node, exc=error, cause=cause), node)

    def _assert(self, node: ast.Assert) -> None:
        is_flat = shapes.is_flat(node.test) and shapes.is_flat(node.msg or node.test)
        if is_flat and not self.staging:
            self.out.append(node)
            return

        def fail() -> None:
            if self.staging:
                builtins = load(STAGING_BUILTINS_NAME)
                error: ast.expr = ast.Attribute(builtins, "AssertionError", ast.Load())
                error = ast.Call(error, [node.msg] if node.msg else [], [])
                self.statement(located(ast.Raise(error), node))
            else:
                message = node.msg and self.operation(node.msg)
                self.emit(ast.Assert(ast.Constant(False), message), node)

        with self.block(node) as check:
            if self.staging or (node.msg and not shapes.is_flat(node.msg)):
                self.cascade([(node.test, lambda: None, node)], fail, node)
            else:
                self.emit(replaced(node, test=self.test(node.test)), node)
        if self.staging and __debug__:
            self.out.extend(check)
        else:
            self.emit_if(self.atom(located(load("__debug__"), node)), check, [], node)

    def _if(self, node: ast.If) -> None:
        arms: list[Arm] = []
        rest: list[ast.stmt] = [node]
        while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
            arms.append((branch.test, functools.partial(self.statements, branch.body), branch))
            rest = branch.orelse
        self.cascade(arms, lambda: self.statements(rest), node)

    def _while(self, node: ast.While) -> None:
        mark = len(self.alive)
        with self.collecting() as work:
            test = self.test(node.test)
        spent = self.release(mark)
        if not work:
            body, orelse = self.suite(node.body, node), self.suite(node.orelse, node)
            self.emit(replaced(node, test=test, body=body, orelse=orelse), node)
            return

        # The `else` clause stays outside the loop, where `break` and `continue` mean what they did.
        exhausted = self.temporary("exhausted") if node.orelse else None
        if exhausted:
            self.set_flag(exhausted, False, node)
        with self.block(node) as body:
            self.out.extend(work)
            with self.collecting() as leave:
                self.delete(spent, node.test)
                if exhausted:
                    self.set_flag(exhausted, True, node.test)
                self.emit(ast.Break(), node.test)
            failed: ast.expr = located(ast.UnaryOp(ast.Not(), test), node.test)
            self.emit_if(self.named(failed) if self.staging else failed, leave, [], node.test)
            self.delete(spent, node.test)
            self.statements(node.body)
        self.emit(ast.While(ast.Constant(True), body, []), node)
        if exhausted:
            self.emit_if(load(exhausted), self.suite(node.orelse, node), [], node)

    def _for(self, node: ast.For | ast.AsyncFor) -> None:
        iterable = self.iterable(node.iter)
        with self.block(node) as body:
            target = self._received(node.target)
            self.statements(node.body)
        orelse = self.suite(node.orelse, node)
        self.emit(replaced(node, target=target, iter=iterable, body=body, orelse=orelse), node)

    def _received(self, target: ast.expr) -> ast.expr:
        """A target fit for a header. What is left of the store starts the current block."""
        if self.takes_operation(target):
            self.note_bound(target)
            return target
        with self.lifetime(target):
            name = self.temporary("item")
            self.store(target, located(load(name), target), target)
        return located(store(name), target)

    def _with(self, node: ast.With | ast.AsyncWith, items: list[ast.withitem]) -> None:
        def is_flat(item: ast.withitem) -> bool:
            target = item.optional_vars
            return shapes.is_flat(item.context_expr) and (
                not target or self.takes_operation(target)
            )

        first, *others = items
        mark = len(self.alive)
        manager = self.header(first.context_expr)
        spent = self.release(mark)
        with self.block(node) as body:
            self.delete(spent, node)
            target = first.optional_vars and self._received(first.optional_vars)
            flat_items = [ast.withitem(manager, target)]
            while others and not (self.staging or body) and is_flat(others[0]):
                flat_items.append(others.pop(0))
            if others:
                self._with(node, others)
            else:
                self.statements(node.body)
        self.emit(replaced(node, items=flat_items, body=body), node)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        body = self.suite(node.body, node)
        handlers = []
        for handler in node.handlers:
            # The type is evaluated only when an exception gets this far.
            kind = handler.type
            if self.staging and kind and not (shapes.is_dotted(kind) or shapes.suspends([kind])):
                kind = self.deferred(kind, "exception_type")
            handlers.append(replaced(handler, type=kind, body=self.suite(handler.body, handler)))
        orelse, finalbody = self.suite(node.orelse, node), self.suite(node.finalbody, node)
        flat = replaced(node, body=body, handlers=handlers, orelse=orelse, finalbody=finalbody)
        self.emit(flat, node)

    def _match(self, node: ast.Match) -> None:
        """Keep the patterns. A guard that needs statements ends one `match` and starts another."""
        if all(case.guard is None or shapes.is_flat(case.guard) for case in node.cases):
            subject = self.operation(node.subject)
            cases = [replaced(case, body=self.suite(case.body, node)) for case in node.cases]
            self.emit(replaced(node, subject=subject, cases=cases), node)
            return

        subject = self.named(self.operation(node.subject), "subject")
        pending = self.temporary("pending")
        self.set_flag(pending, True, node)

        def take(case: ast.match_case) -> None:
            self.set_flag(pending, False, case.pattern)
            self.statements(case.body)

        runs: list[list[ast.match_case]] = [[]]
        for case in node.cases:
            guard, run = case.guard, runs[-1]
            with self.block(case.pattern) as body:
                if guard is None or shapes.is_flat(guard):
                    take(case)
                else:
                    self.cascade(
                        [(guard, functools.partial(take, case), guard)], lambda: None, guard
                    )
                    guard = None
                    runs.append([])
            run.append(replaced(case, guard=guard, body=body))
        self.emit(replaced(node, subject=subject, cases=runs[0]), node)
        for run in filter(None, runs[1:]):
            self.emit_if(load(pending), [ast.Match(subject, run)], [], run[0].pattern)
