"""Lists whose length, or the index into them, is decided at run time."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from vitrify import ops
from vitrify.ir import OBJECT, ArrayType, ScalarType, TensorType, Type, Value, type_of
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import objects
from vitrify.signature.builders import (
    OPTIONAL,
    RecordClass,
    listed_row,
    listed_rows,
    mixed_numbers,
    mixed_rows,
    nested_lists,
    zip_columns,
)
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import contents_of, make_tuple
from vitrify.signature.templates import Fixed, Template, call_of
from vitrify.staging.containers import growth
from vitrify.staging.containers.item_shapes import (
    Field,
    HasItemShape,
    ItemShape,
    Lists,
    Mixed,
    item_shape,
    zero_of,
)
from vitrify.staging.core import heap, rebinding, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import as_index
from vitrify.staging.core.emission import check_or_refuse, compute, converted, emit, emit_all, stage
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.heap import ContainerSites
from vitrify.staging.core.ladders import STORAGE, look_ahead, restart
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import (
    Escape,
    Record,
    Site,
    StagedContainer,
    SymbolicIterator,
    Use,
)
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Staged, is_integer, is_number, options_in, unwrap
from vitrify.staging.prelude import builtin_loops, sequences
from vitrify.staging.regions import branches, loops
from vitrify.staging.regions.branches import for_each_combination

_SHORT_RUN = 8  # More copies of one number than this are appended by a loop.
_LONGEST_WRITTEN_OUT = 64
_SEARCHES = {
    "index": sequences.list_index,
    "count": sequences.list_count,
    "remove": sequences.list_remove,
}
_METHODS = {
    "extend": sequences.list_extend,
    "sort": sequences.list_sort,
    "reverse": sequences.list_reverse,
    "clear": sequences.list_clear,
    "insert": sequences.list_insert,
}


class _Escaped(dict[Site, set[Value]]):
    """The lists of which host code keeps a copy, and which therefore must not change."""


@lazy_dataclass(eq=False)
class StagedList(HasItemShape):
    """Lists of the IR, as the columns that `item_shapes` describes.

    If those are arrays, this is one row of a list of lists. With `is_tuple` it is a tuple of
    tensors, whose column nothing changes.
    """

    columns: list[Staged]
    shape: ItemShape
    sites: frozenset[Site] = frozenset()  # for a row, those of its table
    is_tuple: bool = False

    @property
    def item_class(self) -> Any:
        return self.shape.item_class

    @property
    def has_fields(self) -> bool:
        """Whether its items are taken apart, and not held whole."""
        return self.item_class not in (None, list) and not self.has_lists

    @property
    def has_rows(self) -> bool:
        """Whether it is a row, or a list of them."""
        return self.is_row or self.item_class is list

    @property
    def has_lists(self) -> bool:
        return type(self.item_class) is Lists

    @property
    def all_sites(self) -> frozenset[Site]:
        """Its own, and those of the lists in it."""
        return self.sites | self.item_class.sites if self.has_lists else self.sites

    @property
    def is_row(self) -> bool:
        return isinstance(self.columns[0].type, ArrayType)

    @property
    def python_class(self) -> Any:
        return tuple if self.is_tuple else list

    @property
    def holder(self) -> Staged:
        return self.columns[0]

    @property
    def storage(self) -> Sequence[Value]:
        return [column.value for column in self.columns]

    @property
    def holds_mutable_items(self) -> bool:
        return self.shape.is_nested

    def record(self) -> Record:
        return Record(_rebuilt, (self.shape, self.is_tuple, self.is_row), tuple(self.columns))

    def known(self, concrete: Callable[[Any], Any]) -> Any:
        if self.is_row:
            heap.keep_items_plain(self.sites)
        return concrete(self.columns[0])

    def may_be(self, other: StagedContainer) -> bool:
        return super().may_be(other) or (self.is_row and getattr(other, "is_row", False))

    def as_data(self) -> Any:
        if not self.is_row:
            return self
        copied = self.copy_as(self.shape)
        state(ContainerSites)[copied.storage[0]] = self.sites  # in case its length is needed
        return copied

    def materialize(self) -> None:
        if self.has_rows or self.has_lists:
            heap.keep_items_plain(self.sites)
        for site in self.sites:
            STORAGE.climb(site, Rung.HOST)

    # Leaving the program

    def template(self, escape: Escape) -> Template:
        self._note_escape(escape)
        if self.has_lists:
            return _nested_template(self.item_class.shape, escape, self.storage)
        groups = zip(
            self.shape.fields, self.shape.by_field(map(escape.hole, self.storage)), strict=True
        )
        fields = [self._listing(field, columns) for field, columns in groups]
        if self.has_rows or self.item_class is None:
            return call_of(tuple, fields[0]) if self.is_tuple else fields[0]
        if isinstance(cls := getattr(self.item_class, "kind", self.item_class), type):
            escape.note_class(cls)
        return call_of(zip_columns, Fixed(self.item_class), *fields)

    def _note_escape(self, escape: Escape) -> None:
        self.require_unescaped()
        column = self.storage[0]
        is_copied = self.is_row or self.item_class or self.shape.is_mixed
        if is_copied or growth.may_be_row(self.sites):  # Each template of it makes another copy.
            others = [each for each in escape.containers if isinstance(each, StagedList)]
            for other in (each for each in others if not self.all_sites.isdisjoint(each.all_sites)):
                if self.has_lists or other.has_lists or _may_be_same(column, other.storage[0]):
                    heap.keep_at_run_time(self)
            escape.containers.append(self)
        is_of_objects = not self.item_class and self.shape.columns == [OBJECT]
        if is_of_objects and not escape.is_checkpoint and self._is_older_than_a_loop():
            heap.keep_at_run_time(self)  # A real list holds these as well, and needs no copying.
        if escape.use is not Use.STORED:
            return
        if self.has_rows or self.holds_mutable_items:
            heap.keep_items_plain(self.sites)
        if not _is_new(column) and any(scope.loop is not None for scope in current().scopes):
            heap.keep_at_run_time(self)  # The next iteration may change it.
        for site in self.sites:
            state(_Escaped).setdefault(site, set()).add(column)

    def require_unescaped(self) -> None:
        escaped = (other for site in self.sites for other in state(_Escaped).get(site, ()))
        if any(_may_be_same(self.storage[0], other) for other in escaped):
            heap.keep_at_run_time(self)

    def _require_resizable(self) -> None:
        if self.is_row:
            self._give_up_arrays()

    def _give_up_arrays(self) -> NoReturn:
        if growth.let_rows_grow(self.sites):
            restart()
        heap.keep_items_plain(self.sites)

    # Python's operations

    def length(self) -> Any:
        if self.is_row:
            return unwrap(emit(ops.SIZE, self.columns[0], axis=0))
        return 0 if self.shape.is_guess else emit(ops.LIST_LENGTH, self.columns[0])

    def get_item(self, key: Any) -> Any:
        if type(key) is slice:
            chosen = apply(sequences.list_slice, self, *slice_bounds(key))
            return tuple_from(chosen) if self.is_tuple else chosen
        index = as_index(key)
        if not self.is_row:
            return self._item([emit(ops.LIST_GET, column, index) for column in self.columns])
        pairs = zip(self.columns, self.shape.columns, strict=True)
        return self._item([_element(column, index, kind) for column, kind in pairs])

    def set_item(self, key: Any, value: Any) -> None:
        if type(key) is not slice:
            index = as_index(key)
            if value is UNBOUND:
                self.pop(index)
            else:
                _for_each_structure(value, functools.partial(self._put, index))
        elif value is UNBOUND:
            apply(sequences.list_delete_slice, self, *slice_bounds(key))
        else:
            apply(sequences.list_set_slice, self, *slice_bounds(key), value)

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_unary = len(args) == 1 and not kwargs
        if self.is_tuple:
            raise Unsupported
        if name == "copy" and not args:
            return seams.call(list, (self,), kwargs)
        is_search = is_unary or (name == "index" and 1 < len(args) <= 3 and not kwargs)
        if name in _SEARCHES and is_search and self._compares_by_value(args[0]):
            return apply(_SEARCHES[name], self, *args)
        if name == "append" and is_unary:
            return self.append(args[0])
        if name == "pop" and len(args) <= 1 and not kwargs:
            return self.pop(as_index(args[0]) if args else -1)
        if name not in _METHODS:
            raise Unsupported
        return seams.call(_METHODS[name], (self, *args), kwargs)

    def iterate(self) -> SymbolicIterator:
        iterator: SymbolicIterator = apply(builtin_loops.iterate_by_index, self)
        return iterator

    def pop(self, index: Any) -> Any:
        self._require_resizable()
        self.require_unescaped()
        return self._item([emit(ops.LIST_POP, column, index) for column in self.columns])

    def append(self, item: Any) -> None:
        def append_option(option: Any) -> None:
            for value, column in zip(self._values(option), self.columns, strict=True):
                emit_all(ops.LIST_APPEND, column, value)

        self._require_resizable()
        _for_each_structure(item, append_option)

    def _put(self, index: Any, item: Any) -> None:
        for value, column in zip(self._values(item), self.columns, strict=True):
            if self.is_row:
                current().library.call(operator.setitem, (column, index, stage(value)), {})
            else:
                emit_all(ops.LIST_SET, column, index, value)

    # Between items and columns

    def _item(self, values: list[Staged]) -> Any:
        item_class = self.item_class
        if self.shape.is_guess:
            throw(IndexError("list index out of range"))
        if self.has_lists:
            row = heap.register(StagedList(values, item_class.shape, item_class.sites))
            current().allocations[id(row)].is_merged = True
            return row
        if item_class is list:
            return heap.register(StagedList(values, ItemShape(None, self.shape.fields), self.sites))
        fields = self.shape.merge(values)
        if item_class is OPTIONAL:
            return Choice(fields[0], [fields[1], None])
        if type(item_class) is RecordClass:
            record = heap.register(objects.filled(item_class.kind, item_class.layout, *fields))
            current().allocations[id(record)].held_by = self.sites
            return record
        return make_tuple(item_class, *fields) if item_class else fields[0]

    def _values(self, item: Any) -> Sequence[Any]:
        """An item's values, one for each column. If it does not fit, the list is made wider."""
        self.require_unescaped()
        wider = item_shape([item], self.shape, nested=growth.may_nest(self.sites))
        if (
            wider
            and wider != self.shape
            and wider.item_class == self.item_class
            and not self.has_rows
        ):
            growth.set_shape(self.sites, wider)
            look_ahead()
            self.columns, self.shape = make((), wider).columns, wider
            state(ContainerSites).update(dict.fromkeys(self.storage, self.sites))
        if wider != self.shape:
            self._widen(wider)
        if self.item_class is list:
            return self._as_row(item)
        if self.has_lists:
            if type(item) is not StagedList or item.shape != self.item_class.shape:
                heap.keep_items_plain(self.sites)
            item.require_unescaped()
            return item.columns
        if type(self.item_class) is RecordClass:
            return self.shape.split(self._held(item))
        if self.item_class is OPTIONAL:
            is_present = item is not None
            return self.shape.split(
                (is_present, item if is_present else _filler(self.shape.fields[1]))
            )
        return self.shape.split(item if self.item_class else (item,))

    def _widen(self, wider: ItemShape | None) -> NoReturn:
        if wider:
            growth.set_shape(self.sites, ItemShape(list, wider.fields) if self.is_row else wider)
        elif self.has_rows:
            self._give_up_arrays()
        elif self.holds_mutable_items:
            heap.keep_items_plain(self.sites)
        else:
            for site in self.sites:
                STORAGE.climb(site, Rung.HOST if STORAGE.rung(site) else Rung.KNOWN)
        restart()

    def _held(self, record: Any) -> tuple[Any, ...]:
        """The fields of a dict or instance, which from now on the list holds a copy of."""
        trace = current()
        allocation = trace.allocations[id(record)]
        is_repeated = any(scope.loop is not None for scope in trace.scopes_since(allocation.time))
        if is_repeated or allocation.held_by or allocation.escaped or allocation.is_merged:
            heap.keep_items_plain(self.sites | allocation.held_by)
        allocation.held_by = self.sites
        return contents_of(record).values

    def _as_row(self, row: Any) -> list[Staged]:
        """The arrays for a list of numbers. The list is a row from now on, for all who hold it."""
        if type(row) is list:
            growth.make_staged(row, row)
            heap.keep_items_plain(self.sites)
        shape = ItemShape(None, self.shape.fields)
        if row.is_row and row.shape != shape:
            row._widen(shape)
        if not row.is_row:
            row.require_unescaped()
            is_merged = current().allocations[id(row)].is_merged
            if is_merged or not rebinding.is_only_stand_in(row.holder):
                self._give_up_arrays()
            row.columns = _as_arrays(row if row.shape == shape else row.copy_as(shape))
            row.sites, row.shape = self.sites, shape
        return list(row.columns)

    def _listing(self, field: Field, columns: list[Template]) -> Template:
        """The list of one field's values, or of the rows."""
        if isinstance(field, Mixed):
            classes = Fixed(tuple(option.python_class for option in field.options))
            values = (columns[field.column_of(option)] for option in field.options)
            listed = mixed_rows if self.item_class is list else mixed_numbers
            return call_of(listed, classes, columns[0], *values)
        if not (self.has_rows and isinstance(field, ScalarType)):
            return columns[0]
        return call_of(listed_row if self.is_row else listed_rows, columns[0], Fixed(field.python))

    def copy_as(
        self, shape: ItemShape, change: Callable[[Any], Any] = lambda item: item
    ) -> StagedList:
        """A new list of this shape, which the changed items must fit."""
        copied = make((), shape)
        loops.fold(0, self.length(), lambda at, _: copied.append(change(self.get_item(at))), None)
        return copied

    def _compares_by_value(self, wanted: Any) -> bool:
        """Whether a search can do without `is`, by which Python finds an object first."""
        if is_integer(wanted):
            return True
        parts = wanted if type(wanted) is tuple else [wanted]
        are_numbers = all(isinstance(kind, ScalarType) for kind in self.shape.columns)
        return are_numbers and not self.shape.is_nested and all(map(is_number, options_in(parts)))

    def _is_older_than_a_loop(self) -> bool:
        return any(scope.loop is not None for scope in current().scopes_since(self.holder.created))


