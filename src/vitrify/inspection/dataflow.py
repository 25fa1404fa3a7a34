"""A program as the operations that its user wrote, and the edges along which data reaches them.

Branches, loops, lists and the compiler's glue only pass data on, so an operand can have several
producers. After a write in place, the producer of an array and of its views is the writer:

    h = tanh(x); h += 1; exp(h)      gives      tanh -> add -> exp
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from vitrify import ops
from vitrify.analysis.aliasing import is_reference, shared_operand, written_operands
from vitrify.analysis.kinds import LOOPS, carried
from vitrify.inspection.names import operation_name
from vitrify.ir import Constant, Graph, HolderType, Node, Origin, Region, Value
from vitrify.lazy_dataclasses import lazy_dataclass

# Their last node with several operands has one for each of the user's.
_JOINS_AND_PRODUCTS = frozenset(
    "stack hstack vstack dstack column_stack append dot vdot inner outer tensordot kron".split()  # noqa: SIM905
)
# Any host call with effects may write. These are the ones that surely do.
_HOST_WRITERS = ("sort", "partition", "shuffle", "put", "putmask", "place")


@lazy_dataclass(frozen=True, eq=False)
class Operation:
    """One with no nodes is an input of the program. `position` follows the program's order."""

    name: str
    position: int
    nodes: Sequence[Node] = ()


class Edge(NamedTuple):
    producer: Operation
    consumer: Operation


@lazy_dataclass(frozen=True)
class Dataflow:
    inputs: list[Operation]
    operations: list[Operation]
    edges: list[Edge]


def trace_dataflow(graph: Graph) -> Dataflow:
    inputs = [Operation(value.name, i) for i, value in enumerate(graph.body.parameters)]
    groups: defaultdict[Origin, list[Node]] = defaultdict(list)
    for node in graph.body.walk():
        groups[node.origin].append(node)
    operations: dict[Origin, Operation] = {}
    for origin, nodes in groups.items():
        if name := operation_name(nodes):
            operations[origin] = Operation(name, len(inputs) + len(operations), nodes)

    tracer = _Tracer(operations)
    while tracer.is_unsettled:
        tracer.run(graph.body, inputs)
    edges = []
    for consumer in operations.values():
        repeats = _repeats(consumer)
        for operand, producers in tracer.operands[consumer].items():
            for producer in sorted(producers, key=lambda found: found.position):
                edges += [Edge(producer, consumer)] * max(repeats[operand], 1)
    return Dataflow(inputs, list(operations.values()), edges)


def _repeats(operation: Operation) -> Counter[Value]:
    """How often the user passed each value: twice in `h * h`, but once in `norm(h)`."""
    came_from: dict[Value, set[Value]] = {}
    repeats: Counter[Value] = Counter()
    for node in operation.nodes:
        if node.op is ops.ATEN:
            return Counter(node.operands[index] for index in node.attributes["call"].form.slots)
        sources = [came_from.get(operand, {operand}) for operand in node.operands]
        is_shape = node.op is ops.SIZE
        came_from.update(dict.fromkeys(node.results, set() if is_shape else set().union(*sources)))
        is_join = operation.name in _JOINS_AND_PRODUCTS and sum(map(bool, sources)) > 1
        if node.op.name == operation.name or node.op is ops.HOST or is_join:
            repeats |= Counter(value for source in sources for value in source)
    return repeats


class _Write(NamedTuple):
    """`since` tells apart the writes of one operation, such as this iteration's and the last's."""

    writer: Operation | None
    since: Node | None = None


_UNWRITTEN = frozenset([_Write(None)])

# For each allocation, the writes that may have been the latest.
_Memory: TypeAlias = dict[Value, frozenset[_Write]]


@lazy_dataclass(frozen=True)
class _Flow:
    """What may have produced a value, and the allocations that it may lie in."""

    producers: frozenset[Operation] = frozenset()
    allocations: frozenset[Value] = frozenset()

    def __or__(self, other: _Flow) -> _Flow:
        return _Flow(self.producers | other.producers, self.allocations | other.allocations)


@lazy_dataclass
class _Ending:
    """Where paths meet: what their values may be, and the state of memory."""

    flows: list[_Flow]
    memory: _Memory

    def __or__(self, other: _Ending) -> _Ending:
        flows = [a | b for a, b in zip(self.flows, other.flows, strict=True)]
        return _Ending(flows, _either(self.memory, other.memory))


def _either(left: _Memory, right: _Memory) -> _Memory:
    keys = left.keys() | right.keys()
    return {key: left.get(key, _UNWRITTEN) | right.get(key, _UNWRITTEN) for key in keys}


