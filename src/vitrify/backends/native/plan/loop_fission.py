"""Splits off what a loop carries, where the rest of each trip is long and independent.

    for i in r:                           for block in blocks of r:
        total += long(i)          ->          for i in block: kept[i] = long(i)
                                              for i in block: total += kept[i]

Threads can share the first loop, and the second keeps the order of sums, maxima and appends.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, carried
from vitrify.analysis.uses import used_by
from vitrify.backends.native.plan.independence import Dependent, find_independence, is_worthwhile
from vitrify.ir import INT, Constant, Graph, Node, Region, ScalarType, Value
from vitrify.ops.elementwise import is_checked
from vitrify.passes.rewriter import Rewriter

_BLOCK = 1 << 14


def split_loops(graph: Graph, memory: Memory) -> Graph:
    tails = dict(_find_tails(graph.body, memory, is_in_try=False))
    return _Splitter(tails).run(graph) if tails else graph


def _find_tails(region: Region, memory: Memory, is_in_try: bool) -> list[tuple[Node, list[Node]]]:
    found = []
    for node in region.nodes:
        if node.op is ops.FOR and (tail := _tail_of(node, memory, is_in_try)):
            found.append((node, tail))
        elif node.op is not ops.RECURSION and not _is_independent(node, memory):
            for inner in node.regions:
                found += _find_tails(inner, memory, is_in_try or node.op is ops.TRY)
    return found


def _is_independent(loop: Node, memory: Memory) -> bool:
    try:
        return (
            loop.op is ops.FOR
            and is_worthwhile(loop, True)
            and bool(find_independence(loop, memory))
        )
    except Dependent:
        return False


def _tail_of(loop: Node, memory: Memory, is_in_try: bool) -> list[Node]:
    """The nodes that must run in order, if the others are worth sharing."""
    (body,), step = loop.regions, loop.operands[2]
    if not body.results or getattr(step, "value", None) != 1 or not is_worthwhile(loop, True):
        return []
    counter, *ordered = body.parameters
    made = {result for node in body.walk() for result in node.results}
    late, tail, lists = set(ordered), [], set()
    for node in body.nodes:
        appends = (n for n in Region(nodes=[node]).walk() if n.op is ops.LIST_APPEND)
        grown = {memory.of(n.operands[0]) for n in appends if n.operands[0] not in made}
        if grown or not late.isdisjoint(used_by(node)):
            late.update(node.results)
            tail.append(node)
            lists |= grown
    head = [node for node in body.nodes if node not in tail]
    is_plain = all(map(_is_simple, Region(nodes=tail).walk())) and not (lists and is_in_try)
    are_scalars = all(isinstance(x.type, ScalarType) for x in (*ordered, *_crossing(body, tail)))
    if not (is_plain and are_scalars) or any(
        memory.of(x) in lists for n in head for x in used_by(n)
    ):
        return []
    shared = Node(
        ops.FOR, loop.operands[:3], {}, [Region([counter], head, body.results[:1])], loop.origin
    )
    return tail if _is_independent(shared, memory) else []


def _is_simple(node: Node) -> bool:
    """An int's overflow is left to Python, which starts from before the loop."""
    if node.op in (ops.IF, ops.LIST_APPEND):
        return all(region.results is not None for region in node.regions)
    is_scalar = node.op in ELEMENTWISE and isinstance(node.result.type, ScalarType)
    return is_scalar and (not node.op.raises(node) or (is_checked(node) and node.op.name == "add"))


def _crossing(body: Region, tail: list[Node]) -> list[Value]:
    """What the tail needs of the other nodes."""
    early = {result for node in body.nodes if node not in tail for result in node.results}
    needed = (*(value for node in tail for value in used_by(node)), *(body.results or ()))
    return [value for value in dict.fromkeys(needed) if value in early]


class _Splitter(Rewriter):
    def __init__(self, tails: dict[Node, list[Node]]) -> None:
        super().__init__()
        self.tails = tails

    def compute(self, name: str, *operands: Value) -> Value:
        return self.builder.value(ops.ELEMENTWISE[name], *operands)

    def as_type(self, value: Value, model: Value, python: bool) -> Value:
        assert isinstance(model.type, ScalarType)
        return self.builder.value(ops.CAST, value, dtype=model.type.dtype, python=python)

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self.tails:
            return super().rewrite(node)
        builder, (start, stop, _, *initial) = self.builder, self.lookup_all(node.operands)
        with builder.nested() as blocks:
            first = builder.parameter(INT)
            values = [builder.parameter(parameter.type) for _, parameter, _ in carried(node)]
            count = self.compute("minimum", self.compute("subtract", stop, first), Constant(_BLOCK))
            blocks.results = [Constant(True), *self.run_block(node, first, count, values)]
        builder.origin = node.origin
        return builder.node(
            ops.FOR, start, stop, Constant(_BLOCK), *initial, regions=[blocks]
        ).results

    def run_block(self, loop: Node, first: Value, count: Value, values: list[Value]) -> list[Value]:
        builder, (body,), tail = self.builder, loop.regions, self.tails[loop]
        counter, *ordered = body.parameters
        crossing = [(x, x.type) for x in _crossing(body, tail) if isinstance(x.type, ScalarType)]
        kept = [builder.value(ops.EMPTY, count, dtype=kind.dtype) for _, kind in crossing]
        bounds = Constant(0), count, Constant(1)

        def begin_trip() -> Value:
            self.replacements[counter] = self.compute("add", first, place := builder.parameter(INT))
            return place

        with builder.nested() as shared:
            place = begin_trip()
            self.inline(Region(nodes=[node for node in body.nodes if node not in tail]))
            for array, (value, _) in zip(kept, crossing, strict=True):
                builder.node(
                    ops.STORE, array, self.as_type(self.lookup(value), value, False), place
                )
            shared.results = [Constant(True)]
        builder.origin = loop.origin
        builder.node(ops.FOR, *bounds, regions=[shared])
        with builder.nested() as in_order:
            place = begin_trip()
            self.replacements.update({each: builder.parameter(each.type) for each in ordered})
            for array, (value, kind) in zip(kept, crossing, strict=True):
                loaded = builder.value(ops.LOAD, array, place)
                self.replacements[value] = self.as_type(loaded, value, kind.python)
            self.inline(Region(nodes=tail))
            in_order.results = self.lookup_all(body.results or ())
        builder.origin = loop.origin
        return builder.node(ops.FOR, *bounds, *values, regions=[in_order]).results
