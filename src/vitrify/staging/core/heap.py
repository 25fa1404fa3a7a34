"""The Python objects that the function itself makes, and the journal that undoes writes to them.

Such an object is *allocated* while staging, and the user's code really changes it. A scope records
its contents before the first write, unless it was made inside that scope.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator
from typing import Any, NoReturn

from vitrify.ir import Value
from vitrify.signature.guards import Source
from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import Contents, contents_of, is_tuple, make_tuple, restore
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import ITEMS, MANAGER, STORAGE, VARIABLE, restart
from vitrify.staging.core.protocols import Record, Site, StagedContainer, Symbolic, SymbolicIterator
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Allocation, Choice, Staged, now
from vitrify.staging.prelude import builtin_loops


def register(thing: Any, site: Site = None) -> Any:
    """Note that the function has just made this object."""
    trace = current()
    if id(thing) not in trace.allocations:
        trace.allocations[id(thing)] = Allocation(thing, now(), site or trace.place.site)
        if isinstance(thing, StagedContainer):
            state(ContainerSites).update(dict.fromkeys(thing.storage, thing.sites))
    return thing


def allocation_of(thing: Any) -> Allocation | None:
    return current().allocations.get(id(thing))


def new_cell(value: Any = UNBOUND, site: Site = None) -> types.CellType:
    cell: types.CellType = register(types.CellType(), site)
    restore(cell, Contents(None, (value,)))
    return cell


def lasting_cell(value: Any) -> types.CellType:
    """A variable that every region takes to have been there before it."""
    cell = new_cell(value)
    current().allocations[id(cell)].time = 0
    return cell


def scoped_cell(value: Any) -> types.CellType:
    """A lasting cell for what blocks set and put back, also as an error passes through them."""
    current().allocations[id(cell := lasting_cell(value))].is_scoped = True
    return cell


def write_cell(cell: types.CellType, value: Any) -> None:
    touch(cell)
    restore(cell, Contents(None, (value,)))


def reachable(value: Any, through_iterators: bool = True) -> Iterator[Any]:
    """The objects made during staging that this value is or holds, however deep."""
    pending, seen = [value], {}
    while pending:
        if id(thing := pending.pop()) in seen:
            continue
        seen[id(thing)] = thing
        allocation = allocation_of(thing)
        if type(thing) is Choice:
            pending += thing.options
        elif record := as_record(thing):
            pending += record.parts
        elif allocation and isinstance(thing, SymbolicIterator):
            if through_iterators:  # One may give any object.
                yield from (each.thing for each in current().allocations.values())
        elif allocation and not isinstance(thing, type):
            yield thing
            pending += (*contents_of(thing).values, allocation.owner)


def touch(thing: Any) -> None:
    """Call this before each write to an object that was made during staging."""
    trace = current()
    if (allocation := allocation_of(thing)) is None:
        refuse(
            "This changes an object that the body of a local class made.",
            "Make it in `__init__`, or define the class outside the compiled function.",
        )
    if allocation.owner is not None:
        return touch(allocation.owner)
    require_unheld(allocation)
    if allocation.escaped:
        materialize(allocation)
        restart()
    scope = trace.scope
    if allocation.time < scope.start and id(thing) not in scope.journal:
        scope.journal[id(thing)] = (thing, contents_of(thing))
    return None


def run_on_host(manager: Any) -> NoReturn:
    """Restart, with the generator behind this manager run by real Python."""
    MANAGER.restart(manager.func.__code__, Rung.HOST)


def require_unheld(allocation: Allocation | None) -> None:
    """Call this where an object would differ from the copy of it in a staged list."""
    if allocation and allocation.held_by:
        keep_items_plain(allocation.held_by)


def keep_items_plain(sites: frozenset[Site]) -> NoReturn:
    """Restart, with the mutable items of the lists from these sites kept as they are."""
    for site in sites:
        ITEMS.climb(site, Rung.KNOWN)
    restart()


def as_record(thing: Any) -> Record | None:
    """Take apart a value whose identity does not matter. `rebuild(*layout, *parts)` undoes this."""
    kind = type(thing)
    if is_tuple(thing):
        return Record(make_tuple, (kind,), tuple(thing))
    if isinstance(thing, Symbolic):
        return thing.record()
    if kind is slice:
        return Record(kind, (), (thing.start, thing.stop, thing.step))
    if kind is types.MethodType:
        return Record(_make_method, (), (thing.__func__, thing.__self__))
    if kind is functools.partial:
        parts = (thing.func, thing.args, *thing.keywords.values())
        return Record(_make_partial, (tuple(thing.keywords), len(thing.args)), parts)
    if kind is types.FunctionType and allocation_of(thing):
        keywords = tuple((thing.__kwdefaults__ or {}).items())
        attributes = tuple(vars(thing).items())
        parts = (thing.__closure__, thing.__defaults__, keywords, attributes)
        return Record(_make_function, (_Definition(thing),), parts)
    return None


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


class _Definition:
    """What the functions made by one `def` have in common."""

    def __init__(self, function: types.FunctionType) -> None:
        self.code, self.globals = function.__code__, function.__globals__
        self.names = {name: getattr(function, name) for name in ("__name__", "__qualname__")}
        self.names |= {"__doc__": function.__doc__, "__module__": function.__module__}
        annotations = "__annotate__" if hasattr(function, "__annotate__") else "__annotations__"
        self.names[annotations] = getattr(function, annotations)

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


class Unannotated(set[types.CodeType]):
    """Local functions whose annotations use variables or calls, and so were not evaluated."""


def require_annotations(function: Any) -> None:
    if getattr(function, "__code__", None) in state(Unannotated):
        refuse(
            f"Python may read {function.__name__}'s annotations, which use a variable or a call.",
            "Put them in quotes, or define the function outside the compiled one.",
        )


class ContainerSites(dict[Value, frozenset[Site]]):
    """Where the staged containers that these values hold may have been made."""


class RebuiltRecords(dict[int, tuple[Any, Source | None]]):
    """By id, the records that stand for an outside one or that came out of a region."""


def materialize(allocation: Allocation) -> None:
    """From the next trace on, the program makes this object anew on each run."""
    if isinstance(allocation.thing, StagedContainer):
        allocation.thing.materialize()
    elif type(allocation.thing) is types.CellType:
        VARIABLE.climb(allocation.site, Rung.STAGED)
    else:
        STORAGE.climb(allocation.site, Rung.HOST)
    current().facts.are_new = True


def keep_at_run_time(thing: Any) -> NoReturn:
    """Restart with this as an opaque object, so that each use of it is a host call."""
    if id(thing) in current().guards.objects:
        STORAGE.climb_now(id(thing.owner if type(thing) is InheritedEntries else thing), Rung.HOST)
        refuse(
            "This lists an object's attributes, and the function also adds or removes one.",
            "Create the attribute before the call.",
        )
    allocation = allocation_of(thing)
    if allocation is None or all(map(STORAGE.is_on_host, allocation.sites)):
        refuse(
            "This object is changed in a way that depends on array values.",
            "Do that in a function marked with @vitrify.not_to_static.",
        )
    materialize(allocation)
    restart()


def change_exception() -> NoReturn:
    """An exception that staging made is about to be changed, so the program must make them all."""
    STORAGE.climb_now(BaseException, Rung.HOST)
    refuse(
        "This changes an exception that Python raised while the function was compiled.",
        "Raise a new one: `raise SomeError(...) from error`.",
    )
