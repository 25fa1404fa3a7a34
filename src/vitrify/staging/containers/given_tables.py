"""A dict or set from outside that the function only reads, as a table that each call fills.

One of numbers comes as arrays, so that a program serves any contents. Any other must be small, and
is guarded entry by entry.
"""

from __future__ import annotations

import operator
from itertools import chain
from typing import Any

import numpy as np

from vitrify.ir import ArrayType, ScalarType, type_of
from vitrify.signature import access
from vitrify.signature.access import APPLIED
from vitrify.staging.containers import growth, keys, tables
from vitrify.staging.containers.item_shapes import item_shape
from vitrify.staging.containers.tables import StagedTable
from vitrify.staging.core import kinds
from vitrify.staging.core.emission import converted, stage
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_numeric
from vitrify.staging.outside import admission, reads, sources, writes
from vitrify.staging.regions import loops, scopes

_FEW, _MOST_GUARDED = 32, 256


def for_lookups(container: Any, key: Any) -> StagedTable | None:
    """For a key that a long loop decides."""
    return _table(container) if tables.is_open(key) and tables.is_in_long_loop() else None


def if_large(container: Any) -> StagedTable | None:
    is_large = type(container) is dict and len(container) > _FEW
    return _table(container, may_guard=False) if is_large else None


def _table(container: Any, may_guard: bool = True) -> StagedTable | None:
    guards, key = current().guards, (id(container), writes.COPIED)
    if type(container) not in (dict, set) or not container or growth.is_for_export():
        return None
    if not kinds.is_outside(container) or reads.is_disturbed() or writes.was_written(container):
        return None
    if key not in guards.reads:
        is_dict, source = type(container) is dict, sources.source_of(container)
        with scopes.at_top_level():
            if _classes(container) and (not is_dict or _value_classes(container)):
                table = _from_arrays(container, is_dict)
            elif may_guard and is_dict and len(container) <= _MOST_GUARDED:
                table = _from_entries(container)
            else:
                return None
        guards.reads[key] = source, table
    found: StagedTable | None = guards.reads[key][1]
    return found


def _classes(items: Any) -> tuple[type, ...] | None:
    """Of the numbers that each item is, or is a tuple of. A tuple's come after its class."""
    classes = set(map(type, items))
    if classes == {tuple} and len(set(map(len, items))) == 1:
        fields = [_classes(field) for field in zip(*items, strict=True)]
        is_flat = fields and all(field and len(field) == 1 for field in fields)
        return (tuple, *chain(*filter(None, fields))) if is_flat else None
    if len(classes) != 1 or not isinstance(type_of(next(iter(items))), ScalarType):
        return None
    is_too_large = classes == {int} and not -(2**63) <= min(items) <= max(items) < 2**63
    return None if is_too_large else tuple(classes)


def _value_classes(entries: dict[Any, Any]) -> tuple[type, ...] | None:
    return _classes(entries.values())


def _columns(items: Any) -> list[Any]:
    first = next(iter(items))
    fields = zip(*items, strict=True) if type(first) is tuple else [items]
    return [np.fromiter(field, type(next(iter(field))), len(items)) for field in fields]


def _value_columns(entries: dict[Any, Any]) -> list[Any]:
    return _columns(entries.values())


def _from_arrays(container: Any, is_dict: bool) -> StagedTable | None:
    guards, source = current().guards, sources.source_of(container)
    guards.copies_lists = True

    def reader(classes_of: Any, columns_of: Any) -> Any:
        guards.require_equal(source.part(APPLIED, classes_of), classes := classes_of(container))
        given = guards.note(source.part(APPLIED, columns_of, columns := columns_of(container)))
        arrays = [
            admission.as_input(
                sources.follow(given, access.INDEX, at), ArrayType(x.dtype, (None,), True)
            )
            for at, x in enumerate(columns)
        ]
        fields = list(zip(arrays, classes[-len(arrays) :], strict=True))

        def item(at: Any) -> Any:
            parts = [
                stage(converted(apply(operator.getitem, x, at), type_of(cls())))
                for x, cls in fields
            ]
            return tuple(parts) if classes[0] is tuple else parts[0]

        return (
            arrays[0],
            item,
            tuple(cls() for _, cls in fields) if classes[0] is tuple else classes[0](),
        )

    first, key_at, key = reader(_classes, _columns)
    _, value_at, value = (
        reader(_value_classes, _value_columns) if is_dict else (None, lambda _: None, None)
    )
    if (table := _new_table(container, [(key, value)])) is not None:
        loops.fold(
            0, apply(len, first), lambda at, _: table.add_new(key_at(at), value_at(at)), None
        )
    return table


def _from_entries(container: dict[Any, Any]) -> StagedTable | None:
    if not all(map(kinds.is_plain_key, container)):
        return None
    entries = [(key, reads.read(container, access.ITEM, key)) for key in reads.keys_of(container)]
    leaves = kinds.leaves([value for _, value in entries])
    are_data = all(kinds.is_value(x) or (is_numeric(x) and not x.created) for x in leaves)
    if not are_data or (table := _new_table(container, entries)) is None:
        return None
    for entry in entries:
        table.add_new(*entry)
    return table


def _new_table(container: Any, entries: list[tuple[Any, Any]]) -> StagedTable | None:
    cls = dict if type(container) is dict else set
    key_shape, value_shape = map(item_shape, zip(*entries, strict=True))
    if not keys.word_types(key_shape) or value_shape is None:
        return None
    return tables.with_shapes(cls, ("given", id(container)), key_shape, value_shape)
