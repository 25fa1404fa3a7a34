"""The Python objects that the function itself makes, and the journal that undoes writes to them.

Such an object is *born* during staging and is really changed by the user's code. A scope records
its contents before the first write, unless it was born inside that scope.
"""

from __future__ import annotations

import functools
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from vitrify.staging.core.trace import Restart, Site, current, eagerly, refuse
from vitrify.staging.core.values import (
    DEAD,
    UNBOUND,
    Choice,
    MappingView,
    Span,
    Staged,
    StagedList,
    Super,
    now,
)
from vitrify.staging.prelude import builtin_loops

DICTS = (dict, OrderedDict, defaultdict)
CONTAINERS = (list, set, *DICTS)


@dataclass(eq=False)
class Birth:
    thing: Any  # held so that its id is not reused
    time: int
    site: Site
    escaped: bool = False  # the program has handed a copy to the outside, as if it were this
    owner: Any = None  # for an instance's `__dict__`: the instance, whose contents include it
    twin: Staged | None = None  # for a cell: the real one, which host code sees
    held_by: frozenset[Site] = frozenset()  # the staged lists that hold a copy, as if it were this
    is_scoped: bool = False
    is_merged: bool = False  # it came out of a region, so it may stand for something older

    @property
    def sites(self) -> frozenset[Site]:
        return self.thing.sites if type(self.thing) is StagedList else frozenset([self.site])


class Contents(NamedTuple):
    """What a mutable object holds. Contents with equal layouts can be merged value by value."""

    layout: Any
    values: tuple[Any, ...]


def born(thing: Any, site: Site = None) -> Any:
    trace = current()
    if id(thing) not in trace.births:
        trace.births[id(thing)] = Birth(thing, now(), site or trace.place.site)
        if type(thing) is StagedList:
            trace.list_sites.update((column.value, thing.sites) for column in thing.columns)
    return thing


def birth_of(thing: Any) -> Birth | None:
    return current().births.get(id(thing))


def new_cell(value: Any = UNBOUND, site: Site = None) -> types.CellType:
    cell: types.CellType = born(types.CellType(), site)
    restore(cell, Contents(None, (value,)))
    return cell


def lasting_cell(value: Any) -> types.CellType:
    """A variable that every region takes to have been there before it."""
    cell = new_cell(value)
    current().births[id(cell)].time = 0
    return cell


def scoped_cell(value: Any) -> types.CellType:
    """A lasting cell for what blocks set and put back, also as an error passes through them."""
    current().births[id(cell := lasting_cell(value))].is_scoped = True
    return cell


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def write_cell(cell: types.CellType, value: Any) -> None:
    touch(cell)
    restore(cell, Contents(None, (value,)))


class _Entries:
    """Like a slot: where an instance of a subclass of `dict` has its entries, while staging."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return dict.__getitem__(instance, self)

    def __set__(self, instance: Any, entries: Any) -> None:
        dict.__setitem__(instance, self, entries)


ENTRIES: Any = _Entries()


def has_entries(cls: type) -> bool:
    return issubclass(cls, dict) and cls not in DICTS


def _slots(cls: type) -> tuple[Any, ...]:
    members = (member for base in cls.__mro__ for member in vars(base).values())
    slots = (member for member in members if isinstance(member, types.MemberDescriptorType))
    return (*[ENTRIES] * has_entries(cls), *(slot for slot in slots if slot.__name__ != "__dict__"))


def slot_value(slot: Any, instance: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return UNBOUND


def set_slot(slot: Any, instance: Any, value: Any) -> None:
    if value is not UNBOUND:
        slot.__set__(instance, value)
    elif slot_value(slot, instance) is not UNBOUND:
        slot.__delete__(instance)


def namespace(instance: Any) -> dict[str, Any] | None:
    """An instance's own attributes, found without running any code of its class."""
    if not type(instance).__dictoffset__:
        return None
    found: dict[str, Any] = object.__getattribute__(instance, "__dict__")
    return found


