"""Rules for `nn.Module`, whose own Python code is otherwise rewritten."""

from __future__ import annotations

import re
import types
from collections.abc import Callable
from typing import Any

import torch

from vitrify.ops.aten import internals
from vitrify.staging import functions, kinds, outside
from vitrify.staging.trace import current

_TABLE_ENTRY = re.compile(rf"\.(?:{'|'.join(internals.MODULE_TABLES)})\['([^']*)'\]$")
_MACHINERY = tuple(
    f"torch.{name}"
    for name in (
        *("optim", "random", "serialization", "profiler", "autograd.profiler", "_tensor_str"),
        *("utils.checkpoint", "utils.data", "utils.hooks", "_dynamo", "_functorch", "_higher"),
    )
)
_ENTRANCES = (torch.Tensor.backward, torch.Tensor.register_hook, torch.autograd.backward)


def label(path: str) -> str:
    """`self._modules['head']` is `self.head`."""
    return _TABLE_ENTRY.sub(r".\1", path)


def has_called_one() -> bool:
    return _call_module in current().notes


def _call_module(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace = current()
    path = outside.source_of(module).label if kinds.is_outside(module) else type(module).__name__
    trace.notes[_call_module] = True
    outer, trace.module = trace.module, "" if path == "self" else path.removeprefix("self.")
    try:
        return functions.invoke(internals.call_module, (module, *args), kwargs)
    finally:
        trace.module = outer


def stays_python(function: Any) -> bool:
    """Whether this is machinery of PyTorch's that there is nothing to gain from staging."""
    if type(function) is not types.FunctionType:
        return False
    module = function.__globals__.get("__name__", "")
    return module.startswith(_MACHINERY) or function in _ENTRANCES


RULES: dict[Any, Callable[..., Any]] = {
    internals.call_module: _call_module,
    internals.log_use: lambda event, /: None,  # It does nothing in public builds.
}
