"""Short circuits as `if` statements, with each truth test made exactly as often as CPython does.

    x = a or f()        or_var = a              if a and b:     if a:
                        if not or_var:              BODY            if b: and_var = True
                            or_var = f()                            else: and_var = False
                        x = or_var                              else: and_var = False
                                                                if and_var: BODY

A long chain goes on under a flag, so its depth does not grow with its length.
"""

from __future__ import annotations

import ast
import functools
import itertools
import sys
from collections.abc import Callable, Sequence

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.expressions import Expressions
from vitrify.syntax.flatten.names import hint_for
from vitrify.syntax.patterns import Do
from vitrify.syntax.trees import assign, load, located, replaced, store

_LEVELS = 3
"""How many levels deep one chain may nest."""

Arm = tuple[ast.expr, Callable[[], None], ast.AST]
"""A test, a function that emits what it guards, and the node that they came from."""


@lazy_dataclass(frozen=True)
class _Outcome:
    """The temporaries that receive an expression's value, its truth, or both."""

    value: str | None = None
    truth: str | None = None
    line: int = 0
    """The line of the `and` or `or` that wants both."""


@lazy_dataclass(frozen=True)
class _FlatArm:
    work: list[ast.stmt]
    test: ast.expr
    spent: list[str]
    body: list[ast.stmt]
    origin: ast.AST


