"""Reading and writing what existed before the call.

Every read becomes a guard or an input. A write is never made while staging: it is a host call, and
an *overlay* cell shows its value to later reads. After host code that could change anything, a
number or array is read again at run time, and anything else is checked to be what it was.
"""

from __future__ import annotations

import dataclasses
import functools
import gc
import math
import operator
import sys
import types
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from vitrify import ir
from vitrify.ir import OBJECT, ScalarType, ShapedType, with_open_sizes
from vitrify.signature.guards import Source
from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.signature.probes import Probe, Read, Slot
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import Restart, Scope, check_or_refuse, compute, current, refuse
from vitrify.staging.core.values import UNBOUND, UNREAD, Choice, Staged, is_numeric
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.regions import branches, scopes, unions

_HAVE_PLAIN_FIELDS = (types.MethodType, types.FunctionType, staticmethod, classmethod, property)


@dataclass(frozen=True, eq=False)
class Access:
    """One way to get at a part of an object: as guard code, as a label, and as functions."""

    code: str
    label: str
    get: Callable[[Any, Any], Any]
    put: Callable[[Any, Any, Any], None] = operator.setitem


def _put_entry(mapping: Any, key: Any, value: Any) -> None:
    if value is UNBOUND:
        del mapping[key]
    else:
        mapping[key] = value


def _entry(mapping: Any, key: Any) -> Any:
    return mapping.get(key, UNBOUND)


def _put_cell(cell: Any, key: None, value: Any) -> None:
    heap.restore(cell, heap.Contents(None, (value,)))


ITEM = Access("{0}.get({1}, {missing})", "{0}[{1!r}]", _entry, _put_entry)
NAME = Access(ITEM.code, "{0}{1}", _entry, _put_entry)
INDEX = Access("{0}[{1}]", "{0}[{1}]", operator.getitem)
LENGTH = Access("len({0})", "len({0})", lambda owner, _: len(owner))
CELL = Access("{0}.cell_contents", "{0}", lambda cell, _: heap.cell_value(cell), _put_cell)
FIELD = Access(
    "getattr({0}, {1}, {missing})", "{0}.{1}", lambda o, name: getattr(o, name, UNBOUND), setattr
)
SLOT = Access(
    "{1}.__get__({0})",
    "{0}.{1.__name__}",
    lambda owner, slot: heap.slot_value(slot, owner),
    lambda owner, slot, value: heap.set_slot(slot, owner, value),
)
REFERENT = Access("{0}()", "{0}()", lambda reference, _: reference())
DISPATCH = Access("{0}.dispatch({1})", "{0}", lambda function, cls: function.dispatch(cls))


def source_of(thing: Any) -> Source:
    """Where an object came from. One that was not read through a guard is a constant."""
    guards = current().guards
    if id(thing) in guards.objects:
        return guards.objects[id(thing)]
    module = thing.__name__ if isinstance(thing, types.ModuleType) else None
    module = module or getattr(thing, "__module__", None) or ""
    stable = is_library_module(module)
    return guards.constant(thing, getattr(thing, "__name__", type(thing).__name__), stable)


def is_library_module(name: str) -> bool:
    is_known = name.partition(".")[0] in ("numpy", "scipy", "vitrify")
    return is_known or kinds.is_standard_module(name) or current().library.hides(name)


def follow(source: Source, access: Access, key: Any, label: str | None = None) -> Source:
    guards = current().guards
    names = guards.namespace
    value = access.get(source.value, key)
    code = access.code.format(source.variable, names.name_of(key), missing=names.name_of(UNBOUND))
    if value is not UNBOUND and access.get is _entry and type(source.value) is not defaultdict:
        code = INDEX.code.format(source.variable, names.name_of(key))  # quicker than `get`
    if value is UNBOUND and access in (CELL, SLOT):
        code = f"{names.name_of(access.get)}({source.variable}, {names.name_of(key)})"
    if label is None:
        is_attribute = access is ITEM and source.label.endswith(".")  # read through `__dict__`
        label = current().library.label(
            (NAME if is_attribute else access).label.format(source.label, key)
        )
    read = _read_for(source, access, key, value)
    if value is UNBOUND and access.get is _entry and not source.from_arguments:
        absent = guards.constant(UNBOUND, label, source.stable)  # Most guards are of this kind.
        probes = read and (Probe(*read, absent),)
        guards.require(absent, f"{names.name_of(key)} not in {source.variable}", probes)
        return absent
    return guards.bind(code, label, value, source, read)


