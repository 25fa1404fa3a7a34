"""What `to_static` makes of a PyTorch module: a second face of the same module.

The two share one `__dict__`, so parameters, buffers, hooks and the training flag are the same
things through either. Only calling it differs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from vitrify.api.pickling import reduced
from vitrify.api.program import Program
from vitrify.api.static import StaticFunction
from vitrify.wrappers import CompiledFunction


class StaticModule(CompiledFunction):
    """Comes before the user's class in a subclass of both."""

    __slots__ = ("_static_call", "_static_forward")
    _static_call: Any  # Both are static functions, which mypy would take to be bound here.
    _static_forward: Any
    binds = False

    def __init_subclass__(cls) -> None:
        """The user's class may register its subclasses, and this is none of theirs."""

    @property
    def __wrapped__(self) -> Any:
        return self._static_call.__wrapped__

    @property
    def __call__(self) -> Any:
        return self._static_call.__call__

    @property
    def forward(self) -> Any:
        forward = self.__wrapped__.forward
        if self._static_forward is None or self._static_forward.__wrapped__ != forward:
            static = StaticFunction(forward, *self._static_call._options())
            object.__setattr__(self, "_static_forward", static)
        return self._static_forward

    @forward.setter
    def forward(self, replacement: Callable[..., Any]) -> None:
        self.__wrapped__.forward = replacement

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments or `InputSpec`s, as staged. Nothing is run."""
        program: Program = self._static_call.program(*args, **kwargs)
        return program

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What a call with these arguments or `InputSpec`s does, by line. Nothing is run."""
        text: str = self._static_call.explain(*args, **kwargs)
        return text

    @property
    def code(self) -> str:
        """The source of `forward`, with one operation a statement."""
        return str(self._static_call.code)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return reduced(static_module, self.__wrapped__, self._static_call._options())


@functools.cache
def _static_class(cls: Any) -> Any:
    names = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(cls)(cls.__name__, (StaticModule, cls), names)


def static_module(module: Any, backend: str | None, fallback: bool) -> torch.nn.Module:
    module = module.__wrapped__ if isinstance(module, StaticModule) else module
    static: torch.nn.Module = object.__new__(_static_class(module.__class__))
    object.__setattr__(static, "__dict__", vars(module))
    object.__setattr__(static, "_static_call", StaticFunction(module, backend, fallback))
    object.__setattr__(static, "_static_forward", None)
    return static
