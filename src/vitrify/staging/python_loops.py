"""Loops that run as real iterations while staging, and the choice between those and staged ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from vitrify.staging import heap, iteration, limits, regions
from vitrify.staging.branches import Branch
from vitrify.staging.choices import narrow, negate
from vitrify.staging.demands import concrete, restart_knowing
from vitrify.staging.library import Unsupported
from vitrify.staging.loops import StagedLoop, Variables, give_up_unrolling
from vitrify.staging.trace import current
from vitrify.staging.values import UNBOUND, Jump, Span, Staged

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

    def again(self) -> bool:
        current().place = self.place
        self.running = self.variables.is_running()
        if isinstance(self.running, Staged):
            self.on_staged_stop(self.running)
        self.current = UNBOUND if self.running is False else self.step()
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
        generator.claim()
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
        heap.write_cell(self.variables.jump, Jump.NONE)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            self.variables.end_iteration()
        elif regions.ends_region(error) and self.is_inside_generator:
            self.error = error
        return self.error is not None


Loop = StagedLoop | UnrolledLoop | GeneratorLoop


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
        return StagedLoop(variables, None)

    def needs_known_test(running: Staged) -> None:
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
    if isinstance(iterator, iteration.Cursor):
        count, item = iterator.take_over("a loop over it")
        return _counted(variables, Span(0, count, 1), item, guard), iterator.at_end
    if isinstance(iterator, iteration.Generator):
        return GeneratorLoop(variables, iterator), None
    iterator.claim()

    def spoil(running: Staged) -> None:
        iterator.spent_by = _STAGED_STOP

    return UnrolledLoop(variables, lambda: next(iterator.source, UNBOUND), guard, spoil), None


def _counted(
    variables: Variables, span: Span, item: Callable[[Any], Any], guard: Callable[[Any], Branch]
) -> Loop:
    trace = current()
    bounds = tuple(vars(span).values())
    is_empty = all(type(bound) is int for bound in bounds) and not range(*bounds)
    if not is_empty and trace.place.site not in trace.facts.unrolled:
        return StagedLoop(variables, span, item)
    try:
        counters = concrete(span)
    except Unsupported:
        give_up_unrolling()
    if counters[limits.UNROLLED_ITERATIONS :]:
        give_up_unrolling()
    deferred = (_Deferred(item, counter) for counter in counters)
    return UnrolledLoop(variables, lambda: next(deferred, UNBOUND), guard, lambda running: None)
