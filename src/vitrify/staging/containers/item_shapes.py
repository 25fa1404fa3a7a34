"""What the items of a staged list are, as the columns that hold them.

    [a, b]                      one column
    [(a, b), (c, d)]            a column for each field; so too for dicts and instances
    [a, None]                   a column of whether there is an item, and one of items or fillers
    [0, 0.5]                    a column of tags, and one for each dtype; so too for any field
    [[a, b], [c]]               the same columns, of arrays, each of which is a *row*
    [[a, b], []]                columns of lists, where rows grow or hold tuples

A dict or instance is copied into the columns, so it must not change afterwards. A row of arrays can
be written, but its length is fixed.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from vitrify import ir
from vitrify.ir import (
    BOOL,
    FLOAT,
    INT,
    OBJECT,
    ArrayType,
    ListType,
    ScalarType,
    Type,
    Value,
    with_open_sizes,
)
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.builders import OPTIONAL, RecordClass
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap
from vitrify.staging.core.choices import narrow, tag_constant
from vitrify.staging.core.emission import converted, operand, stage
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.kinds import class_of, is_instance
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.protocols import Site, StagedContainer
from vitrify.staging.core.values import Choice, Encoded, Staged, options_in
from vitrify.staging.regions import riders, unions
from vitrify.staging.regions.branches import for_each_combination


def zero_of(kind: ScalarType) -> Staged:
    return stage(ir.Constant(kind.python_class(), kind))


@lazy_dataclass(frozen=True)
class Mixed:
    """A field that holds numbers of several types. Its tag is like that of a `Choice`."""

    options: tuple[ScalarType, ...]

    @property
    def columns(self) -> tuple[ScalarType, ...]:
        by_dtype = {option.dtype: option for option in self.options}
        return (BOOL if len(self.options) == 2 else INT, *by_dtype.values())

    def column_of(self, option: ScalarType) -> int:
        return 1 + [kind.dtype for kind in self.columns[1:]].index(option.dtype)

    def split(self, number: Any) -> tuple[Any, ...]:
        kind = operand(number).type
        assert isinstance(kind, ScalarType)
        values: list[Any] = list(map(zero_of, self.columns))
        values[0] = tag_constant(self.options.index(kind), len(self.options)).value
        at = self.column_of(kind)
        values[at] = stage(converted(number, self.columns[at]))
        return tuple(values)

    def merge(self, values: Sequence[Staged]) -> Choice:
        options = [stage(converted(values[self.column_of(kind)], kind)) for kind in self.options]
        for index, kind in enumerate(self.options):
            if (held := values[self.column_of(kind)]).type != kind:
                riders.note(values[0].value, index, options[index], [held])
        return Choice(values[0], options)


@lazy_dataclass(frozen=True)
class _Text:
    """A field that holds strings."""

    columns = (OBJECT,)

    def split(self, text: Any) -> tuple[Any, ...]:
        return _alone(OBJECT, text)

    def merge(self, values: Sequence[Staged]) -> Staged:
        values[0].known_class = str
        return values[0]


TEXT = _Text()
Field: TypeAlias = Type | Mixed | _Text
Number: TypeAlias = ScalarType | Mixed


def columns_of(field: Field) -> tuple[Type, ...]:
    return field.columns if isinstance(field, Mixed | _Text) else (field,)


class Nesting(enum.IntEnum):
    """What becomes of mutable items."""

    NONE = 0
    COPIES = 1  # Records are copied, and rows become arrays.
    LISTS = 2  # Rows stay lists.


@lazy_dataclass(frozen=True)
class Lists:
    """The class of items that are staged lists themselves."""

    shape: ItemShape
    sites: frozenset[Site]


@lazy_dataclass(frozen=True)
class ItemShape:
    item_class: Any  # None, a class of tuples, a `RecordClass`, OPTIONAL, `Lists`, or `list`
    fields: tuple[Field, ...]  # for rows of arrays, that of their numbers
    is_guess: bool = False  # No item has been seen, so such a list is empty.

    @property
    def is_nested(self) -> bool:
        """Whether the items are mutable."""
        return self.item_class is list or type(self.item_class) in (RecordClass, Lists)

    @property
    def is_mixed(self) -> bool:
        return any(isinstance(field, Mixed) for field in self.fields)

    @property
    def holds_numbers(self) -> bool:
        return all(isinstance(field, ScalarType | Mixed) for field in self.fields)

    @property
    def columns(self) -> list[Type]:
        return [kind for field in self.fields for kind in columns_of(field)]

    def by_field(self, values: Iterable[Any]) -> list[list[Any]]:
        """Something for each column, in one group for each field."""
        remaining = iter(values)
        return [[next(remaining) for _ in columns_of(field)] for field in self.fields]

    def split(self, fields: Sequence[Any]) -> list[Value]:
        """What these values of the fields put into each column."""
        values: list[Any] = []
        for value, field in zip(fields, self.fields, strict=True):
            split = (
                field.split
                if isinstance(field, Mixed | _Text)
                else functools.partial(_alone, field)
            )
            values += for_each_combination([value], split)
        return list(map(operand, values))

    def merge(self, values: Iterable[Staged]) -> list[Any]:
        """The fields, given a value from each column."""
        groups = zip(self.fields, self.by_field(values), strict=True)
        return [f.merge(group) if isinstance(f, Mixed | _Text) else group[0] for f, group in groups]


def _alone(kind: Type, value: Any) -> tuple[Staged]:
    return (stage(converted(value, kind)),)


_GUESS = ItemShape(None, (FLOAT,), is_guess=True)


class HasItemShape(StagedContainer):
    shape: ItemShape


def item_shape(
    items: Sequence[Any], known: ItemShape | None = None, nested: Nesting = Nesting.NONE
) -> ItemShape | None:
    """A shape that fits all these items and those that `known` fits."""
    items = options_in(items)
    if known and known.is_guess and items:
        known = None
    if nested is Nesting.LISTS:
        has_lists = type(known.item_class) is Lists if known else list in map(class_of, items)
        return _shape_of_lists(items, known) if has_lists else _uniform_shape(items, known, False)
    return _uniform_shape(items, known, bool(nested)) or (
        _optional_shape(items, known) if nested else None
    )


def _shape_of_lists(rows: list[Any], known: ItemShape | None) -> ItemShape | None:
    shapes, sites = (
        ([known.item_class.shape], known.item_class.sites) if known else ([], frozenset())
    )
    for row in rows:
        allocation = heap.allocation_of(row) if class_of(row) is list else None
        if allocation is None or getattr(row, "is_row", False) or not allocation.sites:
            return None
        if any(STORAGE.rung(site) in (Rung.KNOWN, Rung.HOST) for site in allocation.sites):
            return None
        shapes.append(
            row.shape if isinstance(row, HasItemShape) else item_shape(row) if row else _GUESS
        )
        sites |= allocation.sites
    seen = [each for each in shapes if each is not _GUESS and each != _GUESS] or [_GUESS]
    if None in seen or len({(each.item_class, len(each.fields)) for each in seen}) > 1:
        return None
    fields = tuple(map(_joined, zip(*(each.fields for each in seen), strict=True)))
    shape = dataclasses.replace(seen[0], fields=fields)
    if not shape.holds_numbers or shape.is_nested or shape.item_class is OPTIONAL:
        return None
    return ItemShape(Lists(shape, sites), tuple(map(ListType, shape.columns)))


def _optional_shape(items: list[Any], known: ItemShape | None) -> ItemShape | None:
    """Objects so far are taken to be None. One that is not will not fit in the next trace."""
    if known and known.item_class not in (None, OPTIONAL):
        return None
    earlier = known.fields[-1:] if known and known.fields != (OBJECT,) else ()
    field = _joined([*earlier, *(_field_for(item) for item in items if item is not None)])
    if isinstance(field, ArrayType):
        field = with_open_sizes(field)
    return (
        ItemShape(OPTIONAL, (BOOL, field))
        if isinstance(field, ScalarType | Mixed | ArrayType)
        else None
    )


def _uniform_shape(items: list[Any], known: ItemShape | None, nested: bool) -> ItemShape | None:
    described = [_described(item, nested) for item in items]
    if known:
        described.append((known.item_class, list(known.fields)))
    if len({(item_class, len(fields)) for item_class, fields in described}) != 1:
        return None
    fields = list(map(_joined, zip(*(fields for _, fields in described), strict=True)))
    if not fields or None in fields:
        return None
    return ItemShape(described[0][0], tuple(filter(None, fields)))


def _described(item: Any, nested: bool) -> tuple[Any, list[Field | None]]:
    if is_tuple(item):
        return type(item), list(map(_field_for, item))
    if not (nested and heap.allocation_of(item)):
        return None, [_field_for(item)]
    if class_of(item) is list:
        return list, [_number_in(item)]
    if type(item) is dict or (is_instance(item) and class_of(item) is type(item)):
        layout, values = contents_of(item)
        return RecordClass(type(item), layout), list(map(_field_for, values))
    return None, [None]


def _number_in(row: Any) -> Field | None:
    shape = row.shape if isinstance(row, HasItemShape) else item_shape(row)
    return shape.fields[0] if shape and shape.item_class is None and shape.holds_numbers else None


def _field_for(value: Any) -> Field | None:
    def type_of(option: Any) -> Field | None:
        if class_of(option) is str:
            return TEXT
        if option is None or isinstance(option, Encoded):
            return OBJECT
        leaf = unions.leaf_of(option, 0)
        return None if leaf is None else unions.without_layout(leaf.type)

    return _joined([type_of(option) for option in options_in([narrow(value)])])


def _joined(fields: Sequence[Field | None]) -> Field | None:
    kinds = {kind for f in fields for kind in (f.options if isinstance(f, Mixed) else [f])}
    if TEXT in kinds:
        return None if kinds - {TEXT, OBJECT} else OBJECT if OBJECT in kinds else TEXT
    numbers = [kind for kind in kinds if isinstance(kind, ScalarType)]
    if len(numbers) == len(kinds) > 1:
        return Mixed(tuple(sorted(numbers, key=lambda kind: (kind.dtype.num, not kind.python))))
    types = [kind for kind in kinds if not isinstance(kind, _Text)]
    return functools.reduce(lambda a, b: a and b and ir.join(a, b), types) if types else None
