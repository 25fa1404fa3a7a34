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
from typing import Any

from vitrify.ir import ShapedType
from vitrify.staging import attributes, branches, calls, containers, heap, items, kinds, prelude
from vitrify.staging.choices import narrow, one_of, possible_options
from vitrify.staging.demands import concrete, restart_knowing
from vitrify.staging.forms import are_identical
from vitrify.staging.library import Unsupported
from vitrify.staging.trace import Restart, Scope, current, eagerly, refuse, throw
from vitrify.staging.values import (
    DEAD,
    UNBOUND,
    Choice,
    Conflict,
    MappingView,
    Span,
    Staged,
    StagedList,
    is_opaque,
    now,
)

_WAY_OUT = "Make a list of it first, and index that."


class StagingIterator:
    is_staging_iterator = True
    python_class: type = type(iter(()))

    def __init__(self) -> None:
        self.spent_by: str | None = None
        heap.born(self)

    def require_usable(self) -> None:
        if self.spent_by:
            refuse(f"This iterator is used again after {self.spent_by}.", _WAY_OUT)

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        """The next item, or what `exhausted` gives."""
        raise NotImplementedError


class Cursor(StagingIterator):
    def __init__(
        self, count: Any, item: Callable[[Any], Any], at_end: Callable[[], None] | None = None
    ) -> None:
        super().__init__()
        self.count, self.item, self.at_end = count, item, at_end
        self.position = heap.new_cell(0)

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        self.require_usable()
        position = self.position.cell_contents

        def step() -> Any:
            heap.write_cell(self.position, calls.apply(operator.add, position, 1))
            return self.item(position)

        def end() -> Any:
            if self.at_end:
                self.at_end()
            return exhausted()

        return branches.branch(calls.apply(operator.lt, position, self.count), step, end)

    def take_over(self, taker: str) -> tuple[Any, Callable[[Any], Any]]:
        """The count and items of what is left, for something that will use it all up."""
        self.require_usable()
        _require_own_region(current().births[id(self)].time)
        self.spent_by, start = taker, self.position.cell_contents
        if type(start) is int and not start:
            return self.count, self.item
        count = calls.apply(operator.sub, self.count, start)
        return count, lambda index: self.item(calls.apply(operator.add, index, start))


class Pull(StagingIterator):
    def __init__(self, source: Iterator[Any], parts: Sequence[Pull] = ()) -> None:
        """`parts` are the iterators that advance when this one does."""
        super().__init__()
        self.source, self.parts, self.time = source, parts, now()

    def spend(self, how: str) -> None:
        self.spent_by = how
        for part in self.parts:
            part.spend(how)

    def claim(self) -> None:
        self.require_usable()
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
            restart_knowing(scopes=opened)
            if place.site not in trace.facts.first_items:
                trace.facts.first_items.add(place.site)  # That will do if no second is taken.
                raise Restart
            refuse(
                "This takes one item from a generator whose flow depends on array values.",
                "Loop over the generator with `for`, or make a list of it.",
            )
        return exhausted() if item is UNBOUND else item


class Generator(Pull):
    python_class = types.GeneratorType
    source: types.GeneratorType[Any, Any, Any]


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


def span_length(span: Span | range) -> Any:
    if type(span) is range:
        return eagerly(len, span)
    return calls.call(prelude.range_length, (span.start, span.stop, span.step), {})


def span_item(span: Span | range, index: Any) -> Any:
    offset = index if are_identical(span.step, 1) else calls.apply(operator.mul, index, span.step)
    return offset if are_identical(span.start, 0) else calls.apply(operator.add, span.start, offset)


def subscripts(sequence: Any) -> Cursor:
    count = calls.apply(len, sequence)
    return Cursor(count, lambda index: calls.apply(operator.getitem, sequence, index))


