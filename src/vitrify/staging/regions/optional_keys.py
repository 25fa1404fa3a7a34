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
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.protocols import SymbolicIterator
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Choice, options_in
from vitrify.staging.regions.scopes import Outcome


def split_dicts(things: Sequence[Any], outcomes: Sequence[Outcome]) -> None:
    uneven = (x for x in things if type(x) is dict and _is_uneven(x, outcomes))
    held = [
        (thing, cell) for thing in uneven if (cell := _only_holder(thing, outcomes)) is not None
    ]
    for thing, cell in held:
        site = current().allocations[id(thing)].site
        for outcome in outcomes:
            state = outcome.contents(thing)
            outcome.writes.pop(id(thing), None)
            copy = heap.register(objects.filled(dict, state.layout, *state.values), site)
            value = _replaced(narrow(outcome.contents(cell).values[0], outcome.scope), thing, copy)
            outcome.writes[id(cell)] = cell, Contents(None, (value,))


def _is_uneven(thing: dict[Any, Any], outcomes: Sequence[Outcome]) -> bool:
    layouts = [outcome.contents(thing).layout for outcome in outcomes]
    return any(layout != layouts[0] for layout in layouts)


def _replaced(value: Any, old: Any, new: Any) -> Any:
    if type(value) is Choice:
        return Choice(value.tag, [_replaced(option, old, new) for option in value.options])
    return new if value is old else value


def _only_holder(thing: dict[Any, Any], outcomes: Sequence[Outcome]) -> types.CellType | None:
    trace = current()
    own = trace.allocations[id(thing)]
    in_loop = any(scope.loop is not None for scope in trace.scopes_since(own.time))
    if in_loop or own.owner is not None or own.escaped or own.held_by:
        return None
    later = (each.thing for each in trace.allocations.values() if each.time > own.time)
    iterators = (each for each in later if isinstance(each, SymbolicIterator))
    if any(each.over is None or _leads_to(each.over, thing) for each in iterators):
        return None
    cells = [x.thing for x in trace.allocations.values() if type(x.thing) is types.CellType]
    holder = next((x for x in cells if any(o is thing for o in options_in([cell_value(x)]))), None)
    if holder is None or any(id(holder) in outcome.writes for outcome in outcomes):
        return None
    others = [cell_value(cell) for cell in cells if cell is not holder]
    others += [each for each in options_in([cell_value(holder)]) if each is not thing]
    others += [v for o in outcomes for _, left in o.writes.values() for v in left.values]
    return None if _leads_to(tuple(others), thing) else holder


def _leads_to(value: Any, thing: Any) -> bool:
    return any(each is thing for each in heap.reachable(value, through_iterators=False))
