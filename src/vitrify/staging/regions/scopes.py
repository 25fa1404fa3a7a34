"""Opening and closing the scopes in which regions are staged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vitrify.ir import Node, Region, always_raises
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.objects import Contents, contents_of, restore
from vitrify.staging.core import heap
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.recovery import splice_checkpoints
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.signals import Diverged
from vitrify.staging.core.trace import Scope, current, state


@lazy_dataclass(eq=False)
class Outcome:
    """A closed scope, with what it left in the objects that it wrote. Those writes are undone."""

    scope: Scope
    writes: dict[int, tuple[Any, Contents]]
    diverged: bool

    def contents(self, thing: Any) -> Contents:
        if id(thing) in self.writes:
            return self.writes[id(thing)][1]
        layout, values = contents_of(thing)
        return Contents(layout, tuple(narrow(value, self.scope) for value in values))


def open_scope(scope: Scope) -> Scope:
    current().scopes.append(scope)
    return scope


def close_scope(error: BaseException | None = None) -> Outcome:
    """End the current scope. An exception of the user's becomes a `raise` at the end of it."""
    trace = current()
    if error is not None and not isinstance(error, Diverged):
        state(Seams).stage_raise(error)
    scope = trace.scope
    writes = {}
    for key, (thing, before) in scope.journal.items():
        layout, values = contents_of(thing)
        writes[key] = (thing, Contents(layout, tuple(map(narrow, values))))
        restore(thing, before)
    trace.scopes.pop()
    return Outcome(scope, writes, diverged=error is not None)


def splice(outcome: Outcome) -> None:
    """Go on as if a closed scope's code had run directly in the current one."""
    outer, inner = current().scope, outcome.scope
    splice_checkpoints(inner, outer)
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
    restore(thing, contents)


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
