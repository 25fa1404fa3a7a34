"""What the items of a staged list are, as the columns that hold them.

    [a, b]                      one column
    [(a, b), (c, d)]            a column for each field; so too for dicts and instances
    [a, None]                   a column of whether there is an item, and one of items or fillers
    [[a, b], [c]]               one column of arrays, each of which is a *row*

A dict or instance is copied into the columns, so it must not change afterwards. A row can be
written, but its length is fixed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vitrify.ir import BOOL, OBJECT, ArrayType, ScalarType, Type, with_open_sizes
from vitrify.signature.builders import OPTIONAL, RecordClass
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.values import options_in
from vitrify.staging.regions import unions


@dataclass(frozen=True)
class ItemShape:
    item_class: Any  # None, a class of tuples, a `RecordClass`, OPTIONAL, or `list` for rows
    types: tuple[Type, ...]  # of the fields, or of a row's numbers

    @property
    def is_nested(self) -> bool:
        """Whether the items are mutable."""
        return self.item_class is list or type(self.item_class) is RecordClass

    @property
    def numbers(self) -> tuple[ScalarType, ...]:
        return tuple(kind for kind in self.types if isinstance(kind, ScalarType))


def item_shape(
    items: Sequence[Any], known: ItemShape | None = None, nested: bool = False
) -> ItemShape | None:
    """A shape that fits all these items and those that `known` fits."""
    items = options_in(items)
    return _uniform_shape(items, known, nested) or (
        _optional_shape(items, known) if nested else None
    )


def _optional_shape(items: list[Any], known: ItemShape | None) -> ItemShape | None:
    """Objects so far are taken to be None. One that is not will not fit in the next attempt."""
    leaves = [unions.leaf_of(item, math.inf) for item in items if item is not None]
    if known and known.item_class not in (None, OPTIONAL):
        return None
    if known and known.types != (OBJECT,):
        leaves.append(unions.Leaf(known.types[-1]))
    kind = _common_type(leaves) if leaves else None
    if not isinstance(kind, ScalarType | ArrayType):
        return None
    return ItemShape(OPTIONAL, (BOOL, with_open_sizes(kind)))


def _uniform_shape(items: list[Any], known: ItemShape | None, nested: bool) -> ItemShape | None:
    described = [_described(item, nested) for item in items]
    if known:
        described.append((known.item_class, [unions.Leaf(kind) for kind in known.types]))
    if len({(item_class, len(leaves)) for item_class, leaves in described}) != 1:
        return None
    columns = zip(*(leaves for _, leaves in described), strict=True)
    types = [_common_type(column) for column in columns]
    if not types or None in types:
        return None
    return ItemShape(described[0][0], tuple(filter(None, types)))


def number_types(items: Sequence[Any]) -> set[tuple[ScalarType, ...]]:
    """The types of each item's numbers. If they differ, a staged list converts some."""
    distinct = {id(item): item for item in options_in(items)}.values()
    shapes = filter(None, (item_shape([item], nested=True) for item in distinct))
    return {shape.numbers for shape in shapes} - {()}


def _described(item: Any, nested: bool) -> tuple[Any, list[unions.Leaf | None]]:
    if is_tuple(item):
        return type(item), list(map(_leaf, item))
    if not (nested and heap.allocation_of(item)):
        return None, [_leaf(item)]
    if kinds.class_of(item) is list:
        return list, [_number_in(item)]
    if type(item) is dict or (kinds.is_instance(item) and kinds.class_of(item) is type(item)):
        layout, values = contents_of(item)
        return RecordClass(type(item), layout), list(map(_leaf, values))
    return None, [None]


def _number_in(row: Any) -> unions.Leaf | None:
    shape = row.shape if isinstance(row, HasItemShape) else item_shape(row)
    if shape and shape.item_class is None and isinstance(shape.types[0], ScalarType):
        return unions.Leaf(shape.types[0])
    return None


def _leaf(value: Any) -> unions.Leaf | None:
    if value is None or type(value) is str:
        return unions.Leaf(OBJECT)
    return unions.leaf_of(value, math.inf)


def _common_type(leaves: Sequence[unions.Leaf | None]) -> Type | None:
    joined: unions.Form = ()
    for leaf in leaves:
        if leaf is None:
            return None
        joined = unions.join(joined, (leaf,))
    if len(joined) > 1 or not isinstance(joined[0], unions.Leaf):
        return None
    return unions.without_layout(joined[0].type)


class HasItemShape(StagedContainer):
    @property
    def shape(self) -> ItemShape:
        raise NotImplementedError
