"""Keeps apart the lists that one line makes in different trips of an unrolled loop.

    for x in (integers, floats):
        kept = [v for v in x if v > 0]

What is learned of a list holds for its site, so that a long loop costs one restart. Here that would
turn the integers into floats. So a site whose trips store different types gets a site for each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from vitrify.ir import Region, ScalarType
from vitrify.staging.item_shapes import item_shape
from vitrify.staging.trace import Restart, Site, current


class _Review:
    """For each site, and each trip that made a list there, the types of the numbers stored."""

    def __init__(self) -> None:
        self.stored: defaultdict[Site, dict[Hashable, set[Any]]] = defaultdict(dict)

    def __call__(self, body: Region) -> None:
        trace = current()
        mixed = [site for site, trips in self.stored.items() if _disagree(trips.values())]
        if trace.stale or not mixed:
            return
        trace.facts.lists_by_trip.update(mixed)
        raise Restart


def _disagree(trips: Iterable[set[Any]]) -> bool:
    distinct = set(map(frozenset, trips))
    return len(distinct) > 1 and len(frozenset().union(*distinct)) > 1


def own_site(site: Site) -> Site:
    """The site of a list that is being made now."""
    trace = current()
    if site in trace.facts.lists_by_trip:
        return site, trace.place.trips
    if trace.place.trips and site in trace.facts.staged_lists:
        trips = trace.reviews.setdefault(_Review, _Review()).stored[site]
        trips[trace.place.trips] = trips.pop(trace.place.trips, set())
    return site


def note_stored(sites: Iterable[Site], item: Any) -> None:
    """An item counts for the latest trip. If it is for an earlier one, they disagree as well."""
    stored = current().reviews.get(_Review, _Review()).stored
    for site in sites:
        if site in stored and (shape := item_shape([item], nested=True)):
            numbers = tuple(kind for kind in shape.types if isinstance(kind, ScalarType))
            next(reversed(stored[site].values())).add(numbers)
