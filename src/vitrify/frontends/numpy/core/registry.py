"""The table from a callable to the rule that stages it natively.

A rule takes the callable's own arguments, as plain data. It handles every one of them or raises
`Unsupported`, so a parameter that a rule leaves out makes the call a host call.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vitrify.library_calls import module_of, signature_of
from vitrify.loading import Registry
from vitrify.staging.core.library import Unsupported

Rule: TypeAlias = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

RULES: Registry[Any, Rule] = Registry(
    "vitrify.frontends.numpy",
    later="arrays.creation arrays.shapes numerics.reductions numerics.products arrays.ranges "
    "numerics.elementwise numerics.searching numerics.statistics arithmetic.math_module "
    "arrays.joining arrays.selection numerics.signals numerics.einsum",
    may_be_later=lambda function: module_of(function).partition(".")[0] in ("numpy", "math"),
)
ATTRIBUTES: dict[str, Rule] = {}

# Functions that make an array from a few numbers. They are staged even when those are constants.
CREATORS: set[Any] = set()


def rule(*functions: Any, creates: bool = False) -> Callable[[_R], _R]:
    def register(implementation: _R) -> _R:
        RULES.update(dict.fromkeys(functions, implementation))
        if creates:
            CREATORS.update(functions)
        return implementation

    return register


def attribute(name: str) -> Callable[[_R], _R]:
    def register(implementation: _R) -> _R:
        ATTRIBUTES[name] = implementation
        return implementation

    return register


def methods(name: str) -> list[Any]:
    """The unbound methods of this name, of arrays and of NumPy's scalars."""
    return [getattr(owner, name) for owner in (np.ndarray, np.generic) if hasattr(owner, name)]


def spellings(name: str) -> list[Any]:
    """A function and the methods that take the same arguments."""
    return [getattr(np, name), *methods(name)]


def need(condition: object) -> None:
    """State what the native form relies on."""
    if not condition:
        raise Unsupported


def bind(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The given arguments by name, as far as the function's signature is known."""
    signature = signature_of(function)
    try:
        return dict(signature.bind(*args, **kwargs).arguments if signature else kwargs)
    except TypeError:
        raise Unsupported from None


def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return RULES[function](*args, **kwargs)


class _Namespace:
    """NumPy's names, bound to their rules, so that composite rules read as ordinary NumPy."""

    def __getattr__(self, name: str) -> Rule:
        if name.startswith("__"):
            raise AttributeError(name)
        return partial(apply, getattr(np, name))


xp = _Namespace()
