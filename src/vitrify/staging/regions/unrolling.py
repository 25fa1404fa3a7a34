"""Loops whose iterations, or whose first one, are staged one by one."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from vitrify.signature.markers import UNBOUND
from vitrify.staging.core.demands import Unroll
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.signals import Diverged
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged
from vitrify.staging.regions import scopes
from vitrify.staging.regions.branches import Branch
from vitrify.staging.regions.loops import Loop, StagedLoop, Variables


class UnrollableLoop:
    """Lets one trace find all the loops that must be unrolled, so that each costs no restart.

    A staged loop that turns out to need unrolling undoes its pass and begins again, unrolled. The
    pass may have left things outside the journal, so the program comes from a later trace.
    """

    def __init__(self, staged: StagedLoop, make_unrolled: Callable[[], Loop]) -> None:
        self.loop: Loop = staged
        self.make_unrolled = make_unrolled
        trace = self.trace = current()
        self.place, self.depth, self.node_count = trace.place, len(trace.scopes), trace.node_count
        self.origin = trace.origin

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
        trace.place, trace.node_count, trace.origin = self.place, self.node_count, self.origin
        self.loop = self.make_unrolled()
        return True


class UnrolledLoop:
    """After a jump that is staged, each further iteration is a branch on whether it was taken."""

    def __init__(
        self,
        variables: Variables,
        step: Callable[[], Any],
        guard: Callable[[Any], Branch],
        on_staged_stop: Callable[[Any], None],
    ) -> None:
        self.variables, self.step, self.make_guard = variables, step, guard
        self.on_staged_stop, self.place = on_staged_stop, current().place
        self.trips = itertools.count()

    def again(self) -> bool:
        current().place = self.place
        self.running = self.variables.is_running()
        if isinstance(self.running, Staged):
            self.on_staged_stop(self.running)
        self.current = UNBOUND if self.running is False else self.step()
        self.variables.trip = trip = next(self.trips)
        state(Recovery).note_trip(trip, self.place.location)
        return self.current is not UNBOUND

    def item(self) -> Any:
        return self.current() if isinstance(self.current, DeferredItem) else self.current

    def __enter__(self) -> None:
        self.guard = self.make_guard(self.running)
        self.guard.arm(True)
        self.guard.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            self.variables.end_iteration()
        if not self.guard.__exit__(kind, error, traceback) and error is not None:
            return False
        self.guard.merge()
        return True


class DeferredItem:
    """An item that is fetched inside its iteration, since fetching it may raise."""

    def __init__(self, item: Callable[[Any], Any], index: int) -> None:
        self.item, self.index = item, index

    def __call__(self) -> Any:
        return self.item(self.index)


class GuardedLoop:
    """A loop that runs inside the first arm of a branch."""

    def __init__(self, guard: Branch, make_loop: Callable[[], Loop]) -> None:
        self.guard: Branch | None = guard
        guard.arm(True)
        guard.__enter__()
        self.loop = make_loop()

    def again(self) -> bool:
        if self.guard is not None and not self.loop.again():
            self._leave_guard(None)
        return self.guard is not None

    def _leave_guard(self, error: BaseException | None) -> bool:
        guard, self.guard = self.guard, None
        assert guard is not None
        if not guard.__exit__(None, error, None) and error is not None:
            return False
        guard.merge()
        return True

    def item(self) -> Any:
        return self.loop.item()

    def __enter__(self) -> None:
        self.loop.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        try:
            if self.loop.__exit__(kind, error, traceback) or error is None:
                return True
        except Diverged as diverged:
            if self._leave_guard(diverged):
                return True
            raise
        return self._leave_guard(error)


class PeeledLoop:
    """One real iteration, and then a staged loop for the others, unless that one has jumped."""

    def __init__(self, first: UnrolledLoop, others: Callable[[], StagedLoop]) -> None:
        self.first, self.make_others = first, others
        self.current: UnrolledLoop | GuardedLoop = first

    def again(self) -> bool:
        if self.current.again():
            return True
        if self.current is not self.first or self.first.running is False:
            return False
        self.current = GuardedLoop(self.first.make_guard(self.first.running), self.make_others)
        return self.current.again()

    def item(self) -> Any:
        return self.current.item()

    def __enter__(self) -> None:
        self.current.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return self.current.__exit__(kind, error, traceback)
