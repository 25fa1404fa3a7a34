"""Decides which arrays are never stored.

A *deferred* node is checked where it stands, but its elements are computed inside the loops of the
*sinks* that consume it, such as an assignment or a reduction:

    t = a[1:] * 2; out[...] = t + b      ->      for i: out[i] = a[i + 1] * 2 + b[i]

A node is deferred if every use can compute elements on demand, nothing writes its operands before
the last sink, and little work is done twice. A sink that itself writes them must look out for that.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from vitrify import ops
from vitrify.ir import Graph, Node, Region, Shape, Value
from vitrify.ops.elementwise import may_see_negative_power
from vitrify.ops.rules import array
from vitrify.passes.kinds import ELEMENTWISE, STRIDED_VIEWS, is_array
from vitrify.passes.memory import Memory

# A sink, and a number for the chain of views through which it reads.
Site: TypeAlias = tuple[Node, int]

_GENERATORS = frozenset([ops.FULL, ops.FULL_LIKE, ops.IOTA])
_PRODUCERS = ELEMENTWISE | _GENERATORS | {ops.COPY, ops.GATHER}
_READ_ONLY_THE_SHAPE = frozenset([ops.SIZE, ops.EMPTY_LIKE, ops.FULL_LIKE])
_READ_EVERY_OPERAND = ELEMENTWISE | {
    *(ops.COPY, ops.CONCATENATE, ops.COMPRESS, ops.NONZERO),
    *(ops.REDUCE, ops.ARG_REDUCE, ops.ACCUMULATE),
}
_READ_ALL_BUT_THE_FIRST = frozenset([ops.ASSIGN, ops.ASSIGN_MASKED, ops.GATHER, ops.SCATTER])

# Bounds the time LLVM spends on one loop, and the depth of recursion over an expression.
_MOST_NODES_IN_A_SINK = 96
_MOST_SITES = 4
# In additions for each element: about what storing and loading it again would cost.
_MOST_REPEATED_WORK = 8


@dataclass(slots=True)
class _Demand:
    """What the uses of an array ask of it."""

    sites: set[Site] = field(default_factory=set)
    needs_memory: bool = False
    is_broadcast: bool = False
    repeated_work: int = 0

    def add(self, other: _Demand) -> None:
        self.sites |= other.sites
        self.needs_memory |= other.needs_memory
        self.is_broadcast |= other.is_broadcast
        self.repeated_work = max(self.repeated_work, other.repeated_work)


def find_deferred(graph: Graph, memory: Memory, cost: Callable[[Node], int]) -> set[Node]:
    """`cost` says how many additions one element of an elementwise node is worth."""
    planner = _Planner(memory, cost)
    planner.region(graph.body)
    return planner.deferred


def _reads_on_demand(node: Node, position: int) -> bool:
    if node.op is ops.MATMUL:
        # Against a vector, each element of the other operand is needed once.
        ranks = [len(array(operand).shape) for operand in node.operands]
        return ranks[1 - position] == 1
    return node.op in _READ_EVERY_OPERAND or (node.op in _READ_ALL_BUT_THE_FIRST and position > 0)


def _is_read_beforehand(node: Node, position: int) -> bool:
    """Whether the node first goes over this operand alone, to check it."""
    if node.op in ELEMENTWISE:
        return position == 1 and may_see_negative_power(node)
    first = {ops.GATHER: 1, ops.SCATTER: 2}.get(node.op)
    return first is not None and position >= first


def _stretches(shape: Shape, wider: Shape) -> bool:
    padded = (1,) * (len(wider) - len(shape)) + shape
    return any(size == 1 and other != 1 for size, other in zip(padded, wider, strict=True))


def _is_broadcast_by(node: Node, operand: Value) -> bool:
    if node.op is ops.ASSIGN:
        return _stretches(array(operand).shape, array(node.operands[0]).shape)
    if node.op in ELEMENTWISE or node.op in (ops.GATHER, ops.BROADCAST_TO):
        return _stretches(array(operand).shape, array(node.result).shape)
    return False


class _Planner:
    """Goes backwards, so that all that is asked of a value is known when its node is reached."""

    def __init__(self, memory: Memory, cost: Callable[[Node], int]) -> None:
        self.memory = memory
        self.cost = cost
        self.deferred: set[Node] = set()
        self.demands: defaultdict[Value, _Demand] = defaultdict(_Demand)
        self.nodes_in_sink: Counter[Node] = Counter()
        self.paths: dict[Hashable, int] = {}

    def region(self, region: Region) -> None:
        positions = {node: position for position, node in enumerate(region.nodes)}
        next_write: dict[Value, int] = {}
        for result in region.results or ():
            self.demands[result].needs_memory = True
        for node in reversed(region.nodes):
            for inner in node.regions:
                self.region(inner)
            if node.op in STRIDED_VIEWS:
                self.pass_through_view(node)
            elif self.can_defer(node, positions, next_write):
                self.defer(node)
            else:
                self.ask_operands(node, _Demand({(node, 0)}))
            next_write.update(dict.fromkeys(self.memory.written_by(node), positions[node]))

    def has_room(self, demand: _Demand) -> bool:
        return all(self.nodes_in_sink[sink] < _MOST_NODES_IN_A_SINK for sink, _ in demand.sites)

    def repeated_work(self, node: Node) -> int:
        demand = self.demands[node.result]
        cost = self.cost(node) if node.op in ELEMENTWISE else _MOST_REPEATED_WORK + 1
        return demand.repeated_work + cost * max(len(demand.sites) - 1, 0)

    def can_defer(self, node: Node, positions: dict[Node, int], writes: dict[Value, int]) -> bool:
        if node.op not in _PRODUCERS or not is_array(node.result):
            return False
        demand = self.demands[node.result]
        if demand.needs_memory:
            return False
        if node.op in _GENERATORS:
            return True
        if demand.is_broadcast or len(demand.sites) > _MOST_SITES or not self.has_room(demand):
            return False
        if any(sink not in positions for sink, _ in demand.sites):
            return False
        last = max((positions[sink] for sink, _ in demand.sites), default=0)
        sources = map(self.memory.of, filter(is_array, node.operands))
        if any(writes.get(source, last) < last for source in sources):
            return False
        return self.repeated_work(node) <= _MOST_REPEATED_WORK

    def defer(self, node: Node) -> None:
        self.deferred.add(node)
        sites = self.demands[node.result].sites
        self.nodes_in_sink.update(sink for sink, _ in sites)
        self.ask_operands(node, _Demand(sites, repeated_work=self.repeated_work(node)))

    def pass_through_view(self, node: Node) -> None:
        demand, source = self.demands[node.result], node.operands[0]
        paths = self.paths
        sites = {(sink, paths.setdefault((node, p), len(paths) + 1)) for sink, p in demand.sites}
        needs_memory = demand.needs_memory or not self.has_room(demand)
        is_broadcast = demand.is_broadcast or _is_broadcast_by(node, source)
        self.demands[source].add(_Demand(sites, needs_memory, is_broadcast, demand.repeated_work))
        if source.producer and source.producer.op in _PRODUCERS | STRIDED_VIEWS:
            self.nodes_in_sink.update(sink for sink, _ in sites)

    def ask_operands(self, node: Node, demand: _Demand) -> None:
        if node.op in _READ_ONLY_THE_SHAPE:
            return
        for position, operand in enumerate(node.operands):
            if not is_array(operand):
                continue
            asked = self.demands[operand]
            if not _reads_on_demand(node, position):
                asked.needs_memory = True
                continue
            asked.add(demand)
            asked.is_broadcast |= _is_broadcast_by(node, operand)
            if _is_read_beforehand(node, position):
                asked.sites.add((node, -1))
