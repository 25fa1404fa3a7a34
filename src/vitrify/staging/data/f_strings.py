"""f-strings: built now from constants, or by one host call."""

from __future__ import annotations

from typing import Any

from vitrify.signature.builders import f_string
from vitrify.staging.core import kinds
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.values import is_numeric, options_in
from vitrify.staging.outside import host_calls


def join(pieces: tuple[Any, ...]) -> Any:
    """Each piece is text, or a field: a value, its conversion and its format specification."""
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
