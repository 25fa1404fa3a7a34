"""Which arrays cannot simply become values, for the formats that have no writes in place.

A view made directly from an array is rewritten along with it. But a branch, loop or list hands
an array on under a new name, a new *root*, and which memory that is may be known only at run time:

    half = x[:3] if c else x[3:]
    half *= 10
    x.sum()

Treating each root as a value of its own is right unless one is read after a write to another that
may share its memory. The roots for which that can happen are *pooled*: they live in one flat
tensor, and what is handed on is their positions in it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import field
from typing import TYPE_CHECKING

from vitrify import ops
from vitrify.analysis.aliasing import (
    is_reference,
    shared_operand,
    shared_position,
    stored_item,
    written_operands,
)
from vitrify.analysis.kinds import LOOPS, STRIDED_VIEWS, carried
from vitrify.analysis.layout import Contiguity, find_contiguity
from vitrify.errors import StagingError
from vitrify.ir import (
    ArrayType,
    Graph,
    Node,
    Region,
    ShapedType,
    TensorType,
    Value,
)
from vitrify.lazy_dataclasses import lazy_dataclass

if TYPE_CHECKING:
    from vitrify.ops.aten.layouts import Layouts

_MAY_COPY = (ops.RESHAPE, ops.CONTIGUOUS)


def _as_bound(region: Region) -> Iterator[Value]:
    """Its values in the order in which they get their contents."""
    yield from region.parameters
    for node in region.nodes:
        for inner in node.regions:
            yield from _as_bound(inner)
        yield from node.results


@lazy_dataclass
class _State:
    overlaps: dict[Value, frozenset[Value]] = field(default_factory=dict)  # kept symmetric
    stale: frozenset[Value] = frozenset()

    def copy(self) -> _State:
        return _State(dict(self.overlaps), self.stale)

    def union(self, other: _State) -> _State:
        overlaps = {root: self.of(root) | other.of(root) for root in self.overlaps | other.overlaps}
        return _State(overlaps, self.stale | other.stale)

    def of(self, root: Value) -> frozenset[Value]:
        return self.overlaps.get(root, frozenset())

    def link(self, root: Value, others: frozenset[Value]) -> None:
        for other in others - {root}:
            self.overlaps[root] = self.of(root) | {other}
            self.overlaps[other] = self.of(other) | {root}

    def forget(self, root: Value) -> None:
        """The name is about to stand for other memory."""
        for other in self.overlaps.pop(root, ()):
            self.overlaps[other] = self.of(other) - {root}
        self.stale -= {root}


class Sharing:
    def __init__(self, graph: Graph, strided: Iterable[Value] = ()) -> None:
        """Input tensors are taken to be contiguous, except for those in `strided`."""
        self._body, self._strided = graph.body, strided
        calls = (node for node in graph.body.walk() if node.op is ops.ATEN)
        self._writes_tensors = any(map(written_operands, calls))
        self.contiguity = find_contiguity(graph)
        self.roots: dict[Value, Value] = {}
        self.families: dict[Value, set[Value]] = {}  # roots that may ever share, transitively
        self.written: set[Value] = set()
        self.uncertain: dict[Value, Node] = {}  # views that are copies under some layouts
        self._hazards: dict[Value, Node | None] = {}
        self._stale_lists: set[Value] = set()
        self._loop_heads: dict[Node, _State] = {}
        state = self._region(graph.body, _State()) or _State()
        inputs = graph.body.parameters
        self.written_inputs = [v for v in inputs if v in self.written or v in state.stale]
        self._read([*(graph.body.results or ()), *self.written_inputs], state, None)
        self._ending = state

    @functools.cached_property
    def pools(self) -> dict[Value, Value]:
        """Each pooled root's representative."""
        pools: dict[Value, Value] = {}
        self.require_certain_views()
        for root, node in self._hazards.items():
            self._require_one_name(root, node)
            pools |= dict.fromkeys(self.family(root), root)
        return pools

    def is_value(self, root: Value) -> bool:
        """Whether copies would do for all that may share its memory."""
        return self.family(root).isdisjoint(self._hazards)

    def may_end_shared(self, first: Value, second: Value) -> bool:
        first, second = self.root(first), self.root(second)
        return first is second or second in self._ending.of(first)

    @functools.cached_property
    def layouts(self) -> Layouts:
        from vitrify.ops.aten.layouts import Layouts

        return Layouts(self._body, self._strided)

    def is_ever_written(self, value: Value) -> bool:
        return not self.written.isdisjoint(self.family(self.root(value)))

    def root(self, value: Value) -> Value:
        return self.roots.get(value, value)

    def family(self, root: Value) -> set[Value]:
        return self.families.get(root, {root})

    def is_view(self, node: Node) -> bool:
        if node.op not in _MAY_COPY:
            return node.op in STRIDED_VIEWS
        source = node.operands[0]
        assert isinstance(source.type, ArrayType)
        is_vector = node.op is ops.RESHAPE and len(source.type.shape) < 2
        return is_vector or self.contiguity[source] is Contiguity.DENSE

    def require_certain_views(self) -> None:
        """For a format that does not have eager's layouts."""
        for member in (each for root in self._hazards for each in self.family(root)):
            if member in self.uncertain:
                copy = "clone" if isinstance(member.type, TensorType) else "copy"
                raise StagingError(
                    "Whether this gives a view or a copy depends on the array's layout, which an "
                    "export does not have, and a later write makes the difference show.",
                    f"Call .{copy}() on the result.",
                    self.uncertain[member].location,
                )

    def _require_one_name(self, root: Value, node: Node | None) -> None:
        if root in self._stale_lists:
            raise StagingError(
                "This list has two names and is changed through one, which exports cannot express.",
                "Copy it with list() where it gets its second name.",
                node.location if node else None,
            )

    def _read(self, values: list[Value], state: _State, node: Node | None) -> None:
        for root in map(self.root, filter(is_reference, values)):
            if root in state.stale:
                self._hazards.setdefault(root, node)

    def _relate(self, root: Value, other: Value) -> None:
        family = self.family(root) | self.family(other)
        self.families |= dict.fromkeys(family, family)

    def _hand_on(
        self, state: _State, targets: list[Value], sources: list[Value], node: Node
    ) -> None:
        """Give new names to several arrays or lists at once."""
        self._read(sources, state, node)
        pairs = [
            (t, self.root(s)) for t, s in zip(targets, sources, strict=True) if is_reference(s)
        ]
        shared = {target: state.of(source) | {source} for target, source in pairs}
        for target in targets:
            state.forget(target)
        for target, source in pairs:
            self._relate(target, source)
            fellows = {other for other, its_source in pairs if its_source in shared[target]}
            state.link(target, shared[target].difference(targets) | fellows)

    def _region(self, region: Region, state: _State) -> _State | None:
        if region.results is None:
            return None
        for node in region.nodes:
            if node.op in LOOPS:
                state = self._loop(node, state)
            elif node.regions:
                state = self._branches(node, state)
            elif node.op is ops.ATEN:
                self._call(node, state)
            else:
                self._node(node, state)
        return state

    def _branches(self, node: Node, state: _State) -> _State:
        merged = _State()
        for region in node.regions:
            if (ending := self._region(region, state.copy())) is not None:
                self._hand_on(ending, node.results, region.results or [], node)
                merged = merged.union(ending)
        return merged

    def _loop(self, node: Node, state: _State) -> _State:
        (body,) = node.regions
        parameters = [parameter for _, parameter, _ in carried(node)]
        self._hand_on(state, parameters, [initial for initial, _, _ in carried(node)], node)
        # Starting from the last fixed point keeps nested loops from multiplying the work.
        head = state.union(self._loop_heads.get(node, state))
        while (ending := self._region(body, head.copy())) is not None:
            self._hand_on(ending, parameters, (body.results or [])[1:], node)
            if (widened := head.union(ending)) == head:
                break
            head = widened
        self._loop_heads[node] = head.copy()
        self._hand_on(head, node.results, parameters, node)
        return head

    def _node(self, node: Node, state: _State) -> None:
        if self.is_view(node):
            self.roots[node.result] = self.root(node.operands[0])
            return
        if node.op is not ops.SIZE:
            self._read(node.operands, state, node)
        for result in node.results:
            state.forget(result)
        first = self.root(node.operands[0]) if node.operands else None
        if first is not None and is_reference(first) and written_operands(node):
            self._write(first, state)
        if (item := stored_item(node)) is not None and is_reference(item):
            assert first is not None
            item = self.root(item)
            self._relate(first, item)
            state.link(first, state.of(item) | {item})
        for result in filter(is_reference, node.results):
            if (source := shared_operand(result)) is not None:
                self._hand_on(state, [result], [source], node)
                if node.op in _MAY_COPY:
                    self.uncertain[result] = node

    def _call(self, node: Node, state: _State) -> None:
        """A call of PyTorch's may write any operand, and give views of any."""
        self._read(node.operands, state, node)
        for operand in written_operands(node):
            self._write(self.root(operand), state)
        for result in node.results:
            state.forget(result)
            index, is_sure = shared_position(result), True
            if self._writes_tensors and isinstance(result.type, TensorType):
                index, is_sure = self.layouts.shared_operand(result, index)
            if index is None:
                continue
            if is_sure:
                self.roots[result] = self.root(node.operands[index])
            else:
                self._hand_on(state, [result], [node.operands[index]], node)
                self.uncertain[result] = node

    def _write(self, root: Value, state: _State) -> None:
        if isinstance(root.type, ShapedType):
            self.written.add(root)
            state.stale |= state.of(root)
            return
        # Changing a list leaves the arrays in it as they are, but not its other names.
        other_names = {other for other in state.of(root) if self._may_be_same_list(root, other)}
        state.stale |= other_names
        self._stale_lists |= other_names

    def _may_be_same_list(self, root: Value, other: Value) -> bool:
        made_apart = all(v.producer and v.producer.op is ops.LIST_NEW for v in (root, other))
        is_new = root.producer is not None and root.producer.op is ops.LIST_NEW
        is_younger = is_new and self._order[root] > self._order.get(other, -1)
        return other.type == root.type and not (made_apart or is_younger)

    @functools.cached_property
    def _order(self) -> dict[Value, int]:
        return {value: number for number, value in enumerate(_as_bound(self._body))}
