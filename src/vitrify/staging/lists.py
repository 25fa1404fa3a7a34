"""Lists whose length, or the index into them, is decided at run time.

A list starts as a real one. When a region changes its length, staging restarts and makes the list
at that site a `StagedList`. If its items have no type in common, the loops that fill it are
unrolled instead, and failing that it is an opaque object.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from vitrify import ops
from vitrify.ir import OBJECT, ArrayType, ListType, Type
from vitrify.staging import branches, forms, heap
from vitrify.staging.demands import restart_knowing
from vitrify.staging.trace import Restart, Scope, Site, converted, current, emit, emit_all, refuse
from vitrify.staging.values import DEAD, Choice, Staged, StagedList


@dataclass(frozen=True)
class ItemShape:
    """What the items of a list are: single values, or tuples of one class and length."""

    item_class: Any
    types: tuple[Type, ...]


def _leaf(value: Any) -> forms.Leaf | None:
    if value is None or type(value) is str:
        return forms.Leaf(OBJECT)
    return forms.leaf_of(value, math.inf)


def _flattened(items: Sequence[Any]) -> list[Any]:
    nested = (_flattened(item.options) if type(item) is Choice else [item] for item in items)
    return [item for group in nested for item in group if item is not DEAD]


def item_shape(items: Sequence[Any], known: ItemShape | None = None) -> ItemShape | None:
    """A shape that fits all these items and those that `known` fits."""
    rows: list[tuple[Any, list[Any]]] = []
    if known:
        rows.append((known.item_class, [forms.Leaf(kind) for kind in known.types]))
    for item in _flattened(items):
        is_tuple = heap.is_tuple(item)
        rows.append(
            (type(item) if is_tuple else None, list(map(_leaf, item if is_tuple else [item])))
        )
    if len({(item_class, len(leaves)) for item_class, leaves in rows}) != 1 or not rows[0][1]:
        return None
    types = []
    for column in zip(*(leaves for _, leaves in rows), strict=True):
        joined: forms.Form = ()
        for leaf in column:
            if leaf is None:
                return None
            joined = forms.join(joined, (leaf,))
        if len(joined) > 1 or not isinstance(joined[0], forms.Leaf):
            return None
        kind = joined[0].type
        types.append(ArrayType(kind.dtype, kind.shape) if isinstance(kind, ArrayType) else kind)
    return ItemShape(rows[0][0], tuple(types))


def make(items: Sequence[Any], shape: ItemShape, site: Site = None) -> StagedList:
    columns = [emit(ops.LIST_NEW, item=kind) for kind in shape.types]
    staged = StagedList(columns, shape.item_class, site)
    if site is not None:
        current().list_sites.update((column.value, site) for column in columns)
    heap.born(staged, site)
    for item in items:
        append(staged, item)
    return staged


def make_staged(thing: Any, items: Sequence[Any]) -> None:
    """Restart with this list as a staged one, if its items allow that."""
    facts, birth = current().facts, heap.birth_of(thing)
    if type(thing) is not list or birth is None or facts.plain_lists.get(birth.site):
        return
    if shape := item_shape(items):
        facts.staged_lists[birth.site] = shape
        raise Restart


def stage_growing(things: Sequence[Any]) -> None:
    for thing in things:
        if type(thing) is list:
            make_staged(thing, thing)


def outgrown(thing: Any, items: Sequence[Any], scopes: Sequence[Scope] = ()) -> NoReturn:
    """Restart, because run-time values decide the length, keys or attributes of this object."""
    trace = current()
    birth = trace.births[id(thing)]
    make_staged(thing, items)
    restart_knowing(scopes=[*scopes, *trace.scopes_since(birth.time)])
    if birth.site in trace.facts.plain_lists:
        trace.facts.plain_lists[birth.site] = False
        make_staged(thing, items)
    keep_at_run_time(thing)


def keep_at_run_time(thing: Any) -> NoReturn:
    birth = heap.birth_of(thing)
    is_untraceable = type(thing) is StagedList and thing.site is None
    if birth is None or is_untraceable or birth.site in current().facts.run_time:
        refuse(
            "This object is changed in a way that depends on array values.",
            "Do that in a function marked with @vitrify.not_to_static.",
        )
    heap.keep_at_run_time(birth)
    raise Restart


def _shape_of(staged: StagedList) -> ItemShape:
    kinds = [column.type for column in staged.columns]
    return ItemShape(staged.item_class, tuple(k.item for k in kinds if isinstance(k, ListType)))


def _fields(staged: StagedList, item: Any) -> list[Any]:
    """An item's values, one for each column. If it does not fit, the list is made wider."""
    trace, shape = current(), _shape_of(staged)
    if (birth := heap.birth_of(staged)) and birth.escaped:
        keep_at_run_time(staged)
    wider = item_shape([item], shape)
    if wider == shape:
        fields = item if shape.item_class else [item]
        return [converted(*pair) for pair in zip(fields, shape.types, strict=True)]
    # After a merge, a list may be any of those that have its type.
    known = trace.facts.staged_lists
    sites = [staged.site] if staged.site else [site for site in known if known[site] == shape]
    for site in sites:
        if wider:
            known[site] = wider
        elif site in trace.facts.plain_lists:
            trace.facts.run_time.add(site)
        else:
            trace.facts.plain_lists[site] = True
            del known[site]
    raise Restart


def _item(staged: StagedList, fields: list[Staged]) -> Any:
    return heap.make_tuple(staged.item_class, *fields) if staged.item_class else fields[0]


def length(staged: StagedList) -> Staged:
    return emit(ops.LIST_LENGTH, staged.columns[0])


def get(staged: StagedList, index: Any) -> Any:
    return _item(staged, [emit(ops.LIST_GET, column, index) for column in staged.columns])


def pop(staged: StagedList, index: Any) -> Any:
    if (birth := heap.birth_of(staged)) and birth.escaped:
        keep_at_run_time(staged)
    return _item(staged, [emit(ops.LIST_POP, column, index) for column in staged.columns])


def append(staged: StagedList, item: Any) -> None:
    if type(item) is Choice:
        branches.for_each_option(item, lambda option: append(staged, option))
        return
    for column, field in zip(staged.columns, _fields(staged, item), strict=True):
        emit_all(ops.LIST_APPEND, column, field)


def put(staged: StagedList, index: Any, item: Any) -> None:
    if type(item) is Choice:
        branches.for_each_option(item, lambda option: put(staged, index, option))
        return
    for column, field in zip(staged.columns, _fields(staged, item), strict=True):
        emit_all(ops.LIST_SET, column, index, field)
