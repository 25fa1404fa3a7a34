"""Which arithmetic on Python's ints may outgrow a word, in a run that some machine could make.

No array has more than 2^48 elements, and no run has more than 2^50 trips, so a counter that moves
by small steps never gets far. Ops keep their checks whatever is found here. A wrong guess could
only leave an overflow without its exit to Python.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from vitrify import ops
from vitrify.analysis.intervals import RULES, Interval, of_type
from vitrify.analysis.kinds import ELEMENTWISE, LOOPS, STRIDED_VIEWS, carried, is_array
from vitrify.analysis.tallies import tallies
from vitrify.ir import INT, INT_MAX, INT_MIN, Constant, Graph, Node, Region, ScalarType, Value
from vitrify.ops.elementwise import is_checked
from vitrify.signature.host_kinds import Reread, kind_of

SMALL = 2**31
_LONGEST, _FAR, _STEP = 2**48, 2**56, 2**10
_WORD, _ANY_SIZE = Interval(INT_MIN, INT_MAX), Interval(0, _LONGEST)
_LOWS, _HIGHS = (0, -_FAR, INT_MIN), (_FAR, INT_MAX)
_AS_LONG_AS_OPERANDS = (STRIDED_VIEWS | ELEMENTWISE | {ops.COPY, ops.EMPTY_LIKE, ops.FULL_LIKE}) - {
    ops.BROADCAST_TO
}
_INDEXING = (ops.LOAD, ops.LIST_GET)
_SWAPPED = {"greater": "less", "greater_equal": "less_equal"}
_NEGATED = {"less": "less_equal", "less_equal": "less"}  # with the operands swapped

Known = ChainMap[Value, Interval]  # of an integer, or of the longest axis of an array


def may_overflow(graph: Graph, small: Sequence[Value] = ()) -> set[Node]:
    """`small` are int inputs, and arrays whose sizes are, within `SMALL` of zero."""
    if not any(map(is_checked, graph.body.walk())):
        return set()
    search = _Search()
    given = {each: Interval(0 if is_array(each) else -SMALL, SMALL) for each in small}
    while search.has_widened:
        search.has_widened, search.found = False, set()
        search.region(graph.body, ChainMap(dict(given)))
    return search.found


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.dtype.kind in "biu"


def _of(value: Value, known: Mapping[Value, Interval]) -> Interval:
    if (found := known.get(value)) is not None:
        return found
    if _is_integer(value):
        return of_type(value)
    sizes: tuple[Any, ...] = getattr(value.type, "shape", (None,))
    return _ANY_SIZE if None in sizes else Interval(0, max(sizes, default=0))


class _Search:
    """What a loop carries is first taken to be a counter, until a trip shows that it is none."""

    def __init__(self) -> None:
        self.assumed: dict[Value, Interval] = {}
        self.found: set[Node] = set()
        self.has_widened = True
        self.open: list[Region] = []
        self.tallies: set[Value] = set()

    def region(self, region: Region, known: Known) -> list[Interval] | None:
        for node in region.nodes:
            if node.op in LOOPS:
                self.loop(node, known)
            elif node.op is ops.RECURSION:
                self.recursion(node, known)
            elif node.op is ops.RECURSE:
                self.pass_on(self.open[-1 - node.attributes["level"]], node, known)
            elif node.regions:
                self.choice(node, known)
            else:
                self.plain(node, known)
        return None if region.results is None else [_of(each, known) for each in region.results]

    def choice(self, node: Node, known: Known) -> None:
        scopes = [known.new_child() for _ in node.regions]
        for truth, scope in zip((True, False), scopes, strict=True) if node.op is ops.IF else ():
            _assume(node.operands[0], truth, scope)
        ends = [each for each in map(self.region, node.regions, scopes) if each is not None]
        for result, *sources in zip(node.results, *ends, strict=False):
            known[result] = sources[0].hull(sources[-1]) if sources else _of(result, known)

    def loop(self, node: Node, known: Known) -> None:
        (body,), inner = node.regions, known.new_child()
        if node.op is ops.FOR:
            start, stop, step = (_of(each, known) for each in node.operands[:3])
            low = start.low if step.low > 0 else min(start.low, stop.low + 1)
            high = start.high if step.high < 0 else stop.high - 1
            high = high if step.low > 0 else max(high, start.high)
            inner[body.parameters[0]] = Interval(low, max(low, high))
        rows = carried(node)
        for initial, parameter, _ in (row for row in rows if row[1].type == INT):
            inner[parameter] = self.widened(parameter, _of(initial, known))
        ends = self.region(body, inner)
        for (_, parameter, _), result, end in zip(rows, node.results, (ends or [])[1:]):  # noqa: B905
            if parameter.type == INT:
                known[result] = self.widened(parameter, end)

    def recursion(self, node: Node, known: Known) -> None:
        (body,), inner = node.regions, known.new_child()
        self.tallies |= tallies(node)
        self.pass_on(body, node, known)
        inner.update({each: self.assumed[each] for each in body.parameters if each.type == INT})
        self.open.append(body)
        self.region(body, inner)
        self.open.pop()
        for result, source in zip(node.results, body.results or (), strict=False):
            if source in self.tallies:
                known[result] = Interval(-_FAR, _FAR)

    def pass_on(self, body: Region, call: Node, known: Known) -> None:
        for parameter, argument in zip(body.parameters, call.operands, strict=True):
            if parameter.type == INT:
                self.widened(parameter, _of(argument, known))

    def widened(self, parameter: Value, seen: Interval) -> Interval:
        before = self.assumed.setdefault(parameter, Interval(_LOWS[0], _HIGHS[0]))
        # Each loop that is nested in another may add its step to the outer one's.
        low = next(each for each in _LOWS if seen.low >= each - _STEP * bool(each))
        high = next(each for each in _HIGHS if seen.high <= each + _STEP)
        self.assumed[parameter] = after = before.hull(Interval(low, high))
        self.has_widened |= after != before
        return after

    def plain(self, node: Node, known: Known) -> None:
        if node.op is ops.CHECK:
            _assume(node.operands[0], True, known)
        for index in node.operands[1:] if node.op in _INDEXING else ():
            _narrow(index, Interval(-_LONGEST, _LONGEST), known)  # Otherwise the op has raised.
        if len(node.results) != 1:
            return
        if _is_integer(node.result):
            exact = _exact(node, known)
            if exact and of_type(node.result).holds(exact):
                known[node.result] = exact
            elif is_checked(node) and node.result not in self.tallies:
                self.found.add(node)
        elif node.op in _AS_LONG_AS_OPERANDS and is_array(node.result):
            longest = max(_of(each, known).high for each in node.operands if is_array(each))
            known[node.result] = Interval(0, max(longest, 1))


def _exact(node: Node, known: Known) -> Interval | None:
    if node.op is ops.SIZE:
        return Interval(0, _of(node.operands[0], known).high)
    if node.op in (ops.LIST_LENGTH, ops.TABLE_LENGTH, ops.ARG_REDUCE):
        return _ANY_SIZE
    if node.op is ops.TABLE_FIND:
        return Interval(-1, _LONGEST)
    if isinstance(kind := kind_of(node), Reread) and _is_integer(kind.like[0]):
        return _of(kind.like[0], known)
    if not all(map(_is_integer, node.operands)):
        return None
    operands = [_of(each, known) for each in node.operands]
    if node.op is ops.CAST:
        return operands[0]
    return RULES[node.op.name](*operands) if node.op.name in RULES else None


def _narrow(value: Value, bounds: Interval, known: Known) -> None:
    if _is_integer(value) and not isinstance(value, Constant):
        own = _of(value, known)
        low = min(max(own.low, bounds.low), own.high)
        known[value] = Interval(low, max(low, min(own.high, bounds.high)))


def _assume(condition: Value, truth: bool, known: Known) -> None:
    if (test := condition.producer) is None or test.regions:
        return
    name, operands = test.op.name, test.operands
    if name == "logical_not" or (test.op is ops.CAST and of_type(condition).high == 1):
        if _is_integer(operands[0]) and of_type(operands[0]).high == 1:
            _assume(operands[0], truth == (test.op is ops.CAST), known)
    elif name in (("logical_and", "bitwise_and") if truth else ("logical_or", "bitwise_or")):
        for each in operands:
            _assume(each, truth, known)
    elif (name in _SWAPPED or name in _NEGATED) and all(map(_is_integer, operands)):
        left, right = operands[::-1] if name in _SWAPPED else operands
        name = _SWAPPED.get(name, name)
        name, left, right = (name, left, right) if truth else (_NEGATED[name], right, left)
        gap = int(name == "less")
        _narrow(left, _WORD._replace(high=_of(right, known).high - gap), known)
        _narrow(right, _WORD._replace(low=_of(left, known).low + gap), known)
