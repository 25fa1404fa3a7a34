"""Getting a Python value for something that was staged.

A value that follows from ints, sizes and loop counters can be known in the next attempt, by
specialising on those inputs and unrolling those loops. One that array data decides cannot.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vitrify import ops
from vitrify.ir import INT, Constant, ListType, Node, ShapedType, Undefined, Value
from vitrify.staging.core import heap, limits
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import Restart, Scope, Site, current
from vitrify.staging.core.values import Choice, Span, Staged, StagedList, unwrap

_LIST_READS = (ops.LIST_GET, ops.LIST_POP, ops.LIST_LENGTH, ops.LIST_JOIN)


class Unroll(Restart):
    """All that is new is that some open loops must be unrolled."""

    def __init__(self, outermost: Scope) -> None:
        self.outermost = outermost


class _DecidedByData(Exception):
    pass


class _Search:
    """Collects the facts that make values known. Of an array, only the shape can be."""

    def __init__(self) -> None:
        self.trace = current()
        self.inputs: set[Hashable] = set()
        self.loops: set[Site] = set()
        self.lists: set[Site] = set()
        self.seen: set[Value] = set()
        self.pending: list[Value] = []

    def run(self, values: Iterable[Value], scopes: Iterable[Scope]) -> None:
        self.pending += values
        for scope in scopes:
            self.scope(scope)
        while self.pending:
            value = self.pending.pop()
            if value not in self.seen:
                self.seen.add(value)
                self.value(value)

    def scope(self, scope: Scope) -> None:
        if scope.condition is not None:
            self.pending.append(scope.condition)
        if scope.loop is not None:
            if scope.loop in self.trace.facts.never_unrolled:
                raise _DecidedByData
            self.loops.add(scope.loop)
            self.pending += scope.bounds

    def value(self, value: Value) -> None:
        kind = value.type
        if isinstance(value, Constant | Undefined):
            return
        if isinstance(kind, ShapedType) and None not in kind.shape:
            return
        if value in self.trace.labels:
            label = self.trace.labels[value]
            if isinstance(kind, ShapedType):
                self.inputs |= {(label, axis) for axis, n in enumerate(kind.shape) if n is None}
            else:
                self.inputs.add(label)
        elif isinstance(kind, ListType):
            self.staged_list(value)
        elif value in self.trace.loop_values:
            scope, sources = self.trace.loop_values[value]
            self.scope(scope)
            self.pending += sources
        elif value.producer is None:
            raise _DecidedByData
        else:
            self.node(value.producer, value)

    def staged_list(self, value: Value) -> None:
        sites = self.trace.list_sites.get(value)
        if not sites and value.producer and value.producer.op is ops.LIST_NEW:
            return  # It only serves to index a Python sequence, so the index is all that is needed.
        if not sites or not sites.isdisjoint(self.trace.facts.plain_lists):
            raise _DecidedByData
        self.lists |= sites

    def node(self, node: Node, value: Value) -> None:
        if node.op is ops.SIZE and node.operands[0] in self.trace.labels:
            self.inputs.add((self.trace.labels[node.operands[0]], node.attributes["axis"]))
        elif node.op is ops.IF:
            index = node.results.index(value)
            self.pending += node.operands
            self.pending += [arm.results[index] for arm in node.regions if arm.results]
        elif node.op in _LIST_READS or _formats_numbers(node, value) or node.op is ops.SIZE:
            self.pending += node.operands
        elif node.op is ops.CAST or node.op.name in ops.ELEMENTWISE:
            shaping = isinstance(value.type, ShapedType)
            self.pending += [v for v in node.operands if isinstance(v.type, ShapedType) == shaping]
        elif isinstance(value.type, ShapedType) and not _is_sized_by_data(node):
            self.pending += [v for v in node.operands if _may_decide_shape(v)]
        else:
            raise _DecidedByData


def _is_sized_by_data(node: Node) -> bool:
    if node.op is ops.ATEN:
        return bool(node.attributes["call"].outcome.is_sized_by_data)
    return bool(node.regions) or node.op in (ops.COMPRESS, ops.NONZERO, ops.HOST)


def _formats_numbers(node: Node, result: Value) -> bool:
    """Whether a host call only makes a string, which staging could do given its operands."""
    if node.op is not ops.HOST or result not in current().texts:
        return False
    return not any(isinstance(value.type, ShapedType) for value in node.operands)


def _may_decide_shape(value: Value) -> bool:
    return (
        isinstance(value.type, ShapedType | ListType)
        or getattr(value.type, "dtype", None) == INT.dtype
    )


def restart_knowing(
    values: Sequence[Value] = (), scopes: Sequence[Scope] = (), is_optional: bool = False
) -> None:
    """Restart so that these values are known and these scopes are plain Python, if that can be.

    A caller that can do without does not ask for sizes that an `InputSpec` leaves open.
    """
    search = _Search()
    try:
        search.run(values, scopes)
    except _DecidedByData:
        return
    if is_optional and not search.inputs.isdisjoint(current().left_open):
        return
    facts = current().facts
    if search.inputs <= facts.specialised and search.loops <= facts.unrolled and not search.lists:
        return
    if not facts.worn_out.isdisjoint(search.inputs):
        return
    if (served := current().served) is not None:
        new = (search.inputs - facts.specialised) | (search.loops - facts.unrolled)
        facts.asked_for.setdefault(served, set()).update(new)
    only_loops = search.inputs <= facts.specialised and not search.lists
    opened = [scope for scope in current().scopes if scope.loop in search.loops]
    facts.specialised |= search.inputs
    facts.unrolled |= search.loops
    is_many = len(facts.unrolled) > limits.RESTARTS_FOR_ONE_CAUSE
    if is_many and only_loops and search.loops == {scope.loop for scope in opened}:
        raise Unroll(opened[0])
    for site in search.lists:
        facts.plain_lists[site] = True
        facts.staged_lists.pop(site, None)
    raise Restart


@contextmanager
def on_behalf_of(thing: Any) -> Iterator[None]:
    """Facts asked for meanwhile are dropped if this object has to be opaque after all."""
    trace, birth = current(), heap.birth_of(thing)
    outer, trace.served = trace.served, birth and birth.site
    try:
        yield
    finally:
        trace.served = outer


def concrete(value: Any) -> Any:
    """The Python value, with nothing staged inside. Raises `Unsupported` if data decides it."""
    value = narrow(value)
    if isinstance(value, Staged):
        if not isinstance(known := unwrap(value), Staged):
            return known
        if not isinstance(value.type, ShapedType):
            restart_knowing([value.value])
        raise Unsupported
    if type(value) is Choice:
        return concrete(value.tag)
    if type(value) is StagedList:
        if value.is_row:
            heap.give_up_nesting(value.sites)
        return concrete(value.columns[0])
    if type(value) is list:
        return [concrete(item) for item in value]
    if type(value) is Span:
        return range(*concrete((value.start, value.stop, value.step)))
    if type(value) is slice:
        return slice(*concrete((value.start, value.stop, value.step)))
    if heap.is_tuple(value):
        return heap.make_tuple(type(value), *map(concrete, value))
    return value
