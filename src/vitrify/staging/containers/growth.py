"""What becomes of a container whose length or keys run-time values decide.

A list starts as a real one. When a region changes its length, staging restarts and makes the list
at that site a staged one. If its items fit no columns, the loops that fill it are unrolled instead,
and failing that it is an opaque object.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

from vitrify.signature import objects
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import Contents
from vitrify.staging.containers.item_shapes import ItemShape, Lists, Nesting, item_shape
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.demands import on_behalf_of, restart_knowing
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import FIRST_KEYS, ITEMS, STORAGE, Ladder, restart
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.trace import Scope, current, state

# By the site of a list. KNOWN: each trip of an unrolled loop has a site, and so types, of its own.
_TRIPS = Ladder("trips")


# By the site of a list. STAGED: its rows are lists, and no arrays.
_ROWS = Ladder("rows")
# By the site of an instance. KNOWN: it has room for the attributes that regions add. STAGED: no.
_ATTRIBUTES = Ladder("late attributes")


class _Trips(dict[Site, set[Hashable]]):
    """Those in which this trace has made a list, by its site."""


def site_of_new_list(site: Site) -> Site:
    """What is learned holds for all trips, so that a long loop costs one restart, if they agree."""
    state(_Trips).setdefault(site, set()).add(trip := current().place.next_trip(site))
    return (site, trip) if _TRIPS.is_known(site) else site


def _finding(site: Site) -> Hashable:
    return site, STORAGE.rung(site), ITEMS.rung(site), _ROWS.rung(site)


def shape_at(site: Site) -> ItemShape | None:
    """That of the lists from this site, if they are staged."""
    shape: ItemShape | None = current().facts.findings.get(_finding(site))
    return shape


def set_shape(sites: Iterable[Site], shape: ItemShape) -> None:
    trace = current()
    for site in sites:
        trips = trace.facts.findings.setdefault((_TRIPS, site), set())
        trips |= state(_Trips).get(site, set())
        if len(trips) > 1 and shape_at(site) not in (None, shape) and not _TRIPS.is_known(site):
            trace.facts = trace.facts.lasting
            _TRIPS.restart(site, Rung.KNOWN)
        trace.facts.findings[_finding(site)] = shape
    if type(rows := shape.item_class) is Lists:
        trace.facts.findings.update({(_ROWS, site): True for site in rows.sites})
        set_shape([site for site in rows.sites if shape_at(site) != rows.shape], rows.shape)


def may_be_row(sites: Iterable[Site]) -> bool:
    """Whether a list of lists may hold a list from these sites."""
    return any((_ROWS, site) in current().facts.findings for site in sites)


def may_nest(sites: Collection[Site]) -> Nesting:
    if any(map(ITEMS.is_known, sites)):
        return Nesting.NONE
    return Nesting.LISTS if any(map(_ROWS.is_staged, sites)) else Nesting.COPIES


def is_for_export() -> bool:
    """Whether to unroll rather than use a table or a list of lists, which ONNX does not have."""
    return current().guards.history.is_snapshot or kinds.has_tensor_inputs()


def let_rows_grow(sites: Iterable[Site], at_last: bool = False) -> bool:
    """From the next trace on. False if nothing is new."""
    is_allowed = at_last or not is_for_export()
    return is_allowed and bool([site for site in sites if _ROWS.climb(site, Rung.STAGED)])


def learn_shape(thing: Any, items: Sequence[Any]) -> ItemShape | None:
    """Make this a staged list from the next trace on, if its items allow that."""
    allocation = heap.allocation_of(thing)
    if type(thing) is not list or allocation is None or STORAGE.is_known(allocation.site):
        return None
    known = shape_at(allocation.site)
    shape = item_shape(items, known, may_nest([allocation.site]))
    if shape is None and may_nest([allocation.site]) is Nesting.COPIES:
        as_lists = item_shape(items, None, Nesting.LISTS)
        shape = as_lists if as_lists and let_rows_grow([allocation.site]) else None
    if shape:
        set_shape([allocation.site], shape)
    return shape


def make_staged(thing: Any, items: Sequence[Any]) -> None:
    """Restart with this list as a staged one, if its items allow that."""
    if learn_shape(thing, items):
        restart()


def stage_all(things: Iterable[Any]) -> None:
    """Lists that grow together are staged together, so that no trace sees only one so."""
    if [thing for thing in things if learn_shape(thing, thing)]:
        restart()


def outgrown(thing: Any, states: Sequence[Contents], scopes: Sequence[Scope]) -> NoReturn:
    """Restart, because run-time values decide the length, keys or attributes of this object."""
    trace, items = current(), [value for each in states for value in each.values]
    allocation = trace.allocations[id(thing)]
    _expect_attributes(thing, allocation.site, states)
    make_staged(thing, items)
    enclosing = [*scopes, *trace.scopes_since(allocation.time)]
    counted = [scope.loop for scope in enclosing if scope.bounds and type(thing) in objects.DICTS]
    if [loop for loop in counted if FIRST_KEYS.climb(loop, Rung.KNOWN)]:
        restart()  # The first iteration may add all the keys.
    with on_behalf_of(thing):
        restart_knowing(scopes=enclosing)
    if STORAGE.is_known(allocation.site):
        STORAGE.climb(allocation.site, Rung.STAGED)
        make_staged(thing, items)
    heap.keep_at_run_time(thing)


def late_attributes(site: Site) -> tuple[str, ...]:
    """Those that an instance from this site has room for from the start."""
    found: tuple[str, ...] = current().facts.findings.get((_ATTRIBUTES, site), ())
    return found if _ATTRIBUTES.is_known(site) else ()


def with_room(instance: Any, site: Site) -> Any:
    if (own := objects.namespace(instance)) is not None:  # The site may make several classes.
        own.update(dict.fromkeys(late_attributes(site), UNBOUND))
    return instance


def give_up_late_attributes(site: Site) -> None:
    if late_attributes(site):
        _ATTRIBUTES.restart(site, Rung.STAGED)


def _expect_attributes(thing: Any, site: Site, states: Sequence[Contents]) -> None:
    if (
        _ATTRIBUTES.is_staged(site)
        or not kinds.is_instance(thing)
        or type(thing) is SimpleNamespace
    ):
        return
    known = late_attributes(site)
    names = tuple(dict.fromkeys([*known, *(name for each in states for name in each.layout)]))
    if names != known:
        current().facts.findings[_ATTRIBUTES, site] = names
        _ATTRIBUTES.restart(site, Rung.KNOWN)
