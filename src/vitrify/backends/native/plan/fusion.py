"""Decides which arrays are never stored.

A *deferred* node is checked where it stands, but its elements are computed inside the loops of the
*sinks* that consume it, such as an assignment or a reduction:

    t = a[1:] * 2; out[...] = t + b      ->      for i: out[i] = a[i + 1] * 2 + b[i]

A node is deferred if every use can compute elements on demand, nothing writes its operands before
the last sink, and little work is done twice. A sink that itself writes them must look out for that.
"""

from __future__ import annotations

import enum
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import field
from functools import cache
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, STRIDED_VIEWS, is_array
from vitrify.analysis.uses import Uses
from vitrify.backends.native.kernels.ordered_sums import SUM_IN_ORDER
from vitrify.backends.native.plan.lookups import (
    Lookup,
    find_safe_lookups,
    first_index,
    is_histogram,
)
from vitrify.ir import Graph, Node, Region, Shape, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.elementwise import may_see_negative_power
from vitrify.ops.rules import array, known_integer
from vitrify.ops.views import index_key


class Path(NamedTuple):
    """How a sink reads an array: through a numbered chain of views, and then shifted."""

    chain: int = 0
    shift: tuple[int, ...] = ()


Site: TypeAlias = tuple[Node, Path]

_GENERATORS = frozenset([ops.FULL, ops.FULL_LIKE, ops.IOTA])
_PRODUCERS = ELEMENTWISE | _GENERATORS | {ops.COPY, ops.GATHER, ops.CONCATENATE}
_READ_ONLY_THE_SHAPE = frozenset([ops.SIZE, ops.EMPTY_AS, ops.EMPTY_LIKE, ops.FULL_LIKE])
_READ_EVERY_OPERAND = ELEMENTWISE | {
    *(ops.COPY, ops.CONCATENATE, ops.COMPRESS, ops.NONZERO),
    *(ops.REDUCE, ops.ARG_REDUCE, ops.ACCUMULATE, SUM_IN_ORDER),
}
_STORES = ELEMENTWISE | {ops.ASSIGN, ops.COPY, ops.CONCATENATE}
_READ_ALL_BUT_THE_FIRST = frozenset([ops.ASSIGN, ops.ASSIGN_MASKED, ops.GATHER, ops.SCATTER])

# One bounds the time LLVM spends on a loop, and the other our recursion over an expression.
_MOST_NODES_IN_A_SINK, _LONGEST_CHAIN = 640, 96
_MOST_SITES = 9
# In additions for each element: about what storing and loading it again would cost. A mask is only
# a byte wide. A stencil finds what it loads again in the cache, unlike a large temporary.
_MOST_REPEATED_WORK = 10
_MOST_REPEATED_WORK_FOR_A_MASK = 2
_MOST_REPEATED_WORK_IN_A_STENCIL = 64
# NumPy's histograms work in blocks, so storing the places would raise the peak of memory.
_MOST_REPEATED_WORK_IN_HISTOGRAMS = 128
_MOST_ELEMENTS_IN_CACHE = 1 << 14
# More work than this is worth a look at a stored mask, to see whether any of it is wanted.
_MOST_WORK_UNASKED = 20


class Obstacle(enum.Enum):
    """Why an array that could have been deferred is stored."""

    NEEDS_MEMORY = "it is returned, written, or used by something that needs it in memory"
    BROADCAST = "it is broadcast, so each element is used many times"
    TOO_LARGE = "the loop that uses it is already large"
    OTHER_REGION = "it is used inside a branch or loop"
    OVERWRITTEN = "what it is computed from is written before its last use"
    JOINED = "a concatenation fuses only if it is large, of known sizes, and on its way to a store"
    REPEATED = "it is used several times, and costs more to compute again than to store"


@lazy_dataclass(slots=True)
class Plan:
    """For each deferred node the sinks that compute it, and for the others what stopped that.

    The reductions in `by_rows` are lazy arrays too. A sink that was `merged` runs inside another.
    `siblings` are stored together, at the last of them.
    """

    sinks: dict[Node, set[Node]] = field(default_factory=dict)
    obstacles: dict[Node, Obstacle] = field(default_factory=dict)
    by_rows: set[Node] = field(default_factory=set)
    merged: dict[Node, Node] = field(default_factory=dict)
    siblings: dict[Node, Node] = field(default_factory=dict)
    safe_lookups: set[Lookup] = field(default_factory=set)

    def kernels_of(self, node: Node) -> set[Node]:
        """The nodes at which this one's elements are computed."""
        return {self.merged.get(sink, sink) for sink in self.sinks.get(node, {node})}


@lazy_dataclass(slots=True)
class _Demand:
    """What the uses of an array ask of it. `is_counted`: its only use has allowed for its work.

    `depth` counts the deferred nodes on the longest way to a sink.
    """

    sites: set[Site] = field(default_factory=set)
    needs_memory: bool = False
    is_broadcast: bool = False
    repeated_work: int = 0
    is_counted: bool = False
    depth: int = 0

    def add(self, other: _Demand) -> None:
        self.is_counted = other.is_counted and not self.sites
        self.sites |= other.sites
        self.needs_memory |= other.needs_memory
        self.is_broadcast |= other.is_broadcast
        self.repeated_work = max(self.repeated_work, other.repeated_work)
        self.depth = max(self.depth, other.depth)


