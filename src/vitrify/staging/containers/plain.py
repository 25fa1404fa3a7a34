"""Tuples, lists, dicts and sets, whether born during staging or from outside."""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from vitrify import ir, ops
from vitrify.ir import FLOAT, INT
from vitrify.signature import templates
from vitrify.staging.containers import growth, lists
from vitrify.staging.containers.item_shapes import ItemShape, item_shape
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import concrete
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.trace import Site, current, eagerly, emit
from vitrify.staging.core.values import Staged, StagedList, is_scalar, unwrap
from vitrify.staging.outside import host_calls, reads
from vitrify.staging.prelude.sequences import Deque
from vitrify.staging.regions import scopes


def adopt(made: Any, place: Site = None) -> Any:
    """Take in what real Python has just made: new containers are born, and arrays are staged."""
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
        if heap.is_tuple(thing):
            return heap.make_tuple(kind, *map(visit, thing))
        if kind not in heap.CONTAINERS or heap.birth_of(thing) or kinds.is_outside(thing):
            return thing
        site = place or current().place.site, next(numbers)
        layout, values = heap.contents(thing)
        heap.restore(thing, heap.Contents(layout, tuple(map(visit, values))))
        return _as_facts_say(thing, site)

    return visit(made)


def can_adopt(leaf: Any) -> bool:
    return kinds.is_constant(leaf) or type(leaf) is np.ndarray


def _as_facts_say(container: Any, site: Any) -> Any:
    facts, kind = current().facts, type(container)
    site = growth.own_site(site) if kind is list else site
    if site in facts.run_time:
        items = tuple(container.items() if kind in heap.DICTS else container)
        factory = [container.default_factory] if kind is defaultdict else []
        return made_at_run_time(kind, *factory, items)
    if site in facts.staged_lists and kind is list:
        return lists.make(container, facts.staged_lists[site], site)
    return heap.born(container, site)


def made_at_run_time(kind: type, *args: Any) -> Staged:
    forecast = Forecast(pure=False, result_class=kind)
    made: Staged = host_calls.call(kind, args, {}, forecast, use=templates.Use.CHANGED)
    return made


def is_sequence(thing: Any) -> bool:
    return type(thing) is list or heap.is_tuple(thing)


def without_deque(thing: Any) -> Any:
    """The list behind a staged deque. Anything else stays as it is."""
    return narrow(thing._items) if type(thing) is Deque else thing


def is_mapping(thing: Any) -> bool:
    return type(thing) in kinds.MAPPINGS


def is_container(thing: Any) -> bool:
    return is_sequence(thing) or is_mapping(thing) or type(thing) in (set, StagedList)


def length(container: Any) -> Any:
    if type(container) is StagedList:
        return lists.length(container)
    if not kinds.is_outside(container):
        return len(container)
    if type(container) is list:
        return reads.read(container, reads.LENGTH)
    return len(reads.keys_of(container))


def items_of(sequence: Any) -> list[Any]:
    """The items of a tuple or list. Raises `Unsupported` if data decides how many there are."""
    if type(sequence) is StagedList:
        concrete(sequence)
    if not kinds.is_outside(sequence):
        return list(sequence)
    count = concrete(length(sequence))
    return [reads.read(sequence, reads.INDEX, index) for index in range(count)]


def tuple_from(new_list: Any) -> Any:
    """`tuple` of a list that nothing else holds."""
    from vitrify.staging.python import calls

    is_staged = lists.holds_tensors(new_list := narrow(new_list))
    return lists.as_tuple(new_list) if is_staged else calls.apply(tuple, new_list)


def keys_of(container: Any) -> Any:
    return reads.keys_of(container) if kinds.is_outside(container) else container


def entries_of(mapping: Any) -> dict[Any, Any]:
    if not kinds.is_outside(mapping):
        return dict(mapping)
    return {key: reads.read(mapping, reads.ITEM, key) for key in reads.keys_of(mapping)}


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
                trace.guards.reads[key] = reads.source_of(sequence), _unpacked(vector)
        staged: StagedList = trace.guards.reads[key][1]
        return staged
    items = items_of(sequence)
    shape = item_shape(items)
    if shape is None or len({kinds.class_of(leaf) for leaf in items}) > 1:
        return None
    return staged_copy(items, shape)


