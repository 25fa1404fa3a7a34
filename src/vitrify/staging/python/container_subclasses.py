"""Instances of the user's subclasses of `dict`, `OrderedDict` and `list`.

The methods that one inherits are called on a container that is staged like any other. An instance
made during staging has its own, `objects.ENTRIES`. For one from outside it is a view or a copy.
"""

from __future__ import annotations

import contextlib
import operator
from collections import OrderedDict
from typing import Any

from vitrify.signature import objects
from vitrify.signature.access import APPLIED
from vitrify.signature.inherited_entries import InheritedEntries, inherited_items
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds, seams
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.outside import admission, reads, sources
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import foreign_calls, items
from vitrify.staging.python.builtin_effects import CHANGING_METHODS
from vitrify.staging.regions.branches import per_option

_AS_OPERATORS: dict[str, Any] = {
    **{"__len__": len, "__iter__": iter, "__contains__": operator.contains},
    **{f"__{name}item__": getattr(operator, f"{name}item") for name in ("get", "set", "del")},
}
# An `OrderedDict` runs its other methods through the subclass's `__getitem__` and `__setitem__`.
_READS = ("keys", "values", "items", "get")
_LIST_READS = ("__len__", "__iter__", "__contains__", "__getitem__", "copy", "count", "index")


def allocate(cls: type) -> Any:
    instance = heap.register(objects.blank(cls))
    entries: Any = [] if issubclass(cls, list) else {}
    objects.ENTRIES.__set__(instance, plain.adopt(entries, (current().place.site, objects.ENTRIES)))
    return instance


def _entries_of(owner: Any) -> Any:
    if heap.allocation_of(owner):
        return objects.ENTRIES.__get__(owner)
    guards, key = current().guards, (id(owner), InheritedEntries)
    if key not in guards.reads:
        source = sources.follow(sources.source_of(owner), APPLIED, InheritedEntries)
        guards.reads[key] = source, sources.track(source)
    return guards.reads[key][1]


def call_inherited(method: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not isinstance(owner, list):
        return _call_on_entries(_entries_of(owner), method, owner, args, kwargs)
    if heap.allocation_of(owner):
        return _call_on_items(objects.ENTRIES.__get__(owner), method, owner, args, kwargs)
    if method.__name__ not in _LIST_READS or reads.is_disturbed():
        heap.keep_at_run_time(owner)
    source = sources.follow(sources.source_of(owner), APPLIED, inherited_items)
    return _call_on_items(apply(list, admission.admit(source)), method, owner, args, kwargs)


@per_option
def _call_on_items(
    own: Any, method: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    name = method.__name__
    if any(each is owner for each in args) or kwargs:
        return foreign_calls.call_unknown(method, (owner, *args), kwargs)
    if name in _AS_OPERATORS:
        return seams.call(_AS_OPERATORS[name], (own, *args), kwargs)
    if name == "__init__" and len(args) <= 1:
        apply(list.clear, own)
        return apply(list.extend, own, *args) if args else None
    if name in (*_LIST_READS, *CHANGING_METHODS[list]):
        return apply(method, own, *args)
    return foreign_calls.call_unknown(method, (owner, *args), kwargs)


@per_option
def _call_on_entries(
    entries: Any, method: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    name = method.__name__
    if name in _AS_OPERATORS:
        return seams.call(_AS_OPERATORS[name], (entries, *args), kwargs)
    if name in _READS:
        with contextlib.suppress(Unsupported):
            if kinds.is_mapping(entries):
                return items.call_method(entries, name, args, kwargs)
    if name in ("__init__", "update"):
        target = owner if isinstance(owner, OrderedDict) else entries
        return apply(builtin_loops.set_each, target, seams.call(dict, args, kwargs))
    return foreign_calls.call_unknown(method, (owner, *args), kwargs)
