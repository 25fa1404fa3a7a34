"""Sends decorated functions to other processes, as plain functions are sent. Code is not sent.

`pickle` sends a function by name, and checks that the name leads to it. But a decorated function's
name leads to its wrapper, so the wrapper keeps a copy under a name that does. cloudpickle sends
the same copy by value where the receiver could not import it.

The receiver needs the source of each function that comes by value, and gets no other text.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from vitrify.errors import StagingError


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
        return reduced(type(self), function, self._options())


def reduced(wrapper: Callable[..., Any], wrapped: Any, options: tuple[Any, ...]) -> tuple[Any, ...]:
    """How to pickle what `wrapper(wrapped, *options)` makes."""
    return _rebuild, (wrapper, wrapped, options, _SOURCES)


def _named(function: Any, suffix: str = "") -> Any:
    """What the function's own name leads to."""
    found: Any = sys.modules.get(getattr(function, "__module__", ""))
    for part in getattr(function, "__qualname__", "?").removesuffix(suffix).split("."):
        found = getattr(found, part, None)
    return found


class _Sources:
    """Pickles, once in each pickle, as the source of the functions that are in it by value.

    Those may come later, as a method's siblings and a call's arguments do, and `__reduce__` is told
    nothing of them. So it finds the pickler's `dump` among its callers, and rehearses that.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        frame = inspect.currentframe()
        caller = frame.f_back.f_locals if frame and frame.f_back else {}
        if not isinstance(pickler := caller.get("self"), pickle.Pickler):
            return dict, ()  # `pickle` itself has no Python frame, and sends functions by name.
        functions = _sent_by_value(type(pickler), caller.get("obj"))
        return _receive, (sorted(set(_excerpts(functions))),)


_SOURCES = _Sources()


def _sent_by_value(kind: type[pickle.Pickler], root: Any) -> list[types.FunctionType]:
    # The reducers that subclasses add may have effects, such as sharing a file descriptor.
    bases = [base for base in kind.__mro__ if "reducer_override" in vars(base)]
    found: list[types.FunctionType] = []
    if not bases:
        return found

    def reducer_override(pickler: Any, value: Any) -> Any:
        if value is _SOURCES or hasattr(type(value), "__dlpack__"):  # Arrays need not be copied.
            return dict, ()
        how = bases[-1].reducer_override(pickler, value)  # type: ignore[attr-defined, unused-ignore]
        if isinstance(value, types.FunctionType) and how is not NotImplemented:
            found.append(value)
        return how

    rehearsal = type("Rehearsal", (bases[-1],), {"reducer_override": reducer_override})
    with contextlib.suppress(Exception):  # If it matters, the real pickler reports it.
        rehearsal(io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(root)
    return found


def _excerpts(functions: list[types.FunctionType]) -> Iterator[tuple[Any, ...]]:
    from vitrify.syntax.excerpts import excerpt  # Decorating a function does not need these.
    from vitrify.syntax.source import find_source

    for function in functions:
        with contextlib.suppress(StagingError):  # Here too it could only run as Python.
            yield excerpt(*find_source(function.__code__, function.__globals__))


def _receive(sources: list[tuple[Any, ...]]) -> dict[str, list[str]]:
    from vitrify.syntax.source import receive_source

    for source in sources:
        receive_source(*source)
    return {}


def _rebuild(
    wrapper: Callable[..., Any],
    function: Any,
    options: tuple[Any, ...],
    files: dict[str, list[str]],
) -> Any:
    """Only the pickles of version 0.1.0 have anything in `files`."""
    known = _named(function, "._original")
    if isinstance(known, Picklable) and vars(known).get("_original") is function:
        return known  # It has its programs already.
    if files:
        _receive([(name, "".join(lines)) for name, lines in files.items()])
    return wrapper(function, *options)
