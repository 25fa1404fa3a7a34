"""Notes, before a statement, all that Python would need to go on from there.

That is the live variables and open loops of each running call. There is none where one of those
cannot be rebuilt, such as a generator, or where a caller is in the middle of an operation.
"""

from __future__ import annotations

import itertools
import types
from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

from vitrify import wrappers
from vitrify.ir import Effect, Node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.handover import Checkpoint, Point, Suspended, Within, after_trips
from vitrify.signature.objects import cell_value, is_tuple
from vitrify.signature.templates import Fixed, Make, Sequence, Template, call_of
from vitrify.staging.core import kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.protocols import StagedContainer, SymbolicIterator, Use
from vitrify.staging.core.recovery import Reached
from vitrify.staging.core.signals import Refusal
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import Conflict, MappingView, Span, is_numeric, is_tensor
from vitrify.staging.outside.escapes import TemplateBuilder
from vitrify.staging.prelude.builtin_loops import GeneratedManager

_FOLLOW_THEIR_SOURCES = (enumerate, zip)
_COPY_THEIR_SOURCES = (reversed, itertools.product, itertools.permutations, itertools.combinations)


class OpenLoop(NamedTuple):
    source: Any = None  # of a `for`
    trips: types.CellType | None = None  # None if the source is the real iterator


@lazy_dataclass(eq=False)
class Call:
    """A function that is being staged. Only a resumable one comes to have a statement."""

    function: Any = None
    is_direct: bool = True  # its result is that of its caller's statement
    callee: Any = None
    statement: int | None = None
    is_one_call: bool = True
    live: list[types.CellType] = field(default_factory=list)
    shared: Mapping[str, types.CellType] = field(default_factory=dict)
    receiver: Any = None
    loops: dict[Any, OpenLoop] = field(default_factory=dict)

    def calls(self, callee: Any) -> None:
        while isinstance(callee, types.MethodType | partial | wrappers.CompiledFunction):
            name = {types.MethodType: "__func__", partial: "func"}.get(type(callee), "__wrapped__")
            callee = getattr(callee, name)
        self.callee = callee if self.is_one_call else None


@lazy_dataclass
class Running:
    calls: list[Call] = field(default_factory=lambda: [Call()])  # from the capture's own on
    makers: dict[SymbolicIterator, tuple[Any, ...]] = field(default_factory=dict)
    reads: Counter[SymbolicIterator] = field(default_factory=Counter)
    covered: set[tuple[Scope, Node | None]] = field(default_factory=set)

    def note_read(self, value: Any) -> None:
        if isinstance(value, SymbolicIterator):
            self.reads[value] += 1


class _Impossible(Exception):
    pass


class _Builder(TemplateBuilder):
    is_checkpoint = True

    def __init__(self) -> None:
        super().__init__(Use.LOOKED_AT)
        self.iterators: set[SymbolicIterator] = set()

    def build(self, value: Any) -> Template:
        if type(narrow(value)) in (Conflict, GeneratedManager):
            raise _Impossible
        return super().build(value)

    def suspended(self, call: Call) -> Template:
        if call.statement is None or not call.is_direct:
            raise _Impossible
        function = call.function
        point = Point(function.__code__, function.__globals__, call.statement, tuple(call.shared))
        groups = (
            self.each(map(cell_value, call.live)),
            self.each(call.shared.values()),
            tuple(map(self.iterator, call.loops.values())),
        )
        receiver = self.build(call.receiver)
        return call_of(Suspended, Fixed(point), receiver, *(Sequence(tuple, g) for g in groups))

    def iterator(self, loop: OpenLoop) -> Template:
        if loop.trips is None:
            return self.build(loop.source)
        return call_of(after_trips, self.afresh(loop.source), self.build(cell_value(loop.trips)))

    def afresh(self, source: Any) -> Template:
        """Something that gives the same items again."""
        source, running = narrow(source), state(Running)
        if not isinstance(source, SymbolicIterator):
            is_stored = isinstance(source, StagedContainer | MappingView) or is_numeric(source)
            if is_tensor(source) or not (is_stored or _is_fixed(source) or _is_ordered(source)):
                raise _Impossible
            return self.build(source)
        if source not in running.makers or running.reads[source] > 1 or source in self.iterators:
            raise _Impossible
        self.iterators.add(source)
        function, args, kwargs = running.makers[source]
        is_safe = function in _COPY_THEIR_SOURCES and all(map(_is_fixed, args))
        if not is_safe and function not in _FOLLOW_THEIR_SOURCES:
            raise _Impossible
        keywords = tuple((name, self.afresh(value)) for name, value in kwargs.items())
        return Make(Fixed(function), tuple(map(self.afresh, args)), keywords)


def _is_fixed(source: Any) -> bool:
    return type(source) in (range, Span, str, bytes, int, bool) or is_tuple(source)


def _is_ordered(source: Any) -> bool:
    return type(source) is list or kinds.is_mapping(source)


def note_checkpoint() -> None:
    """At the first statement of a region, and at the first after each effect."""
    scope = current().scope
    reached = state(Reached).setdefault(scope.region, {})
    since = itertools.takewhile(lambda node: node not in reached, reversed(scope.region.nodes))
    if (reached and not any(map(_may_have_effects, since))) or not (checkpoint := _checkpoint()):
        return
    last = scope.region.nodes[-1] if scope.region.nodes else None
    reached.setdefault(last, checkpoint)
    _read_again_only_after(last)


def checkpoint_in_call(callee: Any) -> Checkpoint | None:
    """If the current statement is a call of this, and nothing else."""
    return _checkpoint() if state(Running).calls[-1].callee is callee else None


def note_within(call: Node, checkpoint: Checkpoint) -> None:
    state(Reached).setdefault(current().scope.region, {})[Within(call)] = checkpoint


def _checkpoint() -> Checkpoint | None:
    trace, builder = current(), _Builder()
    if trace.effects.are_warnings_silenced or trace.new_origin().modes:
        return None  # Python would run outside the block that silences warnings or sets a mode.
    try:
        calls = tuple(map(builder.suspended, state(Running).calls[1:]))
    except (_Impossible, Refusal):
        return None
    return Checkpoint(tuple(builder.holes), calls)


def _may_have_effects(node: Node) -> bool:
    inner = (each for region in node.regions for each in region.walk())
    return any(each.op.effects & (Effect.WRITES | Effect.HOST) for each in (node, *inner))


def _read_again_only_after(last: Node | None) -> None:
    """What host code may have changed is checked as it is read, and that needs a checkpoint."""
    trace, covered = current(), state(Running).covered
    disturbed = next((scope for scope in reversed(trace.scopes) if scope.is_disturbed), None)
    if disturbed is None or (disturbed, disturbed.disturbed_after) in covered:
        return
    scope = trace.scope
    scope.disturbed_after, scope.live_reads = last, {}
    scope.disturbed_throughout |= last is None
    covered.add((scope, last))
