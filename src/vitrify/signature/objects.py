"""Takes Python's mutable objects apart and fills them again, with none of their own code run."""

from __future__ import annotations

import types
from collections import OrderedDict, defaultdict
from typing import Any, NamedTuple

from vitrify.signature.markers import UNBOUND

DICTS = (dict, OrderedDict, defaultdict)
CONTAINERS = (list, set, *DICTS)
BUILT_IN = (*CONTAINERS, types.CellType, types.SimpleNamespace)


class Contents(NamedTuple):
    """What a mutable object holds. Contents with equal layouts can be merged value by value."""

    layout: Any
    values: tuple[Any, ...]


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class _Entries:
    """Like a slot: where an instance of a subclass of `dict` or `list` has them, while staging."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_list = isinstance(instance, list)
        return list.__getitem__(instance, 0) if is_list else dict.__getitem__(instance, self)

    def __set__(self, instance: Any, entries: Any) -> None:
        if isinstance(instance, list):
            list.__setitem__(instance, slice(None), [entries])
        else:
            dict.__setitem__(instance, self, entries)


ENTRIES: Any = _Entries()


def has_entries(cls: type) -> bool:
    return issubclass(cls, dict | list) and cls not in CONTAINERS


def slots_of(cls: type) -> tuple[Any, ...]:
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


def contents_of(thing: Any) -> Contents:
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
    slots = tuple(slot_value(slot, thing) for slot in slots_of(kind))
    return Contents(tuple(own), (*slots, *own.values()))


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
        if contents_of(thing).layout != layout:  # Filled anew, it may have another order.
            thing.clear()
            thing.update(key for _, key in layout)
    elif kind in DICTS:
        if contents_of(thing).layout != layout:  # Otherwise a loop over it keeps its place.
            thing.clear()
        thing.update(zip((key for _, key in layout), saved.values, strict=False))
        if kind is defaultdict:
            thing.default_factory = saved.values[-1]
    else:
        slots = slots_of(kind)
        for slot, value in zip(slots, saved.values, strict=False):
            set_slot(slot, thing, value)
        if (own := namespace(thing)) is not None:
            own.clear()
            own.update(zip(layout, saved.values[len(slots) :], strict=True))


def blank(kind: type) -> Any:
    """An object to `restore` contents into."""
    if has_entries(kind):
        base: Any = list if issubclass(kind, list) else dict
        return base.__new__(kind)
    return kind() if kind in BUILT_IN else object.__new__(kind)


def filled(kind: type, layout: Any, *values: Any) -> Any:
    thing = blank(kind)
    restore(thing, Contents(layout, values))
    return thing


def is_tuple(thing: Any) -> bool:
    """Whether this is a tuple or a named tuple, which its items describe in full."""
    kind = type(thing)
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def make_tuple(kind: type[tuple[Any, ...]], *items: Any) -> tuple[Any, ...]:
    return tuple.__new__(kind, items)
