"""Reads that a program makes where they stand, since other threads may change what they read.

`syntax.shared_state` says which. They and all writes are calls of C functions, so the GIL is never
released between the read and the write of `self.calls += 1`.
"""

from __future__ import annotations

import math
import operator
import types
from collections.abc import Hashable
from dataclasses import field
from typing import Any

from vitrify import ops
from vitrify.analysis.kinds import STRIDED_VIEWS
from vitrify.ir import BOOL, INT, OBJECT, ArrayType, Node, ScalarType, type_of
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import access
from vitrify.signature.access import Access
from vitrify.signature.guards import Source
from vitrify.signature.host_kinds import Read, Reread, Write, kind_of
from vitrify.signature.markers import UNBOUND, UNREAD, Marker
from vitrify.staging.core.demands import Provenance
from vitrify.staging.core.emission import operand
from vitrify.staging.core.ladders import INPUT
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged, is_number
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.outside.overlay import Overlay
from vitrify.staging.regions import scopes
from vitrify.syntax.shared_state import Role, role_of

_MOST_ON_ONE_THREAD = 1024  # elements. Work on more may run without the GIL.
_ITEMS = (access.ITEM, access.INDEX)
_BRIEF = STRIDED_VIEWS | {ops.LOAD, ops.STORE, ops.SIZE}


@lazy_dataclass
class _Pauses:
    """Counts the nodes so far at which another thread may run."""

    count: int = 0
    at_write: dict[Hashable, int] = field(default_factory=dict)
    split: set[Hashable] = field(default_factory=set)  # parts with one between a write and a read
    is_watching: bool = False

    def note_write(self, part: Hashable) -> None:
        if not self.is_watching:
            self.is_watching = True
            current().watchers.append(self._note_node)
        self.at_write[part] = self.count

    def _note_node(self, node: Node) -> None:
        if node.op is ops.HOST:
            self.count += not isinstance(kind_of(node), Read | Write)
        elif node.op not in _BRIEF and not node.regions:
            self.count += node.op is ops.ATEN or any(map(_is_large, node.operands))


def _is_large(value: Any) -> bool:
    sizes = value.type.shape if isinstance(value.type, ArrayType) else ()
    return math.prod(size or math.inf for size in sizes) > _MOST_ON_ONE_THREAD


class _Defaults(dict[tuple[int, Any], Any]):
    """By an instance's dict and a key: what its class has, for as long as it has nothing itself."""


def note_default(namespace: Any, name: str, value: Any) -> None:
    if is_number(value) or value is None:
        state(_Defaults)[id(namespace), name] = value


def _default_of(source: Source) -> Any:
    """UNBOUND unless the part is missing and has one."""
    key = id(source.parent and source.parent.value), source.key
    return state(_Defaults).get(key, UNBOUND) if source.value is UNBOUND else UNBOUND


def _type_of(source: Source) -> Any:
    value = _default_of(source) if source.value is UNBOUND else source.value
    return value.type if isinstance(value, Staged) else type_of(value)


def note_write(part: Hashable) -> None:
    state(_Pauses).note_write(part)


def role_here(how: Access, key: Any, source: Source) -> Role | None:
    trace, value = current(), source.value
    if trace.guards.history.is_snapshot or trace.place.is_in_library or source.stable:
        return None
    if how not in (*_ITEMS, access.NAME, access.CELL, access.FIELD, access.SLOT):
        return None
    if (value is UNBOUND and _default_of(source) is UNBOUND) or INPUT.is_known(source.label):
        return None
    role = role_of(key.__name__ if how is access.SLOT else key, how in _ITEMS, trace.place.location)
    kind = _type_of(source)
    if role is Role.COUNTER:
        return role if isinstance(kind, ScalarType) and kind != BOOL else None
    is_plain = isinstance(kind, ScalarType) or type(value) in (str, types.NoneType, Marker)
    return Role.FLAG if (role is Role.FLAG and is_plain) or (role and kind == BOOL) else None


def is_outdated(part: Hashable) -> bool:
    """Whether another thread may have run since the program wrote this number."""
    pauses = state(_Pauses)
    if pauses.at_write.get(part, pauses.count) != pauses.count:
        pauses.split.add(part)
    return part in pauses.split and isinstance(state(Overlay)[part].type, ScalarType)


def read(source: Source, role: Role, part: Hashable, written: Any = UNREAD) -> Any:
    """`written` is what the program last put there, if it surely has."""
    kind = _type_of(source) if written is UNREAD else state(Overlay)[part].type
    if written is UNREAD and (role is Role.FLAG or source.value is UNBOUND):
        current().guards.require_class(source, type(source.value))
    if role is Role.FLAG:
        return _call(source, kind if isinstance(kind, ScalarType) else OBJECT, Read())
    if written is not UNREAD:
        return _call(source, kind, Reread(), written)
    # A loop without pauses keeps a counter to itself, and writes it back at the end.
    loops = [scope for scope in current().scopes if scope.loop is not None]
    is_first = bool(loops) and part not in state(_Pauses).split
    with scopes.at_top_level(loops[0].start - 1 if is_first else math.inf):  # type: ignore[arg-type]
        is_missing = source.value is UNBOUND
        like = _default_of(source) if is_missing else admission.as_input(source, kind)
        return _call(source, kind, Reread(), like)


def _call(source: Source, kind: Any, meaning: Read, *like: Any) -> Staged:
    assert source.parent is not None
    function, *args = _getter(source.parent.value, source.access, source.key)
    if source.value is UNBOUND and _default_of(source) is not UNBOUND:
        function, args = dict.get, [*args, _default_of(source)]
    forecast, name = Forecast(kind), f"reading {source.label}"
    live: Staged = host_calls.call(function, tuple(args), {}, forecast, name, kind=meaning)
    if kind in (INT, BOOL):
        state(Provenance).labels[live.value] = source.label
    if isinstance(meaning, Reread):
        meaning.like.extend(map(operand, like))
    return live


def _getter(owner: Any, how: Access | None, key: Any) -> tuple[Any, ...]:
    if how is access.CELL:
        return getattr, owner, "cell_contents"
    if how in (access.FIELD, access.SLOT):
        return (getattr, owner, key) if how is access.FIELD else (key.__get__, owner)
    return operator.getitem, owner, key


def setter(how: Access, owner: Any, key: Any, value: Any) -> tuple[Any, ...]:
    """A function and its arguments."""
    if value is UNBOUND:
        return how.put, owner, key, value
    if how is access.CELL:
        return setattr, owner, "cell_contents", value
    if how is access.SLOT:
        return key.__set__, owner, value
    return operator.setitem if how.get is access.entry_of else how.put, owner, key, value
