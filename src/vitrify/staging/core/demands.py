"""Getting a Python value for something that was staged.

A value that follows from ints, sizes and loop counters can be known in the next attempt, by
specialising on those inputs and unrolling those loops. One that array data decides cannot.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import field
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import INT, Constant, ListType, Node, ShapedType, TableType, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.objects import is_tuple, make_tuple
from vitrify.staging.core import heap, kinds, limits
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.facts import Rung, Subject
from vitrify.staging.core.heap import ContainerSites
from vitrify.staging.core.ladders import INPUT, LOOP, STORAGE, restart
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import Site, Symbolic
from vitrify.staging.core.seams import apply
from vitrify.staging.core.signals import Restart
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import (
    Choice,
    Encoded,
    Staged,
    is_integer,
    is_number,
    options_in,
    unwrap,
)

_LIST_READS = (
    ops.LIST_GET,
    ops.LIST_POP,
    ops.LIST_LENGTH,
    ops.LIST_JOIN,
    ops.TABLE_FIND,
    ops.TABLE_LENGTH,
)


class Unroll(Restart):
    """All that is new is that some open loops must be unrolled."""

    def __init__(self, outermost: Scope) -> None:
        self.outermost = outermost


@lazy_dataclass
class Provenance:
    """Where those values come from that no node explains."""

    labels: dict[Value, str] = field(default_factory=dict)  # of those read from outside
    loop_values: dict[Value, tuple[Scope, tuple[Value, ...]]] = field(default_factory=dict)
    texts: set[Value] = field(default_factory=set)  # strings made by pure host calls
    left_open: set[Hashable] = field(default_factory=set)  # sizes that no `InputSpec` gives
    reason: Subject | None = None  # for whose sake values are being asked for


class _DecidedByData(Exception):
    pass


class _Search:
    """Collects the facts that make values known. Of an array, only the shape can be."""

    def __init__(self) -> None:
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
            if LOOP.is_staged(scope.loop) or scope.is_recursion:
                raise _DecidedByData
            self.loops.add(scope.loop)
            self.pending += scope.bounds

    def value(self, value: Value) -> None:
        kind = value.type
        if isinstance(value, Constant | Undefined):
            return
        if isinstance(kind, ShapedType) and None not in kind.shape:
            return
        if value in state(Provenance).labels:
            label = state(Provenance).labels[value]
            if isinstance(kind, ShapedType):
                self.inputs |= {(label, axis) for axis, n in enumerate(kind.shape) if n is None}
            else:
                self.inputs.add(label)
        elif isinstance(kind, ListType | TableType):
            self.staged_list(value)
        elif value in state(Provenance).loop_values:
            scope, sources = state(Provenance).loop_values[value]
            self.scope(scope)
            self.pending += sources
        elif value.producer is None:
            raise _DecidedByData
        else:
            self.node(value.producer, value)

    def staged_list(self, value: Value) -> None:
        sites = state(ContainerSites).get(value)
        if not sites and value.producer and value.producer.op is ops.LIST_NEW:
            return  # It only serves to index a Python sequence, so the index is all that is needed.
        if not sites or any(map(STORAGE.rung, sites)):
            raise _DecidedByData
        self.lists |= sites

    def node(self, node: Node, value: Value) -> None:
        if node.op is ops.SIZE and node.operands[0] in state(Provenance).labels:
            self.inputs.add((state(Provenance).labels[node.operands[0]], node.attributes["axis"]))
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
    return bool(node.regions) or node.op in (
        ops.COMPRESS,
        ops.NONZERO,
        ops.HOST,
        ops.RECURSE,
        ops.TEXT_CODES,
    )


def _formats_numbers(node: Node, result: Value) -> bool:
    """Whether a host call only makes a string, which staging could do given its operands."""
    if node.op is not ops.HOST or result not in state(Provenance).texts:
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
    search, provenance = _Search(), state(Provenance)
    try:
        search.run(values, scopes)
    except _DecidedByData:
        return
    if is_optional and not search.inputs.isdisjoint(provenance.left_open):
        return
    if any(map(INPUT.is_staged, search.inputs)):
        return
    inputs = [each for each in search.inputs if INPUT.climb(each, Rung.KNOWN, provenance.reason)]
    loops = [each for each in search.loops if LOOP.climb(each, Rung.KNOWN, provenance.reason)]
    lists = [each for each in search.lists if STORAGE.climb(each, Rung.KNOWN)]
    if inputs or lists:
        restart()
    if not loops:
        return
    opened = [scope for scope in current().scopes if scope.loop in search.loops]
    is_many = LOOP.climbers() > limits.RESTARTS_FOR_ONE_CAUSE
    if is_many and search.loops == {scope.loop for scope in opened}:
        raise Unroll(opened[0])
    restart()


def on_behalf_of(thing: Any) -> AbstractContextManager[None]:
    allocation = heap.allocation_of(thing)
    return for_the_sake_of((STORAGE, allocation.site) if allocation else None)


def concrete(value: Any) -> Any:
    """The Python value, with nothing staged inside. Raises `Unsupported` if data decides it."""
    value = narrow(value)
    if isinstance(value, Staged):
        if not isinstance(known := unwrap(value), Staged):
            return known
        if not isinstance(value.type, ShapedType):
            restart_knowing([value.value])
        raise Unsupported
    if type(value) is Choice and all(map(is_number, options := options_in([value]))):
        # The tag alone would be of no use.
        restart_knowing([each.value for each in (value.tag, *options) if isinstance(each, Staged)])
        raise Unsupported
    if isinstance(value, Encoded):
        raise Unsupported
    if isinstance(value, Symbolic):
        return value.known(concrete)
    if type(value) is list:
        return [concrete(item) for item in value]
    if type(value) is slice:
        return slice(*concrete((value.start, value.stop, value.step)))
    if is_tuple(value):
        return make_tuple(type(value), *map(concrete, value))
    return value


@contextmanager
def for_the_sake_of(reason: Subject | None) -> Iterator[None]:
    """What is made known meanwhile is so only until this subject is left to the host."""
    provenance = state(Provenance)
    outer, provenance.reason = provenance.reason, reason
    try:
        yield
    finally:
        provenance.reason = outer


def key_of(value: Any) -> Any:
    """A value as a key that is known now. Raises `Unsupported` if it is not."""
    key = concrete(value)
    if not all(map(kinds.is_constant, kinds.leaves(key))):
        raise Unsupported
    return key


def as_index(value: Any) -> Any:
    """`operator.index` of a number, staged or not. Raises `Unsupported` for anything else."""
    if type(value := narrow(value)) is Choice and is_integer(value):
        return apply(operator.index, value)
    if isinstance(value, Staged) and not value.is_opaque:
        return unwrap(current().library.call(operator.index, (value,), {}))
    if not isinstance(value, int | np.integer):
        raise Unsupported
    return operator.index(value)
