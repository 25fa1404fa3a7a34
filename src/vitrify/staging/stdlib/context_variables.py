"""A `ContextVar` that is set and then surely reset, with no host code in between to read it.

Libraries pass state down to their callees that way. It then never leaves staging. Any other use
makes the next attempt call the variable's real methods, on every run.
"""

from __future__ import annotations

import types
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from vitrify import ops
from vitrify.ir import Node
from vitrify.signature import access
from vitrify.signature.host_kinds import Message, kind_of
from vitrify.signature.markers import UNBOUND, UNREAD
from vitrify.staging.core import heap
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import Rule
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import now
from vitrify.staging.outside import reads

_VALUE = access.Access("{0}.get()", lambda variable, read: read(variable))


class _Token(NamedTuple):
    """What `set` gives. It has none of the real token's attributes."""

    of: ContextVar[Any]
    before: Any
    before_set_at: int


def _value_of(variable: ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return UNBOUND


class _Staged:
    def __init__(self, variable: ContextVar[Any]) -> None:
        self.variable, self.set_at = variable, now()
        self.cell: types.CellType = heap.scoped_cell(UNREAD)
        current().watchers.append(self.watch)
        current().reviews[variable] = lambda body: self.watch(None)

    def watch(self, node: Node | None) -> None:
        """Called with each new node, and with None at the end."""
        if self.cell.cell_contents is UNREAD:
            return
        if node is None or _may_look(node):
            self.give_up()
        is_guarded = any(scope.on_raising_node for scope in current().scopes_since(self.set_at))
        if node.op.raises(node) and not is_guarded:
            self.give_up()

    def give_up(self) -> NoReturn:
        STORAGE.restart(self.variable, Rung.HOST)


class _Variables(dict[ContextVar[Any], _Staged]):
    pass


def _may_look(node: Node) -> bool:
    is_effect = node.op is ops.HOST and not node.attributes["pure"]
    return is_effect and kind_of(node) != Message(is_advice=True)


def _staged(variable: Any) -> _Staged:
    if type(variable) is not ContextVar or STORAGE.is_on_host(variable):
        raise Unsupported
    if variable not in state(_Variables):
        state(_Variables)[variable] = _Staged(variable)
    return state(_Variables)[variable]


def _set(variable: Any, value: Any, /) -> _Token:
    staged = _staged(variable)
    token = _Token(variable, staged.cell.cell_contents, staged.set_at)
    heap.write_cell(staged.cell, (value,))
    staged.set_at = now()
    return token


def _reset(variable: Any, token: Any, /) -> None:
    staged = _staged(variable)
    if (
        type(token) is not _Token
        or token.of is not variable
        or type(token.before_set_at) is not int
    ):
        staged.give_up()
    heap.write_cell(staged.cell, token.before)
    staged.set_at = token.before_set_at


def _get(variable: Any, /, *default: Any) -> Any:
    staged = _staged(variable)
    held = staged.cell.cell_contents
    if type(held) is tuple:
        return held[0]
    if held is not UNREAD or default or current().effects.has_disturbed:
        staged.give_up()
    value = reads.read(variable, _VALUE, _value_of)
    return throw(LookupError(variable)) if value is UNBOUND else value


def rules() -> dict[Any, Rule]:
    return {ContextVar.set: Rule(_set), ContextVar.reset: Rule(_reset), ContextVar.get: Rule(_get)}
