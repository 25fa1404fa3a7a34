"""For C, which has no list of arrays: one becomes lists of numbers.

    items.append(a)     ->    starts.append(len(elements)); elements += a.flat; sizes += a.shape

That copies each item, so a list stays as it is if an item may change while the list has it,
or may come out of it as the state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vitrify import ops
from vitrify.analysis.sharing import Sharing
from vitrify.analysis.uses import Uses
from vitrify.ir import INT, ArrayType, Constant, Graph, Node, ScalarType, Value
from vitrify.ops.rules import array
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.ports import Ports
from vitrify.transforms.emitter import Emitter, rank


def with_flat_lists(graph: Graph, ports: Ports) -> Graph:
    made = (node for node in graph.body.walk() if node.op is ops.LIST_NEW)
    lists = [node.result for node in made if isinstance(node.attributes["item"], ArrayType)]
    if not lists:
        return graph
    uses, sharing = Uses(graph.body), Sharing(graph)
    results = graph.body.results
    kept = {sharing.root(results[x.result]) for x in ports.states} if results else set()
    flat = {
        each
        for each in lists
        if not uses.is_yielded(each) and sharing.is_value(each)
        if all(_is_served(user) and user.operands[0] is each for user in uses.users(each))
        if kept.isdisjoint(sharing.family(each)) or not _is_indexed(uses, each)
    }
    return _Flattener(flat).run(graph)


def _is_indexed(uses: Uses, items: Value) -> bool:
    return any(user.op is ops.LIST_GET for user in uses.users(items))


def _is_served(node: Node) -> bool:
    if node.op is ops.LIST_JOIN:
        return bool(node.attributes["stack"] or not node.attributes["axis"])
    return node.op in (ops.LIST_APPEND, ops.LIST_LENGTH, ops.LIST_GET)


class _Flat(NamedTuple):
    elements: Value
    starts: Value
    sizes: list[Value]  # a list for each axis
    item: ArrayType


class _Flattener(Rewriter):
    def __init__(self, lists: set[Value]) -> None:
        super().__init__()
        self.lists, self.flat = lists, dict[Value, _Flat]()

    def rewrite(self, node: Node) -> Sequence[Value]:
        build = Emitter(self.builder.region.nodes, set(), node.origin)
        if node.op is ops.LIST_NEW and node.result in self.lists:
            item = node.attributes["item"]
            kinds = (ScalarType(item.dtype), *[INT] * (1 + len(item.shape)))
            elements, starts, *sizes = (build.value(ops.LIST_NEW, item=kind) for kind in kinds)
            self.flat[node.result] = _Flat(elements, starts, sizes, item)
            return [starts]
        flat = self.flat.get(node.operands[0]) if node.operands else None
        if flat is None or node.op is ops.LIST_LENGTH:
            return super().rewrite(node)
        if node.op is ops.LIST_APPEND:
            _append(build, flat, self.lookup(node.operands[1]))
            return []
        if node.op is ops.LIST_GET:
            return [_get(build, flat, self.lookup(node.operands[1]))]
        return [build.conform(_join(build, flat, **node.attributes), array(node.result))]


def _repeat(build: Emitter, count: Value, step: Callable[[Value], object]) -> None:
    with build.nested() as body:
        step(build.parameter(INT))
        body.results = [Constant(True)]
    build.node(ops.FOR, 0, count, 1, regions=[body])


def _append(build: Emitter, flat: _Flat, item: Value) -> None:
    build.node(ops.LIST_APPEND, flat.starts, build.value(ops.LIST_LENGTH, flat.elements))
    for sizes, size in zip(flat.sizes, build.sizes(item), strict=True):
        build.node(ops.LIST_APPEND, sizes, size)
    count = build.fold("multiply", build.sizes(item), Constant(1))
    row = build.value(ops.RESHAPE, item, count)
    _repeat(
        build, count, lambda at: build.node(ops.LIST_APPEND, flat.elements, build.item(row, at))
    )


def _taken(build: Emitter, flat: _Flat, start: Value, shape: Sequence[Value]) -> Value:
    count = build.fold("multiply", shape, Constant(1))
    row = build.value(ops.EMPTY, count, dtype=flat.item.dtype)

    def copy(at: Value) -> None:
        build.put(
            row, build.value(ops.LIST_GET, flat.elements, build.compute("add", start, at)), at
        )

    _repeat(build, count, copy)
    return build.value(ops.RESHAPE, row, *shape)


def _get(build: Emitter, flat: _Flat, index: Value) -> Value:
    start, *shape = (build.value(ops.LIST_GET, each, index) for each in (flat.starts, *flat.sizes))
    return build.conform(_taken(build, flat, start, shape), flat.item)


def _join(build: Emitter, flat: _Flat, axis: int, stack: bool) -> Value:
    count = build.value(ops.LIST_LENGTH, flat.starts)
    _require(build, build.compute("greater", count, 0), "need at least one array to join")
    columns = [build.value(ops.LIST_JOIN, each, axis=0, stack=True) for each in flat.sizes]
    shape = [count if stack else build.conform(build.sum(columns.pop(0), [0]), INT)]
    for sizes in columns:
        is_same = build.compute("equal", sizes, first := build.item(sizes, 0))
        all_are = build.value(ops.REDUCE, is_same, ufunc="logical_and", axes=(0,), keepdims=False)
        _require(build, all_are, "the shapes of the arrays do not match")
        shape.append(build.conform(first, INT))
    joined = _taken(build, flat, Constant(0), shape)
    axes = (*range(1, axis + 1), 0, *range(axis + 1, rank(joined)))
    return (
        build.value(ops.CONTIGUOUS, build.value(ops.TRANSPOSE, joined, axes=axes))
        if axis
        else joined
    )


def _require(build: Emitter, condition: Value, message: str) -> None:
    build.node(ops.CHECK, condition, error=ValueError, message=message)