def _nested_template(rows: ItemShape, escape: Escape, tables: Sequence[Value]) -> Template:
    if isinstance(rows.item_class, type):
        escape.note_class(rows.item_class)
    fields = [
        (
            tuple(each.python_class for each in field.options),
            at[0],
            *(at[field.column_of(each)] for each in field.options),
        )
        if isinstance(field, Mixed)
        else at[0]
        for field, at in zip(rows.fields, rows.by_field(range(len(tables))), strict=True)
    ]
    described = Fixed(rows.item_class), Fixed(tuple(fields))
    return call_of(nested_lists, *described, *map(escape.hole, tables))


def _rebuilt(shape: ItemShape, is_tuple: bool, is_row: bool, *columns: Staged) -> StagedList:
    return StagedList(list(columns), shape, is_tuple=is_tuple)


def make(items: Sequence[Any], shape: ItemShape, site: Site = None) -> StagedList:
    kinds = shape.columns
    if shape.item_class is list:
        kinds = [ArrayType(kind.dtype, (None,)) for kind in kinds if isinstance(kind, ScalarType)]
    columns = [emit(ops.LIST_NEW, item=kind) for kind in kinds]
    staged = StagedList(columns, shape, frozenset([] if site is None else [site]))
    heap.register(staged, site)
    if (number := _type_of_table(items, shape)) is not None:
        table = emit(ops.LITERAL, contents=np.array(items, number.dtype))
        loops.fold(0, len(items), lambda at, _: staged.append(_element(table, at, number)), None)
        return staged
    for _, group in itertools.groupby(items, id):
        run = list(group)
        if len(run) > _SHORT_RUN:
            loops.fold(0, len(run), lambda _, item: staged.append(run[0]), None)  # noqa: B023
            continue
        for item in run:
            staged.append(item)
    return staged


