"""Lists whose length, or the index into them, is decided at run time.

A list starts as a real one. When a region changes its length, staging restarts and makes the list
at that site a `StagedList`. If its items have no type in common, the loops that fill it are
unrolled instead, and failing that it is an opaque object.

Before that restart, the attempt *looks ahead*: it goes on with a stand-in for the list, only to
learn the shapes of later ones. So many lists cost one restart, and not one each.
"""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Iterable, Sequence
from types import CellType
from typing import Any, NoReturn

import numpy as np

from vitrify import ops
from vitrify.ir import ScalarType, TensorType, Value
from vitrify.staging.containers import growth
from vitrify.staging.containers.item_shapes import (
    OPTIONAL,
    ItemShape,
    RecordClass,
    empty_list,
    item_shape,
    shape_of,
)
from vitrify.staging.core import heap, rebinding
from vitrify.staging.core.demands import on_behalf_of, restart_knowing
from vitrify.staging.core.trace import (
    Facts,
    Restart,
    Scope,
    Site,
    check_or_refuse,
    compute,
    converted,
    current,
    emit,
    emit_all,
    refuse,
    stage,
)
from vitrify.staging.core.values import Choice, Staged, StagedList, unwrap
from vitrify.staging.regions import branches, loops

_SHORT_RUN = 8  # More copies of one number than this are appended by a loop.


def make(items: Sequence[Any], shape: ItemShape, site: Site = None) -> StagedList:
    sites = frozenset([] if site is None else [site])
    staged = empty_list(shape, lambda kind: emit(ops.LIST_NEW, item=kind), sites)
    heap.born(staged, site)
    for _, group in itertools.groupby(items, id):
        run = list(group)
        if len(run) > _SHORT_RUN:
            loops.fold(0, len(run), lambda _, item: append(staged, run[0]), None)  # noqa: B023
            continue
        for item in run:
            append(staged, item)
    return staged


def from_vector(vector: Staged, number: ScalarType) -> StagedList:
    """A new list of the elements of an array with one axis."""
    staged = make((), ItemShape(None, (number,)))

    def copy_one(index: Any, _: None) -> None:
        append(staged, _element(vector, index, number))

    loops.fold(0, emit(ops.SIZE, vector, axis=0), copy_one, None)
    return staged


def make_staged(thing: Any, items: Sequence[Any]) -> None:
    """Restart with this list as a staged one, if its items allow that."""
    make_all_staged([(thing, items)])


def make_all_staged(candidates: Iterable[tuple[Any, Sequence[Any]]]) -> None:
    """Lists that grow together are staged together, so that no attempt sees only one so."""
    if [thing for thing, items in candidates if _learn_shape(thing, items)]:
        raise Restart


def _learn_shape(thing: Any, items: Sequence[Any]) -> ItemShape | None:
    facts, birth = current().facts, heap.birth_of(thing)
    if type(thing) is not list or birth is None or facts.plain_lists.get(birth.site):
        return None
    if shape := item_shape(items, nested=birth.site not in facts.flat_lists):
        _set_shape([birth.site], shape)
        growth.note_stored([birth.site], items)
    return shape


def _set_shape(sites: Iterable[Site], shape: ItemShape) -> None:
    trace = current()
    for facts in filter(None, (trace.facts, trace.kept_facts)):
        facts.staged_lists.update(dict.fromkeys(sites, shape))


def _look_ahead() -> None:
    """From here on, the shapes of lists are all that the attempt learns."""
    trace = current()
    if trace.kept_facts is None:
        copies = {name: copy.copy(known) for name, known in vars(trace.facts).items()}
        trace.kept_facts, trace.facts, trace.stale = trace.facts, Facts(**copies), True


def look_past(thing: Any, states: Sequence[heap.Contents]) -> bool:
    """Go on as if this list, which a region grew or shrank, were staged. False if it cannot be."""
    shape = _learn_shape(thing, [value for state in states for value in state.values])
    if shape is None:
        return False
    _look_ahead()
    current().awaiting_stand_ins[id(thing)] = thing
    heap.restore(thing, max(states, key=lambda state: len(state.values)))
    return True


def put_stand_ins() -> None:
    """After a region: staged lists take the place, in variables, of those that were looked past.

    A variable that an open region assigns has to wait, since its forms name the real list.
    """
    trace = current()
    if not (awaiting := trace.awaiting_stand_ins):
        return
    trace.awaiting_stand_ins, stand_ins = {}, {}
    for cell in [birth.thing for birth in trace.births.values() if type(birth.thing) is CellType]:
        if (key := id(heap.cell_value(cell))) not in awaiting:
            continue
        if any(id(cell) in scope.journal for scope in trace.scopes):
            trace.awaiting_stand_ins[key] = awaiting[key]
            continue
        if key not in stand_ins:
            site = trace.births[key].site
            stand_ins[key] = make((), trace.facts.staged_lists[site], site)
        cell.cell_contents = stand_ins[key]