def staged_copy(items: Sequence[Any], shape: ItemShape) -> StagedList:
    if all(map(_is_known_from_the_start, leaves(items))):
        with scopes.at_top_level():
            return lists.make(items, shape)
    if all(is_scalar(leaf) or kinds.is_constant(leaf) for leaf in leaves(items)):
        with scopes.at_top_level(max(leaf.born for leaf in leaves(items) if is_scalar(leaf))):
            return lists.make(items, shape)  # not once for each trip of a loop that reads it
    return lists.make(items, shape)


def _is_known_from_the_start(leaf: Any) -> bool:
    return not leaf.born if isinstance(leaf, Staged) else kinds.is_constant(leaf)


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
    if heap.is_tuple(value):
        return heap.make_tuple(kind, *(data(item, depth + 1) for item in value))
    if kind is list:
        if is_vector(value):
            return as_staged_list(value)
        return [data(item, depth + 1) for item in items_of(value)]
    if kind is StagedList and value.is_row:
        copied = lists.from_vector(value.columns[0], value.number)
        current().list_sites[copied.columns[0].value] = value.sites  # in case its length is needed
        return copied
    if kind is dict:
        return {key: data(item, depth + 1) for key, item in entries_of(value).items()}
    if kind is slice:
        return slice(*data((value.start, value.stop, value.step), depth + 1))
    return shallow(value) if kind is set else value


def leaves(value: Any, holders: tuple[int, ...] = ()) -> Iterator[Any]:
    """What `data` did not look into. A container that holds itself is a leaf of itself."""
    kind = type(value)
    if kinds.is_outside(value) or id(value) in holders:
        yield value
    elif is_sequence(value) or kind is dict or kind is set:
        for item in value.values() if kind is dict else value:
            yield from leaves(item, (*holders, id(value)))
    elif kind is slice:
        yield from leaves((value.start, value.stop, value.step))
    else:
        yield value


def mutable_parts(value: Any) -> Iterator[Any]:
    """The lists and dicts in plain data, which for `data` are copies."""
    if type(value) in (list, dict):
        yield value
    if is_sequence(value) or type(value) is dict:
        for item in value.values() if type(value) is dict else value:
            yield from mutable_parts(item)


def key_of(value: Any) -> Any:
    """A value as a key that is known now. Raises `Unsupported` if it is not."""
    key = concrete(value)
    if not all(map(kinds.is_constant, leaves(key))):
        raise Unsupported
    return key


def new_dict(entries: Sequence[tuple[Any, Any]]) -> Any:
    try:
        known = [(key_of(key), value) for key, value in entries]
    except Unsupported:
        return made_at_run_time(dict, tuple(entries))
    return adopt(eagerly(dict, known))


def new_set(members: Sequence[Any]) -> Any:
    try:
        known = [key_of(member) for member in members]
    except Unsupported:
        return made_at_run_time(set, tuple(members))
    return adopt(eagerly(set, known))


def _sorted_by(items: tuple[Any, ...], keys: tuple[Any, ...], reverse: Any) -> list[Any]:
    return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def sorted_on_host(items: tuple[Any, ...], keys: tuple[Any, ...], reverse: Any) -> Any:
    """Sort by keys that are known only at run time. Items of one type keep that type."""
    shape = item_shape(items)
    is_uniform = shape and len({tuple(map(kinds.class_of, leaves(item))) for item in items}) == 1
    if shape is None or not is_uniform:
        forecast = Forecast(pure=False, result_class=list)
        return host_calls.call(
            _sorted_by, (items, keys, reverse), {}, forecast, "sorted", templates.Use.CHANGED
        )
    item = heap.make_tuple(shape.item_class, *shape.types) if shape.item_class else shape.types[0]
    return host_calls.call(
        _sorted_by, (items, keys, reverse), {}, Forecast([item] * len(items)), "sorted"
    )


def keep_at_run_time(container: Any) -> NoReturn:
    """Restart with this container as an opaque object: the change to it cannot be staged."""
    if kinds.is_outside(container):
        reads.keep_at_run_time(container)
    lists.keep_at_run_time(container)


def as_index(value: Any) -> Any:
    """`operator.index` of a number, staged or not. Raises `Unsupported` for anything else."""
    if isinstance(value, Staged) and not value.is_opaque:
        return unwrap(current().library.call(operator.index, (value,), {}))
    if not isinstance(value, int | np.integer):
        raise Unsupported
    return operator.index(value)
