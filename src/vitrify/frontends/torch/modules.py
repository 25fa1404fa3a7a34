"""Rules for `nn.Module` and `autograd.Function`, whose own Python code is otherwise rewritten."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from vitrify.ops.aten import internals
from vitrify.staging import calls, functions, kinds, outside
from vitrify.staging.trace import current

_TABLE_ENTRY = re.compile(rf"\.(?:{'|'.join(internals.MODULE_TABLES)})\['([^']*)'\]$")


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


def _on_host(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: calls.call_unknown(function, args, kwargs)


RULES: dict[Any, Callable[..., Any]] = {
    internals.call_module: _call_module,
    **{
        function: _on_host(function)
        for function in (
            *(torch.Tensor.backward, torch.Tensor.register_hook),
            *(torch.autograd.backward, torch.autograd.grad, torch.manual_seed),
        )
    },
}
