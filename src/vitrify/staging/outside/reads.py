"""Reading what existed before the call.

Every read becomes a guard or an input, unless the overlay has a later value. After host code that
could change anything, a number or array is read again at run time, and anything else is checked to
be what it was.
"""

from __future__ import annotations

import functools
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.analysis.kinds import is_array, merges
from vitrify.ir import OBJECT, Region, ScalarType, Undefined, Value, with_open_sizes
from vitrify.signature.access import INDEX, NAME, Access
from vitrify.signature.guards import Source, constant
from vitrify.signature.host_kinds import Expect, Hold
from vitrify.signature.markers import UNBOUND, UNREAD
from vitrify.signature.objects import CONTAINERS, cell_value
from vitrify.staging.core import emission, heap, kinds
from vitrify.staging.core.demands import Provenance
from vitrify.staging.core.emission import check_or_refuse, compute
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.ladders import INPUT
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.lock import letting_others_compile
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import Choice, Staged, are_identical, is_number, options_in
from vitrify.staging.outside import admission, host_calls, shared_reads
from vitrify.staging.outside.overlay import Overlay
from vitrify.staging.outside.sources import follow, source_of
from vitrify.staging.regions import branches, scopes
from vitrify.syntax.shared_state import Role

_LAZY_IMPORT = getattr(types, "LazyImportType", None)


def overlay_key_of(owner: Any, access: Access, key: Any) -> Any:
    if access is INDEX and key < 0:
        if is_disturbed() and id(owner) in current().guards.reshaped:
            heap.keep_at_run_time(owner)  # Which item this is depends on what host code has added.
        key += len(owner)
    return id(owner), access.get, key


def read(owner: Any, access: Access, key: Any = None) -> Any:
    """A part of an outside object as it is at this point of the program, or UNBOUND."""
    overlay_key = overlay_key_of(owner, access, key)
    part = state(Overlay).get(overlay_key)
    written = UNREAD if part is None else cell_value(part.cell)

    is_outdated = part is not None and shared_reads.is_outdated(overlay_key)

    def resolved(value: Any) -> Any:
        if value is UNREAD:
            return _read_unwritten(owner, access, key)
        if is_outdated and is_number(value):
            source = _source(owner, access, key)
            if role := shared_reads.role_here(access, key, source):
                return shared_reads.read(source, role, overlay_key, value)
        return value

    if any(option is UNREAD for option in options_in([written])):
        return branches.for_each_combination([written], resolved)
    return resolved(written)


def read_global(namespace: dict[str, Any], name: str) -> Any:
    """A module's variable. A `lazy import` is made now, as an `import` in a function is."""
    if type(namespace.get(name)) is _LAZY_IMPORT:
        with letting_others_compile():
            eagerly(eval, name, namespace)  # Reading it puts what it stands for in its place.
    return read(namespace, NAME, name)


def _source(owner: Any, access: Access, key: Any) -> Source:
    """One for each part, which is guarded only if something asks for that."""
    known, identity = state(_Sources), (id(owner), access.get, type(key), key)
    if identity not in known:
        known[identity] = follow(source_of(owner), access, key)
    return known[identity]


class _Sources(dict[Any, Source]):
    pass


_STREAMS = ("stdin", "stdout", "stderr")  # Unlike the rest of a library, host code replaces these.


def _read_unwritten(owner: Any, access: Access, key: Any) -> Any:
    trace = current()
    identity = id(owner), access.get, type(key), key
    source, scope = _source(owner, access, key), _latest_disturbed()
    if scope is None and (role := shared_reads.role_here(access, key, source)):
        part = overlay_key_of(owner, access, key)
        if role is Role.COUNTER or part not in state(Overlay):
            return shared_reads.read(source, role, part)
    if identity not in trace.guards.reads:
        trace.guards.reads[identity] = source, admission.admit(source)
    source, admitted = trace.guards.reads[identity]
    is_stream = owner is vars(sys) and key in _STREAMS
    if scope is None or (source.stable and not is_stream):
        return admitted
    if identity not in scope.live_reads:
        was_written = overlay_key_of(owner, access, key) in state(Overlay)
        with scopes.inserting_after_disturbance(scope):
            scope.live_reads[identity] = _read_live(
                owner, access, key, source, admitted, was_written
            )
    return scope.live_reads[identity]


def _latest_disturbed() -> Scope | None:
    return next((scope for scope in reversed(current().scopes) if scope.is_disturbed), None)


