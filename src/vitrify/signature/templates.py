"""How to build a Python value from values of the program, at run time.

A result, or the arguments of a host call, may be any nest of containers and objects around staged
values. Its template has a hole for each of those, and becomes one Python function.
"""

from __future__ import annotations

import copy
import enum
import functools
import itertools
import operator
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from vitrify.ir import BOOL, Constant, Value
from vitrify.signature.guards import Namespace
from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.signature.stand_ins import StandIn, class_for
from vitrify.staging.containers import lists
from vitrify.staging.containers.item_shapes import OPTIONAL, RecordClass
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.trace import current, refuse
from vitrify.staging.core.values import (
    DEAD,
    UNBOUND,
    Choice,
    Conflict,
    MappingView,
    Span,
    Staged,
    StagedList,
)
from vitrify.staging.outside import admission, host_calls, local_classes, reads
from vitrify.staging.prelude.builtin_loops import GeneratedManager
from vitrify.staging.prelude.sequences import Deque


@dataclass(frozen=True, eq=False)
class Hole:
    index: int


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Any


@dataclass(frozen=True, eq=False)
class Make:
    """A call. One that stands in a template twice is made once."""

    function: Template
    args: tuple[Template, ...] = ()
    kwargs: tuple[tuple[str, Template], ...] = ()


@dataclass(frozen=True, eq=False)
class Sequence:
    kind: type  # tuple or list
    items: tuple[Template, ...]


@dataclass(frozen=True, eq=False)
class Pick:
    tag: Template
    tag_is_bool: bool
    options: tuple[Template, ...]


Template: TypeAlias = Hole | Fixed | Make | Sequence | Pick


class Use(enum.Enum):
    """What becomes of the copy that a template makes of an object born during staging."""

    LOOKED_AT = enum.auto()
    STORED = enum.auto()  # it stands for the original from now on
    CHANGED = enum.auto()  # or kept, or anything else


def _make(function: Callable[..., Any], *args: Template) -> Make:
    return Make(Fixed(function), args)


