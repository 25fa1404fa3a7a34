"""Rules for code that takes part in autograd itself."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from vitrify import ops
from vitrify.frontends.torch.operator_calls import Call
from vitrify.ir import OBJECT, Region
from vitrify.ops.aten import inference
from vitrify.staging import Unsupported
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds, seams
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_numeric, is_tensor
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude.builtin_loops import Recorder
from vitrify.staging.python import attributes, foreign_calls, functions

_APPLY = vars(torch.autograd.Function)["apply"]
_CONTEXT_METHODS = (
    *("save_for_backward", "save_for_forward", "set_materialize_grads"),
    *("mark_dirty", "mark_non_differentiable", "mark_shared_storage"),
)


def _apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A custom `Function` is called for real on each run, since autograd needs its `backward`.

    Staging its `forward` and throwing that away shows whether it only computes on tensors. If so it
    is an op like any other, and can be exported.
    """
    apply = _APPLY.__get__(None, cls)  # The class's own may be what has called this one.
    takes_context = cls.setup_context is torch.autograd.Function.setup_context
    context = (heap.register(Recorder(_CONTEXT_METHODS)),) if takes_context else ()

    def forward() -> Any:
        return seams.call(attributes.get_attribute(cls, "forward"), (*context, *args), kwargs)

    rehearsal = functions.rehearse(cls, forward)
    if rehearsal is None or not rehearsal.is_harmless:
        return foreign_calls.call_unknown(apply, args, kwargs)
    leaves = kinds.leaves((args, kwargs))
    if _is_straight(rehearsal.region) and all(
        is_numeric(x) or kinds.is_constant(x) for x in leaves
    ):
        try:
            call = Call(apply, args, kwargs)
            return call.emit(replace(call.infer(), name=cls.__name__))
        except (inference.Untyped, inference.Doomed, Unsupported):
            pass
    forecast = Forecast(rehearsal.result_type, pure=False)
    return host_calls.call(apply, args, kwargs, forecast, cls.__name__)


def _is_straight(region: Region) -> bool:
    return not any(node.regions or node.op is ops.HOST for node in region.nodes)


def _grad(outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    tensors = [inputs] if is_tensor(inputs) else plain.data(inputs)
    is_usual = not args[3:] and not kwargs.keys() & {"allow_unused", "is_grads_batched"}
    is_typed = is_usual and kinds.is_sequence(tensors) and all(map(is_tensor, tensors))
    if current().effects.has_disturbed or not is_typed:  # Hooks may have been added.
        return foreign_calls.call_unknown(torch.autograd.grad, (outputs, inputs, *args), kwargs)
    forecast = Forecast(tuple(each.type for each in tensors) or OBJECT, pure=False)
    return host_calls.call(torch.autograd.grad, (outputs, inputs, *args), kwargs, forecast)


def rule_for(function: Any) -> Callable[..., Any] | None:
    """Later releases have `apply` in C++, where each lookup binds it anew."""
    if function is getattr(_APPLY, "__func__", _APPLY):
        return _apply
    cls = function.__self__ if type(function) is types.BuiltinFunctionType else None
    is_function = isinstance(cls, type) and issubclass(cls, torch.autograd.Function)
    return partial(_apply, cls) if is_function and function == _APPLY.__get__(None, cls) else None


RULES: dict[Any, Callable[..., Any]] = {torch.autograd.grad: _grad}