class Conditions(Expressions):
    def branching(self, node: ast.expr) -> ast.expr:
        value = self.temporary(hint_for(node))
        self._decide(node, _Outcome(value=value))
        return located(load(value), node)

    def test(self, node: ast.expr) -> ast.expr:
        """A header whose one truth test finishes what CPython does for `if node:`."""
        match node:
            case Do():
                self.statements(node.body)
                return located(ast.Constant(True), node)
            case ast.UnaryOp(ast.Not(), operand):
                operand = self.test(operand)
                flat = replaced(
                    node, operand=operand if self.is_atom(operand) else self.named(operand)
                )
                return self.header(flat)
        if not shapes.is_branching(node):
            return self.header(node)
        truth = self.temporary(hint_for(node))
        self._decide(node, _Outcome(truth=truth))
        return located(load(truth), node)

    def cascade(self, arms: Sequence[Arm], otherwise: Callable[[], None], origin: ast.AST) -> None:
        """Emit `if`, `elif` and `else`."""
        flat_arms = []
        bound_by_arms = []
        for test, emit_body, at in arms:
            mark = len(self.alive)
            with self.collecting() as work:
                flat_test = self.test(test)
            spent = self.release(mark)
            with self.block(at) as body:
                self.delete(spent, at)
                emit_body()
                bound_by_arms.append(self.bound)
            flat_arms.append(_FlatArm(work, flat_test, spent, body, at))
        with self.block(origin) as orelse:
            otherwise()
            bound_by_arms.append(self.bound)
        self.bound = set.intersection(*bound_by_arms)

        pairs = itertools.pairwise(flat_arms)
        levels = sum(bool(self.staging or before.spent or arm.work) for before, arm in pairs)
        if levels <= _LEVELS:
            self._nest(flat_arms, orelse)
        else:
            self._line_up(flat_arms, orelse, origin)

    def _nest(self, arms: Sequence[_FlatArm], orelse: list[ast.stmt]) -> None:
        for arm in reversed(arms):
            with self.collecting() as failed:
                self.delete(arm.spent, arm.origin)
            with self.collecting() as whole:
                self.out.extend(arm.work)
                self.emit_if(arm.test, arm.body, failed + orelse, arm.origin)
            orelse = whole
        self.out.extend(orelse)

    def _line_up(self, arms: Sequence[_FlatArm], orelse: list[ast.stmt], origin: ast.AST) -> None:
        pending = self.temporary("pending")
        self.set_flag(pending, True, origin)
        for arm in arms:
            arm.body.insert(0, located(assign(pending, ast.Constant(False)), arm.origin))
            with self.collecting() as attempt:
                self._nest([arm], [])
            if arm is arms[0]:
                self.out.extend(attempt)
            else:
                self.emit_if(load(pending), attempt, [], arm.origin)
        if orelse:
            self.emit_if(load(pending), orelse, [], origin)

    def _decide(self, node: ast.expr, outcome: _Outcome) -> None:
        """Evaluate `node` into the temporaries of `outcome`."""
        if outcome.value and outcome.truth and not _passes_on_truth(node, outcome.line):
            self._decide(node, _Outcome(value=outcome.value))
            self._record_truth(load(outcome.value), outcome.truth, node)
        elif isinstance(node, ast.IfExp):
            arms: list[Arm] = []
            last: ast.expr = node
            while isinstance(last, ast.IfExp):
                arms.append((last.test, functools.partial(self._decide, last.body, outcome), last))
                last = last.orelse
            self.cascade(arms, lambda: self._decide(last, outcome), node)
        elif isinstance(node, ast.BoolOp):
            self._chain(node, node.values, outcome)
        elif isinstance(node, ast.Compare) and len(node.ops) > 1:
            links = self._links(node)
            self._chain(located(ast.BoolOp(ast.And(), links), node), links, outcome)
        elif outcome.value:
            self.emit(assign(outcome.value, self.operation(node)), node)
        elif outcome.truth:
            self._record_truth(self.test(node), outcome.truth, node)

    def _record_truth(self, test: ast.expr, truth: str, origin: ast.expr) -> None:
        if isinstance(test, ast.Constant):
            self.set_flag(truth, bool(test.value), origin)
        else:
            true, false = (assign(truth, ast.Constant(value)) for value in (True, False))
            self.emit_if(test, [true], [false], origin)

    def _links(self, node: ast.Compare) -> list[ast.expr]:
        """`a < f() < c` as `a < (t := f())` and `t < c`."""
        links: list[ast.expr] = []
        left = node.left
        for op, right in zip(node.ops, node.comparators, strict=True):
            again = right
            is_last = len(links) == len(node.ops) - 1
            is_stable = isinstance(right, ast.Name) and self.is_stable(right.id)
            if not (is_last or is_stable or shapes.is_literal(right)):
                hint = hint_for(right)
                name = self.optional_temporary(hint, right) if links else self.temporary(hint)
                again = located(load(name), right)
                right = located(ast.NamedExpr(store(name), right), right)
            links.append(located(ast.Compare(left, [op], [right]), node))
            left = again
        return links

    def _chain(self, node: ast.BoolOp, operands: list[ast.expr], outcome: _Outcome) -> None:
        groups: list[list[ast.expr]] = [[]]
        for operand in operands[:-1]:
            if sum(not isinstance(earlier, Do) for earlier in groups[-1]) == _LEVELS:
                groups.append([])
            groups[-1].append(operand)

        def finish() -> None:
            self._decide(operands[-1], outcome)

        if len(groups) == 1:
            self._short_circuit(node, groups[0], outcome, finish)
            return
        undecided = self.temporary("undecided")
        go_on = functools.partial(self.set_flag, undecided, True, node)
        self.set_flag(undecided, False, node)
        self._short_circuit(node, groups[0], outcome, go_on)
        for group in groups[1:]:
            with self.block(node) as body:
                if group is not groups[-1]:
                    self.set_flag(undecided, False, node)
                self._short_circuit(node, group, outcome, finish if group is groups[-1] else go_on)
            self.emit_if(load(undecided), body, [], node)

    def _short_circuit(
        self,
        node: ast.BoolOp,
        operands: list[ast.expr],
        outcome: _Outcome,
        finish: Callable[[], None],
    ) -> None:
        """Test `operands` in turn, and `finish` if none of them decides `node`."""
        if not operands:
            finish()
            return
        first, *others = operands
        is_and = isinstance(node.op, ast.And)
        test: ast.expr
        if outcome.value is None:
            test = self.test(first)
        elif _passes_on_truth(first, node.lineno):
            test = load(truth := self.temporary("truth"))
            self._decide(first, _Outcome(outcome.value, truth, node.lineno))
        else:
            test = load(outcome.value)
            self._decide(first, _Outcome(outcome.value))
        if is_and and isinstance(first, Do):
            self._short_circuit(node, others, outcome, finish)
            return

        with self.block(first) as going_on:
            self._short_circuit(node, others, outcome, finish)
        with self.block(first) as decided:
            if outcome.truth:
                self.set_flag(outcome.truth, not is_and, first)
        if is_and:
            self.emit_if(test, going_on, decided, first)
        else:
            self.emit_if(test, decided, going_on, first)


def _passes_on_truth(node: ast.expr, line: int) -> bool:
    """Whether an `and` or `or` on `line` is spared testing a value that `node` has just tested.

    In `x = (a and b) or c`, Python 3.11 merges jumps on one line, so it tests a false `a` once.
    Python 3.12 and 3.13 test it twice, and later ones once, on whatever line.
    """
    if sys.version_info[:2] in [(3, 12), (3, 13)]:
        return False
    if isinstance(node, ast.IfExp):
        return _passes_on_truth(node.body, line) or _passes_on_truth(node.orelse, line)
    return isinstance(node, ast.BoolOp) and (node.lineno == line or sys.version_info >= (3, 14))
