"""Sends decorated functions to other processes, as plain functions are sent. Code is not sent.

`pickle` sends a function by name, and checks that the name leads to it. But a decorated function's
name leads to its wrapper, so the wrapper keeps a copy under a name that does. cloudpickle sends
the same copy by value where the receiver could not import it.
"""

from __future__ import annotations

import functools
import linecache
import sys
import types
from collections.abc import Callable
from typing import Any


class Picklable:
    """For a wrapper whose constructor takes `__wrapped__` and then `_options()`."""

    __wrapped__: Any

    def _options(self) -> tuple[Any, ...]:
        return ()

    @functools.cached_property
    def _original(self) -> types.FunctionType:
        function = self.__wrapped__
        parts = function.__code__, function.__globals__, function.__name__
        copy = types.FunctionType(*parts, function.__defaults__, function.__closure__)
        copy.__kwdefaults__, copy.__module__ = function.__kwdefaults__, function.__module__
        vars(copy).update(vars(function))
        copy.__qualname__ = f"{function.__qualname__}._original"
        return copy

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self.__wrapped__
        if _named(function) is self:
            if function.__module__ != "__main__" or type(function) is not types.FunctionType:
                return str(function.__qualname__)
            function = self._original
        return _rebuild, (type(self), function, self._options(), _sources_for(function))


def _named(function: Any, suffix: str = "") -> Any:
    """What the function's own name leads to."""
    found: Any = sys.modules.get(getattr(function, "__module__", ""))
    for part in getattr(function, "__qualname__", "?").removesuffix(suffix).split("."):
        found = getattr(found, part, None)
    return found


def _sources_for(function: Any) -> dict[str, list[str]]:
    """The main script and a notebook's cells, which a worker on another machine cannot read."""
    if getattr(function, "__module__", None) != "__main__":
        return {}
    cached = dict(linecache.cache)
    names = [name for name, entry in cached.items() if len(entry) == 4 and entry[1] is None]
    names.append(getattr(sys.modules["__main__"], "__file__", ""))
    return {name: linecache.getlines(name) for name in names if name}


def _rebuild(
    wrapper: Callable[..., Any],
    function: Any,
    options: tuple[Any, ...],
    sources: dict[str, list[str]],
) -> Any:
    from vitrify.syntax.source import receive_source  # Decorating a function does not need it.

    known = _named(function, "._original")
    if isinstance(known, Picklable) and vars(known).get("_original") is function:
        return known  # It has its programs already.
    for name, lines in sources.items():
        receive_source(name, lines)
    return wrapper(function, *options)