def plan_fusion(graph: Graph, memory: Memory, uses: Uses, cost: Callable[[Node], int]) -> Plan:
    """`cost` says how many additions one element of an elementwise node is worth."""
    planner = _Planner(memory, _measure_work(graph, uses, cost))
    planner.plan.safe_lookups = find_safe_lookups(graph, memory)
    planner.region(graph.body)
    return planner.plan


def _measure_work(graph: Graph, uses: Uses, cost: Callable[[Node], int]) -> dict[Value, int]:
    """For one element of each result: its own work, its loads, and all done for it alone."""

    @cache
    def has_one_reader(value: Value) -> bool:
        return sum(user.op not in _READ_ONLY_THE_SHAPE for user in uses.users(value)) == 1

    work: dict[Value, int] = {}
    for node in graph.body.walk():
        if node.op in _READ_ONLY_THE_SHAPE:
            continue
        if (node.op in _PRODUCERS or node.op in STRIDED_VIEWS) and is_array(node.result):
            own = cost(node) if node.op in ELEMENTWISE else 8 * (node.op is ops.GATHER)
            work[node.result] = own + sum(
                work.get(operand, 1)
                if has_one_reader(operand) and not _is_broadcast_by(node, operand)
                else 1
                for operand in set(filter(is_array, node.operands))
            )
    return work


def _shift_of(view: Node) -> tuple[int, ...] | None:
    """Where a view starts on each axis, if that is known and it only trims its source."""
    if view.op is not ops.INDEX:
        return None
    starts = []
    for entry in index_key(view.attributes["pattern"], view.operands[1:]):
        if not isinstance(entry, slice) or entry.step is not None:
            return None
        start = 0 if entry.start is None else known_integer(entry.start)
        if start is None or start < 0:
            return None
        starts.append(start)
    return tuple(starts)


def _reads_on_demand(node: Node, position: int) -> bool:
    if node.op is ops.MATMUL:
        # Against a vector, each element of the other operand is needed once.
        ranks = [len(array(operand).shape) for operand in node.operands]
        return ranks[1 - position] == 1
    return node.op in _READ_EVERY_OPERAND or (node.op in _READ_ALL_BUT_THE_FIRST and position > 0)


def _is_read_beforehand(node: Node, position: int, safe: set[Lookup]) -> bool:
    """Whether the node first goes over this operand alone, to check it."""
    if node.op in ELEMENTWISE:
        return position == 1 and may_see_negative_power(node)
    first = first_index(node)
    if first is None or position < first:
        return False
    return (node, position - first) not in safe and not is_histogram(node)


def _stretches(shape: Shape, wider: Shape) -> bool:
    pairs = zip_longest(reversed(shape), reversed(wider), fillvalue=1)
    return any(size == 1 and other != 1 for size, other in pairs)


def _is_broadcast_by(node: Node, operand: Value) -> bool:
    if node.op is ops.ASSIGN:
        return _stretches(array(operand).shape, array(node.operands[0]).shape)
    if node.op in ELEMENTWISE or node.op in (ops.GATHER, ops.BROADCAST_TO):
        return _stretches(array(operand).shape, array(node.result).shape)
    return False


def _affordable_work(value: Value, sites: set[Site]) -> int:
    shape = array(value).shape
    is_large = (
        math.prod(size or _MOST_ELEMENTS_IN_CACHE for size in shape) > _MOST_ELEMENTS_IN_CACHE
    )
    if is_large and len({(sink, path.chain) for sink, path in sites}) == 1:
        return _MOST_REPEATED_WORK_IN_A_STENCIL
    if is_large and all(is_histogram(sink) for sink, _ in sites):
        return _MOST_REPEATED_WORK_IN_HISTOGRAMS
    return _MOST_REPEATED_WORK_FOR_A_MASK if array(value).dtype.kind == "b" else _MOST_REPEATED_WORK


def _can_be_cut(concatenation: Node, sites: set[Site]) -> bool:
    """Whether each sink can run once for each piece, and has enough to do to pay for the code."""
    sizes = [size for piece in concatenation.operands for size in array(piece).shape]
    count = math.prod(size or 0 for size in array(concatenation.result).shape)
    is_large = None not in sizes and count > _MOST_ELEMENTS_IN_CACHE
    return is_large and all(sink.op in _STORES and path.chain == 0 for sink, path in sites)


