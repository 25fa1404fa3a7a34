"""Loops that run as real iterations while staging, and the choice between those and staged ones."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from vitrify.staging.core import heap, limits
from vitrify.staging.core.choices import narrow, negate
from vitrify.staging.core.demands import concrete, restart_knowing
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import Diverged, Restart, current, stage
from vitrify.staging.core.values import UNBOUND, Jump, Span, Staged
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import calls, iteration
from vitrify.staging.regions import scopes
from vitrify.staging.regions.branches import Branch
from vitrify.staging.regions.loops import StagedLoop, Variables, give_up_unrolling
from vitrify.staging.regions.unrolling import UnrollableLoop

_STAGED_STOP = "a loop over it that array values may have ended"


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
        self.variables.trip = next(self.trips)
        return self.current is not UNBOUND

    def item(self) -> Any:
        return self.current() if isinstance(self.current, _Deferred) else self.current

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


class _Deferred:
    """An item that is fetched inside its iteration, since fetching it may raise."""

    def __init__(self, item: Callable[[Any], Any], index: int) -> None:
        self.item, self.index = item, index

    def __call__(self) -> Any:
        return self.item(self.index)


class GeneratorLoop:
    """Runs its body wherever the generator yields, inside that one's regions if need be.

    The generator is told whether this loop has stopped, and is thrown whatever its body raises.
    """

    def __init__(self, variables: Variables, generator: iteration.Generator) -> None:
        generator.claim_for_loop()
        self.variables, self.generator = variables, generator
        self.trace = current()
        self.place, self.depth = self.trace.place, len(self.trace.scopes)
        self.started = False
        self.error: BaseException | None = None

    @property
    def is_inside_generator(self) -> bool:
        return len(self.trace.scopes) > self.depth

    def again(self) -> bool:
        source = self.generator.source
        try:
            if self.error is not None:
                error, self.error = self.error, None
                self.current = source.throw(error)
                return True
            self.trace.place = self.place
            stop = negate(self.variables.is_running())
            if stop is True and not self.is_inside_generator:
                return False
            if stop is not False:
                self.generator.spent_by = _STAGED_STOP
            self.current = source.send(stop if self.started else None)
            self.started = True
        except StopIteration:
            return False
        return True

    def item(self) -> Any:
        return self.current

    def __enter__(self) -> None:
        self.variables.trip = self.trace.place.site, self.trace.place.trips  # those of the `yield`
        heap.write_cell(self.variables.jump, Jump.NONE)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            self.variables.end_iteration()
        elif scopes.ends_region(error) and self.is_inside_generator:
            self.error = error
        return self.error is not None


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


Loop = StagedLoop | UnrolledLoop | GeneratorLoop | GuardedLoop | PeeledLoop | UnrollableLoop


def _limited(source: Iterator[Any]) -> Callable[[], Any]:
    counter = itertools.count()

    def step() -> Any:
        if next(counter) > limits.UNROLLED_ITERATIONS:
            give_up_unrolling()
        return next(source, UNBOUND)

    return step


def while_loop(variables: Variables, guard: Callable[[Any], Branch]) -> Loop:
    trace = current()
    if trace.place.site not in trace.facts.unrolled:
        if trace.place.site not in trace.facts.peeled_if_run:
            return UnrollableLoop(StagedLoop(variables, None), lambda: while_loop(variables, guard))
        first = _unrolled(variables, [None], lambda _: None, guard)
        return PeeledLoop(first, lambda: StagedLoop(variables, None))

    def needs_known_test(running: Staged) -> None:
        if trace.facts.on_trial.get(trace.place.site):
            trace.facts.on_trial[trace.place.site] = False
            trace.facts.unrolled.discard(trace.place.site)
            raise Restart
        restart_knowing([running.value])
        give_up_unrolling()

    return UnrolledLoop(variables, _limited(itertools.repeat(None)), guard, needs_known_test)


def for_loop(
    variables: Variables, iterable: Any, guard: Callable[[Any], Branch]
) -> tuple[Loop, Callable[[], None] | None]:
    """The loop, and what is to be done if it runs to its end."""
    iterable = narrow(iterable)
    if type(iterable) is range or type(iterable) is Span:
        span = Span(iterable.start, iterable.stop, iterable.step)
        return _counted(variables, span, lambda counter: counter, guard), None
    iterator = iteration.iterate(iterable)
    is_stepped = iterator is iterable and getattr(iterator, "is_stepped", False)
    if is_stepped or isinstance(iterator, iteration.Endless):
        iterator = calls.apply(builtin_loops.iterate_by_next, iterator)
    if isinstance(iterator, iteration.Cursor):
        count, item = iterator.take_over("a loop over it")
        return _counted(variables, Span(0, count, 1), item, guard), iterator.at_end
    if isinstance(iterator, iteration.Generator):
        return GeneratorLoop(variables, iterator), None
    iterator.claim_for_loop()

    def spoil(running: Staged) -> None:
        iterator.spend(_STAGED_STOP)

    return UnrolledLoop(variables, lambda: next(iterator.source, UNBOUND), guard, spoil), None


def _counted(
    variables: Variables, span: Span, item: Callable[[Any], Any], guard: Callable[[Any], Branch]
) -> Loop:
    trace = current()
    bounds = tuple(vars(span).values())
    is_known = all(type(bound) is int for bound in bounds)
    is_empty = is_known and not range(*bounds)
    site, facts = trace.place.site, trace.facts
    is_peeled = site in facts.peeled or (site in facts.peeled_if_run and is_known)
    if is_peeled and site not in facts.unrolled and not is_empty:
        with contextlib.suppress(Unsupported):
            if (counters := concrete(span))[1:]:
                others = Span(counters[1], counters.stop, counters.step)
                first = _unrolled(variables, counters[:1], item, guard)
                return PeeledLoop(first, lambda: StagedLoop(variables, others, item))
    if site in facts.peeled_if_run and site not in facts.unrolled and not is_empty:
        return _peeled_if_run(variables, span, item, guard)
    if not is_empty and site not in facts.unrolled:
        staged = StagedLoop(variables, span, item)
        return UnrollableLoop(staged, lambda: _counted(variables, span, item, guard))
    try:
        counters = concrete(span)
    except Unsupported:
        give_up_unrolling()
    if counters[limits.UNROLLED_ITERATIONS :]:
        give_up_unrolling()
    return _unrolled(variables, counters, item, guard)


def _peeled_if_run(
    variables: Variables, span: Span, item: Callable[[Any], Any], guard: Callable[[Any], Branch]
) -> Loop:
    """For a range whose length is decided at run time."""
    place = current().place
    is_run = calls.apply(operator.gt, iteration.span_length(span), 0)
    others = Span(stage(calls.apply(operator.add, span.start, span.step)), span.stop, span.step)
    current().place = place
    first = _unrolled(variables, [span.start], item, guard)
    return GuardedLoop(
        Branch(is_run), lambda: PeeledLoop(first, lambda: StagedLoop(variables, others, item))
    )


def _unrolled(
    variables: Variables,
    counters: Iterable[Any],
    item: Callable[[Any], Any],
    guard: Callable[[Any], Branch],
) -> UnrolledLoop:
    deferred = (_Deferred(item, counter) for counter in counters)
    return UnrolledLoop(variables, lambda: next(deferred, UNBOUND), guard, lambda running: None)
