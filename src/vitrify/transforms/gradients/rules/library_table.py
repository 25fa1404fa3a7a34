"""The rules of library calls, by the name of their row. They are plain NumPy, and are staged.

A rule takes the call's arguments as a type rule does, then the result `y` and its cotangent `g`,
and gives cotangents by parameter. Of several results, one with no cotangent has None. A ufunc's
rule gives derivatives, and takes no `g`.

    @rule("numpy.linalg.inv")
    def inv(a, *, g=None, y=None):
        return {"a": -y.T @ g @ y.T}
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from vitrify.library_calls import LibraryCall
from vitrify.loading import Registry, loaded

_F = TypeVar("_F", bound=Callable[..., Any])

CALLS: Registry[str, Any] = Registry(__package__, later="linear_algebra rearranging transforms")


def rule(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        CALLS.update(dict.fromkeys(names, function))
        return function

    return register


def find(row: LibraryCall) -> Any:
    for module in ("special", "linalg"):
        if f"scipy.{module}" in sys.modules:
            loaded(f"{__package__}.scipy_{module}")
    return CALLS.get(row.name)


def need(condition: object) -> None:
    """A rule that raises for the types at hand is no rule for them."""
    if not condition:
        raise NotImplementedError
