"""Tuples, lists, dicts and sets, whether made during staging or from outside."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.ir import FLOAT, INT
from vitrify.signature import access, objects
from vitrify.signature.builders import sorted_by
from vitrify.signature.objects import Contents, contents_of, is_tuple, make_tuple, restore
from vitrify.staging.containers import growth, lists, tables
from vitrify.staging.containers.item_shapes import ItemShape, item_shape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import as_index, concrete
from vitrify.staging.core.emission import emit
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.kinds import is_mapping, is_sequence, leaves
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import Site, StagedContainer, Use
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Staged, is_integer, is_scalar, unwrap
from vitrify.staging.outside import host_calls, reads, sources
from vitrify.staging.prelude import mappings
from vitrify.staging.prelude.sequences import Deque
from vitrify.staging.regions import scopes


def adopt(made: Any, place: Site = None) -> Any:
    """Take in what real Python has just made: its containers are noted, its arrays staged."""
    numbers = itertools.count()

    def visit(thing: Any) -> Any:
        kind = type(thing)
        if isinstance(thing, Staged):
            return unwrap(thing)
        if kind is np.ndarray:
            if ir.type_of(thing) == ir.OBJECT:
                return host_calls.call(
                    np.ndarray.copy, (thing,), {}, Forecast(result_class=np.ndarray)
                )
            return emit(ops.LITERAL, contents=thing)
        if is_tuple(thing):
            return make_tuple(kind, *map(visit, thing))
        if kind not in objects.CONTAINERS or heap.allocation_of(thing) or kinds.is_outside(thing):
            return thing
        site = place or current().place.site, next(numbers)
        layout, values = contents_of(thing)
        restore(thing, Contents(layout, tuple(map(visit, values))))
        return _as_facts_say(thing, site)

    return visit(made)


def can_adopt(leaf: Any) -> bool:
    return kinds.is_constant(leaf) or type(leaf) is np.ndarray


def _as_facts_say(container: Any, site: Any) -> Any:
    kind = type(container)
    site = growth.site_of_new_list(site) if kind is list else site
    if STORAGE.is_on_host(site):
        items = tuple(container.items() if kind in objects.DICTS else container)
        factory = [container.default_factory] if kind is defaultdict else []
        return _hashing(made_at_run_time(kind, *factory, items), () if kind is list else container)
    if kind is list and (shape := growth.shape_at(site)):
        return lists.make(container, shape, site)
    if kind in tables.CLASSES and tables.is_staged_at(site, kind):
        return tables.make(kind, site, container, getattr(container, "default_factory", None))
    return heap.register(container, site)


def _hashing(made: Staged, keys: Iterable[Any]) -> Staged:
    host_calls.disturb_if_foreign(hash, tuple(keys), {})
    return made


def made_at_run_time(kind: type, *args: Any) -> Staged:
    forecast = Forecast(pure=False, result_class=kind)
    made: Staged = host_calls.call(kind, args, {}, forecast, use=Use.CHANGED)
    return made


def without_deque(thing: Any) -> Any:
    """The list behind a staged deque. Anything else stays as it is."""
    return narrow(apply(Deque.as_list, thing)) if type(thing) is Deque else thing


def length(container: Any) -> Any:
    if isinstance(container, StagedContainer):
        return container.length()
    if not kinds.is_outside(container):
        return len(container)
    if type(container) is list:
        return reads.read(container, access.LENGTH)
    return len(reads.keys_of(container))


def items_of(sequence: Any) -> list[Any]:
    """The items of a tuple or list. Raises `Unsupported` if data decides how many there are."""
    if isinstance(sequence, StagedContainer):
        concrete(sequence)
    if not kinds.is_outside(sequence):
        return list(sequence)
    count = concrete(length(sequence))
    state(Recovery).note_items(count, current().place.location)
    return [reads.read(sequence, access.INDEX, index) for index in range(count)]


def keys_of(container: Any) -> Any:
    return reads.keys_of(container) if kinds.is_outside(container) else container


def entries_of(mapping: Any) -> dict[Any, Any]:
    if not kinds.is_outside(mapping):
        return dict(mapping)
    state(Recovery).note_items(len(mapping), current().place.location)
    return {key: reads.read(mapping, access.ITEM, key) for key in reads.keys_of(mapping)}


def shallow(container: Any) -> Any:
    """A container that real Python can look into, with the same items."""
    if not kinds.is_outside(container):
        return container
    if is_mapping(container):
        return entries_of(container)
    if type(container) is not set:
        return items_of(container)
    reads.keys_of(container)  # for its guard
    return container.copy()


def as_staged_list(sequence: Any) -> StagedList | None:
    """A tuple or an outside list as a list of the program, made once if nothing in it changes."""
    trace = current()
    key = id(sequence), "staged list"
    if (vector := _vector(sequence)) is not None:
        if key not in trace.guards.reads:
            with scopes.at_top_level():
                trace.guards.reads[key] = sources.source_of(sequence), _unpacked(vector)
        staged: StagedList = trace.guards.reads[key][1]
        return staged
    items = items_of(sequence)
    shape = item_shape(items)
    are_alike = shape and (shape.holds_numbers or len(set(map(kinds.class_of, items))) == 1)
    return staged_copy(items, shape) if shape and are_alike else None


def staged_copy(items: Sequence[Any], shape: ItemShape) -> StagedList:
    if all(map(_is_known_from_the_start, leaves(items))):
        with scopes.at_top_level():
            return lists.make(items, shape)
    if all(is_scalar(leaf) or kinds.is_constant(leaf) for leaf in leaves(items)):
        with scopes.at_top_level(max(leaf.created for leaf in leaves(items) if is_scalar(leaf))):
            return lists.make(items, shape)  # not once for each trip of a loop that reads it
    return lists.make(items, shape)


def _is_known_from_the_start(leaf: Any) -> bool:
    return not leaf.created if isinstance(leaf, Staged) else kinds.is_constant(leaf)


def _vector(sequence: Any) -> Staged | None:
    is_outside_list = type(sequence) is list and kinds.is_outside(sequence)
    return reads.as_vector(sequence) if is_outside_list else None


def is_vector(sequence: Any) -> bool:
    return _vector(sequence) is not None


def _unpacked(vector: Staged) -> StagedList:
    assert isinstance(vector.type, ir.ArrayType)
    return lists.from_vector(vector, FLOAT if vector.type.dtype == FLOAT.dtype else INT)


def data(value: Any, depth: int = 0) -> Any:
    """A copy that holds no outside container, so that code which is not rewritten can read it."""
    value = narrow(value)
    kind = type(value)
    if depth > 50:
        raise Unsupported  # It holds itself.
    if is_tuple(value):
        return make_tuple(kind, *(data(item, depth + 1) for item in value))
    if kind is list:
        if is_vector(value):
            return as_staged_list(value)
        return [data(item, depth + 1) for item in items_of(value)]
    if isinstance(value, StagedContainer):
        return value.as_data()
    if kind is dict:
        return {key: data(item, depth + 1) for key, item in entries_of(value).items()}
    if kind is slice:
        bounds = data((value.start, value.stop, value.step), depth + 1)
        return slice(*(as_index(b) if type(b) is Choice and is_integer(b) else b for b in bounds))
    return shallow(value) if kind is set else value


def mutable_parts(value: Any) -> Iterator[Any]:
    """The lists and dicts in plain data, which for `data` are copies."""
    if type(value) in (list, dict):
        yield value
    if is_sequence(value) or type(value) is dict:
        for item in value.values() if type(value) is dict else value:
            yield from mutable_parts(item)


def new_dict(entries: Sequence[tuple[Any, Any]]) -> Any:
    try:
        known = [(tables.display_key(key), value) for key, value in entries]
    except Unsupported:
        return _filled(dict, mappings.set_all, entries, [key for key, _ in entries])
    return adopt(eagerly(dict, known))


def new_set(members: Sequence[Any]) -> Any:
    try:
        known = list(map(tables.display_key, members))
    except Unsupported:
        return _filled(set, mappings.add_all, members, members)
    return adopt(eagerly(set, known))


def _filled(kind: type, fill: Any, items: Sequence[Any], keys: Sequence[Any]) -> Any:
    """For a display with a key that is not known."""
    site = current().place.site
    if not tables.could_hold((site, 0), keys):
        return _hashing(made_at_run_time(kind, tuple(items)), keys)
    apply(fill, made := adopt(kind(), site), tuple(items))
    return made


def sorted_on_host(items: tuple[Any, ...], keys: tuple[Any, ...], reverse: Any) -> Any:
    """Sort by keys that are known only at run time. Items of one type keep that type."""
    shape = item_shape(items)
    is_uniform = shape and len({tuple(map(kinds.class_of, leaves(item))) for item in items}) == 1
    use: Use | None = None
    if shape is None or shape.is_mixed or not is_uniform:
        forecast, use = Forecast(pure=False, result_class=list), Use.CHANGED
    else:
        cls, columns = shape.item_class, shape.columns
        forecast = Forecast([make_tuple(cls, *columns) if cls else columns[0]] * len(items))
    ordered = host_calls.call(sorted_by, (items, keys, reverse), {}, forecast, "sorted", use)
    host_calls.disturb_if_foreign(sorted, (keys,), {})
    return ordered
