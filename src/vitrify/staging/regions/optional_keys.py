"""A dict of options that one arm of a branch adds to, as a choice between two dicts.

    options = {}                      options = {}
    if c: options["a"] = 1     ->     if c: options = {"a": 1}
    f(**options)                      f(**options)

That is the same only where one variable is the dict's only holder.
"""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

from vitrify.signature import objects
from vitrify.signature.objects import Contents, cell_value
from vitrify.staging.core import heap
from vitrify.staging.core.protocols import SymbolicIterator
from vitrify.staging.core.trace import current
from vitrify.staging.regions.scopes import Outcome


def split_dicts(things: Sequence[Any], outcomes: Sequence[Outcome]) -> None:
    for thing in things:
        if type(thing) is not dict:
            continue
        states = [outcome.contents(thing) for outcome in outcomes]
        is_uneven = any(state.layout != states[0].layout for state in states)
        if is_uneven and (cell := _only_holder(thing, outcomes)) is not None:
            site = current().allocations[id(thing)].site
            for outcome, state in zip(outcomes, states, strict=True):
                outcome.writes.pop(id(thing), None)
                copy = heap.register(objects.filled(dict, state.layout, *state.values), site)
                outcome.writes[id(cell)] = cell, Contents(None, (copy,))


def _only_holder(thing: dict[Any, Any], outcomes: Sequence[Outcome]) -> types.CellType | None:
    trace = current()
    own = trace.allocations[id(thing)]
    in_loop = any(scope.loop is not None for scope in trace.scopes_since(own.time))
    if in_loop or own.owner is not None or own.escaped or own.held_by or own.is_merged:
        return None
    later = [
        allocation.thing for allocation in trace.allocations.values() if allocation.time > own.time
    ]
    if any(isinstance(each, SymbolicIterator) for each in later):
        return None
    cells = (
        allocation.thing
        for allocation in trace.allocations.values()
        if type(allocation.thing) is types.CellType
    )
    holders = [cell for cell in cells if _leads_to(cell_value(cell), thing)]
    written = (v for o in outcomes for _, left in o.writes.values() for v in left.values)
    if len(holders) != 1 or any(_leads_to(value, thing) for value in written):
        return None
    is_rebound = any(id(holders[0]) in outcome.writes for outcome in outcomes)
    return holders[0] if cell_value(holders[0]) is thing and not is_rebound else None


def _leads_to(value: Any, thing: Any) -> bool:
    return any(each is thing for each in heap.reachable(value, through_iterators=False))
