"""Opening and closing scopes, and joining the states in which several of them ended."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType, SimpleNamespace
from typing import Any

import vitrify
from vitrify import ops
from vitrify.ir import Node, Region, Value, always_raises
from vitrify.staging.containers import lists
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.heap import Contents
from vitrify.staging.core.trace import Diverged, Restart, Scope, Signal, current, eagerly, throw
from vitrify.staging.core.values import DEAD
from vitrify.staging.outside import host_calls
from vitrify.staging.regions import optional_keys, unions
from vitrify.syntax.rewrite import is_rewritten

_PACKAGE = os.path.dirname(vitrify.__file__) + os.sep

_Written = tuple[Any, Sequence[Contents]]  # an object, and its contents on each path


@dataclass(eq=False)
class Outcome:
    """A closed scope, with what it left in the objects that it wrote. Those writes are undone."""

    scope: Scope
    writes: dict[int, tuple[Any, Contents]]
    diverged: bool

    def contents(self, thing: Any) -> Contents:
        if id(thing) in self.writes:
            return self.writes[id(thing)][1]
        layout, values = heap.contents(thing)
        return Contents(layout, tuple(narrow(value, self.scope) for value in values))


def open_scope(scope: Scope) -> Scope:
    current().scopes.append(scope)
    return scope


def is_users(error: BaseException) -> bool:
    """Whether eager code raises this too. The compiler's own faults are never staged."""
    if isinstance(error, Signal):
        return False
    is_ordinary = isinstance(error, Exception) and not isinstance(
        error, RecursionError | MemoryError
    )
    users, entry = False, error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if code is throw.__code__:
            return True
        if code is eagerly.__code__ or is_rewritten(code):
            users = is_ordinary
        elif code.co_filename.startswith(_PACKAGE):
            users = False
        entry = entry.tb_next
    return users


def ends_region(error: BaseException | None) -> bool:
    """Whether this is a way for a region to end, rather than the end of the whole attempt."""
    return error is None or isinstance(error, Diverged) or is_users(error)


def close_scope(error: BaseException | None = None) -> Outcome:
    """End the current scope. An exception of the user's becomes a `raise` at the end of it."""
    trace = current()
    if error is not None and not isinstance(error, Diverged):
        host_calls.stage_raise(error)
    scope = trace.scope
    writes = {}
    for key, (thing, before) in scope.journal.items():
        layout, values = heap.contents(thing)
        writes[key] = (thing, Contents(layout, tuple(map(narrow, values))))
        heap.restore(thing, before)
    trace.scopes.pop()
    return Outcome(scope, writes, diverged=error is not None)


def splice(outcome: Outcome) -> None:
    """Go on as if a closed scope's code had run directly in the current one."""
    outer, inner = current().scope, outcome.scope
    outer.region.nodes += inner.region.nodes
    for tag, possible in inner.possible.items():
        outer.possible[tag] = outer.possible.get(tag, possible) & possible
    if inner.disturbed_after is not None:
        outer.disturbed_after, outer.live_reads = inner.disturbed_after, inner.live_reads
    outer.advanced_iterator |= inner.advanced_iterator
    for thing, contents in outcome.writes.values():
        write(thing, contents)
    if outcome.diverged:
        raise Diverged


def write(thing: Any, contents: Contents) -> None:
    heap.touch(thing)
    heap.restore(thing, contents)


@contextmanager
def appending_to(region: Region) -> Iterator[None]:
    """Add nodes that cannot raise to a region other than the current one."""
    open_scope(Scope(region=region))
    try:
        yield
    finally:
        current().scopes.pop()


@contextmanager
def at_top_level(since: int = 0) -> Iterator[None]:
    """Add nodes before every region that was opened after this time. They must not raise."""
    trace = current()
    depth = max(1, len(trace.scopes) - len(trace.scopes_since(since)))
    scopes, trace.scopes = trace.scopes, trace.scopes[:depth]
    try:
        yield
    finally:
        trace.scopes = scopes


@contextmanager
def inserting_after_disturbance(scope: Scope) -> Iterator[None]:
    """Add nodes right after the latest host code of an open scope, so out of any loop since."""
    trace = current()
    scopes, trace.scopes = trace.scopes, [trace.scopes[0], Scope(start=scope.start)]
    try:
        yield
        nodes = scope.region.nodes
        index = nodes.index(scope.disturbed_after) + 1 if scope.disturbed_after else 0
        nodes[index:index] = trace.scope.region.nodes
    finally:
        trace.scopes = scopes