class _Tracer:
    """Goes through the program again until nothing new comes round any loop."""

    def __init__(self, operations: dict[Origin, Operation]) -> None:
        self.operations = operations
        self.is_unsettled = True
        self.operands: defaultdict[Operation, dict[Value, set[Operation]]] = defaultdict(dict)
        self.memory: _Memory = {}
        self.values: dict[Value, tuple[_Flow, _Memory]] = {}
        self.owners: dict[Value, Operation | None] = {}
        self.coming_round: dict[Node, _Ending] = {}

    def run(self, body: Region, inputs: Sequence[Operation]) -> None:
        self.is_unsettled, self.memory = False, {}
        self.operands.clear()
        for value, operation in zip(body.parameters, inputs, strict=True):
            self.define(value, _Flow(frozenset([operation]), _own_memory(value)), None)
        self.region(body, None)

    def define(self, value: Value, flow: _Flow, owner: Operation | None) -> None:
        if owner:
            flow = _Flow(frozenset([owner]), flow.allocations)
        seen = {key: self.memory.get(key, _UNWRITTEN) for key in flow.allocations}
        self.values[value], self.owners[value] = (flow, seen), owner

    def read(self, value: Value, reader: Operation | None) -> _Flow:
        flow, seen = self.values.get(value, (_Flow(), {}))
        writers: set[Operation] = set()
        may_be_intact = not seen
        for allocation, before in seen.items():
            now = self.memory.get(allocation, _UNWRITTEN)
            writers |= {write.writer for write in now - before if write.writer}
            may_be_intact |= bool(now & before)
        producers = writers | flow.producers if may_be_intact else writers
        if reader and self.owners.get(value) is not reader:
            self.operands[reader].setdefault(value, producers)
        return _Flow(frozenset(producers), flow.allocations)

    def region(self, region: Region, owner: Operation | None) -> _Ending | None:
        for node in region.nodes:
            operation = self.operations.get(node.origin)
            flows = [self.read(operand, operation) for operand in node.operands]
            if node.op in LOOPS:
                self.loop(node, flows, operation)
            elif node.regions:
                if node.op is ops.RECURSION:
                    self.arrive(node.regions[0].parameters, _Ending(flows, self.memory), operation)
                self.branch(node, operation)
            else:
                self.plain(node, flows, operation)
        if region.results is None:
            return None
        return _Ending([self.read(value, owner) for value in region.results], self.memory)

    def plain(self, node: Node, flows: list[_Flow], operation: Operation | None) -> None:
        passed_on = frozenset[Operation]().union(*(flow.producers for flow in flows))
        if node.op is not ops.HOST:
            targets = [flows[node.operands.index(value)] for value in written_operands(node)]
        elif operation and operation.name in _HOST_WRITERS and written_operands(node):
            targets = [flow for flow in flows if flow.allocations][:1]
        else:
            targets = []
        for target in targets:
            self.write(target, [operation] if operation else passed_on, node)
        for result in node.results:
            self.memory.pop(result, None)
            source, allocations = shared_operand(result), _own_memory(result)
            if source is not None:
                allocations = flows[node.operands.index(source)].allocations
            producers = frozenset() if node.op in (ops.SIZE, ops.ATEN) else passed_on
            self.define(result, _Flow(producers, allocations), operation)

    def write(self, flow: _Flow, writers: Iterable[Operation], node: Node) -> None:
        writes = frozenset(_Write(writer, node) for writer in writers)
        for allocation in flow.allocations:
            has_other_items = isinstance(allocation.type, HolderType)
            kept = self.memory.get(allocation, _UNWRITTEN) if has_other_items else frozenset()
            self.memory[allocation] = kept | writes

    def branch(self, node: Node, operation: Operation | None) -> None:
        start, merged = self.memory, None
        for region in node.regions:
            # A handler starts from whatever the body of its `try` had done.
            is_handler = node.op is ops.TRY and region is node.regions[1]
            self.memory = _either(start, self.memory) if is_handler else dict(start)
            if ending := self.region(region, operation):
                merged = merged | ending if merged else ending
        if merged:
            self.arrive(node.results, merged, operation)

    def loop(self, node: Node, flows: list[_Flow], operation: Operation | None) -> None:
        parameters = [parameter for _, parameter, _ in carried(node)]
        entry = _Ending(flows[len(flows) - len(parameters) :], self.memory)
        earlier = self.coming_round.get(node)
        self.arrive(parameters, entry | earlier if earlier else entry, operation)
        ending = self.region(node.regions[0], operation)
        if ending is None:
            self.arrive(node.results, entry, operation)
            return
        ending.flows = ending.flows[1:]
        aged = {
            key: frozenset(
                write if write in entry.memory.get(key, _UNWRITTEN) else _Write(write.writer, node)
                for write in writes
            )
            for key, writes in ending.memory.items()
        }
        again = _Ending(ending.flows, aged)
        self.coming_round[node] = again | earlier if earlier else again
        self.is_unsettled |= self.coming_round[node] != earlier
        may_not_run = node.op is ops.FOR and not _surely_runs(node)
        self.arrive(node.results, ending | entry if may_not_run else ending, operation)

    def arrive(self, values: Sequence[Value], ending: _Ending, owner: Operation | None) -> None:
        self.memory = dict(ending.memory)
        for value, flow in zip(values, ending.flows, strict=False):
            self.define(value, flow, owner)


def _own_memory(value: Value) -> frozenset[Value]:
    return frozenset([value] if is_reference(value) else [])


def _surely_runs(loop: Node) -> bool:
    bounds = [bound.value for bound in loop.operands[:3] if isinstance(bound, Constant)]
    return len(bounds) == 3 and bool(range(*bounds))
