"""How the compiler knows the callables that its own decorators give, and others' parameters."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


def parameters_of(function: Any, follow_wrapped: bool = True) -> inspect.Signature:
    """Its signature. From Python 3.14 on, annotations are lazy, and may name what is not there."""
    options: dict[str, Any] = {"follow_wrapped": follow_wrapped}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.STRING
    return inspect.signature(function, **options)


class Finished:
    """A program, whose function is gone. Staging can only call it."""


class HostFunction:
    """A callable that stays Python: what `not_to_static` gives."""

    __wrapped__: Any
    binds: bool  # whether it becomes a method when it is an attribute of a class


class CompiledFunction:
    """A callable that staging sees through, to its `__wrapped__`: what `to_static` gives."""

    __wrapped__: Any
    binds: bool  # whether it becomes a method when it is an attribute of a class


INTRINSICS: set[Any] = set()


def intrinsic(function: _F) -> _F:
    """Marks a function of vitrify's own, for which `staging/derivatives` has a rule."""
    INTRINSICS.add(function)
    return function
