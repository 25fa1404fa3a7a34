"""The few calls that go upward, from a layer of staging to one above it.

`capture` fills them in. Everything else is an import of a lower layer.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.objects import Contents
from vitrify.staging.core.trace import Scope, state

Written: TypeAlias = tuple[Any, Sequence[Contents]]  # an object, and its contents on each path


class Growth(Protocol):
    """What becomes of containers whose length or keys differ between the paths of a region."""

    def with_common_layouts(
        self, written: Sequence[Written], scopes: Sequence[Scope]
    ) -> list[Written]:
        """Those of these objects that have one layout in all their states. Any other restarts."""

    def stage_all(self, things: Iterable[Any]) -> None:
        """Restart with staged containers for these, if there can be any."""

    def after_region(self) -> None: ...


@lazy_dataclass(frozen=True)
class Seams:
    call: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
    find_rule: Callable[[Any, tuple[Any, ...], dict[str, Any]], Rule | None]
    open_frame: Callable[..., Any]  # what rewritten code calls first
    stage_raise: Callable[[BaseException], None]
    growth: Growth


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stage a call, as the user's own code would make it."""
    return state(Seams).call(function, args, kwargs)


def apply(function: Any, /, *args: Any) -> Any:
    return state(Seams).call(function, args, {})


@lazy_dataclass(frozen=True)
class Rule:
    """How a builtin is staged. Raising `Unsupported`, it leaves the call to the usual ways."""

    function: Callable[..., Any]
    splits: int = 1  # how many leading arguments must not be a `Choice`

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


def in_python(function: Callable[..., Any]) -> Rule:
    """The rule that stages a function of the prelude."""

    @functools.wraps(function)
    def staged(*args: Any, **kwargs: Any) -> Any:
        return call(function, args, kwargs)

    return Rule(staged, splits=0)
