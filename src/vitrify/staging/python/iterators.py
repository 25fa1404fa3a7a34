"""Iterators during staging.

A `Cursor` has a count and an item for each position, so a loop over it is a loop of the program.
A `Pull` gives Python values one by one, so a loop over it is unrolled. A `Generator` is rewritten
code; when it yields from inside a staged loop, its consumer's body becomes part of that loop.

No journal can undo a step of the last two. Each may therefore advance only in the region it
belongs to; from any other, staging restarts to unroll that region, or refuses.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from vitrify.signature.markers import UNBOUND
from vitrify.staging.core import heap
from vitrify.staging.core.demands import restart_knowing
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.protocols import Escape, Site, SymbolicIterator
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import Scope, current, refuse
from vitrify.staging.core.values import now
from vitrify.staging.python import variables
from vitrify.staging.regions import branches

# By the site of an iterator. STAGED: no loop takes it over, and it goes item by item.
STEPPED = Ladder("stepped")
# By the site of a `next`. STAGED: it is a loop over the generator, which ends at the first item.
FIRST_ITEM = Ladder("first item")
_WAY_OUT = "Make a list of it first, and index that."


class StagingIterator(SymbolicIterator):
    real_class: type = type(iter(()))

    def __init__(self) -> None:
        self.spent_by: str | None = None
        self.remedy: Site = None  # where to go item by item instead, if it turns out to be reused
        heap.register(self)

    @property
    def python_class(self) -> Any:
        return self.real_class

    def template(self, escape: Escape) -> NoReturn:
        refuse(
            "A generator or iterator made in compiled code cannot leave it.",
            "Turn it into a list first.",
        )

    def try_remedy(self) -> None:
        if self.remedy is not None:
            STEPPED.climb_now(self.remedy, Rung.STAGED)

    def require_usable(self) -> None:
        if self.spent_by:
            self.try_remedy()
            refuse(f"This iterator is used again after {self.spent_by}.", _WAY_OUT)

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        """The next item, or what `exhausted` gives."""
        raise NotImplementedError


class Cursor(StagingIterator):
    over = ()

    def __init__(
        self, count: Any, item: Callable[[Any], Any], at_end: Callable[[], None] | None = None
    ) -> None:
        super().__init__()
        self.count, self.item, self.at_end = count, item, at_end
        self.position, self.remedy = heap.new_cell(0), current().place.site

    @property
    def is_stepped(self) -> bool:
        return STEPPED.is_staged(self.remedy)

    def current_position(self) -> Any:
        return variables.load(self.position, StopIteration)

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        self.require_usable()
        position = self.current_position()

        def step() -> Any:
            heap.write_cell(self.position, apply(operator.add, position, 1))
            return self.item(position)

        def end() -> Any:
            if self.at_end:
                self.at_end()
            return exhausted()

        return branches.branch(apply(operator.lt, position, self.count), step, end)

    def take_over(self, taker: str) -> tuple[Any, Callable[[Any], Any]]:
        """The count and items of what is left, for something that will use it all up."""
        self.require_usable()
        made_at = current().allocations[id(self)].time
        if any(scope.is_conditional for scope in current().scopes_since(made_at)):
            self.try_remedy()
        _require_own_region(made_at)
        self.spent_by, start = taker, self.current_position()
        if type(start) is int and not start:
            return self.count, self.item
        count = apply(operator.sub, self.count, start)
        return count, lambda index: self.item(apply(operator.add, index, start))


class Endless(StagingIterator):
    """`step` gives an item and the next position. Like a cursor, any region may advance it."""

    def __init__(self, first: Any, step: Callable[[Any], tuple[Any, Any]]) -> None:
        super().__init__()
        self.position, self.step = heap.new_cell(first), step

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        item, following = self.step(variables.load(self.position, StopIteration))
        heap.write_cell(self.position, following)
        return item


class Pull(StagingIterator):
    def __init__(self, source: Iterator[Any], parts: Sequence[Pull] = ()) -> None:
        """`parts` are the iterators that advance when this one does."""
        super().__init__()
        self.source, self.parts, self.time = source, parts, now()

    def through(self, container: Any) -> Pull:
        self.over = (container,)
        return self

    def spend(self, how: str) -> None:
        for pull in self.with_parts():
            pull.spent_by = how

    def with_parts(self) -> Iterator[Pull]:
        yield self
        for part in self.parts:
            yield from part.with_parts()

    def claim_for_loop(self) -> None:
        """A loop in a branch may use this up, as long as no other path needs it."""
        trace, pulls = current(), list(self.with_parts())
        opened = trace.scopes_since(min(pull.time for pull in pulls))
        remedy = self.remedy or trace.place.site
        is_in_branch = any(s.is_conditional for s in opened) and all(s.loop is None for s in opened)
        if not is_in_branch or STEPPED.is_staged(remedy):
            self.claim()
            return
        for pull in pulls:
            pull.require_usable()
        for pull in pulls:
            pull.spent_by, pull.remedy = "a loop over it in a branch", remedy
        for scope in opened:
            scope.advanced_iterator = True

    def claim(self) -> None:
        self.require_usable()
        if any(scope.is_conditional for scope in current().scopes_since(self.time)):
            self.try_remedy()
        _require_own_region(self.time)
        for part in self.parts:
            part.claim()

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        self.claim()
        trace = current()
        place, started = trace.place, now()
        item = next(self.source, UNBOUND)
        trace.place = place
        if opened := trace.scopes_since(started):
            self.try_remedy()
            restart_knowing(scopes=opened)
            FIRST_ITEM.climb_now(place.site, Rung.STAGED)  # That will do if no second is taken.
            refuse(
                "This takes one item from a generator whose flow depends on array values.",
                "Loop over the generator with `for`, or make a list of it.",
            )
        return exhausted() if item is UNBOUND else item


class Generator(Pull):
    real_class, over = types.GeneratorType, ()
    source: types.GeneratorType[Any, Any, Any]
    real_iterator: Any = None  # the opaque one whose items it only passes on


def _require_own_region(since: int) -> None:
    opened: list[Scope] = current().scopes_since(since)
    if conditional := [scope for scope in opened if scope.is_conditional]:
        restart_knowing(scopes=conditional)
        refuse(
            "This advances an iterator from a branch or loop that depends on array values.",
            _WAY_OUT,
        )
    for scope in opened:
        scope.advanced_iterator = True
