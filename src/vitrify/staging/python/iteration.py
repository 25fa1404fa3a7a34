"""`iter` of anything, as one of the staging iterators."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from vitrify.ir import ShapedType, type_of
from vitrify.signature import objects
from vitrify.signature.markers import DEAD, UNBOUND
from vitrify.signature.objects import is_tuple
from vitrify.staging import data
from vitrify.staging.containers import given_tables, plain
from vitrify.staging.containers.tables import StagedTable
from vitrify.staging.core import heap, kinds, limits, seams
from vitrify.staging.core.choices import map_options, narrow, one_of, possible_options, restrict
from vitrify.staging.core.demands import concrete, restart_knowing
from vitrify.staging.core.exceptions import eagerly, throw
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import (
    Choice,
    Conflict,
    Encoded,
    MappingView,
    Span,
    Staged,
    are_identical,
    is_opaque,
)
from vitrify.staging.outside import host_calls, reads
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import attributes, foreign_calls, packages
from vitrify.staging.python.iterators import Cursor, Endless, Generator, Pull, StagingIterator


def span_length(span: Span | range) -> Any:
    if type(span) is range:
        return eagerly(len, span)
    return seams.call(builtin_loops.range_length, (span.start, span.stop, span.step), {})


def span_item(span: Span | range, index: Any) -> Any:
    offset = index if are_identical(span.step, 1) else apply(operator.mul, index, span.step)
    return offset if are_identical(span.start, 0) else apply(operator.add, span.start, offset)


def subscripts(sequence: Any) -> Cursor:
    count = data.length(sequence) if data.has_items(sequence) else apply(len, sequence)
    return Cursor(count, lambda index: apply(operator.getitem, sequence, index))


def _has_axis(value: Any) -> bool:
    is_shaped = isinstance(value, Staged) and isinstance(value.type, ShapedType)
    return is_shaped and bool(value.type.shape)


def as_cursor(value: Any) -> Cursor | None:
    """A cursor over something whose length cannot change meanwhile."""
    if type(value) is Cursor:
        return None if value.is_stepped else value
    if type(value) is range or type(value) is Span:
        return Cursor(span_length(value), lambda index: span_item(value, index))
    if _has_axis(value) or data.has_items(value):
        return subscripts(value)
    if type(value) is Choice and all(map(_has_axis, (options := possible_options(value)).values())):
        # An array that is known to be empty gives no item, so it has no say in their type.
        filled = {at: each for at, each in options.items() if each.type.shape[0] != 0} or options
        source = restrict(value, filled)
        return Cursor(apply(len, value), lambda index: apply(operator.getitem, source, index))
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
        return host_calls.read(operator.getitem, (sequence, index), "a list", forecast)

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
        return Pull(_items_of_either(holder, keys, part)).through(holder)
    if type(value) is MappingView and type(mapping := narrow(value.mapping)) is Choice:
        views = [
            each if each is DEAD else MappingView(each, value.part) for each in mapping.options
        ]
        value = Choice(mapping.tag, views)
    if type(value) is Choice:
        restart_knowing([value.tag.value], is_optional=True)
        state(Recovery).note_options(len(value.options), current().place.location)
        is_first = one_of(value, frozenset([min(possible_options(value))]))
        return apply(builtin_loops.iterate_either, is_first, value)
    if cursor := as_cursor(value):
        return cursor
    if isinstance(value, StagedContainer):
        return value.iterate()
    if type(holder := given_tables.if_large(holder) or holder) is StagedTable:
        return holder.iterate(part or "keys")
    if type(value) is MappingView:
        return Pull(_mapping_items(narrow(value.mapping), value.part)).through(value.mapping)
    if kinds.is_mapping(value):
        return Pull(_mapping_items(value, "keys")).through(value)
    if kinds.is_instance(value) and not is_tuple(value):
        return _iterate_instance(value)
    if (counted := packages.items_under_bar(value)) is not None:
        return counted
    value = value.real() if isinstance(value, Encoded) else value
    if is_opaque(value):
        real = foreign_calls.call_on_host(iter, (value,), {})
        items = apply(builtin_loops.iterate_by_next, real)
        items.real_iterator = real
        return items
    if isinstance(value, Staged):
        throw(TypeError(f"'{value.python_class.__name__}' object is not iterable"))
    if type(value) is list and kinds.is_outside(value):
        return Pull(_outside_items(value)).through(value)
    if type(value) is set:
        value = plain.keys_of(value)  # A copy may have another order.
    return Pull(eager_items(eagerly(iter, plain.shallow(value)))).through(value)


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
    return _same_keys(list(possible_options(choice).values()))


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
        value = key if part == "keys" else apply(operator.getitem, choice, key)
        yield (key, value) if part == "items" else value
        if _same_keys(list(possible_options(choice).values())) != keys:
            refuse("This list or dict changes size in a loop over it.", "Loop over a copy.")


def eager_items(source: Iterator[Any]) -> Iterator[Any]:
    while (item := eagerly(next, source, UNBOUND)) is not UNBOUND:
        yield item


def _require_short(container: Any) -> None:
    if kinds.is_outside(container) and len(container) > limits.UNROLLED_ITEMS:
        heap.keep_at_run_time(container)


def _outside_items(sequence: list[Any]) -> Iterator[Any]:
    _require_short(sequence)
    try:
        count = concrete(plain.length(sequence))
    except Unsupported:
        heap.keep_at_run_time(sequence)
    for index in range(count):
        yield apply(operator.getitem, sequence, index)
        reads.require_length(sequence, count)


def _mapping_items(mapping: Any, part: str) -> Iterator[Any]:
    _require_short(mapping)
    for key in eager_items(iter(plain.keys_of(mapping))):
        value = key if part == "keys" else apply(operator.getitem, mapping, key)
        yield (key, value) if part == "items" else value
        if type(mapping) in objects.DICTS and kinds.is_outside(mapping):
            reads.require_length(mapping, len(mapping))


def _iterate_instance(instance: Any) -> Any:
    method = attributes.special_method(instance, "__iter__")
    if method is not None:
        iterator = apply(method)
        is_stepped = kinds.is_instance(iterator) and attributes.special_method(iterator, "__next__")
        return apply(builtin_loops.iterate_by_next, iterator) if is_stepped else iterate(iterator)
    if attributes.special_method(instance, "__getitem__") is None:
        throw(TypeError(f"'{type(instance).__name__}' object is not iterable"))
    return apply(builtin_loops.iterate_by_subscript, instance)


def materialise(value: Any) -> list[Any]:
    """All the items of an iterable. Raises `Unsupported` if data decides how many there are."""
    value = narrow(value)
    if type(value) is Choice and common_keys(value) is None:
        concrete(value)
    if isinstance(value, StagedContainer):
        concrete(value)
    if kinds.is_sequence(value):
        return plain.items_of(value)
    if type(value) is str:
        state(Recovery).note_items(len(value), current().place.location)
        return list(value)
    if is_opaque(value):
        raise Unsupported
    iterator = iterate(value)
    if type(iterator) in (Generator, Endless):
        listed = apply(builtin_loops.make_list, iterator)
        return materialise(listed)
    if type(iterator) is Cursor:
        count = concrete(apply(operator.sub, iterator.count, iterator.current_position()))
        state(Recovery).note_items(count, current().place.location)
    found = []
    while (item := iterator.advance(lambda: UNBOUND)) is not UNBOUND:
        found.append(item)
    return found