class _Planner:
    """Goes backwards, so that all that is asked of a value is known when its node is reached."""

    def __init__(self, memory: Memory, work: dict[Value, int]) -> None:
        self.memory = memory
        self.work = work
        self.plan = Plan()
        self.demands: defaultdict[Value, _Demand] = defaultdict(_Demand)
        self.nodes_in_sink: Counter[Node] = Counter()
        self.chains: dict[Hashable, int] = {}

    def region(self, region: Region) -> None:
        positions = {node: position for position, node in enumerate(region.nodes)}
        next_write: dict[Value, int] = {}
        for result in region.results or ():
            self.demands[result].needs_memory = True
        for node in reversed(region.nodes):
            for inner in node.regions:
                self.region(inner)
            if node.op in STRIDED_VIEWS or node.op is ops.RESHAPE:
                self.pass_through_view(node)
            elif node.op not in _PRODUCERS or not is_array(node.result):
                self.make_sink(node)
            elif obstacle := self.obstacle(node, positions, next_write):
                self.plan.obstacles[node] = obstacle
                self.make_sink(node)
            else:
                self.defer(node)
            next_write.update(dict.fromkeys(self.memory.written_by(node), positions[node]))

    def has_room(self, demand: _Demand) -> bool:
        fullest = max((self.nodes_in_sink[sink] for sink, _ in demand.sites), default=0)
        return fullest < _MOST_NODES_IN_A_SINK and demand.depth < _LONGEST_CHAIN

    def repeated_work(self, node: Node) -> int:
        demand = self.demands[node.result]
        repeats = 0 if demand.is_counted else max(len(demand.sites) - 1, 0)
        return demand.repeated_work + repeats * self.work.get(node.result, 0)

    def obstacle(
        self, node: Node, positions: dict[Node, int], writes: dict[Value, int]
    ) -> Obstacle | None:
        demand = self.demands[node.result]
        if demand.needs_memory:
            return Obstacle.NEEDS_MEMORY
        if node.op in _GENERATORS:
            return None
        if demand.is_broadcast:
            return Obstacle.BROADCAST
        if node.op is ops.CONCATENATE and not _can_be_cut(node, demand.sites):
            return Obstacle.JOINED
        if not self.has_room(demand):
            return Obstacle.TOO_LARGE
        if any(sink not in positions for sink, _ in demand.sites):
            return Obstacle.OTHER_REGION
        last = max((positions[sink] for sink, _ in demand.sites), default=0)
        sources = map(self.memory.of, filter(is_array, node.operands))
        if any(writes.get(source, last) < last for source in sources):
            return Obstacle.OVERWRITTEN
        if demand.is_counted or len(demand.sites) < 2:
            return None
        is_cheap = self.repeated_work(node) <= _affordable_work(node.result, demand.sites)
        return None if is_cheap and len(demand.sites) <= _MOST_SITES else Obstacle.REPEATED

    def make_sink(self, node: Node) -> None:
        self.ask_operands(node, _Demand({(node, Path())}))
        blend = node.operands[1].producer if node.op is ops.ASSIGN else None
        if blend and blend.op is ops.WHERE and blend.operands[2] is node.operands[0]:
            mask, value, _ = blend.operands
            self.demands[mask].needs_memory |= self.work.get(value, 0) > _MOST_WORK_UNASKED

    def defer(self, node: Node) -> None:
        sites = self.demands[node.result].sites
        self.plan.sinks[node] = {sink for sink, _ in sites}
        self.nodes_in_sink.update(sink for sink, _ in sites)
        work, depth = self.repeated_work(node), self.demands[node.result].depth + 1
        self.ask_operands(node, _Demand(sites, repeated_work=work, is_counted=True, depth=depth))

    def through(self, view: Node, path: Path) -> Path:
        shift = _shift_of(view)
        if shift is None:
            return Path(self.chains.setdefault((view, path), len(self.chains) + 1))
        total = tuple(map(sum, zip_longest(shift, path.shift, fillvalue=0)))
        return Path(path.chain, total if any(total) else ())

    def pass_through_view(self, node: Node) -> None:
        demand, source = self.demands[node.result], node.operands[0]
        sites = {(sink, self.through(node, path)) for sink, path in demand.sites}
        # A reshape may store a lazy array with its own strides, and those of a view do not fit.
        reshapes_view = (
            node.op is ops.RESHAPE and source.producer and source.producer.op in STRIDED_VIEWS
        )
        needs_memory = demand.needs_memory or bool(reshapes_view) or not self.has_room(demand)
        is_broadcast = demand.is_broadcast or _is_broadcast_by(node, source)
        work, is_counted, depth = demand.repeated_work, demand.is_counted, demand.depth + 1
        asked = _Demand(sites, needs_memory, is_broadcast, work, is_counted, depth)
        self.demands[source].add(asked)
        if source.producer and source.producer.op in _PRODUCERS | STRIDED_VIEWS:
            self.nodes_in_sink.update(sink for sink, _ in sites)

    def ask_operands(self, node: Node, demand: _Demand) -> None:
        if node.op in _READ_ONLY_THE_SHAPE:
            return
        for operand in dict.fromkeys(filter(is_array, node.operands)):
            asked = self.demands[operand]
            places = [place for place, other in enumerate(node.operands) if other is operand]
            asked.add(demand)
            asked.needs_memory |= not all(_reads_on_demand(node, place) for place in places)
            asked.is_broadcast |= _is_broadcast_by(node, operand)
            if any(_is_read_beforehand(node, place, self.plan.safe_lookups) for place in places):
                asked.add(_Demand({(node, Path(-1))}))