def _type_of_table(items: Sequence[Any], shape: ItemShape) -> ScalarType | None:
    """Many constants of one type are data: an op for each would take long to compile."""
    number = shape.fields[0]
    if shape.item_class or not isinstance(number, ScalarType):
        return None
    is_long = len(set(map(id, items))) > _LONGEST_WRITTEN_OUT
    return number if is_long and all(type_of(item) == number for item in items) else None


def from_vector(vector: Staged, number: ScalarType) -> StagedList:
    """A new list of the elements of an array with one axis."""
    staged = make((), ItemShape(None, (number,)))

    def copy_one(index: Any, _: None) -> None:
        staged.append(_element(vector, index, number))

    loops.fold(0, emit(ops.SIZE, vector, axis=0), copy_one, None)
    return staged


def without_gaps(value: Any) -> Any:
    """For an array library: a list that began as `[None] * n`, and must be full by now."""
    if type(value) is not StagedList or value.item_class is not OPTIONAL:
        return value
    present, *items = value.columns

    def require_item(index: Any, _: None) -> None:
        check_or_refuse(
            emit(ops.LIST_GET, present, index),
            "This list still holds None, so it is not a list of numbers or arrays.",
            "Fill every place first, or build the list with append().",
        )

    loops.fold(0, value.length(), require_item, None)
    return heap.register(StagedList(items, ItemShape(None, value.shape.fields[1:]), value.sites))


