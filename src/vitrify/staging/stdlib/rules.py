"""Builtins and standard functions that staging must understand, not just call.

A rule has its builtin's signature. Raising `Unsupported`, it leaves the call to the usual ways.
Each of the `*_rules` modules gives a table of them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vitrify.staging.python import calls


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    splits: int = 1  # how many leading arguments must not be a `Choice`

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


def find(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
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


def in_python(function: Callable[..., Any]) -> Rule:
    """The rule that stages a function of the prelude."""

    @functools.wraps(function)
    def staged(*args: Any, **kwargs: Any) -> Any:
        return calls.call(function, args, kwargs)

    return Rule(staged, splits=0)


@functools.cache
def _rules() -> dict[int | str, Rule]:
    """By the function's id or, where each lookup makes it anew, by its qualified name."""
    from vitrify.staging.stdlib import (
        builtin_rules,
        collection_rules,
        context_variables,
        copy_rules,
        function_rules,
        iterator_rules,
    )

    modules = (
        *(builtin_rules, collection_rules, context_variables),
        *(copy_rules, function_rules, iterator_rules),
    )
    entries = (entry for module in modules for entry in module.rules().items())
    return {key if type(key) is str else id(key): rule for key, rule in entries}
