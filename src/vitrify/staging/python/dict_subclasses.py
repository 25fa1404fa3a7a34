"""Instances of the user's subclasses of `dict` and `OrderedDict`.

The methods that one inherits are called on a mapping that is staged like any dict. For an instance
made during staging, that is a dict of its own, `heap.ENTRIES`. For one from outside it is a view.
"""

from __future__ import annotations

import contextlib
import operator
from collections import OrderedDict
from typing import Any

from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Choice
from vitrify.staging.outside import reads
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import calls, items
from vitrify.staging.regions import branches

_AS_OPERATORS: dict[str, Any] = {
    **{"__len__": len, "__iter__": iter, "__contains__": operator.contains},
    **{f"__{name}item__": getattr(operator, f"{name}item") for name in ("get", "set", "del")},
}
# An `OrderedDict` runs its other methods through the subclass's `__getitem__` and `__setitem__`.
_READS = ("keys", "values", "items", "get")
_OBJECT_METHODS = ("__getattribute__", "__setattr__", "__delattr__")


def allocate(cls: type) -> Any:
    instance = heap.born(heap.blank(cls))
    heap.ENTRIES.__set__(instance, plain.adopt({}, (current().place.site, heap.ENTRIES)))
    return instance


def is_inherited(method: Any, owner: Any) -> bool:
    """Whether this is a method of a dict's, and `owner` is such an instance."""
    if getattr(method, "__objclass__", None) not in (dict, OrderedDict):
        return False
    is_staged = heap.has_entries(type(owner)) and kinds.is_instance(owner)
    return is_staged and method.__name__ not in _OBJECT_METHODS


def _entries_of(owner: Any) -> Any:
    if heap.birth_of(owner):
        return heap.ENTRIES.__get__(owner)
    guards, key = current().guards, (id(owner), InheritedEntries)
    if key not in guards.reads:
        parent = reads.source_of(owner)
        code = f"{guards.namespace.name_of(InheritedEntries)}({parent.variable})"
        source = guards.bind(code, parent.label, InheritedEntries(owner), parent)
        guards.reads[key] = source, reads.track(source)
    return guards.reads[key][1]


def call_inherited(method: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, entries = method.__name__, narrow(_entries_of(owner))
    if type(entries) is Choice:
        return branches.for_each_option(
            entries, lambda _: call_inherited(method, owner, args, kwargs)
        )
    if name in _AS_OPERATORS:
        return calls.call(_AS_OPERATORS[name], (entries, *args), kwargs)
    if name in _READS:
        with contextlib.suppress(Unsupported):
            if plain.is_mapping(entries):
                return items.call_method(entries, name, args, kwargs)
    if name in ("__init__", "update"):
        target = owner if isinstance(owner, OrderedDict) else entries
        return calls.apply(builtin_loops.set_each, target, calls.call(dict, args, kwargs))
    return calls.call_unknown(method, (owner, *args), kwargs)