class TemplateBuilder:
    def __init__(self, use: Use) -> None:
        self.use = use
        self.holes: dict[Value, Hole] = {}
        self.copied_lists: list[StagedList] = []
        self.built: dict[int, Template | None] = {}

    def hole(self, value: Value) -> Template:
        if isinstance(value, Constant):
            return Fixed(value.value)
        return self.holes.setdefault(value, Hole(len(self.holes)))

    def each(self, values: Any) -> tuple[Template, ...]:
        return tuple(map(self.build, values))

    def build(self, value: Any) -> Template:
        value = narrow(value)
        if isinstance(value, Staged):
            return self.hole(value.value)
        if type(value) is Choice:
            return Pick(self.build(value.tag), value.tag.type == BOOL, self.each(value.options))
        if type(value) is Conflict:
            if not value.at_run_time:
                refuse(value.reason, value.way_out)
            return _make(_raise, Fixed(host_calls.run_time_refusal(value.reason, value.way_out)))
        if hasattr(type(value), "is_staging_iterator"):
            refuse(
                "A generator or iterator made in compiled code cannot leave it.",
                "Turn it into a list first.",
            )
        if kinds.is_outside(value):
            return self.hole(admission.as_object(reads.source_of(value)).value)
        if type(value) is functools.partial and (source := admission.source_of_record(value)):
            return self.hole(admission.as_object(source).value)
        if birth := heap.birth_of(value):
            return self.born(value, birth)
        return self.structure(value)

    def born(self, value: Any, birth: heap.Birth) -> Template:
        local_classes.note_escape(value if isinstance(value, type) else type(value))
        if isinstance(value, type):
            return Fixed(value)
        if birth.twin is not None:
            return self.build(birth.twin)
        heap.require_unheld(birth)
        if id(value) not in self.built:
            self.built[id(value)] = None
            self.note_use(birth)
            self.built[id(value)] = self.structure(value)
        if (template := self.built[id(value)]) is None:
            heap.keep_at_run_time(self.link_in_cycle(birth))  # It holds itself.
            return Fixed(None)
        return template

    def link_in_cycle(self, birth: heap.Birth) -> heap.Birth:
        """What to make empty and fill later. For a recursive closure, that is one of its cells."""
        if type(birth.thing) is not types.FunctionType:
            return birth
        unfinished = {key for key, template in self.built.items() if template is None}
        cells = birth.thing.__closure__ or ()
        return next((current().births[id(c)] for c in cells if id(c) in unfinished), birth)

    def note_use(self, birth: heap.Birth) -> None:
        thing, trace = birth.thing, current()
        repeated = any(scope.loop is not None for scope in trace.scopes_since(birth.time))
        if type(thing) is types.FunctionType:
            if self.use is not Use.LOOKED_AT:
                _share_rebound_cells(thing)
            birth.escaped |= self.use is Use.STORED
            return
        if type(thing) is types.CellType:
            birth.escaped |= self.use is not Use.LOOKED_AT
            if birth.escaped and repeated:
                heap.keep_at_run_time(birth)
            return
        if birth.escaped or self.use is Use.CHANGED or (self.use is Use.STORED and repeated):
            heap.keep_at_run_time(birth)
        if type(thing) is GeneratedManager:
            heap.run_on_host(thing)
        if type(thing) is Deque and self.use is Use.STORED:
            heap.keep_at_run_time(birth)
        if type(thing) is StagedList:
            self.note_list(thing)
        birth.escaped |= self.use is Use.STORED

    def note_list(self, staged: StagedList) -> None:
        lists.require_unescaped(staged)
        column = staged.columns[0].value
        if staged.number or staged.item_class:  # Each template of it makes another copy.
            for other in self.copied_lists:
                shares_site = not staged.sites.isdisjoint(other.sites)
                if shares_site and lists.may_be_same(column, other.columns[0].value):
                    lists.keep_at_run_time(staged)
            self.copied_lists.append(staged)
        if self.use is not Use.STORED:
            return
        if staged.number or type(staged.item_class) is RecordClass:
            heap.give_up_nesting(staged.sites)
        lists.note_escape(staged)

    def structure(self, value: Any) -> Template:
        kind = type(value)
        if kind is tuple or kind is list:
            return Sequence(kind, self.each(value))
        if isinstance(value, StandIn):
            return _make(value.stands_for, Sequence(tuple, self.each(value)))
        if kind is Span:
            return _make(range, *self.each(vars(value).values()))
        if kind is MappingView:
            return Make(_make(getattr, self.build(value.mapping), Fixed(value.part)))
        if kind is Deque:
            return _make(deque, *self.each((value._items, value._maxlen)))
        if kind is StagedList:
            columns = [self.hole(column.value) for column in value.columns]
            if value.number is not None:
                listed = _listed_row if value.is_row else _listed_rows
                return _make(listed, columns[0], Fixed(value.number.python))
            if isinstance(cls := getattr(value.item_class, "kind", value.item_class), type):
                local_classes.note_escape(cls)
            if value.item_class is None:
                return _make(tuple, columns[0]) if value.is_tuple else columns[0]
            return _make(_zip_columns, Fixed(value.item_class), *columns)
        if record := heap.as_record(value):
            local_classes.note_escape(kind)
            return _make(record.rebuild, *map(Fixed, record.layout), *self.each(record.parts))
        if type(value) is not types.FunctionType and current().library.is_transparent(value):
            return _make(copy.copy, Fixed(value))  # A context manager may serve only once.
        if heap.birth_of(value) is None:
            return Fixed(None if value is DEAD else value)
        layout, values = heap.contents(value)
        return _make(_filled, Fixed(kind), Fixed(layout), *self.each(values))


