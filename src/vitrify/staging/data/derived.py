"""What is worked out from an object once, where it is defined, and so outside later loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify.staging.core.trace import state
from vitrify.staging.core.values import Staged
from vitrify.staging.regions import scopes


class _Derived(dict[Any, Any]):
    pass


def derived(thing: Any, make: Callable[[], Any], purpose: Any = None) -> Any:
    """`thing` is opaque or a constant, and what `make` emits must not raise."""
    is_staged = isinstance(thing, Staged)
    key = thing.value if is_staged else thing, purpose
    if key not in state(_Derived):
        since = thing.created if is_staged else 0
        with scopes.at_top_level(since):
            state(_Derived)[key] = made = make()
        if isinstance(made, Staged):
            made.created = since
    return state(_Derived)[key]