def _read_for(owner: Source, access: Access, key: Any, value: Any) -> Read:
    kind, slot = type(owner.value), Slot.NO_ENTRY if value is UNBOUND else Slot.ENTRY
    if access.get is _entry and kind is dict:
        return slot, owner, key
    is_constant = owner.variable in current().guards.namespace
    if access.get is _entry and kind is types.MappingProxyType and is_constant:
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
            source = guards.bind(code, label, heap.namespace(owner), parent, read)
        guards.reads[key] = source, track(source)
    return guards.reads[key][1]


def _overlay_key(owner: Any, access: Access, key: Any) -> Any:
    if access is INDEX and key < 0:
        if is_disturbed() and id(owner) in current().guards.reshaped:
            keep_at_run_time(owner)  # Which item this is depends on what host code has added.
        key += len(owner)
    return id(owner), access.get, key


def read(owner: Any, access: Access, key: Any = None) -> Any:
    """A part of an outside object as it is at this point of the program, or UNBOUND."""
    cell = current().overlay.get(_overlay_key(owner, access, key))
    written = UNREAD if cell is None else heap.cell_value(cell)

    def resolved(value: Any) -> Any:
        return _read_unwritten(owner, access, key) if value is UNREAD else value

    if type(written) is Choice and any(option is UNREAD for option in written.options):
        return branches.for_each_option(written, resolved)
    return resolved(written)


_STREAMS = ("stdin", "stdout", "stderr")  # Unlike the rest of a library, host code replaces these.


def _read_unwritten(owner: Any, access: Access, key: Any) -> Any:
    trace = current()
    identity = id(owner), access.get, type(key), key
    if identity not in trace.guards.reads:
        source = follow(source_of(owner), access, key)
        trace.guards.reads[identity] = source, admission.admit(source)
    source, admitted = trace.guards.reads[identity]
    scope = _latest_disturbed()
    is_stream = owner is vars(sys) and key in _STREAMS
    if scope is None or (source.stable and not is_stream):
        return admitted
    if identity not in scope.live_reads:
        was_written = _overlay_key(owner, access, key) in trace.overlay
        with scopes.inserting_after_disturbance(scope):
            scope.live_reads[identity] = _read_live(
                owner, access, key, source, admitted, was_written
            )
    return scope.live_reads[identity]


def _latest_disturbed() -> Scope | None:
    return next((scope for scope in reversed(current().scopes) if scope.is_disturbed), None)


def is_disturbed() -> bool:
    return _latest_disturbed() is not None


def require_length(items: Any, count: Any) -> None:
    """For a loop over an outside list or dict, which host code in its body might grow or shrink."""
    source = source_of(items)
    if not is_disturbed() or source.stable:
        return
    length = host_calls.call(
        len, (items,), {}, Forecast(ir.INT, pure=False), f"reading {source.label}"
    )
    check_or_refuse(
        compute("equal", length, count),
        f"A host call changed the length of `{source.label}` during a loop over it.",
        "Loop over a copy, or do the whole loop in a function marked not_to_static.",
    )


def is_left_to_host_code(owner: Any, access: Access, key: Any) -> bool:
    """Whether host code may have changed this part, and the program itself has not."""
    is_written = _overlay_key(owner, access, key) in current().overlay
    return _latest_disturbed() is not None and not is_written


