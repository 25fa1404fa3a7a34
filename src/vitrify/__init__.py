"""A dynamic-to-static compiler for Python array code."""

import importlib
from typing import TYPE_CHECKING, Any

from vitrify.errors import StagingError

if TYPE_CHECKING:
    from vitrify import tree
    from vitrify.aliases import api_aliases
    from vitrify.api.decorators import not_to_static, to_static
    from vitrify.api.dispatch import enable_to_static
    from vitrify.api.flatten import flatten
    from vitrify.api.gradients import (
        custom_vjp,
        grad,
        hessian,
        jacobian,
        jvp,
        stop_gradient,
        value_and_grad,
        vjp,
    )
    from vitrify.api.inspecting import op_frequency
    from vitrify.api.program import Program, load
    from vitrify.api.specs import InputSpec

__all__ = [
    "InputSpec",
    "Program",
    "StagingError",
    "api_aliases",
    "custom_vjp",
    "enable_to_static",
    "flatten",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "load",
    "not_to_static",
    "op_frequency",
    "stop_gradient",
    "to_static",
    "tree",
    "value_and_grad",
    "vjp",
]

# Each name loads its part of the compiler on first use, which keeps the import quick.
_MODULES = {
    "InputSpec": "api.specs",
    "Program": "api.program",
    "api_aliases": "aliases",
    "enable_to_static": "api.dispatch",
    "flatten": "api.flatten",
    "load": "api.program",
    "not_to_static": "api.decorators",
    "op_frequency": "api.inspecting",
    "to_static": "api.decorators",
    "custom_vjp": "api.gradients",
    "grad": "api.gradients",
    "hessian": "api.gradients",
    "jacobian": "api.gradients",
    "jvp": "api.gradients",
    "stop_gradient": "api.gradients",
    "value_and_grad": "api.gradients",
    "vjp": "api.gradients",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "tree":
            return importlib.import_module("vitrify.tree")
        if name not in _MODULES:
            raise AttributeError(f"module 'vitrify' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"vitrify.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
