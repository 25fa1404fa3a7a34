"""Turns the refusals that a run may meet into exits to Python.

An exit leaves by the entry if nothing can be seen yet, and else by the latest checkpoint. Nothing
that Python could see may have happened since, or it would happen twice.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vitrify import ops
from vitrify.analysis.aliasing import Memory, is_new_memory, takes_outside_object, viewed_array
from vitrify.analysis.kinds import REPEATING, is_array
from vitrify.analysis.overflow import SMALL, may_overflow
from vitrify.errors import IntOverflow, StagingError, Unfit
from vitrify.ir import (
    BOOL,
    INT,
    OBJECT,
    Builder,
    Constant,
    Effect,
    Graph,
    ListType,
    Node,
    Origin,
    Region,
    Type,
    Value,
    always_raises,
    make_node,
)
from vitrify.ops.tensors import uses_tensors
from vitrify.signature.handover import (
    Checkpoint,
    Checkpoints,
    Within,
    handing_over,
    handing_over_from,
    is_handover,
)
from vitrify.signature.host_kinds import (
    Expect,
    Handover,
    Library,
    Opaque,
    Read,
    kind_of,
    reads_again,
)
from vitrify.signature.invocation import Invocation
from vitrify.signature.templates import Fixed, Hole, Template, call_of

_ENTRY = Checkpoint((), ())
_BEFORE_THE_CALL, _UNKNOWN = -1, 0  # in place of the number of the node that made something


class _Candidate(NamedTuple):
    checkpoint: Checkpoint
    number: int  # of the first node after it


class Exits:
    """Nodes are numbered in order. Writing what was made after a checkpoint does not spoil it."""

    def __init__(self, graph: Graph, checkpoints: Checkpoints, small: Sequence[Value] = ()) -> None:
        """`small` are the inputs that are now within `SMALL`. A program may insist on that."""
        self.graph, self._checkpoints = graph, checkpoints
        self._numbers = {node: number for number, node in enumerate(graph.body.walk(), 1)}
        self._oldest: dict[Node, float] = {}
        self._defined: set[Value] = set()
        self._ways: dict[Node, Checkpoint] = {}
        self.stranded: Node | None = None  # may refuse, and has no way out
        self.lacks_any = False  # some node has none, even if it is unlikely to need one
        self.is_pure = self._keeps(graph.body.nodes, _UNKNOWN)
        self._watched = set(filter(_may_surprise, self._numbers))
        if self._watched and uses_tensors(graph):  # Only native code keeps the shapes of arrays.
            self._watched = {
                each for each in self._watched if each.attributes["types"] != (OBJECT,)
            }
        if self._watched and not _shares_arrays(graph):
            self._watched = {each for each in self._watched if not _is_unlikely_to(each)}
        self._small: Sequence[Value] = ()
        self._refusing = set() if self.is_pure else self._find_refusing(small)
        if self._watched or self._refusing:
            self._visit(graph.body, [_Candidate(_ENTRY, _UNKNOWN)])

    def _find_refusing(self, small: Sequence[Value]) -> set[Node]:
        if uses_tensors(self.graph):  # Python computes its ints.
            return set(filter(_may_refuse, self._numbers))
        overflowing = may_overflow(self.graph)
        if overflowing and small and (fewer := may_overflow(self.graph, small)) < overflowing:
            overflowing, self._small = fewer, small
        return overflowing | set(filter(_may_refuse, self._numbers))

    @functools.cached_property
    def _memory(self) -> Memory:
        return Memory(self.graph)

    def _keeps(self, nodes: Sequence[Node], number: int) -> bool:
        return all(self._oldest_change(node) >= number for node in nodes)

    def _oldest_change(self, node: Node) -> float:
        """When the oldest thing that the node may change was made."""
        if node.op is ops.RECURSE:  # It may change what its own region has made.
            return _UNKNOWN if self._memory.written_by(node) else math.inf
        if node.regions:
            if node not in self._oldest:
                inner = (each for region in node.regions for each in region.nodes)
                self._oldest[node] = min(map(self._oldest_change, inner), default=math.inf)
            return self._oldest[node]
        if _acts_outside(node):
            return _BEFORE_THE_CALL
        if Effect.WRITES not in node.op.effects or node.op in (ops.CELL_SET, ops.ATEN):
            return math.inf
        if self._memory.is_exposed(target := viewed_array(node.operands[0])):
            return _BEFORE_THE_CALL
        return self._numbers[target.producer] if target.producer and is_new_memory(target) else 0

    def _visit(self, region: Region, valid: list[_Candidate]) -> None:
        self._defined.update(region.parameters)
        checkpoints, previous = self._checkpoints.get(region, {}), None
        for node in region.nodes:
            if (reached := checkpoints.get(previous)) and self._defined.issuperset(reached.holes):
                valid = [*valid[:1], _Candidate(reached, self._numbers[node])]
            after = [each for each in valid if self._keeps([node], each.number)]
            # One exit round a whole loop leaves the loop itself as it is.
            is_whole = node.op in REPEATING and bool(after)
            if node in self._watched:
                within = checkpoints.get(Within(node))
                if within and self._defined.issuperset(within.holes):
                    self._ways[node] = within
                elif _is_unlikely_to(node):
                    self.lacks_any = True
                else:
                    self.stranded = self.stranded or node
            elif is_whole and not self._refusing.isdisjoint(node.regions[0].walk()):
                self._ways[node] = after[0].checkpoint
            elif node in self._refusing and valid:
                self._ways[node] = valid[0].checkpoint
            elif node in self._refusing and node.op is not ops.ATEN:
                self.stranded = self.stranded or node
            for index, inner in enumerate(() if is_whole else node.regions):
                comes_first = node.op is ops.IF or (node.op is ops.TRY and not index)
                self._visit(inner, valid if comes_first else after)
            self._defined.update(node.results)
            valid, previous = after, node

    def add(self) -> bool:
        """Whether there are any. This changes the graph, which must be fresh from staging."""
        has_exits = self._add_to(self.graph.body)
        self.graph.body.nodes[:0] = _insisting_on(self._small)
        return has_exits or bool(self._small)

    def _add_to(self, region: Region) -> bool:
        has_exits = False
        for index, node in enumerate(region.nodes):
            inside = list(map(self._add_to, node.regions))
            if node.op is ops.TRY and inside[0]:
                _let_through(node.regions[1], node.origin)
            if node in self._ways:
                region.nodes[index] = _leaving(node, self._ways[node])
            has_exits |= node in self._ways or any(inside)
        return has_exits


def _insisting_on(small: Sequence[Value]) -> list[Node]:
    builder = Builder()
    for value in small:
        axes = [at for at, size in enumerate(getattr(value.type, "shape", ())) if size is None]
        sizes = [builder.value(ops.SIZE, value, axis=axis) for axis in axes]
        tests: list[tuple[Value, Value]] = [(size, Constant(SMALL)) for size in sizes]
        for pair in tests or [(value, Constant(SMALL)), (Constant(-SMALL), value)]:
            holds = builder.value(ops.ELEMENTWISE["less_equal"], *pair)
            builder.node(ops.CHECK, holds, error=Unfit, message="A number is large.")
    return builder.region.nodes


def _may_refuse(node: Node) -> bool:
    if node.op is ops.CHECK:
        return getattr(node.attributes["error"], "func", None) in (StagingError, IntOverflow)
    if node.op is ops.ATEN:
        return not node.attributes["call"].outcome.is_proven and not _acts_outside(node)
    if node.op is not ops.HOST:
        return False
    takes_list = any(isinstance(operand.type, ListType) for operand in node.operands)
    is_typed_by_items = (
        takes_list and node.attributes["pure"] and node.attributes["types"] != (OBJECT,)
    )
    if isinstance(kind := kind_of(node), Library) and not kind.is_certain:
        return True
    is_length = isinstance(kind, Library) and kind.row.function is len
    may_outgrow = node.attributes["pure"] and INT in node.attributes["types"] and not is_length
    if isinstance(kind, Read | Expect):
        return reads_again(node)
    return is_typed_by_items or may_outgrow


def _may_surprise(node: Node) -> bool:
    return node.op is ops.HOST and kind_of(node) == Opaque(may_surprise=True)


def _is_unlikely_to(node: Node) -> bool:
    return isinstance(kind := kind_of(node), Opaque) and kind.is_unlikely_to


def _shares_arrays(graph: Graph) -> bool:
    calls = (node for node in graph.body.walk() if node.op is ops.HOST)
    passed = (value for node in calls for value in (*node.operands, *node.results))
    return any(map(is_array, (*graph.body.parameters, *passed)))


def _acts_outside(node: Node) -> bool:
    if node.op is ops.ATEN:
        outcome = node.attributes["call"].outcome
        return bool(outcome.writes or outcome.is_random)
    if node.op is not ops.HOST:
        return False
    if isinstance(kind_of(node), Read | Expect):
        return isinstance(kind_of(node), Expect) and not node.attributes["pure"]
    # Merely reading an object may use up an iterator, fill a cache, or run the user's code.
    return not node.attributes["pure"] or takes_outside_object(node)


def _leaving(node: Node, checkpoint: Checkpoint) -> Node:
    """A node that does the same, and whose refusal holds this checkpoint."""
    if node.op is ops.CHECK and checkpoint is _ENTRY:
        node.attributes["error"] = functools.partial(_from_the_start, node.attributes["error"])
        return node
    builder = Builder()
    builder.origin = dataclasses.replace(node.origin, name="")
    inner = make_node(node.op, node.operands, node.origin, node.regions, **node.attributes)
    body = Region(nodes=[inner], results=None if always_raises(inner) else list(inner.results))
    with builder.nested() as handler:
        error = builder.parameter(OBJECT, "error")
        builder.node(ops.RAISE, _handover(builder, node, error, checkpoint))
    made = make_node(ops.TRY, [], builder.origin, [body, handler])
    if node.op is ops.CHECK:  # Only the path that fails pays for the handler.
        inner.operands[0] = Constant(False)
        arms = Region(results=[]), Region(nodes=[made], results=[])
        made = make_node(ops.IF, node.operands[:1], builder.origin, arms)
    made.results = node.results
    for result in made.results:
        result.producer = made
    return made


def _from_the_start(make: Callable[[str], StagingError], message: str) -> BaseException:
    return handing_over(make(message))


def _handover(builder: Builder, node: Node, error: Value, checkpoint: Checkpoint) -> Value:
    arguments, holes = (Hole(len(checkpoint.holes)), *checkpoint.calls), [*checkpoint.holes, error]
    if _may_surprise(node):
        call = Fixed(node.attributes["function"])
        return _host(builder, handing_over_from, (call, *arguments), holes, OBJECT)
    return _host(builder, handing_over, arguments, holes, OBJECT)


def _host(
    builder: Builder, function: Any, args: Sequence[Template], holes: list[Value], result: Type
) -> Value:
    template, where = call_of(function, *args), builder.origin.location
    invocation = Invocation("handover", template, len(holes), result, where, False, Handover())
    return builder.value(ops.HOST, *holes, function=invocation, types=(result,), pure=True)


def _let_through(handler: Region, origin: Origin) -> None:
    """Python will run this handler, if there is then a reason to."""
    builder, (error,) = Builder(), handler.parameters
    builder.origin = origin
    is_leaving = _host(builder, is_handover, [Hole(0)], [error], BOOL)
    with builder.nested() as leaving:
        builder.node(ops.RAISE, error)
    builder.node(ops.IF, is_leaving, regions=[leaving, Region(results=[])])
    handler.nodes[:0] = builder.region.nodes