def contents(thing: Any) -> Contents:
    kind = type(thing)
    if kind is types.CellType:
        return Contents(None, (cell_value(thing),))
    if kind is list:
        return Contents(len(thing), tuple(thing))
    if kind in DICTS:
        factory = (thing.default_factory,) if kind is defaultdict else ()
        return Contents(tuple((type(key), key) for key in thing), (*thing.values(), *factory))
    if kind is set:
        return Contents(tuple((type(key), key) for key in thing), ())
    own = namespace(thing) or {}
    slots = tuple(slot_value(slot, thing) for slot in _slots(kind))
    return Contents(tuple(own), (*slots, *own.values()))


def reachable(value: Any, through_iterators: bool = True) -> Iterator[Any]:
    """The objects born during staging that this value is or holds, however deep."""
    pending, seen = [value], {}
    while pending:
        if id(thing := pending.pop()) in seen:
            continue
        seen[id(thing)] = thing
        birth = birth_of(thing)
        if type(thing) is Choice:
            pending += thing.options
        elif record := as_record(thing):
            pending += record.parts
        elif birth and hasattr(type(thing), "is_staging_iterator"):
            if through_iterators:  # One may give any object.
                yield from (each.thing for each in current().births.values())
        elif birth and not isinstance(thing, type):
            yield thing
            pending += (*contents(thing).values, birth.owner)


def restore(thing: Any, saved: Contents) -> None:
    kind = type(thing)
    layout = saved.layout
    if kind is types.CellType:
        if saved.values[0] is UNBOUND:
            thing.cell_contents = None
            del thing.cell_contents
        else:
            thing.cell_contents = saved.values[0]
    elif kind is list:
        thing[:] = saved.values
    elif kind is set:
        if contents(thing).layout != layout:  # Filled anew, it may have another order.
            thing.clear()
            thing.update(key for _, key in layout)
    elif kind in DICTS:
        if contents(thing).layout != layout:  # Otherwise a loop over it keeps its place.
            thing.clear()
        thing.update(zip((key for _, key in layout), saved.values, strict=False))
        if kind is defaultdict:
            thing.default_factory = saved.values[-1]
    else:
        slots = _slots(kind)
        for slot, value in zip(slots, saved.values, strict=False):
            set_slot(slot, thing, value)
        if (own := namespace(thing)) is not None:
            own.clear()
            own.update(zip(layout, saved.values[len(slots) :], strict=True))


def blank(kind: type) -> Any:
    """An object to `restore` contents into."""
    built_in = kind in (*CONTAINERS, types.CellType, types.SimpleNamespace)
    if has_entries(kind):
        return dict.__new__(kind)
    return kind() if built_in else object.__new__(kind)


def filled(kind: type, layout: Any, *values: Any) -> Any:
    thing = blank(kind)
    restore(thing, Contents(layout, values))
    return thing


def touch(thing: Any) -> None:
    """Call this before each write to an object that was born during staging."""
    trace = current()
    if (birth := birth_of(thing)) is None:
        refuse(
            "This changes an object that the body of a local class made.",
            "Make it in `__init__`, or define the class outside the compiled function.",
        )
    if birth.owner is not None:
        return touch(birth.owner)
    require_unheld(birth)
    if birth.escaped:
        keep_at_run_time(birth)
        raise Restart
    scope = trace.scope
    if birth.time < scope.start and id(thing) not in scope.journal:
        scope.journal[id(thing)] = (thing, contents(thing))
    return None


def keep_at_run_time(birth: Birth) -> None:
    """From the next attempt on, the program makes this object anew on each run."""
    trace = current()
    if type(birth.thing) is types.CellType:
        trace.facts.shared_cells.setdefault(birth.site, False)
    elif type(birth.thing) is StagedList and birth.thing.number:
        give_up_nesting(birth.sites)
    else:
        trace.facts.run_time |= birth.sites
        in_vain = trace.facts.asked_for.pop(birth.site, set())  # Other needs will ask again.
        trace.facts.specialised -= in_vain
        trace.facts.unrolled -= in_vain
    trace.stale = True


def run_on_host(manager: Any) -> NoReturn:
    """Restart, with the generator behind this manager run by real Python."""
    current().facts.host_managers.add(manager.func.__code__)
    raise Restart


def require_unheld(birth: Birth | None) -> None:
    """Call this where an object would differ from the copy of it in a staged list."""
    if birth and birth.held_by:
        give_up_nesting(birth.held_by)