def holds_tensors(value: Any) -> bool:
    """Whether this is a staged list or tuple whose items are tensors."""
    if type(value) is not StagedList or value.item_class is not None:
        return False
    return isinstance(value.shape.fields[0], TensorType)


def is_plain_data(value: Any) -> bool:
    """Whether this is a staged list that an array library can read."""
    if type(value) is not StagedList:
        return False
    is_record = value.item_class is OPTIONAL or type(value.item_class) in (RecordClass, Lists)
    return not (is_record or value.shape.is_mixed)


def tuple_from(new_list: Any) -> Any:
    """`tuple` of a list that nothing else holds."""
    if not holds_tensors(new_list := narrow(new_list)):
        return apply(tuple, new_list)
    return heap.register(
        StagedList(new_list.columns, new_list.shape, new_list.sites, is_tuple=True)
    )


def slice_bounds(key: slice) -> list[Any]:
    return [part if part is None else as_index(part) for part in (key.start, key.stop, key.step)]


def _is_new(column: Value) -> bool:
    return column.producer is not None and column.producer.op is ops.LIST_NEW


def _may_be_same(left: Value, right: Value) -> bool:
    """Whether two columns that come from one site could be the same list."""
    return left is right or not (_is_new(left) and _is_new(right))


def _filler(field: Any) -> Any:
    if isinstance(field, ArrayType):
        return emit(ops.LITERAL, contents=np.zeros((0,) * len(field.shape), field.dtype))
    return zero_of(field.options[0] if isinstance(field, Mixed) else field)


def _element(vector: Staged, index: Any, number: Type) -> Staged:
    return stage(converted(emit(ops.LOAD, vector, index), number))


def _for_each_structure(item: Any, action: Callable[[Any], None]) -> None:
    """Numbers of several types go into the same columns, so they need no branch here."""
    if all(map(is_number, options_in([item]))):
        action(narrow(item))
    else:
        for_each_combination([item], action)


def _as_arrays(numbers: StagedList) -> list[Staged]:
    def joined() -> Any:
        return tuple(emit(ops.LIST_JOIN, each, axis=0, stack=True) for each in numbers.columns)

    def empty() -> Any:
        kinds: Any = numbers.shape.columns
        return tuple(emit(ops.LITERAL, contents=np.empty(0, kind.dtype)) for kind in kinds)

    return list(branches.branch(compute("less", 0, numbers.length()), joined, empty))