def _read_live(
    owner: Any, access: Access, key: Any, source: Source, admitted: Any, was_written: bool
) -> Any:
    trace = current()
    kind = admitted.type if isinstance(admitted, Staged) else ir.type_of(admitted)
    if ir.with_usual_dtype(source.value) is not source.value:
        kind = OBJECT  # It is read as it is, with no conversion.
    is_number = kind != OBJECT and source.label not in trace.facts.specialised
    is_descriptor = isinstance(admitted, Staged) and hasattr(admitted.known_class, "__get__")
    is_steady = (
        not was_written and trace.place.is_in_library and trace.library.is_steady(source.value)
    )
    if was_written and _may_differ_in_kind(_overlay_key(owner, access, key), kind, admitted):
        kind = OBJECT
    elif (
        is_steady
        or is_descriptor
        or not (is_number or admitted is None or isinstance(admitted, Staged))
    ):
        _expect(source, functools.partial(_get, access, key), owner)
        return admitted
    forecast = Forecast(with_open_sizes(kind))
    written = trace.written_values.get(_overlay_key(owner, access, key), ())
    may_be_missing = any(value is UNBOUND for value in (admitted, *written))
    is_checked = may_be_missing or (kind != OBJECT and access is not INDEX)
    get = access.get if is_checked else _requiring(source, access)
    live: Staged = host_calls.call(get, (owner, key), {}, forecast, f"reading {source.label}")
    if isinstance(kind, ScalarType) and not was_written:
        trace.labels[live.value] = source.label
    trace.read_again.add(live.value)
    live.born = trace.scope.start  # of the scope that the read goes into
    if not may_be_missing:
        return live
    is_missing = host_calls.call(
        _is_missing, (live,), {}, Forecast(ir.BOOL), f"reading {source.label}"
    )
    is_missing.born = live.born
    return Choice(is_missing, [UNBOUND, live])


def _requiring(source: Source, access: Access) -> Callable[[Any, Any], Any]:
    refusal = host_calls.run_time_refusal(
        f"`{source.label}` was removed by a host call, and compiled code reads it afterwards.",
        "Set it to None instead, or read it in a function marked not_to_static.",
    )

    def get(owner: Any, key: Any) -> Any:
        if (value := _get(access, key, owner)) is UNBOUND:
            raise refusal()
        return value

    return get


def _is_missing(value: Any) -> bool:
    return value is UNBOUND


def _may_differ_in_kind(overlay_key: Any, kind: ir.Type, admitted: Any) -> bool:
    """Whether the program has written something that what was there before cannot stand for."""
    trace = current()
    if trace.written_types.get(overlay_key) != with_open_sizes(kind):
        return True
    written = trace.written_values[overlay_key]
    return kind == OBJECT and not all(unions.are_identical(each, admitted) for each in written)


def _get(access: Access, key: Any, owner: Any) -> Any:
    """This runs ahead of the user's own read, so it must not raise what that would."""
    if access is INDEX and not -len(owner) <= key < len(owner):
        return UNBOUND
    return access.get(owner, key)


def _expect(source: Source, get: Callable[[Any], Any], owner: Any) -> None:
    refusal = host_calls.run_time_refusal(
        f"`{source.label}` was changed by a host call, and compiled code reads it afterwards.",
        "Return the new value from that call, or read it in a function marked not_to_static.",
    )

    def expect_unchanged(owner: Any, before: Any) -> None:
        value = get(owner)
        if not (unions.are_identical(value, before) or (type(value) is tuple and value == before)):
            raise refusal()

    host_calls.call(expect_unchanged, (owner, admission.as_object(source)), {}, Forecast(None))


def keys_of(container: Any) -> tuple[Any, ...]:
    """The keys of an outside dict, or the members of a set."""
    guards, source = current().guards, source_of(container)
    keys = tuple(container)
    if id(container) in guards.reshaped or not all(map(kinds.is_plain_key, keys)):
        keep_at_run_time(container)
    if id(container) not in guards.enumerated:
        guards.enumerated.add(id(container))
        admission.require_keys(source)
    if _latest_disturbed():
        _expect(guards.constant(keys, f"the keys of {source.label}"), tuple, container)
    return keys


