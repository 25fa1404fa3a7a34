"""Lets one trace find all the lists that regions grow or shrink, so that each costs no restart.

The trace goes on with a stand-in for such a list, only to learn the shapes of later ones. This
module is the `Growth` seam of the regions.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import CellType
from typing import Any

from vitrify.signature.objects import Contents, cell_value, restore
from vitrify.staging.containers import growth, lists
from vitrify.staging.core.ladders import look_ahead
from vitrify.staging.core.seams import Written
from vitrify.staging.core.trace import Scope, current, state


class _Awaiting(dict[int, Any]):
    """By id, the lists that stand-ins have yet to replace."""


def with_common_layouts(written: Sequence[Written], scopes: Sequence[Scope]) -> list[Written]:
    even, uneven = [], []
    for thing, states in written:
        if all(each.layout == states[0].layout for each in states):
            even.append((thing, states))
        elif not _look_past(thing, states):
            uneven.append((thing, states))
    for thing, states in uneven:
        growth.outgrown(thing, states, scopes)
    return even


def stage_all(things: Iterable[Any]) -> None:
    growth.stage_all(things)


def _look_past(thing: Any, states: Sequence[Contents]) -> bool:
    """Go on as if this list, which a region grew or shrank, were staged. False if it cannot be."""
    if growth.learn_shape(thing, [value for each in states for value in each.values]) is None:
        return False
    look_ahead()
    state(_Awaiting)[id(thing)] = thing
    restore(thing, max(states, key=lambda each: len(each.values)))
    return True


def after_region() -> None:
    """Staged lists take the place, in variables, of those that were looked past.

    A variable that an open region assigns has to wait, since its union names the real list.
    """
    trace, awaiting = current(), state(_Awaiting)
    if not awaiting:
        return
    lists_by_id, stand_ins = dict(awaiting), {}
    awaiting.clear()
    for cell in [each.thing for each in trace.allocations.values() if type(each.thing) is CellType]:
        if (key := id(cell_value(cell))) not in lists_by_id:
            continue
        if any(id(cell) in scope.journal for scope in trace.scopes):
            awaiting[key] = lists_by_id[key]
            continue
        site = trace.allocations[key].site
        if key not in stand_ins and (shape := growth.shape_at(site)):
            stand_ins[key] = lists.make((), shape, site)
        cell.cell_contents = stand_ins[key]
