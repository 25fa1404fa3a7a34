"""Describes the values that leave the program, as results or as the arguments of host calls.

An object that staging has made leaves as a copy, which a template builds on each run. Where a copy
would not do, the object is materialized: the next trace makes it a real one from the start.
"""

from __future__ import annotations

import copy
import functools
import types
from typing import Any

from vitrify.ir import Constant, Value
from vitrify.signature.builders import build_object, joined_deque, raise_made
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import CONTAINERS, contents_of
from vitrify.signature.stand_ins import StandIn
from vitrify.signature.templates import NEVER, Fixed, Hole, Sequence, Template, call_of
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import run_time_refusal
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import VARIABLE
from vitrify.staging.core.protocols import StagedContainer, Symbolic, SymbolicIterator, Use
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Allocation, Conflict
from vitrify.staging.outside import admission, local_classes, sources
from vitrify.staging.prelude.builtin_loops import GeneratedManager
from vitrify.staging.prelude.sequences import Deque

_MOST_COPIED_EACH_TRIP = 64


class TemplateBuilder:
    is_checkpoint = False

    def __init__(self, use: Use) -> None:
        self.use = use
        self.holes: dict[Value, Hole] = {}
        self.containers: list[StagedContainer] = []
        self.built: dict[int, Template | None] = {}

    def hole(self, value: Value) -> Template:
        if isinstance(value, Constant):
            return Fixed(value.value)
        return self.holes.setdefault(value, Hole(len(self.holes)))

    def note_class(self, cls: type) -> None:
        local_classes.note_escape(cls)

    def each(self, values: Any) -> tuple[Template, ...]:
        return tuple(map(self.build, values))

    def build(self, value: Any) -> Template:
        value = narrow(value)
        if type(value) is Conflict:
            if not value.at_run_time or state(Recovery).run_apart:
                refuse(value.reason, value.way_out)
            return call_of(raise_made, Fixed(run_time_refusal(value.reason, value.way_out)))
        if kinds.is_outside(value):
            return self.hole(admission.as_object(sources.source_of(value)).value)
        if type(value) is functools.partial and (source := admission.source_of_record(value)):
            return self.hole(admission.as_object(source).value)
        if allocation := heap.allocation_of(value):
            return self.allocated(value, allocation)
        return self.structure(value)

    def allocated(self, value: Any, allocation: Allocation) -> Template:
        self.note_class(value if isinstance(value, type) else type(value))
        if isinstance(value, type):
            return Fixed(value)
        if allocation.real_cell is not None:
            return self.build(allocation.real_cell)
        heap.require_unheld(allocation)
        if id(value) not in self.built:
            self.built[id(value)] = None
            self.note_use(allocation)
            self.built[id(value)] = self.structure(value)
        if (template := self.built[id(value)]) is None:
            heap.materialize(self.link_in_cycle(allocation))  # It holds itself.
            return Fixed(None)
        return template

    def link_in_cycle(self, allocation: Allocation) -> Allocation:
        """What to make empty and fill later. For a recursive closure, that is one of its cells."""
        if type(allocation.thing) is not types.FunctionType:
            return allocation
        unfinished = {key for key, template in self.built.items() if template is None}
        cells = allocation.thing.__closure__ or ()
        return next(
            (current().allocations[id(c)] for c in cells if id(c) in unfinished), allocation
        )

    def note_use(self, allocation: Allocation) -> None:
        thing, is_stored = allocation.thing, self.use is Use.STORED
        repeated = any(scope.loop is not None for scope in current().scopes_since(allocation.time))
        if isinstance(thing, SymbolicIterator):
            return
        if type(thing) is types.FunctionType:
            heap.require_annotations(thing)
            if self.use is not Use.LOOKED_AT:
                _share_rebound_cells(thing)
            allocation.escaped |= is_stored
            return
        if type(thing) is types.CellType:
            allocation.escaped |= self.use is not Use.LOOKED_AT
            if allocation.escaped and repeated:
                heap.materialize(allocation)
            return
        is_large = type(thing) in CONTAINERS and len(thing) > _MOST_COPIED_EACH_TRIP
        if allocation.escaped or self.use is Use.CHANGED or (repeated and (is_stored or is_large)):
            heap.materialize(allocation)
        if type(thing) is GeneratedManager:
            heap.run_on_host(thing)
        if type(thing) is Deque and is_stored:
            heap.materialize(allocation)
        allocation.escaped |= is_stored

    def structure(self, value: Any) -> Template:
        kind = type(value)
        if isinstance(value, Symbolic):
            return value.template(self)
        if kind is tuple or kind is list:
            return Sequence(kind, self.each(value))
        if isinstance(value, StandIn):
            return call_of(value.stands_for, Sequence(tuple, self.each(value)))
        if kind is Deque:
            return call_of(joined_deque, *self.each((value._front, value._items, value._maxlen)))
        if record := heap.as_record(value):
            self.note_class(kind)
            return call_of(record.rebuild, *map(Fixed, record.layout), *self.each(record.parts))
        if type(value) is not types.FunctionType and current().library.is_transparent(value):
            return call_of(copy.copy, Fixed(value))  # A context manager may serve only once.
        if heap.allocation_of(value) is None:
            return NEVER if value is DEAD else Fixed(value)
        layout, values = contents_of(value)
        return call_of(build_object, Fixed(kind), Fixed(layout), *self.each(values))


def _share_rebound_cells(function: types.FunctionType) -> None:
    """A closure that host code runs may rebind variables, which then must be real ones."""
    rebound = kinds.rebound_variables(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in rebound and (allocation := heap.allocation_of(cell)):
            VARIABLE.climb(allocation.site, Rung.HOST)
