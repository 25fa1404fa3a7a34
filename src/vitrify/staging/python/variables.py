"""Reading and writing the cells that hold variables, wherever they were made."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from vitrify.staging.core import heap, limits
from vitrify.staging.core.choices import holds, narrow
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import Restart, Site, current, refuse, throw
from vitrify.staging.core.values import DEAD, UNBOUND, Choice, Conflict
from vitrify.staging.outside import host_calls, reads
from vitrify.staging.regions import branches


def adopt_cell(cell: types.CellType, site: Site) -> None:
    """Take in a cell that a new frame shares with the functions nested in it."""
    heap.born(cell, site)
    if site in current().facts.shared_cells:
        value = heap.cell_value(cell)
        twin = host_calls.call(types.CellType, (), {}, Forecast(pure=False), "closure")
        current().births[id(cell)].twin = twin
        if value is not UNBOUND:
            store(cell, value)


def store(cell: types.CellType, value: Any) -> None:
    birth = heap.birth_of(cell)
    if birth is None:
        reads.write(cell, reads.CELL, None, value)
        return
    if birth.twin is not None:
        host_calls.store(reads.CELL.put, (birth.twin, None, value), "closure")
    heap.write_cell(cell, value)


def load(cell: types.CellType, unbound: Callable[[], Exception]) -> Any:
    birth = heap.birth_of(cell)
    if birth is None:
        value = reads.read(cell, reads.CELL)
    elif birth.twin is not None and current().facts.shared_cells[birth.site]:
        return host_calls.call(
            getattr, (birth.twin, "cell_contents"), {}, Forecast(pure=False), "closure"
        )
    else:
        value = heap.cell_value(cell)
    return readable(value, unbound)


def readable(value: Any, unbound: Callable[[], Exception]) -> Any:
    """The value, once the paths on which it cannot be read have raised."""
    value = narrow(value)
    for notice in current().on_read:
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
    saved = current().facts.saved_variables
    if conflict.remedy is not None and conflict.remedy not in saved:
        saved.add(conflict.remedy)
        if len(saved) <= limits.RESTARTS_FOR_ONE_CAUSE:
            raise Restart
        current().stale = True  # Only this path ends here.


def _is_unreadable(option: Any) -> bool:
    return option is UNBOUND or type(option) is Conflict
