"""Finds the rule of a builtin or standard function, in the tables of the other modules."""

from __future__ import annotations

import functools
import types
from typing import Any

from vitrify import wrappers
from vitrify.loading import loaded
from vitrify.staging.core.seams import Rule
from vitrify.staging.data import mapped_calls
from vitrify.staging.stdlib import (
    builtin_rules,
    collection_rules,
    context_variables,
    copy_rules,
    function_rules,
    iterator_rules,
)


def find(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
    if type(function) is types.FunctionType and function in wrappers.INTRINSICS:
        return Rule(loaded("vitrify.staging.derivatives.rules").RULES[function.__name__], splits=0)
    found = _rules().get(id(function)) or _rules().get(_shared_name(function))
    if found is None:
        return None
    try:
        found.signature.bind(*args, **kwargs)
    except TypeError:
        return None
    return found


def _shared_name(function: Any) -> str:
    if isinstance(getattr(function, "__self__", None), type):
        return str(function.__qualname__)  # A class method is made anew on each lookup.
    name = getattr(getattr(function, "__code__", None), "co_qualname", "")
    return name if name.startswith("namedtuple.") else ""  # Each class has its own copies.


@functools.cache
def _rules() -> dict[int | str, Rule]:
    """By the function's id or, where each lookup makes it anew, by its qualified name."""
    modules = (
        *(builtin_rules, collection_rules, context_variables),
        *(copy_rules, function_rules, iterator_rules, mapped_calls),
    )
    entries = (entry for module in modules for entry in module.rules().items())
    return {key if type(key) is str else id(key): rule for key, rule in entries}
