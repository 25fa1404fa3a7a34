"""Types for results of host calls that nothing forecasts, learned from the runs so far.

    x = frame.to_numpy()    ->    x = as f64[?] if it is one, and else opaque

A run notes the type of each opaque result that a deeper loop goes on to use. A new type makes a
guard fail, so the next call compiles a path for it. The opaque path stays, for any other result.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from vitrify import ir, ops
from vitrify.analysis.kinds import LOOPS
from vitrify.analysis.uses import Uses, regions_in
from vitrify.ir import BOOL, ArrayType, Node, Region, ScalarType, Type, Value
from vitrify.signature.access import FIELD
from vitrify.signature.guards import constant
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged, is_opaque
from vitrify.staging.outside import host_calls
from vitrify.staging.regions import branches

_MOST_TYPES = 2  # for one call, since each doubles what follows it
# One subject for all results. HOST: with types they led to a refusal, so they stay opaque.
_RESULTS = Ladder("seen results")


class _News:
    """Whether a run of one program has seen a type that it has no path for."""

    def __init__(self) -> None:
        self.has_come = False


@dataclass
class _Watches:
    news: _News = field(default_factory=_News)
    has_typed: bool = False
    nodes: dict[Node, Value] = field(default_factory=dict)  # with the result that each looks at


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
    state(_Watches).has_typed |= bool(seen)
    return _as_one_of(result, seen, 0)


def retry_without_types() -> None:
    """After a refusal, since an opaque value can go where one of several kinds cannot."""
    if state(_Watches).has_typed:
        _RESULTS.climb_now(None, Rung.HOST)


def _as_one_of(result: Staged, seen: list[Type], index: int) -> Any:
    if index == len(seen):
        if index < _MOST_TYPES:
            _watch(result, seen)
        return result
    kind = seen[index]
    fits = host_calls.call(kind.accepts, (result,), {}, Forecast(BOOL), "type check")
    return branches.branch(
        fits,
        lambda: host_calls.call(_itself, (result,), {}, Forecast(kind), "type check"),
        lambda: _as_one_of(result, seen, index + 1),
    )


def _itself(value: Any) -> Any:
    return value


def _watch(result: Staged, seen: list[Type]) -> None:
    trace, watches = current(), state(_Watches)
    news, known = watches.news, list(seen)

    def note(value: Any) -> None:
        kind = ir.with_open_sizes(ir.type_of(value))
        if isinstance(kind, ArrayType | ScalarType) and kind not in known:
            if kind not in seen and len(seen) < _MOST_TYPES:
                seen.append(kind)
            news.has_come = True

    host_calls.call(note, (result,), {}, Forecast(None), "type check")
    watches.nodes[trace.scope.region.nodes[-1]] = result.value
    trace.reviews[_Watches] = _keep_those_that_may_pay


def _keep_those_that_may_pay(body: Region) -> None:
    watches, uses, depths = state(_Watches), Uses(body), _loop_depths(body)

    def reaches_deeper_loop(watch: Node, result: Value) -> bool:
        derived = uses.follow([result], lambda node: node.op is ops.HOST)
        return any(depths[user] > depths[watch] for each in derived for user in uses.users(each))

    present = {node: result for node, result in watches.nodes.items() if node in depths}
    idle = {node for node, result in present.items() if not reaches_deeper_loop(node, result)}
    for region in list(regions_in(body)):
        region.nodes[:] = [node for node in region.nodes if node not in idle]
    if len(idle) < len(present):
        source = constant(watches.news, "the types that host calls return")
        current().guards.require_is(source.part(FIELD, "has_come"), False)


def _loop_depths(region: Region, depth: int = 0) -> dict[Node, int]:
    depths = dict.fromkeys(region.nodes, depth)
    for node in region.nodes:
        for inner in node.regions:
            depths |= _loop_depths(inner, depth + (node.op in LOOPS))
    return depths
