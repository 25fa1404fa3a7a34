"""Keeps what a variable names alive until it is rebound or its function ends, where that may show.

    folder = tempfile.TemporaryDirectory()      Both would be freed after their last use, and with
    address = array.ctypes.data                 them the folder, and the memory at the address.

What is made in a branch or a loop's body lives no longer than that.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from vitrify.analysis.aliasing import viewed_array
from vitrify.analysis.kinds import is_array
from vitrify.analysis.uses import regions_in
from vitrify.ir import Region, Value
from vitrify.signature.host_kinds import Hold, may_do_anything
from vitrify.signature.objects import contents_of
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import Staged
from vitrify.staging.outside import host_calls

ADDRESSES = ("ctypes", "__array_interface__")


class _Addressed(set[Value]):
    """Arrays whose address the function has taken."""


def note_address(array: Any) -> None:
    if isinstance(array, Staged) and is_array(array.value):
        state(_Addressed).add(viewed_array(array.value))


def _is_unknown_object(thing: Staged) -> bool:
    maker = thing.value.producer
    is_object = thing.is_opaque and thing.known_class is not str
    return is_object and maker is not None and may_do_anything(maker)


class Bindings:
    """Those of one frame."""

    def __init__(self) -> None:
        self.named: dict[str, list[tuple[Any, Scope | None]]] = {}  # each with its branch or loop

    def bind(self, name: str, value: Any) -> None:
        """What was bound outside this branch stays, since another path does not come here."""
        around = [None, *(scope for scope in current().scopes if scope.is_conditional)]
        earlier = self.named.get(name, [])
        for old, _ in earlier:
            _hold(old)
        kept = [each for each in earlier if any(each[1] is scope for scope in around[:-1])]
        self.named[name] = [*kept, (value, around[-1])]

    def end(self) -> None:
        for values in self.named.values():
            for value, _ in values:
                _hold(value)


def _parts(value: Any) -> Iterator[Any]:
    """Also the attributes of an object that the function has made."""
    for leaf in kinds.leaves(value):
        if heap.allocation_of(leaf) and kinds.is_instance(leaf):
            yield from kinds.leaves(list(contents_of(leaf).values))
        yield leaf


def _hold(value: Any) -> None:
    addressed, given_away = state(_Addressed), state(host_calls.GivenAway)
    for leaf in _parts(value) if addressed or current().effects.has_disturbed else ():
        if isinstance(leaf, Staged) and leaf.value.producer is not None:
            memory = viewed_array(leaf.value)
            if _is_unknown_object(leaf) or memory in addressed or memory in given_away:
                _use_last(leaf)


def _use_last(thing: Staged) -> None:
    """Here, or else at the end of the finished region that made it."""
    trace, maker = current(), thing.value.producer
    nodes = trace.scope.region.nodes
    if any(maker in scope.region.nodes for scope in trace.scopes):
        home: Region | None = trace.scope.region
    else:
        home = next((x for x in regions_in(Region(nodes=nodes)) if maker in x.nodes), None)
    if home is not None:
        host_calls.call(id, (thing,), {}, Forecast(None), "holding", kind=Hold())
        use, ends_in_raise = nodes.pop(), home.results is None and home.nodes is not nodes
        home.nodes.insert(len(home.nodes) - ends_in_raise, use)