def is_disturbed() -> bool:
    return _latest_disturbed() is not None


def hold_arrays(operands: Any) -> None:
    """Staging may take facts from their types. A run must notice if host code has changed those."""
    if (scope := _latest_disturbed()) is None:
        return
    for leaf in kinds.leaves(operands):
        if isinstance(leaf, Staged) and is_array(leaf.value):
            maker = leaf.value.producer
            if leaf.created < current().effects.disturbed_at or (maker and maker.regions):
                _hold(leaf.value, scope)


def _hold(array: Value, scope: Scope) -> None:
    if (Hold, array) in scope.live_reads or isinstance(array, Undefined):
        return
    scope.live_reads[Hold, array] = None
    nodes, open_scopes, maker = scope.region.nodes, current().scopes, array.producer
    start = nodes.index(scope.disturbed_after) + 1 if scope.disturbed_after else 0
    inner = [each.region for each in open_scopes[open_scopes.index(scope) + 1 :]]
    since = [Region(nodes=nodes[start:]), *inner]
    if not any(array in each.parameters or maker in each.nodes for each in since):
        with scopes.inserting_after_disturbance(scope):
            held = current().library.wrap(array)
            host_calls.call(id, (held,), {}, Forecast(None), "holding", kind=Hold())
    elif maker and maker.op is ops.IF:  # It may be an older one that a branch has picked.
        made = {x for node in Region(nodes=[maker]).walk() for x in node.results}
        for source in _picked(array, made):
            _hold(source, scope)


def _picked(array: Value, made: set[Value]) -> Iterator[Value]:
    """What it may be, among the values from before these were made."""
    if array not in made:
        yield array
    elif array.producer and array.producer.op is ops.IF:
        for source in dict(merges(array.producer))[array]:
            yield from _picked(source, made)


def require_length(items: Any, count: Any) -> None:
    """For a loop over an outside list or dict, which host code in its body might grow or shrink."""
    source = source_of(items)
    if not is_disturbed() or source.stable:
        return
    length = host_calls.read(len, (items,), source.label, Forecast(ir.INT, pure=False))
    check_or_refuse(
        compute("equal", length, count),
        f"A host call changed the length of `{source.label}` during a loop over it.",
        "Loop over a copy, or do the whole loop in a function marked not_to_static.",
    )


def is_left_to_host_code(owner: Any, access: Access, key: Any) -> bool:
    """Whether host code may have changed this part, and the program itself has not."""
    is_written = overlay_key_of(owner, access, key) in state(Overlay)
    return _latest_disturbed() is not None and not is_written


def _read_live(
    owner: Any, access: Access, key: Any, source: Source, admitted: Any, was_written: bool
) -> Any:
    trace = current()
    kind = admitted.type if isinstance(admitted, Staged) else ir.type_of(admitted)
    if ir.with_usual_dtype(source.value) is not source.value:
        kind = OBJECT  # It is read as it is, with no conversion.
    is_number = kind != OBJECT and not INPUT.is_known(source.label)
    is_descriptor = isinstance(admitted, Staged) and hasattr(admitted.known_class, "__get__")
    is_steady = (
        not was_written and trace.place.is_in_library and trace.library.is_steady(source.value)
    )
    if was_written and _may_differ_in_kind(overlay_key_of(owner, access, key), kind, admitted):
        kind = OBJECT
    elif (
        is_steady
        or is_descriptor
        or not (is_number or admitted is None or isinstance(admitted, Staged))
    ):
        _expect(source, functools.partial(_get, access, key), owner)
        return admitted
    forecast = Forecast(with_open_sizes(kind))
    written = state(Overlay).values_of(overlay_key_of(owner, access, key))
    may_be_missing = any(value is UNBOUND for value in (admitted, *written))
    is_checked = may_be_missing or (kind != OBJECT and access is not INDEX)
    get = access.get if is_checked else _requiring(source, access)
    cls = admitted.known_class if isinstance(admitted, Staged) else None
    if not was_written and cls is not None and _is_worth_requiring(cls):
        get, forecast = _requiring_class(get, source, cls), Forecast(result_class=cls)
    live: Staged = host_calls.read(get, (owner, key), source.label, forecast)
    if isinstance(kind, ScalarType) and not was_written:
        state(Provenance).labels[live.value] = source.label
    state(ReadAgain).add(live.value)
    live.created = trace.scope.start  # of the scope that the read goes into
    if not may_be_missing:
        return live
    is_missing = host_calls.read(_is_missing, (live,), source.label, Forecast(ir.BOOL))
    is_missing.created = live.created
    return Choice(is_missing, [UNBOUND, live])