def outgrown(thing: Any, items: Sequence[Any], scopes: Sequence[Scope] = ()) -> NoReturn:
    """Restart, because run-time values decide the length, keys or attributes of this object."""
    trace = current()
    birth = trace.births[id(thing)]
    make_staged(thing, items)
    enclosing = [*scopes, *trace.scopes_since(birth.time)]
    counted = {scope.loop for scope in enclosing if scope.bounds} - trace.facts.peeled
    if counted and type(thing) in heap.DICTS:  # The first iteration may add all the keys.
        trace.facts.peeled |= counted
        raise Restart
    with on_behalf_of(thing):
        restart_knowing(scopes=enclosing)
    if birth.site in trace.facts.plain_lists:
        trace.facts.plain_lists[birth.site] = False
        make_staged(thing, items)
    keep_at_run_time(thing)


def keep_at_run_time(thing: Any) -> NoReturn:
    birth = heap.birth_of(thing)
    if birth is None or birth.sites <= current().facts.run_time:
        refuse(
            "This object is changed in a way that depends on array values.",
            "Do that in a function marked with @vitrify.not_to_static.",
        )
    heap.keep_at_run_time(birth)
    raise Restart


def note_escape(staged: StagedList) -> None:
    """Host code keeps a copy of this list, so from here on the list must not change."""
    trace, column = current(), staged.columns[0].value
    if not _is_new(column) and any(scope.loop is not None for scope in trace.scopes):
        keep_at_run_time(staged)  # The next iteration may change it.
    for site in staged.sites:
        trace.escaped_lists.setdefault(site, set()).add(column)


def _is_new(column: Value) -> bool:
    return column.producer is not None and column.producer.op is ops.LIST_NEW


def may_be_same(left: Value, right: Value) -> bool:
    """Whether two columns that come from one site could be the same list."""
    return left is right or not (_is_new(left) and _is_new(right))


def require_unescaped(staged: StagedList) -> None:
    escaped, column = current().escaped_lists, staged.columns[0].value
    if any(may_be_same(column, other) for site in staged.sites for other in escaped.get(site, ())):
        keep_at_run_time(staged)


def _fields(staged: StagedList, item: Any) -> list[Any]:
    """An item's values, one for each column. If it does not fit, the list is made wider."""
    require_unescaped(staged)
    growth.note_stored(staged.sites, [item])
    shape = shape_of(staged)
    wider = item_shape([item], shape, nested=staged.sites.isdisjoint(current().facts.flat_lists))
    if wider and wider != shape and wider.item_class == shape.item_class and not staged.number:
        _set_shape(staged.sites, shape := wider)
        _look_ahead()
        staged.columns = make((), wider).columns
        current().list_sites.update((column.value, staged.sites) for column in staged.columns)
    if wider != shape:
        _widen(staged, wider)
    if shape.item_class is list:
        return [_as_row(staged, item)]
    if type(shape.item_class) is RecordClass:
        fields = _held(staged, item)
    elif shape.item_class is OPTIONAL:
        fields = (False, _filler(shape.types[-1])) if item is None else (True, item)
    else:
        fields = item if shape.item_class else (item,)
    return [converted(*pair) for pair in zip(fields, shape.types, strict=True)]


def _filler(kind: Any) -> Any:
    if isinstance(kind, ScalarType):
        return kind.python_class()
    return emit(ops.LITERAL, contents=np.zeros((0,) * len(kind.shape), kind.dtype))


def without_gaps(value: Any) -> Any:
    """For an array library: a list that began as `[None] * n`, and must be full by now."""
    if type(value) is not StagedList or value.item_class is not OPTIONAL:
        return value
    present, items = value.columns

    def require_item(index: Any, _: None) -> None:
        check_or_refuse(
            emit(ops.LIST_GET, present, index),
            "This list still holds None, so it is not a list of numbers or arrays.",
            "Fill every place first, or build the list with append().",
        )

    loops.fold(0, length(value), require_item, None)
    return heap.born(StagedList([items], None, value.sites))


def holds_tensors(value: Any) -> bool:
    """Whether this is a staged list or tuple whose items are tensors."""
    if type(value) is not StagedList or value.item_class is not None:
        return False
    return isinstance(shape_of(value).types[0], TensorType)


def as_tuple(new_list: StagedList) -> StagedList:
    """A tuple in place of a list of tensors that nothing else holds."""
    heap.born(frozen := StagedList(new_list.columns, None, new_list.sites, is_tuple=True))
    return frozen


