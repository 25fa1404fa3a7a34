"""f-strings: built now from constants, or by one host call."""

from __future__ import annotations

import enum
import inspect
from types import FunctionType
from typing import Any

from vitrify.signature.builders import f_string
from vitrify.staging.core import kinds
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import is_numeric, options_in
from vitrify.staging.outside import host_calls

_CONVERSIONS = {ord("s"): "__str__", ord("r"): "__repr__"}


def join(pieces: tuple[Any, ...]) -> Any:
    """Each piece is text, or a field: a value, its conversion and its format specification."""
    pieces = tuple(_with_own_text(*x) if type(x) is tuple else x for x in pieces)
    leaves = options_in(kinds.leaves(pieces))
    shows_itself = kinds.shows_itself(pieces)
    if all(map(kinds.is_constant, kinds.leaves(pieces))) and not shows_itself:
        return eagerly(f_string, *pieces)
    if shows_itself or any(map(kinds.has_own_protocols, leaves)):
        made = host_calls.call(f_string, pieces, {}, None, "format")
        made.known_class = str
        return made
    pure = all(is_numeric(leaf) or kinds.is_constant(leaf) for leaf in leaves)
    made = host_calls.call(f_string, pieces, {}, Forecast(pure=pure, result_class=str), "format")
    host_calls.disturb_if_foreign(f_string, pieces, {})
    return made


def own_text(value: Any, method: str) -> Any:
    """What the user's `__str__` or `__repr__` gives for a member or a named tuple, or else None."""
    function = inspect.getattr_static(type(value), method)
    is_constant = isinstance(value, enum.Enum | tuple) and kinds.shows_itself(value)
    is_own = type(function) is FunctionType and kinds.is_rewritable(function)
    if not (is_constant and is_own) or kinds.is_generated(function):
        return None
    return apply(function, value)


def _with_own_text(value: Any, conversion: Any, specification: Any) -> tuple[Any, ...]:
    formatter: Any = type(value).__format__
    is_str = formatter is enum.Enum.__format__ or (
        formatter is object.__format__ and not specification
    )
    method = _CONVERSIONS.get(conversion) or ("__str__" if is_str and conversion == -1 else None)
    text = method and own_text(value, method)
    return (value, conversion, specification) if text is None else (text, -1, specification)
