"""Runs a loop that steps along the last axis on one slab of the first axis at a time.

    for k:                                       for i:
        y[:, :, k] = f(y[:, :, k - 1])    ->         for k:
                                                         y[i, :, k] = f(y[i, :, k - 1])

Each trip takes one element from every cache line, and the next trip needs the same lines. Those of
one slab stay in the cache. No slab reads what another writes, and nothing in the loop can raise.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, is_array
from vitrify.analysis.layout import Contiguity, find_contiguity
from vitrify.backends.native.passes.dependences import Unfit, is_plainly_writable, need
from vitrify.ir import INT, Constant, Graph, Node, Value
from vitrify.ops.rules import array, known_integer
from vitrify.ops.views import index_key
from vitrify.passes.rewriter import Rewriter

# An array from outside the loop, and where on its first axis the first slab is.
Start: TypeAlias = tuple[Value, int]

_FEWEST_TRIPS = 4
_FEWEST_ELEMENTS, _FEWEST_IN_A_SLAB = 1024, 16
_LARGEST_INDEX = 2**60


def run_by_slabs(graph: Graph, memory: Memory) -> Graph:
    loops = [node for node in graph.body.walk() if node.op is ops.FOR and _steps_across(node)]
    if not loops:
        return graph
    contiguity, found = find_contiguity(graph), {}
    for loop in loops:
        try:
            survey = _Survey(loop)
            survey.require_independent(graph, memory, contiguity)
            found[loop] = survey
        except Unfit:
            continue
    return _Slicer(found).run(graph) if found else graph


def _steps_across(loop: Node) -> bool:
    (body,) = loop.regions
    return any(
        node.op is ops.INDEX
        and node.attributes["pattern"][-1:] == ("int",)
        and node.operands[-1] is body.parameters[0]
        and len(array(node.result).shape) > 1
        for node in body.nodes
    )


def _known(value: Value) -> int:
    number = known_integer(value)
    need(number is not None)
    return number or 0


class _Survey:
    """Every array in the loop has the same `shape`, all of it known."""

    def __init__(self, loop: Node) -> None:
        (body,) = loop.regions
        need(len(loop.operands) == 3 and body.results)
        go_on = (body.results or [])[0]
        need(isinstance(go_on, Constant) and go_on.value)
        trips = range(*map(_known, loop.operands))
        need(trips[_FEWEST_TRIPS - 1 :])
        low, high = sorted((trips[0], trips[-1]))
        self.intervals = {body.parameters[0]: (low, high)}
        self.shape: tuple[int, ...] = ()
        self.starts: dict[Value, Start] = {}
        self.made: set[Value] = set()
        self.written: list[Value] = []
        for node in body.nodes:
            self.visit(node)
        need(math.prod(self.shape) >= _FEWEST_ELEMENTS)
        need(math.prod(self.shape[1:]) >= _FEWEST_IN_A_SLAB)

    def visit(self, node: Node) -> None:
        if node.op is ops.INDEX:
            self.view(node)
        elif node.op is ops.ASSIGN:
            self.written.append(node.operands[0])
        elif node.op in ELEMENTWISE and not node.op.raises(node):
            self.made.add(node.result)
        else:
            self.index_arithmetic(node)
        for value in filter(is_array, node.results if node.op is ops.INDEX else node.operands):
            sizes = tuple(size or 0 for size in array(value).shape)
            self.shape = self.shape or sizes
            need(sizes == self.shape)
            if value not in self.made:
                self.starts.setdefault(value, (value, 0))

    def interval(self, value: Value) -> tuple[int, int]:
        return self.intervals.get(value) or (_known(value),) * 2

    def index_arithmetic(self, node: Node) -> None:
        need(node.op.name in ("add", "subtract") and node.result.type == INT)
        (a, b), (c, d) = map(self.interval, node.operands)
        low, high = (a + c, b + d) if node.op.name == "add" else (a - d, b - c)
        need(max(-low, high) < _LARGEST_INDEX)
        self.intervals[node.result] = low, high

    def view(self, node: Node) -> None:
        source, *operands = node.operands
        key, sizes = index_key(node.attributes["pattern"], operands), array(source).shape
        need(source not in self.made and self.starts.get(source, (source,))[0] is source)
        need(len(key) == len(sizes) and None not in sizes and key and isinstance(key[0], slice))
        for entry, size in zip(key, sizes, strict=True):
            if isinstance(entry, slice):
                need(entry.step is None)
            else:
                low, high = self.interval(entry)
                need(size and -size <= low and high < size)
        first = 0 if key[0].start is None else _known(key[0].start)
        self.starts[node.result] = source, range(sizes[0] or 0)[first:].start

    def require_independent(
        self, graph: Graph, memory: Memory, contiguity: dict[Value, Contiguity]
    ) -> None:
        need(all(contiguity[source] for source, _ in self.starts.values()))
        for target in self.starts.keys() & self.written:
            need(is_plainly_writable(target, graph, memory))
            shared = (s for v, s in self.starts.items() if memory.of(v) is memory.of(target))
            need(len(set(shared)) == 1)


class _Slicer(Rewriter):
    def __init__(self, surveys: dict[Node, _Survey]) -> None:
        super().__init__()
        self.surveys = surveys

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self.surveys:
            return super().rewrite(node)
        build, survey, (body,) = self.builder, self.surveys[node], node.regions
        with build.nested() as outer:
            slab = build.parameter(INT)
            with build.nested() as inner:
                values = {body.parameters[0]: build.parameter(INT)}
                for step in body.nodes:
                    build.origin = step.origin
                    made = self.within_slab(step, survey, slab, values)
                    values.update(zip(step.results, made, strict=True))
                inner.results = [Constant(True)]
            build.origin = node.origin
            build.node(ops.FOR, *node.operands, regions=[inner])
            outer.results = [Constant(True)]
        return build.node(ops.FOR, *map(Constant, (0, survey.shape[0], 1)), regions=[outer]).results

    def within_slab(
        self, node: Node, survey: _Survey, slab: Value, values: dict[Value, Value]
    ) -> list[Value]:
        build = self.builder

        def translate(value: Value) -> Value:
            if value in values or not is_array(value):
                return values.get(value) or self.defined(self.lookup(value))
            pattern = ("int", *[ops.Slice()] * (len(survey.shape) - 1))
            return build.value(ops.INDEX, self.defined(self.lookup(value)), slab, pattern=pattern)

        if node.op is not ops.INDEX:
            return build.node(node.op, *map(translate, node.operands), **node.attributes).results
        (source, start), (first, *rest) = survey.starts[node.result], node.attributes["pattern"]
        position = build.value(ops.ELEMENTWISE["add"], slab, Constant(start))
        others = map(translate, node.operands[1 + sum(first.given) :])
        source = self.defined(self.lookup(source))
        return [build.value(ops.INDEX, source, position, *others, pattern=("int", *rest))]