def _widen(staged: StagedList, wider: ItemShape | None) -> NoReturn:
    facts = current().facts
    if wider is None and (staged.is_row or shape_of(staged).is_nested):
        heap.give_up_nesting(staged.sites)
    for site in staged.sites:
        if wider:
            facts.staged_lists[site] = ItemShape(list, wider.types) if staged.is_row else wider
        elif site in facts.plain_lists:
            facts.run_time.add(site)
        else:
            facts.plain_lists[site] = True
            del facts.staged_lists[site]
    raise Restart


def _held(staged: StagedList, record: Any) -> tuple[Any, ...]:
    """The fields of a dict or instance, which from now on the list holds a copy of."""
    trace = current()
    birth = trace.births[id(record)]
    is_repeated = any(scope.loop is not None for scope in trace.scopes_since(birth.time))
    if is_repeated or birth.held_by or birth.escaped or birth.is_merged:
        heap.give_up_nesting(staged.sites | birth.held_by)
    birth.held_by = staged.sites
    return heap.contents(record).values


def _as_row(table: StagedList, row: Any) -> Staged:
    """The array for a list of numbers. The list is a row from now on, for all who hold it."""
    assert table.number is not None
    if type(row) is list:
        make_staged(row, row)
        heap.give_up_nesting(table.sites)
    (column,) = row.columns
    if row.is_row and row.number != table.number:
        _widen(row, ItemShape(None, (table.number,)))
    if not row.is_row:
        require_unescaped(row)
        if not rebinding.is_only_stand_in(column) or current().births[id(row)].is_merged:
            heap.give_up_nesting(table.sites)
        column.value = _packed(row, table.number).value
        row.sites, row.number = table.sites, table.number
    return stage(column)


def _packed(numbers: StagedList, number: ScalarType) -> Staged:
    def joined() -> Staged:
        array = emit(ops.LIST_JOIN, numbers.columns[0], axis=0, stack=True)
        if getattr(array.type, "dtype", None) == number.dtype:
            return array
        return emit(ops.CAST, array, dtype=number.dtype, python=False)

    def empty() -> Staged:
        return emit(ops.LITERAL, contents=np.empty(0, number.dtype))

    packed: Staged = branches.branch(compute("less", 0, length(numbers)), joined, empty)
    return packed


def _element(vector: Staged, index: Any, number: ScalarType) -> Staged:
    return stage(converted(emit(ops.LOAD, vector, index), number))


def _item(staged: StagedList, fields: list[Staged]) -> Any:
    item_class = staged.item_class
    if staged.number is not None:
        return heap.born(StagedList(fields, None, staged.sites, staged.number))
    if item_class is OPTIONAL:
        return Choice(fields[0], [fields[1], None])
    if type(item_class) is RecordClass:
        record = heap.born(heap.filled(item_class.kind, item_class.layout, *fields))
        current().births[id(record)].held_by = staged.sites
        return record
    return heap.make_tuple(item_class, *fields) if item_class else fields[0]


def is_plain_data(value: Any) -> bool:
    """Whether this is a staged list that an array library can read."""
    if type(value) is not StagedList:
        return False
    return value.item_class is not OPTIONAL and type(value.item_class) is not RecordClass


def length(staged: StagedList) -> Any:
    if staged.is_row:
        return unwrap(emit(ops.SIZE, staged.columns[0], axis=0))
    return emit(ops.LIST_LENGTH, staged.columns[0])


def get(staged: StagedList, index: Any) -> Any:
    if staged.is_row and staged.number:
        return _element(staged.columns[0], index, staged.number)
    return _item(staged, [emit(ops.LIST_GET, column, index) for column in staged.columns])


def pop(staged: StagedList, index: Any) -> Any:
    if staged.is_row:
        heap.give_up_nesting(staged.sites)
    require_unescaped(staged)
    return _item(staged, [emit(ops.LIST_POP, column, index) for column in staged.columns])


def append(staged: StagedList, item: Any) -> None:
    if staged.is_row:
        heap.give_up_nesting(staged.sites)
    if type(item) is Choice:
        branches.for_each_option(item, lambda option: append(staged, option))
        return
    for field, column in zip(_fields(staged, item), staged.columns, strict=True):
        emit_all(ops.LIST_APPEND, column, field)


def put(staged: StagedList, index: Any, item: Any) -> None:
    if type(item) is Choice:
        branches.for_each_option(item, lambda option: put(staged, index, option))
        return
    for field, column in zip(_fields(staged, item), staged.columns, strict=True):
        if staged.is_row:
            current().library.call(operator.setitem, (column, index, stage(field)), {})
        else:
            emit_all(ops.LIST_SET, column, index, field)
