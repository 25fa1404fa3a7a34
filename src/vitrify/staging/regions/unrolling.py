"""Lets one attempt find all the loops that must be unrolled, so that each costs no restart.

A staged loop that turns out to need unrolling undoes its pass and begins again, unrolled. What the
pass left outside the journal makes the attempt stale, so the program comes from a later one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vitrify.staging.core.demands import Unroll
from vitrify.staging.core.trace import current
from vitrify.staging.regions import scopes
from vitrify.staging.regions.loops import StagedLoop

if TYPE_CHECKING:
    from vitrify.staging.python.loop_kinds import Loop


class UnrollableLoop:
    def __init__(self, staged: StagedLoop, make_unrolled: Callable[[], Loop]) -> None:
        self.loop: Loop = staged
        self.make_unrolled = make_unrolled
        trace = self.trace = current()
        self.place, self.depth, self.node_count = trace.place, len(trace.scopes), trace.node_count
        self.origin, self.rehearsing = trace.origin, set(trace.rehearsing)

    def again(self) -> bool:
        return self.loop.again()

    def item(self) -> Any:
        return self.loop.item()

    def __enter__(self) -> None:
        self.loop.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        trace = self.trace
        is_mine = isinstance(error, Unroll) and trace.scopes[self.depth :][:1] == [error.outermost]
        if not (is_mine and type(self.loop) is StagedLoop):
            return self.loop.__exit__(kind, error, traceback)
        while len(trace.scopes) > self.depth:
            scopes.close_scope()
        trace.place, trace.node_count, trace.stale = self.place, self.node_count, True
        trace.origin, trace.rehearsing = self.origin, self.rehearsing
        self.loop = self.make_unrolled()
        return True
