"""PyTorch's own ways to write control flow for a compiler, as the Python that they stand for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from vitrify.frontends.torch import scripts
from vitrify.staging import Unsupported
from vitrify.staging.core import seams
from vitrify.staging.core.values import is_opaque
from vitrify.staging.outside import admission
from vitrify.staging.prelude import builtin_loops


def _as(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: seams.call(function, args, kwargs)


def rule_for(function: Any) -> Callable[..., Any] | None:
    """A scripted function is staged from its graph, which has its own constants and types."""
    if not is_opaque(function) or function.known_class is not torch.jit.ScriptFunction:
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        source = admission.source_of_opaque(function)
        plain = source and scripts.as_python(source.value)
        if not (source and plain and admission.is_object(function, source.value)):
            raise Unsupported
        return seams.call(admission.admit(scripts.source_for(plain)), args, kwargs)

    return call


RULES: dict[Any, Callable[..., Any]] = {
    torch.cond: _as(builtin_loops.cond),
    torch.while_loop: _as(builtin_loops.while_loop),
}
