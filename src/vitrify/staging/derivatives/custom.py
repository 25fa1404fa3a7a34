"""Stages `stop_gradient`, and a function with the user's own rule."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import is_array
from vitrify.errors import StagingError
from vitrify.ir import OBJECT, Graph, Node, Region, Value, numeric_type, with_open_sizes
from vitrify.ops.derivatives import CUSTOM, STOP
from vitrify.signature.host_kinds import Expect, Opaque, Read, kind_of
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import emit, stage
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.signals import Refusal
from vitrify.staging.core.trace import Scope, current, refuse, state
from vitrify.staging.core.values import Choice, Staged, is_opaque, options_in
from vitrify.staging.derivatives import leaves, lessons
from vitrify.staging.derivatives.marks import Spans
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude import derivatives, trees
from vitrify.staging.regions import branches, scopes

# By site. HOST: its function gives something opaque, so Python runs all of it.
_CUSTOM = Ladder("custom gradient")
_NAME = "a function with a custom gradient"
_GIVE_A_TYPE = "Pass its result through float(), or copy it into an array from np.empty."


def stop(tree: Any) -> Any:
    def stopped(value: Any) -> Any:
        if type(value) is Choice:
            return branches.for_each_combination([value], stopped)
        is_marked = isinstance(value, Staged) and (leaves.is_inexact(value) or value.is_opaque)
        return emit(STOP, value) if is_marked else value

    if not state(Spans):
        return tree
    return apply(trees.rebuilt, tree, tuple(map(stopped, map(narrow, apply(trees.leaves, tree)))))


def call(function: Any, backward: Any, /, *args: Any) -> Any:
    if not state(Spans):
        return apply(function, *args)
    site, stopped = current().place.site, stop(args)
    if _CUSTOM.is_on_host(site):
        result = _call_in_python(function, stopped)
    elif any(map(is_opaque, options_in(apply(trees.leaves, result := apply(function, *stopped))))):
        _CUSTOM.restart(site, Rung.HOST)
    return apply(derivatives.custom, Rule(_attach), Rule(_one_each), backward, result, args)


def _call_in_python(function: Any, args: tuple[Any, ...]) -> Any:
    trace = current()
    history, where = trace.guards.history, trace.place.location
    given = (each.type for each in apply(trees.leaves, args) if isinstance(each, Staged))
    key = trace.place.site, *map(with_open_sizes, given)
    if key not in history.lessons:
        unknown = StagingError(f"Only a run shows what {_NAME} gives here.", _GIVE_A_TYPE, where)
        if history.is_snapshot or state(Recovery).run_apart:
            raise Refusal(unknown) if history.is_snapshot else OverBudget(unknown)
        history.is_learning = True
        trace.reviews[_CUSTOM] = functools.partial(_require_no_effects, unknown)
        learn = _Plain(functools.partial(lessons.learn, history.lessons, key))
        host_calls.call(learn, (function, *args), {}, Forecast(None, pure=False), _NAME)
        host_calls.refuse_at_run_time(unknown.reason, unknown.way_out)
    forecast = Forecast(history.lessons[key], pure=False)
    result = host_calls.call(_Plain(lessons.call_logged), (function, *args), {}, forecast, _NAME)
    host_calls.disturb()
    found = apply(trees.leaves, result)
    own = (emit(ops.COPY, x, order="K") if is_array(stage(x).value) else x for x in found)
    return apply(trees.rebuilt, result, tuple(own))


class _Plain:
    """A callable of ours that a template takes as it is."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def _require_no_effects(unknown: StagingError, body: Region) -> None:
    """The program is to run again from its start."""
    memory = Memory(Graph("", body))
    is_written = any(map(memory.is_stored_to, filter(is_array, body.parameters)))
    if is_written or any(map(_has_effects, body.nodes)):
        raise Refusal(unknown)


def _has_effects(node: Node) -> bool:
    if node.op is ops.HOST and not node.attributes["pure"]:
        is_logged = kind_of(node) == Opaque() and str(node.attributes["function"]) == _NAME
        return not (is_logged or isinstance(kind_of(node), Read | Expect))
    inner = () if node.op is CUSTOM else (each for r in node.regions for each in r.nodes)
    return any(map(_has_effects, inner))


def _one_each(found: Any, count: int) -> Any:
    if not is_opaque(found):
        return apply(derivatives.one_each, found, count)
    forecast = Forecast((OBJECT,) * count)
    return host_calls.call(derivatives.one_each, (found, count), {}, forecast, "unpack")


def _floats_among(values: Sequence[Any], role: str) -> dict[int, Staged]:
    chosen = (x for x in enumerate(values) if any(map(leaves.is_inexact, options_in([x[1]]))))
    return {at: leaves.one_value(value, role) for at, value in chosen}


def _attach(results: Sequence[Any], arguments: Sequence[Any], pull: Any) -> tuple[Any, ...]:
    """Stages the backward rule as the region of a `custom` mark."""
    given, taken = _floats_among(results, "result"), _floats_among(arguments, "argument")
    trace, place = current(), current().place

    def in_place(values: Sequence[Value], others: Sequence[Any]) -> tuple[Any, ...]:
        made = dict(zip(given, map(trace.library.wrap, values), strict=True))
        return tuple(made.get(at, other) for at, other in enumerate(others))

    region, types = scopes.open_scope(Scope()).region, list(map(leaves.type_of, given.values()))
    cotangents = [Value(numeric_type(kind.dtype, kind.shape)) for kind in types]
    region.parameters += [*cotangents, *(again := list(map(Value, types)))]
    found = apply(pull, in_place(cotangents, [None] * len(results)), in_place(again, results))
    region.results = [_fitted(found[at], argument).value for at, argument in taken.items()]
    if scopes.close_scope().writes:
        reason = "The rule of a custom gradient changes a variable from outside it."
        refuse(reason, "Only return its values.")
    trace.place = place
    operands = [each.value for each in (*given.values(), *taken.values())]
    node = trace.append(trace.make(CUSTOM, operands, region, count=len(given)))
    return in_place(node.results, results)


def _fitted(cotangent: Any, argument: Staged) -> Staged:
    kind, shape = leaves.type_of(argument), apply(np.shape, argument)
    if cotangent is None:
        return leaves.as_cotangent(apply(np.zeros, shape, kind.dtype))
    if not any(map(is_opaque, options_in([cotangent]))):
        return stage(apply(derivatives.fitted, cotangent, shape, kind.dtype))
    forecast = Forecast(numeric_type(kind.dtype, kind.shape))
    given = cotangent, shape, kind.dtype
    return stage(host_calls.call(_Plain(_own_cotangent), given, {}, forecast, "cotangent"))


def _own_cotangent(cotangent: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    found = np.zeros(shape) if cotangent is None else cotangent
    return derivatives.fitted(found, shape, dtype).copy()
