"""Chooses how a `for` or `while` is staged: rolled, peeled, unrolled, or inside a generator."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from vitrify.signature.markers import UNBOUND
from vitrify.staging.core import exceptions, heap, limits
from vitrify.staging.core.choices import narrow, negate
from vitrify.staging.core.demands import concrete, restart_knowing
from vitrify.staging.core.emission import stage
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import FIRST_KEYS, FIRST_STATE, LOOP, TRIAL
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Jump, Span, Staged
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import iteration, iterators
from vitrify.staging.regions.branches import Branch
from vitrify.staging.regions.loops import Loop, StagedLoop, Variables, give_up_unrolling
from vitrify.staging.regions.unrolling import (
    DeferredItem,
    GuardedLoop,
    PeeledLoop,
    UnrollableLoop,
    UnrolledLoop,
)

_STAGED_STOP = "a loop over it that array values may have ended"


class GeneratorLoop:
    """Runs its body wherever the generator yields, inside that one's regions if need be.

    The generator is told whether this loop has stopped, and is thrown whatever its body raises.
    """

    def __init__(self, variables: Variables, generator: iterators.Generator) -> None:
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
        elif exceptions.ends_region(error) and self.is_inside_generator:
            self.error = error
        return self.error is not None


def _limited(source: Iterator[Any]) -> Callable[[], Any]:
    counter = itertools.count()

    def step() -> Any:
        if next(counter) > limits.UNROLLED_ITERATIONS:
            give_up_unrolling()
        return next(source, UNBOUND)

    return step


def while_loop(variables: Variables, guard: Callable[[Any], Branch]) -> Loop:
    site = current().place.site
    if not LOOP.is_known(site):
        if not FIRST_STATE.is_known(site):
            return UnrollableLoop(StagedLoop(variables, None), lambda: while_loop(variables, guard))
        first = _unrolled(variables, [None], lambda _: None, guard)
        return PeeledLoop(first, lambda: StagedLoop(variables, None))

    def needs_known_test(running: Staged) -> None:
        if TRIAL.is_known(site):
            TRIAL.restart(site, Rung.HOST)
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
    if is_stepped or isinstance(iterator, iterators.Endless):
        iterator = apply(builtin_loops.iterate_by_next, iterator)
    if isinstance(iterator, iterators.Cursor):
        count, item = iterator.take_over("a loop over it")
        return _counted(variables, Span(0, count, 1), item, guard), iterator.at_end
    if isinstance(iterator, iterators.Generator):
        return GeneratorLoop(variables, iterator), None
    iterator.claim_for_loop()

    def spoil(running: Staged) -> None:
        iterator.spend(_STAGED_STOP)

    return UnrolledLoop(variables, lambda: next(iterator.source, UNBOUND), guard, spoil), None


def _counted(
    variables: Variables, span: Span, item: Callable[[Any], Any], guard: Callable[[Any], Branch]
) -> Loop:
    bounds = tuple(vars(span).values())
    is_known = all(type(bound) is int for bound in bounds)
    is_empty = is_known and not range(*bounds)
    site = current().place.site
    is_rolled, sets_up_state = not (is_empty or LOOP.is_known(site)), FIRST_STATE.is_known(site)
    if is_rolled and (FIRST_KEYS.is_known(site) or (sets_up_state and is_known)):
        with contextlib.suppress(Unsupported):
            if (counters := concrete(span))[1:]:
                others = Span(counters[1], counters.stop, counters.step)
                first = _unrolled(variables, counters[:1], item, guard)
                return PeeledLoop(first, lambda: StagedLoop(variables, others, item))
    if is_rolled and sets_up_state:
        return _peeled_if_run(variables, span, item, guard)
    if is_rolled:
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
    is_run = apply(operator.gt, iteration.span_length(span), 0)
    others = Span(stage(apply(operator.add, span.start, span.step)), span.stop, span.step)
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
    deferred = (DeferredItem(item, counter) for counter in counters)
    return UnrolledLoop(variables, lambda: next(deferred, UNBOUND), guard, lambda running: None)
