"""Decides whether a function that calls itself is staged once, or again for each call."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import growth
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.trace import Scope, current
from vitrify.staging.core.values import Encoded, is_number, is_numeric, is_tensor, options_in
from vitrify.staging.regions import recursion
from vitrify.staging.regions.recursion import RECURSIVE

_FEW_CALLS = 32
_UNSUITED = inspect.CO_GENERATOR | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def consider(
    code: types.CodeType,
    outer: tuple[Any, ...],
    inner: tuple[Any, ...],
    scopes_between: list[Scope],
    calls: int,
    is_endless: bool = False,
) -> None:
    """Given the arguments of a call and of one inside it. Restarts if they are to share a region.

    An export has no recursion, so for one this is the last resort.
    """
    is_open = any(scope.is_conditional for scope in scopes_between)
    is_wanted = is_endless or ((is_open or calls > _FEW_CALLS) and not growth.is_for_export())
    is_possible = not (code.co_flags & _UNSUITED or kinds.has_tensor_inputs())
    kept = set(map(id, outer))
    if is_wanted and is_possible and all(id(each) in kept or _is_data(each) for each in inner):
        RECURSIVE.climb_now(code, Rung.STAGED)


def _is_data(value: Any) -> bool:
    """Recursion over a structure of Python's goes as deep as that structure, and is unrolled."""

    def is_plain(option: Any) -> bool:
        if is_tuple(option) or (type(option) is list and heap.allocation_of(option)):
            return all(map(_is_data, option))
        is_staged = is_numeric(option) or isinstance(option, StagedContainer | Encoded)
        return option is None or is_number(option) or (is_staged and not is_tensor(option))

    return all(map(is_plain, options_in([value])))


def call(
    function: types.FunctionType,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    defaults: tuple[tuple[Any, ...] | None, dict[str, Any] | None],
    run: Callable[[tuple[Any, ...], dict[str, Any]], Any],
) -> Any:
    """`run` stages the function's body. It also reports arguments that do not fit."""
    code = function.__code__
    names, count = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], code.co_argcount
    given = dict(zip(reversed(names[:count]), reversed(defaults[0] or ()), strict=False))
    given |= (defaults[1] or {}) | kwargs | dict(zip(names, args[:count], strict=False))
    takes_keywords = set(names[max(len(args), code.co_posonlyargcount) :]) >= kwargs.keys()
    if len(args) > count or not takes_keywords or len(given) != len(names):
        return run(args, kwargs)

    def body(*values: Any) -> Any:
        return run(values[:count], dict(zip(names[count:], values[count:], strict=True)))

    place = current().place
    result = recursion.call(function, code, [given[name] for name in names], body)
    current().place = place
    return result