def _already_holds(owner: Any, access: Access, key: Any, value: Any) -> bool:
    trace = current()
    is_known = (id(owner), access.get, type(key), key) in trace.guards.reads
    is_array = is_numeric(value) and isinstance(value.type, ShapedType)
    return is_known and is_array and unions.are_identical(read(owner, access, key), value)


def write(owner: Any, access: Access, key: Any, value: Any) -> None:
    """Set a part of an outside object on every run, or with UNBOUND remove it."""
    trace, guards = current(), current().guards
    is_writable = type(owner) is not types.MappingProxyType
    if is_writable and _already_holds(owner, access, key, value):
        return  # as after `self.weights -= step`
    guards.identity_matters = True
    if access.get is _entry and (value is UNBOUND or key not in owner):
        guards.reshaped.add(id(owner))
    if id(owner) in guards.enumerated and (access is INDEX or id(owner) in guards.reshaped):
        keep_at_run_time(owner)
    if access is INDEX:
        guards.reshaped.add(id(owner))
        guards.require(source_of(owner), f"len({source_of(owner).variable}) == {len(owner)}")
    label = access.label.format(source_of(owner).label, key)
    overlay_key = _overlay_key(owner, access, key)
    replaces = is_writable and is_numeric(narrow(value)) and access.get(owner, key) is not UNBOUND
    replaces &= all(each is not UNBOUND for each in trace.written_values.get(overlay_key, ()))
    if (
        replaces
        and access.get is _entry
        and (id(owner), _entry, type(key), key) not in guards.reads
    ):
        source = source_of(owner)  # A new key would have a place in the order of keys.
        guards.require(source, f"{guards.namespace.name_of(key)} in {source.variable}")
    host_calls.store(
        access.put, (owner, key, value), f"writing {label}", overlay_key if replaces else None
    )
    if overlay_key not in trace.overlay:
        trace.overlay[overlay_key] = heap.lasting_cell(UNREAD)
    heap.write_cell(trace.overlay[overlay_key], value)
    trace.written_values.setdefault(overlay_key, []).append(value)
    leaf = unions.leaf_of(value, math.inf)
    kind = with_open_sizes(leaf.type) if leaf else OBJECT
    if trace.written_types.setdefault(overlay_key, kind) != kind:
        trace.written_types[overlay_key] = OBJECT


def forget_writes() -> None:
    """Host code has run, so the objects themselves now know better than the overlay."""
    for cell in current().overlay.values():
        heap.write_cell(cell, UNREAD)


def keep_at_run_time(container: Any) -> NoReturn:
    """Restart with this container as an opaque object, so that each use of it is a host call."""
    facts = current().facts
    container = container.owner if type(container) is InheritedEntries else container
    if id(container) in facts.run_time:
        refuse(
            "This lists an object's attributes, and the function also adds or removes one.",
            "Create the attribute before the call.",
        )
    facts.run_time.add(id(container))
    raise Restart


def as_vector(items: list[Any]) -> Staged | None:
    """A long or changing list of all floats or all ints, as an array input."""
    trace, source = current(), source_of(items)
    classes = set(map(type, items))
    lengths_seen = trace.guards.history.distinct_values(f"len({source.label})", len(items))
    if classes not in ({float}, {int}) or (len(items) <= 32 and lengths_seen == 1):
        return None
    key = id(items), "vector"
    if id(items) in trace.guards.reshaped or _latest_disturbed():
        keep_at_run_time(items)
    if key not in trace.guards.reads:
        if classes == {int} and not ir.INT_MIN <= min(items) <= max(items) <= ir.INT_MAX:
            return None
        name, (cls,) = trace.guards.namespace.name_of, classes
        trace.guards.require(source, f"set(map(type, {source.variable})) == {name(classes)}")
        code = f"{name(np.array)}({source.variable}, {name(cls)})"
        vector = trace.guards.bind(code, source.label, np.array(items, cls), source)
        trace.guards.enumerated.add(id(items))
        trace.guards.reads[key] = vector, admission.admit(vector)
    staged: Staged = trace.guards.reads[key][1]
    return staged