def as_cursor(value: Any) -> Cursor | None:
    """A cursor over something whose length cannot change meanwhile."""
    if type(value) is Cursor:
        return value
    if type(value) is range or type(value) is Span:
        return Cursor(span_length(value), lambda index: span_item(value, index))
    if isinstance(value, Staged) and isinstance(value.type, ShapedType) and value.type.shape:
        return subscripts(value)
    if containers.is_vector(value):
        return subscripts(containers.as_staged_list(value))
    return None


def iterate(value: Any) -> Any:
    """`iter(value)`, as a staging iterator."""
    value = narrow(value)
    if isinstance(value, StagingIterator):
        return value
    if type(value) is Conflict:
        refuse(value.reason, value.way_out)
    if type(value) is MappingView and type(mapping := narrow(value.mapping)) is Choice:
        views = [
            each if each is DEAD else MappingView(each, value.part) for each in mapping.options
        ]
        value = Choice(mapping.tag, views)
    if type(value) is Choice:
        restart_knowing([value.tag.value], is_optional=True)
        is_first = one_of(value, frozenset([min(possible_options(value))]))
        return calls.apply(prelude.iterate_either, is_first, value)
    if cursor := as_cursor(value):
        return cursor
    if type(value) is StagedList:
        return calls.apply(prelude.iterate_by_index, value)
    if type(value) is MappingView:
        return Pull(_mapping_items(narrow(value.mapping), value.part))
    if containers.is_mapping(value):
        return Pull(_mapping_items(value, "keys"))
    if kinds.is_instance(value) and not heap.is_tuple(value):
        return _iterate_instance(value)
    if is_opaque(value):
        return calls.apply(prelude.iterate_by_next, calls.call_on_host(iter, (value,), {}))
    if isinstance(value, Staged):
        throw(TypeError(f"'{value.python_class.__name__}' object is not iterable"))
    if type(value) is list and kinds.is_outside(value):
        return Pull(_outside_items(value))
    return Pull(eager_items(eagerly(iter, containers.shallow(value))))


def eager_items(source: Iterator[Any]) -> Iterator[Any]:
    while (item := eagerly(next, source, UNBOUND)) is not UNBOUND:
        yield item


def _outside_items(sequence: list[Any]) -> Iterator[Any]:
    try:
        count = concrete(containers.length(sequence))
    except Unsupported:
        containers.keep_at_run_time(sequence)
    for index in range(count):
        yield items.get_item(sequence, index)


def _mapping_items(mapping: Any, part: str) -> Iterator[Any]:
    for key in eager_items(iter(containers.keys_of(mapping))):
        value = key if part == "keys" else items.get_item(mapping, key)
        yield (key, value) if part == "items" else value


def _iterate_instance(instance: Any) -> Any:
    method = attributes.special_method(instance, "__iter__")
    if method is not None:
        iterator = calls.apply(method)
        is_stepped = kinds.is_instance(iterator) and attributes.special_method(iterator, "__next__")
        return calls.apply(prelude.iterate_by_next, iterator) if is_stepped else iterate(iterator)
    if attributes.special_method(instance, "__getitem__") is None:
        throw(TypeError(f"'{type(instance).__name__}' object is not iterable"))
    return calls.apply(prelude.iterate_by_subscript, instance)


def materialise(value: Any) -> list[Any]:
    """All the items of an iterable. Raises `Unsupported` if data decides how many there are."""
    value = narrow(value)
    if type(value) is Choice:
        concrete(value)
    if containers.is_sequence(value) or type(value) is StagedList:
        return containers.items_of(value)
    if is_opaque(value):
        raise Unsupported
    iterator = iterate(value)
    if type(iterator) is Generator:
        listed = calls.apply(prelude.make_list, iterator)
        return materialise(listed)
    if type(iterator) is Cursor:
        concrete(calls.apply(operator.sub, iterator.count, iterator.position.cell_contents))
    found = []
    while (item := iterator.advance(lambda: UNBOUND)) is not UNBOUND:
        found.append(item)
    return found
