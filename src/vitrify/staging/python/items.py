"""Subscripts and methods of Python's containers.

Each rule raises `Unsupported` where it has no staged form. A read then becomes a host call on a
copy; a write makes the container an opaque object.
"""

from __future__ import annotations

import dataclasses
import operator
from collections import defaultdict
from typing import Any

from vitrify.signature import access, stand_ins
from vitrify.signature.markers import UNBOUND
from vitrify.staging.containers import given_tables, growth, plain, tables
from vitrify.staging.containers.lists import slice_bounds
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core import heap, kinds, seams
from vitrify.staging.core.demands import as_index, concrete, key_of, on_behalf_of, restart_knowing
from vitrify.staging.core.emission import check, compute
from vitrify.staging.core.exceptions import eagerly, throw
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import (
    Choice,
    MappingView,
    Staged,
    is_integer,
    is_opaque,
    options_in,
)
from vitrify.staging.outside import reads, writes
from vitrify.staging.prelude import mappings, sequences
from vitrify.staging.python import iteration
from vitrify.staging.python.builtin_effects import CHANGING_METHODS, changes_container
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import unless_missing

_MOST_OPTIONS = 16


def entry(mapping: Any, key: Any) -> Any:
    """The value under a key that is known now, or UNBOUND."""
    eagerly(hash, key)
    if kinds.is_outside(mapping):
        return reads.read(mapping, access.ITEM, key)
    return mapping.get(key, UNBOUND)


def get_item(container: Any, key: Any) -> Any:
    container = given_tables.for_lookups(container, key) or container
    if isinstance(container, StagedContainer):
        return container.get_item(key)
    if kinds.is_mapping(container):
        try:
            known = tables.known_key(container, key, _first_value(container))
        except Unsupported:
            return _search(container, key)
        return unless_missing(entry(container, known), lambda: _missing_key(container, known))
    if type(container) is set:
        raise Unsupported
    if type(key) is slice:
        return _slice(container, key)
    index = as_index(key)
    if isinstance(index, Staged):
        return _select(container, index)
    if not kinds.is_outside(container):
        return eagerly(type(container).__getitem__, container, index)
    if not -len(container) <= index < len(container):
        concrete(plain.length(container))
        throw(IndexError("list index out of range"))
    return reads.read(container, access.INDEX, index)


def _first_value(mapping: Any) -> Any:
    """What a `defaultdict` of the function's own would add under a key that is not known."""
    if type(mapping) is not defaultdict or not heap.allocation_of(mapping):
        return UNBOUND
    return UNBOUND if mapping.default_factory is None else tables.ANY_VALUE


def _missing_key(mapping: Any, key: Any) -> Any:
    if type(mapping) is defaultdict and not heap.allocation_of(mapping):
        heap.keep_at_run_time(mapping)
    if (factory := getattr(mapping, "default_factory", None)) is None:
        throw(KeyError(key))
    trace, place = current(), current().place
    trace.place = dataclasses.replace(place, site=(place.site, key))  # Each key has its own list.
    _set_entry(mapping, key, value := apply(factory))
    trace.place = place
    return value


def _search(mapping: Any, key: Any) -> Any:
    """The entry of a small table, under an integer that is staged."""
    if type(mapping) is defaultdict:
        heap.keep_at_run_time(mapping)
    if not is_integer(key) or len(mapping) > _MOST_OPTIONS:
        raise Unsupported
    entries = plain.entries_of(mapping)
    if not set(map(type, entries)) <= {int, bool}:
        raise Unsupported
    return apply(sequences.look_up, tuple(entries.items()), key)


def _slice(sequence: Any, key: slice) -> Any:
    bounds = slice_bounds(key)
    if plain.is_vector(sequence):
        return apply(sequences.list_slice, sequence, *bounds)
    items = plain.items_of(sequence)
    is_open = any(isinstance(bound, Staged) for bound in bounds)
    if type(sequence) is list and is_open:
        growth.make_staged(sequence, items)
    chosen = eagerly(items.__getitem__, slice(*concrete(tuple(bounds))))
    return adopt(chosen) if type(sequence) is list else stand_ins.tuple_like(chosen, sequence)


def _select(sequence: Any, index: Staged) -> Any:
    """An item of a Python sequence, at an index that is staged."""
    growth.make_staged(sequence, sequence)
    if not heap.allocation_of(sequence) and (staged := plain.as_staged_list(sequence)):
        return staged.get_item(index)
    restart_knowing([index.value], is_optional=len(sequence) <= _MOST_OPTIONS)
    items = plain.items_of(sequence)
    if not 0 < len(items) <= _MOST_OPTIONS:
        raise Unsupported
    count = len(items)
    within = compute(
        "logical_and", compute("less", index, count), compute("less_equal", -count, index)
    )
    check(within, IndexError, f"{type(sequence).__name__} index out of range")
    position = compute("remainder", index, count)
    tag = compute("equal", position, 0) if count == 2 else position
    return branches.for_each_option(Choice(tag, items), lambda item: item)


def set_item(container: Any, key: Any, value: Any) -> None:
    """`container[key] = value`, or with UNBOUND `del container[key]`."""
    if issubclass(cls := kinds.class_of(container), tuple | set):
        throw(TypeError(f"'{cls.__name__}' object does not support item assignment"))
    try:
        with on_behalf_of(container):
            if isinstance(container, StagedContainer):
                container.set_item(key, value)
            elif kinds.is_mapping(container):
                _set_entry(container, tables.known_key(container, key, value), value)
            else:
                _set_list_item(container, key, value)
    except Unsupported:
        heap.keep_at_run_time(container)


