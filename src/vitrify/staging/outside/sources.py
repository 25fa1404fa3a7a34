"""Where outside values come from: guarded steps lead to each from an argument or a constant."""

from __future__ import annotations

import dataclasses
import gc
import types
from collections import defaultdict
from typing import Any

from vitrify.signature import objects
from vitrify.signature.access import CELL, FIELD, INDEX, ITEM, NAME, SLOT, Access, entry_of
from vitrify.signature.guards import Source
from vitrify.signature.markers import UNBOUND
from vitrify.signature.probes import Probe, Read, Slot
from vitrify.staging.core.kinds import is_library_module
from vitrify.staging.core.trace import current

_HAVE_PLAIN_FIELDS = (types.MethodType, types.FunctionType, staticmethod, classmethod, property)


def source_of(thing: Any) -> Source:
    """Where an object came from. One that was not read through a guard is a constant."""
    guards = current().guards
    if id(thing) in guards.objects:
        return guards.objects[id(thing)]
    module = thing.__name__ if isinstance(thing, types.ModuleType) else None
    module = module or getattr(thing, "__module__", None) or ""
    stable = is_library_module(module)
    return guards.constant(thing, getattr(thing, "__name__", type(thing).__name__), stable)


def follow(source: Source, access: Access, key: Any, label: str | None = None) -> Source:
    guards = current().guards
    names = guards.namespace
    value = access.get(source.value, key)
    code = access.code.format(source.variable, names.name_of(key), missing=names.name_of(UNBOUND))
    if value is not UNBOUND and access.get is entry_of and type(source.value) is not defaultdict:
        code = INDEX.code.format(source.variable, names.name_of(key))  # quicker than `get`
    if value is UNBOUND and access in (CELL, SLOT):
        code = f"{names.name_of(access.get)}({source.variable}, {names.name_of(key)})"
    if label is None:
        is_attribute = access is ITEM and source.label.endswith(".")  # read through `__dict__`
        label = current().library.label(
            (NAME if is_attribute else access).label.format(source.label, key)
        )
    read = _read_for(source, access, key, value)
    if value is UNBOUND and access.get is entry_of and not source.from_arguments:
        absent = guards.constant(UNBOUND, label, source.stable)  # Most guards are of this kind.
        probes = read and (Probe(*read, absent),)
        guards.require(absent, f"{names.name_of(key)} not in {source.variable}", probes)
        return absent
    return guards.bind(code, label, value, source, read)


def _read_for(owner: Source, access: Access, key: Any, value: Any) -> Read:
    kind, slot = type(owner.value), Slot.NO_ENTRY if value is UNBOUND else Slot.ENTRY
    if access.get is entry_of and kind is dict:
        return slot, owner, key
    is_constant = owner.variable in current().guards.namespace
    if access.get is entry_of and kind is types.MappingProxyType and is_constant:
        return slot, gc.get_referents(owner.value)[0], key  # the dict of a class
    if value is UNBOUND:
        return None
    if access is INDEX and kind in (list, tuple):
        return Slot.ITEM, owner, key
    if access is FIELD and kind in _HAVE_PLAIN_FIELDS:
        return Slot.ATTRIBUTE, owner, key
    if access is SLOT:
        return Slot.APPLY, owner, key.__get__
    return (Slot.CELL, owner, None) if access is CELL else None


def track(source: Source) -> Any:
    """Make a mutable object known as an outside one."""
    guards = current().guards
    first = guards.objects.setdefault(id(source.value), source)
    if first.variable != source.variable:
        from_arguments = first.from_arguments or source.from_arguments
        both = dataclasses.replace(source, from_arguments=from_arguments)
        probe = Probe(Slot.ITSELF, source, None, first)
        guards.require(both, f"{source.variable} is {first.variable}", (probe,))
    return source.value


def namespace_of(owner: Any, label: str | None = None) -> Any:
    """The dict of a module's or an outside instance's attributes, or the mapping of a class's."""
    guards = current().guards
    key = id(owner), "__dict__"
    if key not in guards.reads:
        parent = source_of(owner)
        label = f"{parent.label}." if label is None else label
        if isinstance(owner, type | types.ModuleType):
            source = guards.constant(vars(owner), label, parent.stable)
        else:
            raw = guards.namespace.name_of(object.__getattribute__)
            code = f"{raw}({parent.variable}, '__dict__')"
            read = Slot.ATTRIBUTE, parent, "__dict__"
            source = guards.bind(code, label, objects.namespace(owner), parent, read)
        guards.reads[key] = source, track(source)
    return guards.reads[key][1]
