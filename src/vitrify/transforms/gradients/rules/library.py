"""Applies the rule of a library call to its host node."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.ir import OBJECT, Value
from vitrify.library_calls import Does, Mismatch
from vitrify.signature import templates
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.transforms.emitter import rank
from vitrify.transforms.gradients.activity import no_rule
from vitrify.transforms.gradients.rules.elementwise import times
from vitrify.transforms.gradients.rules.library_table import find
from vitrify.transforms.gradients.rules.step import Step, rule
from vitrify.transforms.gradients.staged_rules import Unsuited
from vitrify.transforms.gradients.survey import written_by_library

_WITHOUT_EFFECT = ("check_finite", "kind", "stable", "workers", "lapack_driver", "driver", "size")


def _argument(template: templates.Template, operands: list[Value]) -> Any:
    match template:
        case templates.Hole(index):
            return None if operands[index].type == OBJECT else operands[index]
        case templates.Fixed(value):
            return (
                value
                if isinstance(value, int | float | complex | str | tuple | np.generic)
                else None
            )
        case templates.Sequence(_, items):
            return tuple(_argument(item, operands) for item in items)
    raise Unsuited


@functools.cache
def _binder(function: Any) -> Any:
    return functools.wraps(function)(lambda *a, **k: inspect.signature(function).bind(*a, **k))


def _places(part: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Value]]:
    if isinstance(part, Value):
        yield path, part
    for key, item in enumerate(part) if type(part) is tuple else ():
        yield from _places(item, (*path, key))


def _pull_back(function: Any, args: Any, kwargs: Any, paths: Any) -> Any:
    found, wanted = function(*args, **dict(kwargs)), []
    for path in paths:
        part = found
        for key in path:
            part = part[key]
        wanted.append(part)
    return tuple(wanted)


@rule(ops.HOST)
def _host(step: Step) -> None:
    node, kind = step.node, kind_of(step.node)
    if not isinstance(kind, Library) or (function := find(kind.row)) is None:
        raise no_rule(node)
    try:
        return _apply(step, kind, function)
    except (Unsuited, Mismatch) as error:
        raise no_rule(node, " with these arguments") from error.__cause__


def _whole(parts: Sequence[Any]) -> Any:
    return tuple(parts) if len(parts) > 1 else next(iter(parts), None)


def _apply(step: Step, call: Library, function: Any) -> None:
    node, build, cotangents = step.node, step.build, step.cotangents
    args = [_argument(each, node.operands) for each in call.args]
    kwargs = {name: _argument(each, node.operands) for name, each in call.kwargs.items()}
    is_ufunc, bind = isinstance(call.row.function, np.ufunc), _binder(function)
    if is_ufunc and (kwargs or len(args) != call.row.function.nin):
        raise Unsuited
    bound = bind(*args, None) if is_ufunc else call.row.apply(bind, args, kwargs, _WITHOUT_EFFECT)
    every = (x for name, part in bound.arguments.items() for x in _places(part, (name,)))
    places = {path: value for path, value in every if step.wants(value)}
    if set(filter(step.wants, node.operands)) - set(places.values()):
        raise Unsuited
    given = [*map(cotangents.take, node.results), *map(cotangents.drain, written_by_library(node))]
    if not any(given):
        return
    known = {"y": _whole(node.results)} | ({} if is_ufunc else {"g": _whole(given)})
    named, leading = tuple((bound.kwargs | known).items()), args if is_ufunc else bound.args
    terms = step.call(_pull_back, function, leading, named, list(places))
    for value, found in zip(places.values(), terms, strict=True):
        term = found if rank(found) or not is_array(found) else build.item(found)
        if is_ufunc:
            term = times(build, _whole(given), build.cast(term, node.result))
        is_broadcast = is_ufunc or rank(term) > 2 or Does.DRAW in call.row.does
        wider = node.result if is_ufunc else term if is_broadcast else value
        cotangents.add_summed(value, build.cast(term, value), wider)
