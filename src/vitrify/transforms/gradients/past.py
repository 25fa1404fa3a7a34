"""Gives the backward sweep a value as the forward sweep had it.

A value from outside all regions is simply there. Any other is computed again if that is cheap and
needs less tape, and is else taped. An array that has been written since comes from a copy on which
the backward sweep undoes those writes or, if it is shared, from a snapshot.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import field
from typing import Any

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, is_array
from vitrify.ir import Constant, Node, Region, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.derivatives import ACTIVE, STOP
from vitrify.ops.rules import numeric
from vitrify.transforms.emitter import Emitter, rank
from vitrify.transforms.gradients.survey import UNDOABLE
from vitrify.transforms.gradients.tapes import Reader, Tapes

_CHEAP = frozenset(
    """add subtract multiply divide negative positive square absolute maximum minimum where cast
    real imag complex conjugate clip""".split()  # noqa: SIM905
)
_DEEPEST, _SCALARS_FOR_AN_ARRAY = 8, 100


@lazy_dataclass(eq=False)
class Scope:
    """The reverse of one region, while it is built. Memory is as it was at the time `now`."""

    reader: Reader
    now: int
    known: dict[Hashable, Value] = field(default_factory=dict)
    pending: dict[Value, list[Value]] = field(default_factory=dict)  # terms of cotangents
    buffers: dict[Value, Value] = field(default_factory=dict)

    @property
    def region(self) -> Region:
        return self.reader.region

    @property
    def build(self) -> Emitter:
        return self.reader.build


class Past:
    def __init__(
        self, tapes: Tapes, undone: dict[Value, int], is_written_later: Callable[[Value], bool]
    ) -> None:
        """`undone` has, for each root, the time from which its writes are. It may grow."""
        self.tapes, self.survey, self.undone = tapes, tapes.survey, undone
        self.is_written_later = is_written_later
        self.scopes: dict[Region, Scope] = {}

    @property
    def scope(self) -> Scope:
        return next(reversed(self.scopes.values()))

    def home(self, value: Value) -> Scope:
        return self.scopes[self.survey.home(value)]

    def of(self, value: Value, node: Node) -> Value:
        """As this node has read or made it."""
        is_result = value.producer is node
        time = self.survey.ending[node] if is_result else self.survey.position[node]
        if not self._may_change(value, self.scope.region, time):
            return self.reference(value)
        if self._can_undo(value):
            return self._undone_to(value, self.scope, time)
        return self.reference(self.tapes.snapshot(value, node, time))

    def sizes(self, value: Value) -> list[Value]:
        return [self.size(value, axis) for axis in range(rank(value))]

    def size(self, value: Value, axis: int) -> Value:
        return self.reference(self.tapes.size(value, axis))

    def viewed(self, chain: Collection[Node], base: Value, scope: Scope | None = None) -> Value:
        """The same views of another array."""
        for view in (each for each in chain if each.op not in (STOP, ACTIVE)):
            others = list(map(self.reference, view.operands[1:]))
            base = (scope or self.scope).build.value(view.op, base, *others, **view.attributes)
        return base

    def reference(self, value: Value) -> Value:
        """Whatever may have been written to it."""
        if isinstance(value, Constant) or self.survey.home(value) is self.survey.body:
            return value
        scope = self.home(value)
        if value not in scope.known:
            is_taped = value in self._to_tape(value, _DEEPEST, {})
            scope.known[value] = self._taped(value) if is_taped else self._computed(value, scope)
        return scope.known[value]

    def _taped(self, value: Value) -> Value:
        readers = {region: scope.reader for region, scope in self.scopes.items()}
        return (
            self.tapes.read(value, readers)
            if self.survey.home(value) in self.survey.owner
            else value
        )

    # Memory that is written

    def _may_change(self, value: Value, region: Region, time: int) -> bool:
        if not is_array(value):
            return False
        return self.survey.is_written_after(value, region, time) or self.is_written_later(value)

    def _can_undo(self, value: Value) -> bool:
        return self.survey.can_undo(value) and not self.is_written_later(value)

    def _undone_to(self, value: Value, scope: Scope, time: int) -> Value:
        root, horizon = self.survey.root(value), self.survey.horizon(value, scope.region, time)
        self.undone[root] = min(self.undone.get(root, horizon), horizon)
        return self._in_working_copy(value, scope)

    def _in_working_copy(self, value: Value, scope: Scope) -> Value:
        home, key = self.home(root := self.survey.root(value)), (root, "working copy")
        if key not in home.known:
            home.known[key] = home.build.value(ops.COPY, self.reference(root), order="K")
        return self.viewed(self.survey.chain(value), home.known[key], scope)

    def is_undone(self, node: Node) -> bool:
        time = self.undone.get(self.survey.root(node.operands[0])) if node.op in UNDOABLE else None
        return time is not None and self.survey.position[node] >= time

    def undo(self, write: Node) -> None:
        old = self._taped(self.tapes.overwritten(write))
        places = [self.of(each, write) for each in write.operands[2:]]
        target = self._in_working_copy(write.operands[0], self.scope)
        attributes: dict[str, Any] = {"combine": None} if write.op is ops.SCATTER else {}
        self.scope.build.node(write.op, target, old, *places, **attributes)

    # Computing again

    def _computed(self, value: Value, scope: Scope) -> Value:
        node = value.producer
        assert node is not None
        if self.survey.view_of(value):
            return self.viewed([node], self.reference(node.operands[0]), scope)
        operands = [
            self._undone_to(each, scope, self.survey.position[node])
            if self._is_read_and_changed(each, node)
            else self.reference(each)
            for each in node.operands
        ]
        return scope.build.value(node.op, *operands, **node.attributes)

    def _is_read_and_changed(self, value: Value, reader: Node) -> bool:
        if reader.op is ops.SIZE:
            return False
        return self._may_change(value, self.survey.parent[reader], self.survey.position[reader])

    def _to_tape(self, value: Value, depth: int, memo: dict[Value, set[Value]]) -> set[Value]:
        """What more would be taped for this value, at the least."""
        if isinstance(value, Constant) or self.survey.home(value) is self.survey.body:
            return set()
        if value in self.home(value).known:
            return set()
        if value not in memo:
            memo[value], is_view = {value}, bool(self.survey.view_of(value))
            operands = self._operands_to_compute(value) if depth > 0 or is_view else None
            if operands is not None:
                found = {x for each in operands for x in self._to_tape(each, depth - 1, memo)}
                if is_view or _weight(found) <= _weight([value]):
                    memo[value] = found
        return memo[value]

    def _operands_to_compute(self, value: Value) -> list[Value] | None:
        survey, node = self.survey, value.producer
        if node and (survey.view_of(value) or node.op is ops.SIZE):
            is_far = (
                node.op is ops.SIZE and survey.home(survey.root(node.operands[0])) in survey.owner
            )
            return None if is_far else node.operands
        if node not in survey.position or not _is_cheap(node) or survey.is_written(value):
            return None
        needed, start, now = [], survey.position[node], self.home(value).now
        for each in node.operands:
            if not self._is_read_and_changed(each, node):
                needed.append(each)
            elif self._can_undo(each) and not survey.is_written_between(each, start, now):
                needed += [index for view in survey.chain(each) for index in view.operands[1:]]
            else:
                return None
        return needed


def _weight(values: Collection[Value]) -> int:
    return sum(_SCALARS_FOR_AN_ARRAY if is_array(value) else 1 for value in values)


def _is_cheap(node: Node) -> bool:
    if node.op not in ELEMENTWISE:
        return node.op in (ops.LOAD, ops.GATHER, ops.IOTA, ops.PACK)
    is_small_power = node.op.name == "power" and getattr(node.operands[1], "value", 0) in (2, 3)
    return node.op.name in _CHEAP or is_small_power or numeric(node.result).dtype.kind in "biu"