def _share_rebound_cells(function: types.FunctionType) -> None:
    """A closure that host code runs may rebind variables, which then must be real ones."""
    trace = current()
    rebound = host_calls.rebound_variables(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        birth = heap.birth_of(cell)
        if birth and name in rebound and not trace.facts.shared_cells.get(birth.site):
            trace.facts.shared_cells[birth.site] = trace.stale = True


def _raise(make_error: Callable[[], Exception]) -> None:
    raise make_error()


def _listed_row(row: Any, python: bool) -> Any:
    return row.tolist() if python else list(row)


def _listed_rows(rows: list[Any], python: bool) -> list[Any]:
    distinct = dict(zip(map(id, rows), rows, strict=True))
    convert = operator.methodcaller("tolist") if python else list
    listed = dict(zip(distinct, map(convert, distinct.values()), strict=True))
    return list(map(listed.__getitem__, map(id, rows)))


def _zip_columns(item_class: Any, *columns: list[Any]) -> list[Any]:
    """Tuples and dicts are made with no Python code for each item."""
    rows = zip(*columns, strict=True)
    if real := getattr(item_class, "stands_for", None):
        return list(map(real, rows))
    if item_class is OPTIONAL:
        return [item if is_present else None for is_present, item in rows]
    if type(item_class) is not RecordClass:
        return list(map(tuple.__new__, itertools.repeat(item_class), rows))
    if item_class.kind is not dict:
        return [_filled(item_class.kind, item_class.layout, *fields) for fields in rows]
    keys = [key for _, key in item_class.layout]
    return list(map(dict, map(zip, itertools.repeat(keys), rows)))


def _filled(kind: type, layout: Any, *values: Any) -> Any:
    if kind is dict:
        return dict(zip(map(operator.itemgetter(1), layout), values, strict=True))
    thing = heap.filled(kind, layout, *values)
    if heap.has_entries(kind):
        entries = InheritedEntries(thing)
        for key, value in dict.pop(thing, heap.ENTRIES).items():
            entries[key] = value
    if own := heap.namespace(thing):
        for name in [name for name in own if own[name] is UNBOUND]:
            del own[name]
    return thing


def data_parts(call: Make) -> tuple[Template, ...] | None:
    """The items of the container or object that a call makes, or None if it makes another thing."""
    function = getattr(call.function, "value", None)
    if function in (_listed_row, _listed_rows):
        return call.args[:1]
    if function is tuple or (isinstance(function, type) and class_for(function)):
        return call.args
    if function is _filled:
        has_entries = heap.has_entries(getattr(call.args[0], "value", object))
        return call.args[2:3] if has_entries else call.args[2:]
    if function is heap.make_tuple or function is _zip_columns:
        return None if getattr(call.args[0], "value", None) is OPTIONAL else call.args[1:]
    return None


def _children(template: Template) -> Iterator[Template]:
    match template:
        case Make(function, args, kwargs):
            yield from (function, *args, *(value for _, value in kwargs))
        case Sequence(_, items):
            yield from items
        case Pick(tag, _, options):
            yield from (tag, *options)


def render(template: Template, namespace: Namespace) -> list[str]:
    """Statements that return the value, given hole i in the variable `h<i>`."""
    uses: Counter[Template] = Counter()
    pending = [template]
    while pending:
        uses[part := pending.pop()] += 1
        if uses[part] == 1:
            pending += _children(part)
    shared: dict[Template, str] = {}
    statements: list[str] = []

    def code(part: Template) -> str:
        if uses[part] == 1 or isinstance(part, Hole | Fixed):
            return expression(part)
        if part not in shared:
            built = expression(part)
            shared[part] = f"s{len(shared)}"
            statements.append(f"{shared[part]} = {built}")
        return shared[part]

    def expression(part: Template) -> str:
        match part:
            case Hole(index):
                return f"h{index}"
            case Fixed(value):
                return namespace.name_of(value)
            case Sequence(kind, items):
                inside = "".join(f"{code(item)}, " for item in items)
                return f"[{inside}]" if kind is list else f"({inside})"
            case Pick(tag, True, (first, second)):
                return f"({code(first)} if {code(tag)} else {code(second)})"
            case Pick(tag, _, options):
                tests = [
                    f"{code(option)} if {code(tag)} == {i} else "
                    for i, option in enumerate(options)
                ]
                return f"({''.join(tests)}None)"
        assert isinstance(part, Make)
        arguments = [code(argument) for argument in part.args]
        arguments += [f"**{{{namespace.name_of(k)}: {code(value)}}}" for k, value in part.kwargs]
        return f"{code(part.function)}({', '.join(arguments)})"

    result = code(template)
    return [*statements, f"return {result}"]
