"""Reading and writing the cells that hold variables, wherever they were made."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from vitrify.signature import access
from vitrify.signature.markers import DEAD, UNBOUND
from vitrify.signature.objects import cell_value
from vitrify.staging.core import heap, limits
from vitrify.staging.core.choices import holds, narrow
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import VARIABLE, Ladder, restart
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Choice, Conflict
from vitrify.staging.outside import host_calls, reads, writes
from vitrify.staging.regions import branches

# By `try` block and variable. STAGED: its value is saved before each node there that may raise.
SAVED = Ladder("saved variable")


class ReadWatchers(list[Callable[[Any], None]]):
    """Each is told of every value that the function reads."""


def adopt_cell(cell: types.CellType, site: Site) -> None:
    """Take in a cell that a new frame shares with the functions nested in it."""
    heap.register(cell, site)
    if VARIABLE.rung(site):
        value = cell_value(cell)
        real = host_calls.call(types.CellType, (), {}, Forecast(pure=False), "closure")
        current().allocations[id(cell)].real_cell = real
        if value is not UNBOUND:
            store(cell, value)


def store(cell: types.CellType, value: Any) -> None:
    allocation = heap.allocation_of(cell)
    if allocation is None:
        writes.write(cell, access.CELL, None, value)
        return
    if allocation.real_cell is not None:
        host_calls.store(access.CELL.put, (allocation.real_cell, None, value), "closure")
    heap.write_cell(cell, value)


def load(cell: types.CellType, unbound: Callable[[], Exception]) -> Any:
    allocation = heap.allocation_of(cell)
    if allocation is None:
        value = reads.read(cell, access.CELL)
    elif allocation.real_cell is not None and VARIABLE.is_on_host(allocation.site):
        return host_calls.call(
            getattr, (allocation.real_cell, "cell_contents"), {}, Forecast(pure=False), "closure"
        )
    else:
        value = cell_value(cell)
    return readable(value, unbound)


def readable(value: Any, unbound: Callable[[], Exception]) -> Any:
    """The value, once the paths on which it cannot be read have raised."""
    value = narrow(value)
    for notice in state(ReadWatchers):
        notice(value)
    if type(value) is Choice:
        if (is_unreadable := holds(value, _is_unreadable)) is not False:

            def fail() -> Any:
                return branches.for_each_option(value, lambda option: readable(option, unbound))

            return narrow(branches.branch(is_unreadable, fail, lambda: value))
    elif value is UNBOUND:
        throw(unbound())
    elif type(value) is Conflict:
        _try_remedy(value)
        (host_calls.refuse_at_run_time if value.at_run_time else refuse)(
            value.reason, value.way_out
        )
    elif value is DEAD:
        host_calls.refuse_at_run_time(
            "This line was taken to be unreachable.", "Report this as a bug."
        )
    return value


def _try_remedy(conflict: Conflict) -> None:
    """Once there have been a few, only this path ends here, so that one trace finds the others."""
    is_new = conflict.remedy is not None and SAVED.climb(conflict.remedy, Rung.STAGED)
    if is_new and SAVED.climbers() <= limits.RESTARTS_FOR_ONE_CAUSE:
        restart()


def _is_unreadable(option: Any) -> bool:
    return option is UNBOUND or type(option) is Conflict
