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

from vitrify.ir import ScalarType, ShapedType, type_of
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds, limits
from vitrify.staging.core.choices import map_options, narrow, one_of, possible_options
from vitrify.staging.core.demands import concrete, restart_knowing
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.trace import Restart, Scope, Site, current, eagerly, refuse, throw
from vitrify.staging.core.values import (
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
from vitrify.staging.outside import host_calls, reads
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import attributes, calls, items, variables
from vitrify.staging.regions import branches
from vitrify.staging.regions.unions import are_identical, leaf_of

_WAY_OUT = "Make a list of it first, and index that."


class StagingIterator:
    is_staging_iterator = True
    python_class: type = type(iter(()))

    def __init__(self) -> None:
        self.spent_by: str | None = None
        self.remedy: Site = None  # where to go item by item instead, if it turns out to be reused
        heap.born(self)

    def try_remedy(self) -> None:
        stepped = current().facts.stepped
        if self.remedy is not None and self.remedy not in stepped:
            stepped.add(self.remedy)
            raise Restart

    def require_usable(self) -> None:
        if self.spent_by:
            self.try_remedy()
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
        self.position, self.remedy = heap.new_cell(0), current().place.site

    @property
    def is_stepped(self) -> bool:
        return self.remedy in current().facts.stepped

    def current_position(self) -> Any:
        return variables.load(self.position, StopIteration)

    def advance(self, exhausted: Callable[[], Any]) -> Any:
        self.require_usable()
        position = self.current_position()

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
        born_at = current().births[id(self)].time
        if any(scope.is_conditional for scope in current().scopes_since(born_at)):
            self.try_remedy()
        _require_own_region(born_at)
        self.spent_by, start = taker, self.current_position()
        if type(start) is int and not start:
            return self.count, self.item
        count = calls.apply(operator.sub, self.count, start)
        return count, lambda index: self.item(calls.apply(operator.add, index, start))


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
        if not is_in_branch or remedy in trace.facts.stepped:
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
    return calls.call(builtin_loops.range_length, (span.start, span.stop, span.step), {})


def span_item(span: Span | range, index: Any) -> Any:
    offset = index if are_identical(span.step, 1) else calls.apply(operator.mul, index, span.step)
    return offset if are_identical(span.start, 0) else calls.apply(operator.add, span.start, offset)


def subscripts(sequence: Any) -> Cursor:
    count = calls.apply(len, sequence)
    return Cursor(count, lambda index: calls.apply(operator.getitem, sequence, index))


def as_cursor(value: Any) -> Cursor | None:
    """A cursor over something whose length cannot change meanwhile."""
    if type(value) is Cursor:
        return None if value.is_stepped else value
    if type(value) is range or type(value) is Span:
        return Cursor(span_length(value), lambda index: span_item(value, index))
    if isinstance(value, Staged) and isinstance(value.type, ShapedType) and value.type.shape:
        return subscripts(value)
    if is_opaque(value) and (counted := value.counted_items()):
        return Cursor(*counted)
    if plain.is_vector(value):
        return _over_vector(value)
    return None


def _over_vector(sequence: list[Any]) -> Cursor:
    """Over a copy of an outside list, or the list itself once host code may have changed it."""
    copied = subscripts(plain.as_staged_list(sequence))

    def at_end() -> None:
        reads.require_length(sequence, copied.count)

    def item(index: Any) -> Any:
        if not reads.is_disturbed():
            return copied.item(index)
        at_end()
        forecast = Forecast(type_of(sequence[0]), pure=False)
        return host_calls.call(operator.getitem, (sequence, index), {}, forecast, "reading a list")

    return Cursor(copied.count, item, at_end)


def iterate(value: Any) -> Any:
    """`iter(value)`, as a staging iterator."""
    value = narrow(value)
    if isinstance(value, StagingIterator):
        return value
    if type(value) is Conflict:
        refuse(value.reason, value.way_out)
    holder, part = _viewed(value)
    if type(holder) is Choice and (keys := common_keys(holder)) is not None:
        return Pull(_items_of_either(holder, keys, part))
    if type(value) is MappingView and type(mapping := narrow(value.mapping)) is Choice:
        views = [
            each if each is DEAD else MappingView(each, value.part) for each in mapping.options
        ]
        value = Choice(mapping.tag, views)
    if type(value) is Choice:
        restart_knowing([value.tag.value], is_optional=True)
        is_first = one_of(value, frozenset([min(possible_options(value))]))
        return calls.apply(builtin_loops.iterate_either, is_first, value)
    if cursor := as_cursor(value):
        return cursor
    if type(value) is StagedList:
        return calls.apply(builtin_loops.iterate_by_index, value)
    if type(value) is MappingView:
        return Pull(_mapping_items(narrow(value.mapping), value.part))
    if plain.is_mapping(value):
        return Pull(_mapping_items(value, "keys"))
    if kinds.is_instance(value) and not heap.is_tuple(value):
        return _iterate_instance(value)
    if is_opaque(value):
        return calls.apply(builtin_loops.iterate_by_next, calls.call_on_host(iter, (value,), {}))
    if isinstance(value, Staged):
        throw(TypeError(f"'{value.python_class.__name__}' object is not iterable"))
    if type(value) is list and kinds.is_outside(value):
        return Pull(_outside_items(value))
    if type(value) is set:
        value = plain.keys_of(value)  # A copy may have another order.
    return Pull(eager_items(eagerly(iter, plain.shallow(value))))


def _viewed(value: Any) -> tuple[Any, str]:
    """The dict, or choice of dicts, behind a view, and its part. Anything else has no part."""
    if type(value) is MappingView:
        return narrow(value.mapping), value.part
    views = possible_options(value) if type(value) is Choice else {}
    parts = {view.part if type(view) is MappingView else "" for view in views.values()}
    if len(parts) != 1 or "" in parts:
        return value, ""
    return map_options(value, lambda view: view.mapping), parts.pop()


def common_keys(choice: Choice) -> Sequence[Any] | None:
    """The keys or indices of dicts or lists that are alike, as in a loop that rebuilds one."""
    options = list(possible_options(choice).values())
    keys = _same_keys(options)
    for key in keys or ():
        kinds_of_number = {_number_kind(items.get_item(option, key)) for option in options}
        if len(kinds_of_number - {None}) > 1:
            return None  # Taken together, they would get a common type.
    return keys


def _number_kind(value: Any) -> Any:
    leaf = leaf_of(value, 0)
    return leaf.type.dtype if leaf and isinstance(leaf.type, ScalarType) else None


def _same_keys(options: list[Any]) -> Sequence[Any] | None:
    if all(type(option) is dict for option in options):
        layouts = {tuple((type(k), k) for k in plain.keys_of(each)) for each in options}
        return [key for _, key in layouts.pop()] if len(layouts) == 1 else None
    if not all(type(option) is list and not plain.is_vector(option) for option in options):
        return None
    try:
        lengths = {concrete(plain.length(option)) for option in options}
    except Unsupported:
        return None
    return range(lengths.pop()) if len(lengths) == 1 else None


def _items_of_either(choice: Choice, keys: Sequence[Any], part: str) -> Iterator[Any]:
    part = part or ("values" if type(keys) is range else "keys")
    for key in keys:
        value = key if part == "keys" else calls.apply(operator.getitem, choice, key)
        yield (key, value) if part == "items" else value
        if _same_keys(list(possible_options(choice).values())) != keys:
            refuse("This list or dict changes size in a loop over it.", "Loop over a copy.")


def eager_items(source: Iterator[Any]) -> Iterator[Any]:
    while (item := eagerly(next, source, UNBOUND)) is not UNBOUND:
        yield item


def _require_short(container: Any) -> None:
    if kinds.is_outside(container) and len(container) > limits.UNROLLED_ITEMS:
        plain.keep_at_run_time(container)


def _outside_items(sequence: list[Any]) -> Iterator[Any]:
    _require_short(sequence)
    try:
        count = concrete(plain.length(sequence))
    except Unsupported:
        plain.keep_at_run_time(sequence)
    for index in range(count):
        yield items.get_item(sequence, index)
        reads.require_length(sequence, count)


def _mapping_items(mapping: Any, part: str) -> Iterator[Any]:
    _require_short(mapping)
    for key in eager_items(iter(plain.keys_of(mapping))):
        value = key if part == "keys" else items.get_item(mapping, key)
        yield (key, value) if part == "items" else value
        if type(mapping) in heap.DICTS and kinds.is_outside(mapping):
            reads.require_length(mapping, len(mapping))


def _iterate_instance(instance: Any) -> Any:
    method = attributes.special_method(instance, "__iter__")
    if method is not None:
        iterator = calls.apply(method)
        is_stepped = kinds.is_instance(iterator) and attributes.special_method(iterator, "__next__")
        return (
            calls.apply(builtin_loops.iterate_by_next, iterator)
            if is_stepped
            else iterate(iterator)
        )
    if attributes.special_method(instance, "__getitem__") is None:
        throw(TypeError(f"'{type(instance).__name__}' object is not iterable"))
    return calls.apply(builtin_loops.iterate_by_subscript, instance)


def materialise(value: Any) -> list[Any]:
    """All the items of an iterable. Raises `Unsupported` if data decides how many there are."""
    value = narrow(value)
    if type(value) is Choice and common_keys(value) is None:
        concrete(value)
    if plain.is_sequence(value) or type(value) is StagedList:
        return plain.items_of(value)
    if is_opaque(value):
        raise Unsupported
    iterator = iterate(value)
    if type(iterator) in (Generator, Endless):
        listed = calls.apply(builtin_loops.make_list, iterator)
        return materialise(listed)
    if type(iterator) is Cursor:
        concrete(calls.apply(operator.sub, iterator.count, iterator.current_position()))
    found = []
    while (item := iterator.advance(lambda: UNBOUND)) is not UNBOUND:
        found.append(item)
    return found
