"""f-strings: built now from constants, or by one host call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify.staging.containers import plain
from vitrify.staging.core import kinds
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import eagerly
from vitrify.staging.core.values import is_numeric
from vitrify.staging.outside import host_calls

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _formatted(*pieces: Any) -> str:
    return "".join(piece if type(piece) is str else _field(*piece) for piece in pieces)


def _field(value: Any, conversion: int, style: str | None) -> str:
    shown = eagerly(_CONVERSIONS[conversion], value) if conversion > 0 else value
    text: str = eagerly(format, shown, style or "")
    return text


def join(pieces: tuple[Any, ...]) -> Any:
    """Each piece is text, or a field: a value, its conversion and its format specification."""
    leaves = list(plain.leaves(pieces))
    if all(map(kinds.is_constant, leaves)):
        return _formatted(*pieces)
    if any(map(kinds.has_own_protocols, leaves)):
        made = host_calls.call(_formatted, pieces, {}, None, "format")
        made.known_class = str
        return made
    pure = all(is_numeric(leaf) or kinds.is_constant(leaf) for leaf in leaves)
    return host_calls.call(_formatted, pieces, {}, Forecast(pure=pure, result_class=str), "format")