def give_up_nesting(sites: frozenset[Site]) -> NoReturn:
    """Restart, with the mutable items of the lists from these sites kept as they are."""
    facts = current().facts
    facts.flat_lists |= sites
    for site in sites:
        facts.staged_lists.pop(site, None)
    raise Restart


class Record(NamedTuple):
    """An immutable object taken apart. Records with equal `rebuild` and `layout` are alike."""

    rebuild: Callable[..., Any]
    layout: tuple[Any, ...]
    parts: tuple[Any, ...]


def as_record(thing: Any) -> Record | None:
    """Take apart a value whose identity does not matter. `rebuild(*layout, *parts)` undoes this."""
    kind = type(thing)
    if is_tuple(thing):
        return Record(make_tuple, (kind,), tuple(thing))
    if kind is MappingView:
        return Record(_make_view, (thing.part,), (thing.mapping,))
    if kind in (Span, Super):
        return Record(kind, (), tuple(vars(thing).values()))
    if kind is slice:
        return Record(kind, (), (thing.start, thing.stop, thing.step))
    if kind is types.MethodType:
        return Record(_make_method, (), (thing.__func__, thing.__self__))
    if kind is functools.partial:
        parts = (thing.func, thing.args, *thing.keywords.values())
        return Record(_make_partial, (tuple(thing.keywords), len(thing.args)), parts)
    if kind is StagedList:
        kinds = tuple(getattr(column.type, "item", None) for column in thing.columns)
        layout = (thing.item_class, thing.number, thing.is_tuple, kinds)
        return Record(_make_staged_list, layout, tuple(thing.columns))
    if kind is types.FunctionType and birth_of(thing):
        keywords = tuple((thing.__kwdefaults__ or {}).items())
        attributes = tuple(vars(thing).items())
        parts = (thing.__closure__, thing.__defaults__, keywords, attributes)
        return Record(_make_function, (_Definition(thing),), parts)
    return None


def is_tuple(thing: Any) -> bool:
    """Whether this is a tuple or a named tuple, which its items describe in full."""
    kind = type(thing)
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def make_tuple(kind: type[tuple[Any, ...]], *items: Any) -> tuple[Any, ...]:
    return tuple.__new__(kind, items)


def _make_view(part: str, mapping: Any) -> Any:
    if type(mapping) is not Choice:
        return mapping if mapping is DEAD else MappingView(mapping, part)
    return Choice(mapping.tag, [_make_view(part, option) for option in mapping.options])


def _make_method(function: Any, receiver: Any) -> Any:
    if callable(function):
        return types.MethodType(function, receiver)
    return make_partial(function, receiver)


def make_partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`functools.partial`, also of a function that is known only at run time."""
    if isinstance(function, Staged | Choice):
        return functools.partial(builtin_loops.call, function, *args, **kwargs)
    return eagerly(functools.partial, function, *args, **kwargs)


def _make_partial(
    names: tuple[str, ...], count: int, function: Any, args: Any, *values: Any
) -> Any:
    return make_partial(function, *args, **dict(zip(names, values, strict=True)))


def _make_staged_list(
    item_class: Any, number: Any, is_tuple: bool, kinds: Any, *columns: Staged
) -> StagedList:
    return StagedList(list(columns), item_class, number=number, is_tuple=is_tuple)


class _Definition:
    """What the functions made by one `def` have in common."""

    def __init__(self, function: types.FunctionType) -> None:
        self.code, self.globals = function.__code__, function.__globals__
        self.names = {name: getattr(function, name) for name in ("__name__", "__qualname__")}
        self.names |= {"__doc__": function.__doc__, "__module__": function.__module__}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Definition) and self.code is other.code

    def __hash__(self) -> int:
        return id(self.code)


def _make_function(
    definition: _Definition, closure: Any, defaults: Any, keywords: Any, attributes: Any
) -> types.FunctionType:
    function = types.FunctionType(definition.code, definition.globals, None, defaults, closure)
    function.__kwdefaults__ = dict(keywords) or None
    vars(function).update(attributes)
    for name, value in definition.names.items():
        setattr(function, name, value)
    return function