def _require_key(mapping: Any, key: Any) -> None:
    unless_missing(entry(mapping, key), lambda: throw(KeyError(key)))


def _set_entry(mapping: Any, key: Any, value: Any) -> None:
    if value is UNBOUND:
        _require_key(mapping, key)
    eagerly(hash, key)
    if kinds.is_outside(mapping):
        writes.write(mapping, access.ITEM, key, value)
        return
    heap.touch(mapping)
    access.ITEM.put(mapping, key, value)


def _set_list_item(items: Any, key: Any, value: Any) -> None:
    if kinds.is_outside(items):
        index = as_index(key)
        if value is UNBOUND or isinstance(index, Staged) or not -len(items) <= index < len(items):
            raise Unsupported
        writes.write(items, access.INDEX, index, value)
        return
    if isinstance(key, Staged | Choice) and value is not UNBOUND:
        growth.make_staged(items, [*items, value])
    key = key_of(key)
    if type(key) is slice and value is not UNBOUND:
        value = iteration.materialise(value)
    heap.touch(items)
    if value is UNBOUND:
        eagerly(operator.delitem, items, key)
    else:
        eagerly(operator.setitem, items, key, value)


def call_method(container: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        if name in ("__getitem__", "__setitem__") and len(args) == 1 + (name == "__setitem__"):
            return (get_item if len(args) == 1 else set_item)(container, *args)
        if name in ("get", "__contains__") and args:
            container = given_tables.for_lookups(container, args[0]) or container
        if isinstance(container, StagedContainer):
            return container.call_method(name, args, kwargs)
        if kinds.is_mapping(container):
            return _mapping_method(container, name, args, kwargs)
        if type(container) is set:
            return _set_method(container, name, args)
        if kinds.class_of(container) is list:
            return _list_method(container, name, args, kwargs)
        raise Unsupported
    except Unsupported:
        if changes_container(kinds.class_of(container), name):
            heap.keep_at_run_time(container)
        raise


def _list_method(items: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "copy" and not args:
        return seams.call(list, (items,), kwargs)
    if kinds.is_outside(items) or name not in CHANGING_METHODS[list]:
        raise Unsupported
    if name == "extend" and len(args) == 1:
        if not kinds.is_sequence(args[0]):
            return seams.call(sequences.list_extend, (items, *args), kwargs)
        args = (plain.items_of(args[0]),)
    elif name in ("pop", "insert") and args:
        if isinstance(args[0], Staged | Choice):
            growth.make_staged(items, [*items, *args[1:]])
        args = (key_of(args[0]), *args[1:])
    elif name == "sort":
        ordered = plain.items_of(_real_list(seams.call(sorted, (items, *args), kwargs)))
        return set_item(items, slice(None), tuple(ordered))
    elif name == "remove":
        key_of((tuple(items), args))
    heap.touch(items)
    return eagerly(getattr(items, name), *args, **kwargs)


def _real_list(value: Any) -> Any:
    if type(value) is not list:
        raise Unsupported
    return value


def _mapping_method(mapping: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("keys", "values", "items") and not args and not kwargs:
        return MappingView(mapping, name)
    if name == "copy" and type(mapping) is dict and not args and not kwargs:
        return adopt(plain.entries_of(mapping))
    if name == "update":
        added = seams.call(dict, args, kwargs)
        if type(added) is tables.StagedTable:
            return apply(mappings.set_all, mapping, added)
        if type(added) is not dict:
            raise Unsupported
        for key, value in added.items():
            set_item(mapping, key, value)
        return None
    if name in ("get", "pop", "setdefault") and 1 <= len(args) <= 2 and not kwargs:
        default = args[1] if len(args) > 1 else None
        key = tables.known_key(mapping, args[0], default if name == "setdefault" else UNBOUND)
        if name == "pop" and len(args) == 1:
            _require_key(mapping, key)
        found = entry(mapping, key)
        if (
            name != "get"
            and found is not UNBOUND
            and any(o is UNBOUND for o in options_in([found]))
        ):
            raise Unsupported
        if name == ("setdefault" if found is UNBOUND else "pop"):
            set_item(mapping, key, default if found is UNBOUND else UNBOUND)
        return unless_missing(found, lambda: default)
    if name in ("clear", "popitem", "move_to_end") and heap.allocation_of(mapping):
        known_args, known_kwargs = key_of((args, tuple(kwargs.items())))
        heap.touch(mapping)
        return eagerly(getattr(mapping, name), *known_args, **dict(known_kwargs))
    raise Unsupported


def _set_method(members: Any, name: str, args: tuple[Any, ...]) -> Any:
    if kinds.is_outside(members) and name in ("add", "discard") and len(args) == 1:
        member = key_of(args[0])
        if eagerly(set(reads.keys_of(members)).__contains__, member) is (name == "add"):
            return None  # It changes nothing.
    if kinds.is_outside(members) or name not in CHANGING_METHODS[set]:
        raise Unsupported
    if (
        name == "update"
        and len(args) == 1
        and kinds.class_of(args[0]) not in (set, frozenset, dict)
    ):
        is_open = isinstance(args[0], Staged | StagedContainer) or tables.is_open(args[0])
        if is_open and not is_opaque(args[0]):
            return apply(mappings.add_all, members, args[0])
    with on_behalf_of(members):
        if name in ("add", "discard", "remove") and len(args) == 1:
            known = [tables.known_key(members, args[0], None if name == "add" else UNBOUND)]
        else:
            known = key_of(plain.data(args))
    heap.touch(members)
    return eagerly(getattr(members, name), *known)