def append_control(node: Node, outcomes: Sequence[Outcome]) -> Node:
    """Add a node whose regions are those of these outcomes."""
    trace = current()
    trace.append(node)
    if any(outcome.scope.is_disturbed for outcome in outcomes):
        trace.scope.disturbed_after, trace.scope.live_reads = node, {}
    if always_raises(node):
        raise Diverged
    return node


def _written_objects(outcomes: Sequence[Outcome]) -> list[Any]:
    return list({key: w[0] for outcome in outcomes for key, w in outcome.writes.items()}.values())


def require_common_layouts(written: Sequence[_Written], scopes: Sequence[Scope]) -> list[_Written]:
    """Those of these objects that have one layout in all their states. Any other restarts."""
    even, uneven = [], []
    for thing, states in written:
        if all(state.layout == states[0].layout for state in states):
            even.append((thing, states))
        elif not lists.look_past(thing, states):
            uneven.append((thing, states))
    for thing, states in uneven:
        _expect_attributes(thing, states)
        lists.outgrown(thing, [value for state in states for value in state.values], scopes)
    return even


def _expect_attributes(thing: Any, states: Sequence[Contents]) -> None:
    """Restart with an instance that has room, from its birth, for those that a region adds."""
    facts, site = current().facts, current().births[id(thing)].site
    known = facts.late_attributes.get(site)
    if known == () or not kinds.is_instance(thing) or type(thing) is SimpleNamespace:
        return
    names = tuple(dict.fromkeys(name for state in states for name in state.layout))
    if not set(names) <= set(known or ()):
        facts.late_attributes[site] = names
        raise Restart


def _changes_nothing(thing: Any, states: Sequence[Contents]) -> bool:
    """Whether each path left this variable as it was, or will not read it again."""
    if type(thing) is not CellType:
        return False
    before = heap.cell_value(thing)
    left = [state.values[0] for state in states if state.values[0] is not DEAD]
    return bool(left) and all(value is before for value in left)


def merge(op: Any, operands: list[Value], outcomes: Sequence[Outcome]) -> None:
    """Add an `if` or a `try`, and leave in each written object what either region left there."""
    ending = [outcome for outcome in outcomes if not outcome.diverged]
    optional_keys.split_dicts(_written_objects(ending), ending)
    departures = [unions.Departure(outcome.scope.start) for outcome in ending]
    written = [(thing, [o.contents(thing) for o in ending]) for thing in _written_objects(ending)]
    merged = []
    for thing, states in require_common_layouts(written, [outcome.scope for outcome in outcomes]):
        if _changes_nothing(thing, states):
            continue
        described = [
            departure.describe_each(state.values, (id(thing),))
            for departure, state in zip(departures, states, strict=True)
        ]
        # With the longest form first, a value of many options keeps its tag.
        by_path = (sorted(paths, key=_many_first) for paths in zip(*described, strict=True))
        joined = tuple(functools.reduce(unions.join, paths) for paths in by_path)
        merged.append((thing, states[0].layout, joined))
    fresh: unions.FreshForms = {}
    for departure in departures:
        fresh = unions.join_fresh(fresh, departure.fresh)

    for outcome, departure in zip(ending, departures, strict=True):
        results: list[Value] = []
        with appending_to(outcome.scope.region):
            for thing, _, joined in merged:
                results += departure.lower_each(outcome.contents(thing).values, joined)
            outcome.scope.region.results = results + departure.lower_fresh(fresh)

    values = iter(_add_node(op, operands, outcomes))
    arrival = unions.Arrival(fresh, lambda _: next(values))
    for thing, layout, joined in merged:
        write(thing, Contents(layout, arrival.lift_each(joined)))
    arrival.lift_fresh()
    lists.put_stand_ins()


def _many_first(form: unions.Form) -> int:
    return -len(form) if len(form) > 2 else 0


def _add_node(op: Any, operands: list[Value], outcomes: Sequence[Outcome]) -> list[Value]:
    """Results that only repeat a branch's condition are left out of the node."""
    first, second = regions = [outcome.scope.region for outcome in outcomes]
    repeats: list[bool] = []
    if op is ops.IF and first.results is not None and second.results is not None:
        pairs = list(zip(first.results, second.results, strict=True))
        repeats = [unions.is_constant(a, True) and unions.is_constant(b, False) for a, b in pairs]
        kept = [pair for pair, repeat in zip(pairs, repeats, strict=True) if not repeat]
        first.results, second.results = [a for a, _ in kept], [b for _, b in kept]
    results: list[Value] = []
    if first.nodes or second.nodes or first.results:
        results = append_control(current().make(op, operands, *regions), outcomes).results
    if not any(repeats):
        return results
    remaining = iter(results)
    return [operands[0] if repeat else next(remaining) for repeat in repeats]
