"""Where outside values come from: guarded steps lead to each from an argument or a constant."""

from __future__ import annotations

import types
from typing import Any

from vitrify.signature.access import (
    ITEM,
    NAME,
    NAMESPACE,
    Access,
)
from vitrify.signature.guards import Source, constant
from vitrify.staging.core.kinds import is_library_module
from vitrify.staging.core.trace import current


def source_of(thing: Any) -> Source:
    """Where an object came from. One that was not read through a guard is a constant."""
    guards = current().guards
    if id(thing) in guards.objects:
        return guards.objects[id(thing)]
    module = thing.__name__ if isinstance(thing, types.ModuleType) else None
    module = module or getattr(thing, "__module__", None) or ""
    stable = is_library_module(module)
    return constant(thing, getattr(thing, "__name__", type(thing).__name__), stable)


def follow(source: Source, access: Access, key: Any, label: str | None = None) -> Source:
    if label is None:
        is_attribute = access is ITEM and source.label.endswith(".")  # read through `__dict__`
        label = current().library.label(
            (NAME if is_attribute else access).label.format(source.label, key)
        )
    return current().guards.note(source.part(access, key, access.get(source.value, key), label))


def track(source: Source) -> Any:
    """Make a mutable object known as an outside one."""
    guards = current().guards
    if (first := guards.objects.setdefault(id(source.value), source)) is not source:
        guards.require_same_identity(source, first)
    return source.value


def namespace_of(owner: Any) -> Any:
    """The dict of a module's or an outside instance's attributes, or the mapping of a class's."""
    guards = current().guards
    key = id(owner), "__dict__"
    if key not in guards.reads:
        parent = source_of(owner)
        if isinstance(owner, type | types.ModuleType):
            source = constant(vars(owner), f"{parent.label}.", parent.stable)
        else:
            source = follow(parent, NAMESPACE, None, f"{parent.label}.")
        guards.reads[key] = source, track(source)
    return guards.reads[key][1]
