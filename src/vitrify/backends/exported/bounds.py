"""Upper bounds on the sizes that change in a loop, from one symbolic pass over its body.

    while tokens.size(1) < 9:                       gap 8 - n >= 0, which falls by 1 a trip
        tokens = cat([tokens, token], 1)     ->     n' = n + 1, so n <= n0 + trips

Nothing rests on a bound being right: each write to a buffer is checked when it runs.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from typing import Any, TypeAlias

import sympy
import torch

from vitrify import ops
from vitrify.backends.exported.numbers import COMPARISONS
from vitrify.backends.exported.parts import Int
from vitrify.ir import Constant, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass

Expr: TypeAlias = Any
Known: TypeAlias = dict[Value, bool]

_MOST_STEPS = 2000
_QUOTIENTS = ("FloorDiv", "CleanDiv")
_REMAINDERS = ("Mod", "PythonMod")


@lazy_dataclass
class Facts:
    """What tracing has learned of its symbols, besides what PyTorch keeps."""

    mirrors: dict[Expr, Expr] = field(default_factory=dict)  # to the expression outside
    choices: dict[Expr, list[tuple[Value, bool, Expr]]] = field(default_factory=dict)
    ceilings: dict[Expr, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    floors: dict[Expr, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    ints: dict[Value, Expr] = field(default_factory=dict)


@lazy_dataclass(frozen=True)
class Changing:
    """A size or an int that a loop carries."""

    symbol: Expr
    initial: Expr
    updated: Expr
    is_size: bool


def implied(value: Value, test: Callable[[Any], Any]) -> Known | None:
    """The conditions that are settled if a value passes a test, or None if it never does."""
    if isinstance(value, Constant | Undefined):
        return {} if isinstance(value, Constant) and test(value.value) else None
    node = value.producer
    is_bool = getattr(value.type, "python_class", None) is bool
    truths = [truth for truth in (True, False) if test(truth)] if is_bool else []
    known = {value: truths[0]} if len(truths) == 1 else {}
    if node is None:
        return known
    name, operands = node.op.name, node.operands
    if node.op in (ops.IF, ops.WHERE):
        position = node.results.index(value)
        arms = [arm.results and arm.results[position] for arm in node.regions] or operands[1:]
        cases = [
            _both(implied(operands[0], _is(truth)), implied(arm, test))
            for truth, arm in zip((True, False), arms, strict=True)
            if isinstance(arm, Value)
        ]
        return _both(known, _either(cases))
    if not known:
        return known
    (truth,) = truths
    if name == "logical_not":
        return _both(known, implied(operands[0], _is(not truth)))
    if name in ("logical_and", "logical_or", "bitwise_and", "bitwise_or"):
        cases = [implied(operand, _is(truth)) for operand in operands]
        return _both(known, _both(*cases) if name.endswith("and") == truth else _either(cases))
    if name in COMPARISONS and isinstance(other := operands[1], Constant):
        holds = COMPARISONS[name]
        return _both(known, implied(operands[0], lambda x: holds(x, other.value) == truth))
    return known


def _is(truth: bool) -> Callable[[Any], bool]:
    return lambda value: bool(value) == truth


def _both(one: Known | None, other: Known | None) -> Known | None:
    if one is None or other is None or any(one.get(v, t) != t for v, t in other.items()):
        return None
    return one | other


def _either(cases: list[Known | None]) -> Known | None:
    possible = [case.items() for case in cases if case is not None]
    return dict(functools.reduce(operator.and_, possible)) if possible else None


class Bounds:
    """Bounds for one loop, as expressions in the `fixed` symbols, which are known before it."""

    def __init__(self, facts: Facts, shapes: Any, fixed: set[Expr], state: list[Changing]) -> None:
        self.facts, self.shapes, self.fixed, self.state = facts, shapes, fixed, state
        self.known: Known = {}
        self.assumed: list[Expr] = []  # each is at least 0
        self.steps = 0

    def trips(self, go_on: Value) -> list[Expr]:
        """Bounds on the number of iterations, from numbers that fall and cannot be negative."""
        known = implied(go_on, bool)
        if known is None:
            return [sympy.Integer(1)]
        gaps = [self._inside(gap) for pair in known.items() for gap in self._gaps(*pair)]
        self.known, self.assumed = known, gaps
        sizes = [each.symbol for each in self.state if each.is_size]
        found = [self._trips_until_negative(gap) for gap in gaps + sizes]
        self.known, self.assumed = {}, []
        return [bound for bound in found if bound is not None]

    def _gaps(self, condition: Value, truth: bool) -> Iterator[Expr]:
        node = condition.producer
        if node is None:
            return
        ints = self.facts.ints
        sides: list[Any] = [
            getattr(x, "value", None) if isinstance(x, Constant) else ints.get(x)
            for x in node.operands
        ]
        name = node.op.name
        if node.op is ops.CAST:
            name, sides = "not_equal", [*sides, 0]
        if name not in COMPARISONS or not all(isinstance(x, int | sympy.Expr) for x in sides):
            return
        below, at, above = (COMPARISONS[name](sign, 0) == truth for sign in (-1, 0, 1))
        difference, margin = sympy.sympify(sides[0] - sides[1]), int(not at)
        if above:
            yield difference - margin
        if below and not (above and self._floor_of(difference) >= 0):
            yield -difference - margin  # For `!=`, one of these two is a guess.

    def _floor_of(self, expr: Expr) -> Any:
        return self.shapes.bound_sympy(expr).lower

    def _trips_until_negative(self, gap: Expr) -> Expr | None:
        symbols = {each.symbol for each in self.state}
        terms = self._search(gap, lambda term: term.free_symbols <= self.fixed | symbols)
        if terms is None or len(terms) != 1:
            return None
        (gap,) = terms
        later = gap.xreplace({each.symbol: each.updated for each in self.state})
        changes = self._search(later - gap, lambda term: term.is_number)
        if not changes or max(changes) >= 0:
            return None
        first = gap.xreplace({each.symbol: each.initial for each in self.state})
        return sympy.Max(sympy.floor(first / -sympy.floor(max(changes))) + 2, 1)

    def ceilings(self, trips: Expr | None) -> dict[Expr, Expr]:
        """The greatest value of each changing number that has one. One may depend on another's."""
        found: dict[Expr, Expr] = {}
        while True:
            count = len(found)
            for each in self.state:
                if each.symbol not in found and (bound := self._ceiling(each, trips)) is not None:
                    found[each.symbol] = bound
                    self.facts.ceilings[each.symbol].append(bound)
            if len(found) == count:
                return found

    def _is_fixed(self, term: Expr) -> bool:
        return bool(term.free_symbols <= self.fixed)

    def _ceiling(self, each: Changing, trips: Expr | None) -> Expr | None:
        def is_step(term: Expr) -> bool:
            return self._is_fixed(term) or self._is_fixed(sympy.expand(term - each.symbol))

        terms = self._search(each.updated, self._is_fixed) or self._search(each.updated, is_step)
        if terms is None:
            growths = self._search(each.updated - each.symbol, self._is_fixed)
            if growths is None:
                return None
            terms = [each.symbol + growth for growth in growths]
        steps = [sympy.expand(term - each.symbol) for term in terms if not self._is_fixed(term)]
        start = sympy.Max(each.initial, *map(sympy.floor, filter(self._is_fixed, terms)))
        growth = sympy.Max(0, *map(sympy.floor, steps))
        if growth == 0:
            return start
        return None if trips is None else start + trips * growth

    def _inside(self, expr: Expr) -> Expr:
        """In the loop's own symbols, and none of the regions within it."""
        mirrors = self.facts.mirrors
        while inner := {s: mirrors[s] for s in expr.free_symbols - self.fixed if s in mirrors}:
            expr = expr.xreplace(inner)
        return sympy.expand(expr)

    def _search(self, expr: Expr, is_done: Callable[[Expr], bool]) -> list[Expr] | None:
        self.steps = 0
        return self._upper(expr, is_done, ())

    def _upper(
        self, expr: Expr, is_done: Callable[[Expr], bool], path: tuple[Expr, ...]
    ) -> list[Expr] | None:
        """Terms whose maximum is at least `expr`, found by replacing its youngest part in turn."""
        expr, self.steps = self._inside(expr), self.steps + 1
        if is_done(expr):
            return [expr]
        if self.steps > _MOST_STEPS or expr in path:
            return None
        part, stand_in = self._youngest_part(expr), sympy.Dummy(integer=True)
        form = expr.xreplace({part: stand_in})
        signs = {
            term.as_coeff_Mul()[0] > 0 for term in sympy.Add.make_args(form) if term.has(stand_in)
        }
        if len(signs) != 1:
            return None
        found = []
        for cases in self._limits(part, upwards=bool(signs.pop())):
            rows = [
                self._upper(form.xreplace({stand_in: c}), is_done, (*path, expr)) for c in cases
            ]
            if all(row is not None for row in rows):
                found.append(list(dict.fromkeys(term for row in rows for term in row or ())))
        return min(found, key=self._looseness, default=None)

    def _looseness(self, terms: list[Expr]) -> tuple[int, Any]:
        numbers = [
            term.xreplace(dict.fromkeys(term.free_symbols, sympy.Integer(1000))) for term in terms
        ]
        return sum(not self._is_fixed(term) for term in terms), max(numbers, default=0)

    def _youngest_part(self, expr: Expr) -> Expr:
        parts = [p for p in sympy.preorder_traversal(expr) if not self._is_fixed(p)]
        parts = parts or list(sympy.preorder_traversal(expr))
        calls = [p for p in parts if p.args and not (p.is_Add or p.is_Mul or p.is_Pow)]
        if calls:
            return calls[0]
        unbounded = {each.symbol for each in self.state if not self.facts.ceilings[each.symbol]}
        symbols = (p for p in parts if p.is_Symbol)
        return max(symbols, key=lambda s: (s not in unbounded, len(s.name), s.name))

    def _limits(self, part: Expr, upwards: bool) -> list[list[Expr]]:
        """Ways to bound a part from one side. In each, it is within one of the cases."""
        name, args = type(part).__name__, list(part.args)
        if name in ("Max", "Min"):
            return [args] if (name == "Max") == upwards else [[arg] for arg in args]
        if name in _QUOTIENTS and args[1].is_Integer and args[1] > 0:
            return [[(args[0] if upwards else args[0] - args[1] + 1) / args[1]]]
        if name in _QUOTIENTS + _REMAINDERS:
            return [[(args[0] if name in _QUOTIENTS else args[1] - 1) * int(upwards)]]
        if part in self.facts.choices:
            choices = self.facts.choices[part]
            return [[expr for test, truth, expr in choices if self.known.get(test, truth) == truth]]
        if not part.is_Symbol:
            return []
        limits = list((self.facts.ceilings if upwards else self.facts.floors)[part])
        for gap in [*self.assumed, *self._asserted(part)]:
            rest = sympy.expand(gap + part if upwards else part - gap)
            if not rest.has(part):
                limits.append(rest)
        span = self.shapes.var_to_range.get(part)
        end = span and (span.upper if upwards else span.lower)
        if isinstance(end, sympy.Integer) and abs(end) < 2**48:
            limits.append(end)
        return [[limit] for limit in limits]

    def _asserted(self, symbol: Expr) -> Iterator[Expr]:
        for check in self.shapes.deferred_runtime_asserts.get(symbol, ()):
            relation = check.expr
            if isinstance(relation, sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
                yield relation.gts - relation.lts
            elif isinstance(relation, sympy.Eq):
                yield from (relation.lhs - relation.rhs, relation.rhs - relation.lhs)


_COMBINERS: dict[str, Callable[..., Any]] = {
    **{"Add": operator.add, "Mul": operator.mul, "Max": torch.sym_max, "Min": torch.sym_min},
    **dict.fromkeys(_QUOTIENTS, operator.floordiv),
    **dict.fromkeys(_REMAINDERS, operator.mod),
}


def evaluate(expr: Expr, values: Mapping[Expr, Int]) -> Int:
    """Trace the computing of a bound."""
    if expr.is_Integer or expr.is_Symbol:
        return int(expr) if expr.is_Integer else values[expr]
    if isinstance(expr, sympy.floor):
        above, below = expr.args[0].as_numer_denom()
        return evaluate(above, values) // evaluate(below, values)
    args = [evaluate(arg, values) for arg in expr.args]
    if expr.is_Pow:
        return math.prod([args[0]] * args[1])
    return functools.reduce(_COMBINERS[type(expr).__name__], args)