def _requiring(source: Source, access: Access) -> Callable[[Any, Any], Any]:
    refusal = emission.run_time_refusal(
        f"`{source.label}` was removed by a host call, and compiled code reads it afterwards.",
        "Set it to None instead, or read it in a function marked not_to_static.",
    )

    def get(owner: Any, key: Any) -> Any:
        if (value := _get(access, key, owner)) is UNBOUND:
            raise refusal()
        return value

    return get


def _is_worth_requiring(cls: type) -> bool:
    """If its class were not known, each draw or `append` could change anything."""
    if cls in CONTAINERS:
        return state(Recovery).run_apart is not None  # Python takes over if it is replaced.
    return cls is random.Random or cls.__module__.startswith("numpy.random.")


def _requiring_class(
    read: Callable[[Any, Any], Any], source: Source, cls: type
) -> Callable[[Any, Any], Any]:
    refusal = emission.run_time_refusal(
        f"A host call made `{source.label}` something other than a {cls.__name__}.",
        "Keep its class, or read it in a function marked not_to_static.",
    )

    def get(owner: Any, key: Any) -> Any:
        if type(value := read(owner, key)) is not cls:
            raise refusal()
        return value

    return get


def _is_missing(value: Any) -> bool:
    return value is UNBOUND


def _may_differ_in_kind(overlay_key: Any, kind: ir.Type, admitted: Any) -> bool:
    """Whether the program has written something that what was there before cannot stand for."""
    written = state(Overlay)[overlay_key]
    if written.type != with_open_sizes(kind):
        return True
    return kind == OBJECT and not all(are_identical(each, admitted) for each in written.values)


def _get(access: Access, key: Any, owner: Any) -> Any:
    """This runs ahead of the user's own read, so it must not raise what that would."""
    if access is INDEX and not -len(owner) <= key < len(owner):
        return UNBOUND
    return access.get(owner, key)


def _expect(source: Source, get: Callable[[Any], Any], owner: Any) -> None:
    refusal = emission.run_time_refusal(
        f"`{source.label}` was changed by a host call, and compiled code reads it afterwards.",
        "Return the new value from that call, or read it in a function marked not_to_static.",
    )

    def expect_unchanged(owner: Any, before: Any) -> None:
        value = get(owner)
        if not (are_identical(value, before) or (type(value) is tuple and value == before)):
            raise refusal()

    host_calls.call(
        expect_unchanged, (owner, admission.as_object(source)), {}, Forecast(None), kind=Expect()
    )


def keys_of(container: Any) -> tuple[Any, ...]:
    """The keys of an outside dict, or the members of a set."""
    guards, source = current().guards, source_of(container)
    keys = tuple(container)
    if id(container) in guards.reshaped or not all(map(kinds.is_plain_key, keys)):
        heap.keep_at_run_time(container)
    if id(container) not in guards.enumerated:
        guards.enumerated.add(id(container))
        admission.require_keys(source)
    if is_disturbed():
        _expect(constant(keys, f"the keys of {source.label}"), tuple, container)
    return keys


def as_vector(items: list[Any]) -> Staged | None:
    """A long or changing list of all floats or all ints, as an array input."""
    trace, source = current(), source_of(items)
    classes = set(map(type, items))
    lengths_seen = trace.guards.history.distinct_values(f"len({source.label})", len(items))
    may_change = lengths_seen > 1 or (source.from_arguments and trace.guards.history.expects_change)
    if classes not in ({float}, {int}) or (len(items) <= 32 and not may_change):
        return None
    key = id(items), "vector"
    if id(items) in trace.guards.reshaped or is_disturbed():
        heap.keep_at_run_time(items)
    if key not in trace.guards.reads:
        if classes == {int} and not ir.INT_MIN <= min(items) <= max(items) <= ir.INT_MAX:
            return None
        (cls,) = classes
        vector = trace.guards.note(trace.guards.require_vector(source, cls, np.array(items, cls)))
        trace.guards.enumerated.add(id(items))
        trace.guards.copies_lists = True
        trace.guards.reads[key] = vector, admission.admit(vector)
    staged: Staged = trace.guards.reads[key][1]
    return staged


class ReadAgain(set[Value]):
    """What was read from outside at run time, after host code."""
