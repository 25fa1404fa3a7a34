"""Writing to what existed before the call, by a host call on every run."""

from __future__ import annotations

import math
import types
from typing import Any

from vitrify.ir import OBJECT, ShapedType, with_open_sizes
from vitrify.signature.access import INDEX, Access, entry_of
from vitrify.signature.markers import UNBOUND
from vitrify.staging.core import heap
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import are_identical, is_number, is_numeric, options_in
from vitrify.staging.outside import host_calls, kept_state, reads, shared_reads
from vitrify.staging.outside.overlay import Overlay
from vitrify.staging.outside.reads import overlay_key_of
from vitrify.staging.outside.sources import source_of
from vitrify.staging.regions import unions

COPIED = "copied"  # With an object's id, the key among the reads of a copy of all that it holds.


class _Written(set[int]):
    pass


def was_written(owner: Any) -> bool:
    return id(owner) in state(_Written)


def _already_holds(owner: Any, access: Access, key: Any, value: Any) -> bool:
    trace = current()
    is_known = (id(owner), access.get, type(key), key) in trace.guards.reads
    is_array = is_numeric(value) and isinstance(value.type, ShapedType)
    return is_known and is_array and are_identical(reads.read(owner, access, key), value)


def write(owner: Any, access: Access, key: Any, value: Any) -> None:
    """Set a part of an outside object on every run, or with UNBOUND remove it."""
    guards = current().guards
    is_writable = type(owner) is not types.MappingProxyType
    if is_writable and _already_holds(owner, access, key, value):
        return  # as after `self.weights -= step`
    guards.identity_matters = True
    state(_Written).add(id(owner))
    if (id(owner), COPIED) in guards.reads:
        heap.keep_at_run_time(owner)
    if access.get is entry_of and (value is UNBOUND or key not in owner):
        guards.reshaped.add(id(owner))
    if id(owner) in guards.enumerated and (access is INDEX or id(owner) in guards.reshaped):
        heap.keep_at_run_time(owner)
    if access is INDEX:
        guards.reshaped.add(id(owner))
        guards.require_length(source_of(owner), len(owner))
    label = access.label.format(source_of(owner).label, key)
    overlay_key = overlay_key_of(owner, access, key)
    kept_state.note_write(label, owner, access, key)
    replaces = is_writable and _is_data(value) and access.get(owner, key) is not UNBOUND
    replaces &= all(each is not UNBOUND for each in state(Overlay).values_of(overlay_key))
    if (
        replaces
        and access.get is entry_of
        and (id(owner), entry_of, type(key), key) not in guards.reads
    ):
        # A new key would have a place in the order of keys.
        guards.require_is(source_of(owner).part(access, key), UNBOUND, holds=False)
    put, *args = shared_reads.setter(access, owner, key, value)
    host_calls.write(put, tuple(args), label, overlay_key if replaces else None)
    shared_reads.note_write(overlay_key)
    leaf = unions.leaf_of(value, math.inf)
    state(Overlay).record(overlay_key, value, with_open_sizes(leaf.type) if leaf else OBJECT)


def _is_data(value: Any) -> bool:
    """Whether replacing this with a later value, unseen, could make no difference."""
    return all(is_numeric(option) or is_number(option) for option in options_in([value]))
