"""`to_static` and `not_to_static`.

Decorating loads none of the compiler. The first call does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from vitrify.api.static import PythonFunction, StaticFunction
from vitrify.pytorch import imported_torch

BACKENDS = (None, "reference")

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def to_static(
    f: Callable[_P, _R], *, backend: str | None = None, fallback: bool = True
) -> StaticFunction[_P, _R]: ...
@overload
def to_static(
    *, backend: str | None = None, fallback: bool = True
) -> Callable[[Callable[_P, _R]], StaticFunction[_P, _R]]: ...
def to_static(f: Any = None, *, backend: str | None = None, fallback: bool = True) -> Any:
    """Compile a function, lambda, method, callable object or PyTorch module when it is called.

    `backend=None` picks the fastest back end, and `"reference"` runs op by op. What cannot be
    compiled runs as Python; with `fallback=False` it is a `StagingError`.
    """
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: use None or 'reference'")
    if f is None:
        return functools.partial(to_static, backend=backend, fallback=fallback)
    if isinstance(f, staticmethod | classmethod):
        return type(f)(to_static(f.__func__, backend=backend, fallback=fallback))
    if not callable(f):
        raise TypeError(f"to_static takes something callable, not {type(f).__name__}")
    if (torch := imported_torch()) and isinstance(f, torch.nn.Module):
        from vitrify.api.modules import static_module

        return static_module(f, backend, fallback)
    return StaticFunction(f, backend, fallback)


def not_to_static(f: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keep a function in Python: compiled code calls it on every run."""
    if isinstance(f, staticmethod | classmethod):
        return type(f)(not_to_static(f.__func__))
    if not callable(f):
        raise TypeError(f"not_to_static takes something callable, not {type(f).__name__}")
    return PythonFunction(f)
