"""Types for results of host calls that nothing forecasts, learned from the runs so far.

    x = frame.to_numpy()    ->    x = as f64[?] if it is one, and else opaque

A run notes the type of each opaque result that a deeper loop goes on to use. A new type makes a
guard fail, so the next call compiles a path for it. The opaque path stays, for any other result.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from typing import Any

from vitrify import ir, ops
from vitrify.analysis.kinds import LOOPS
from vitrify.analysis.uses import Uses, regions_in
from vitrify.ir import BOOL, ArrayType, Node, Region, ScalarType, Type, Value, make_node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.access import FIELD
from vitrify.signature.guards import constant
from vitrify.signature.host_kinds import Opaque
from vitrify.signature.invocation import Invocation
from vitrify.signature.templates import Hole, call_of
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged, is_opaque
from vitrify.staging.outside import host_calls
from vitrify.staging.regions import branches

_NAME = "type check"
_MOST_TYPES = 2  # for one call, since each doubles what follows it
# One subject for all results. HOST: with types they led to a refusal, so they stay opaque.
_RESULTS = Ladder("seen results")


class _News:
    """Whether a run of one program has seen a type that it has no path for."""

    def __init__(self) -> None:
        self.has_come = False


@lazy_dataclass
class _Watches:
    news: _News = field(default_factory=_News)
    has_typed: bool = False
    # For each, the types that this program has paths for, and those that any run has seen.
    results: dict[Value, tuple[list[Type], list[Type]]] = field(default_factory=dict)


def typed_as_seen(result: Any, call: Hashable) -> Any:
    """`call` tells this result from the others of the current operation."""
    trace = current()
    history, place = trace.guards.history, trace.place
    if not is_opaque(result) or result.known_class is not None or history.is_snapshot:
        return result
    if _RESULTS.is_on_host(None):
        return result
    position = place.site[1] if isinstance(place.site, tuple) else None
    seen = history.results.setdefault((place.location, position, call), [])
    watches, scope, kinds = state(_Watches), trace.scope, list(seen)
    if len(kinds) < _MOST_TYPES:
        watches.results[result.value] = kinds, seen
        trace.reviews[_Watches] = _watch_those_that_may_pay
    watches.has_typed |= bool(kinds)
    typed = _as_one_of(result, kinds)
    if scope.disturbed_after is result.value.producer:
        # What is read again then follows the statement, where Python can take over.
        scope.disturbed_after = scope.region.nodes[-1]
    return typed


def retry_without_types() -> None:
    """After a refusal, since an opaque value can go where one of several kinds cannot."""
    if state(_Watches).has_typed:
        _RESULTS.climb_now(None, Rung.HOST)


def _as_one_of(result: Staged, kinds: list[Type]) -> Any:
    if not kinds:
        return result
    fits = host_calls.call(kinds[0].accepts, (result,), {}, Forecast(BOOL), _NAME)
    return branches.branch(
        fits,
        lambda: host_calls.call(_itself, (result,), {}, Forecast(kinds[0]), _NAME),
        lambda: _as_one_of(result, kinds[1:]),
    )


def _itself(value: Any) -> Any:
    return value


def _watch_those_that_may_pay(body: Region) -> None:
    watches, uses, depths = state(_Watches), Uses(body), _loop_depths(body)

    def reaches_deeper_loop(result: Value, depth: int) -> bool:
        derived = uses.follow([result], lambda node: node.op is ops.HOST)
        return any(depths[user] > depth for each in derived for user in uses.users(each))

    def watches_after(node: Node) -> list[Node]:
        results = (result for result in node.results if result in watches.results)
        return [_watch(each, node) for each in results if reaches_deeper_loop(each, depths[node])]

    added = {node: nodes for node in depths if (nodes := watches_after(node))}
    for region in list(regions_in(body)):
        region.nodes[:] = [each for node in region.nodes for each in (node, *added.get(node, ()))]
    if added:
        source = constant(watches.news, "the types that host calls return")
        current().guards.require_is(source.part(FIELD, "has_come"), False)


def _watch(result: Value, call: Node) -> Node:
    watches = state(_Watches)
    news, (compiled, seen) = watches.news, watches.results[result]

    def note(value: Any) -> None:
        kind = ir.with_open_sizes(ir.type_of(value))
        if isinstance(kind, ArrayType | ScalarType) and kind not in compiled:
            if kind not in seen and len(seen) < _MOST_TYPES:
                seen.append(kind)
            news.has_come = True

    function = Invocation(_NAME, call_of(note, Hole(0)), 1, None, call.location, False, Opaque())
    return make_node(ops.HOST, [result], call.origin, function=function, types=(), pure=True)


def _loop_depths(region: Region, depth: int = 0) -> dict[Node, int]:
    depths = dict.fromkeys(region.nodes, depth)
    for node in region.nodes:
        for inner in node.regions:
            depths |= _loop_depths(inner, depth + (node.op in LOOPS))
    return depths
