"""Applies the rule of a library call to its host node."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import OBJECT, Value
from vitrify.library_calls import Mismatch
from vitrify.ops.rules import numeric
from vitrify.signature import templates
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.transforms.gradients.activity import no_rule
from vitrify.transforms.gradients.emitter import cotangent_type, rank
from vitrify.transforms.gradients.rules.elementwise import Term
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
    if (
        not any(map(step.wants, node.operands))
        and not written_by_library(node)
        and isinstance(kind, Library)
    ):
        return None  # It gives memory that is active only for what is written there later.
    if not isinstance(kind, Library) or (function := find(kind.row)) is None:
        raise no_rule(node)
    try:
        return _apply(step, kind, function)
    except (Unsuited, Mismatch) as error:
        raise no_rule(node, " with these arguments") from error.__cause__


def _apply(step: Step, call: Library, function: Any) -> None:
    node, build, cotangents = step.node, step.build, step.cotangents
    args = [_argument(each, node.operands) for each in call.args]
    kwargs = {name: _argument(each, node.operands) for name, each in call.kwargs.items()}
    is_ufunc = isinstance(call.row.function, np.ufunc)
    if any(step.wants(x) and x.type == OBJECT for x in node.operands) or (is_ufunc and kwargs):
        raise Unsuited
    bound = (
        _binder(function)(*args)
        if is_ufunc
        else call.row.apply(_binder(function), args, kwargs, _WITHOUT_EFFECT)
    )
    places = [
        x
        for name, part in bound.arguments.items()
        for x in _places(part, (name,))
        if step.wants(x[1])
    ]
    given = [*map(cotangents.take, node.results), *map(cotangents.drain, written_by_library(node))]
    if all(each is None for each in given):
        return
    whole = (
        (lambda parts: tuple(parts)) if len(given) > 1 else (lambda parts: next(iter(parts), None))
    )
    named = bound.kwargs | {"y": whole(node.results)} | ({} if is_ufunc else {"g": whole(given)})
    terms = step.call(
        _pull_back, function, bound.args, tuple(named.items()), [p for p, _ in places]
    )
    for (_, value), term in zip(places, terms, strict=True):
        term = (
            build.item(term)
            if not rank(term) and not isinstance(term.type, type(cotangent_type(term.type)))
            else term
        )
        if is_ufunc and given[0]:
            slope = build.value(ops.CAST, term, dtype=numeric(given[0]).dtype)
            term = Term(build, lambda: given[0]).times(Term(build, lambda: slope)).value  # noqa: B023
        term = build.value(ops.CAST, term, dtype=numeric(value).dtype)
        cotangents.add_summed(
            value,
            term,
            node.result if is_ufunc else term if rank(term) > 2 or call.row.is_method else value,
        )
