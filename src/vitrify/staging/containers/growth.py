"""Keeps apart the lists that one line makes at different times, as in trips of an unrolled loop.

    for x in (integers, floats):
        kept = [v for v in x if v > 0]

What is learned of a list holds for its site, so that a long loop costs one restart. Here that would
turn the integers into floats. So a site whose trips store different types gets a site for each.
What was stored is remembered across attempts, since a wrong type may end one before a later trip.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from vitrify.staging.containers.item_shapes import number_types
from vitrify.staging.core.trace import Facts, ListUses, Site, current


def _uses() -> dict[Site, ListUses]:
    trace = current()
    return (trace.kept_facts or trace.facts).list_uses


def own_site(site: Site) -> Site:
    """The site of a list that is being made now."""
    trace = current()
    trip = trace.place.next_trip(site)
    if site in trace.facts.lists_by_trip:
        site = site, trip
    stored = _uses().setdefault(site, ListUses()).stored
    stored[trip] = stored.pop(trip, set())
    return site


def note_stored(sites: Iterable[Site], items: Sequence[Any]) -> None:
    """Items count for the latest trip. If they are for an earlier one, they disagree as well."""
    for uses in filter(None, map(_uses().get, sites)):
        next(reversed(uses.stored.values())).update(number_types(items))
        if uses.unrolled_before is None:
            uses.unrolled_before = len(current().facts.unrolled)


def revise(facts: Facts, is_finished: bool) -> bool:
    """After an attempt, forget the types of lists if some number may be converted needlessly.

    All are forgotten, since one list's type passes to those that are filled from it.
    """
    mixed = {
        site: uses
        for site, uses in facts.list_uses.items()
        if site in facts.staged_lists and len(set().union(*uses.stored.values())) > 1
    }
    # The loop that made a list staged may have been unrolled since.
    is_outdated = is_finished and any(
        (uses.unrolled_before or 0) < len(facts.unrolled) for uses in mixed.values()
    )
    apart = [site for site, uses in mixed.items() if _disagree(uses, is_finished)]
    if not (is_outdated or apart):
        return False
    facts.lists_by_trip.update(() if is_outdated else apart)
    facts.staged_lists.clear()
    facts.list_uses.clear()
    return True


def _disagree(uses: ListUses, is_finished: bool) -> bool:
    """Until an attempt is finished, a trip that has fewer types may yet get the others."""
    pairs = itertools.combinations(set(map(frozenset, uses.stored.values())), 2)
    return any(is_finished or not (left < right or right < left) for left, right in pairs)
