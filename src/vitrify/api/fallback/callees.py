"""Finds the plain function behind a method, partial, class or callable object, and replaces it."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from vitrify.wrappers import CompiledFunction

Call = Callable[..., Any]


def with_function_replaced(callee: Any, replace: Callable[[types.FunctionType], Call]) -> Any:
    """The same callable, but for the Python function that its calls lead to."""
    kind = type(callee)
    if kind is types.FunctionType:
        return replace(callee)
    if kind is types.MethodType:
        inner, wrap, held = callee.__func__, types.MethodType, callee.__self__
    elif kind is functools.partial:
        inner, wrap, held = callee.func, _partial_like, callee  # type: ignore[assignment]
    elif kind is type and callee.__new__ is object.__new__:
        inner, wrap, held = _defined(callee, "__init__"), _constructor, callee  # type: ignore[assignment]
    elif isinstance(callee, CompiledFunction):
        return callee
    else:
        inner, wrap, held = _defined(kind, "__call__"), types.MethodType, callee
    replaced = inner and with_function_replaced(inner, replace)
    return callee if replaced is inner else wrap(replaced, held)


def function_behind(callee: Any) -> types.FunctionType | None:
    found: list[types.FunctionType] = []

    def note(function: types.FunctionType) -> Call:
        found.append(function)
        return function

    with_function_replaced(callee, note)
    return next(iter(found), None)


def _defined(cls: type, name: str) -> types.FunctionType | None:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return found if type(found) is types.FunctionType else None


def _partial_like(function: Call, other: functools.partial[Any]) -> Call:
    return functools.partial(function, *other.args, **other.keywords)


def _constructor(initialise: Call, cls: type) -> Call:
    def construct(*args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(cls)
        if (result := initialise(instance, *args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
        return instance

    return construct
