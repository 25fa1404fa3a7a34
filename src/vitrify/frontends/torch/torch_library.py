"""Routes a call: to a rule, to a trial on fake tensors, or, if no tensor is involved, to NumPy."""

from __future__ import annotations

import contextlib
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vitrify.frontends.numpy.numpy_library import NumpyLibrary
from vitrify.frontends.torch import (
    creation,
    gradients,
    modes,
    modules,
    operator_calls,
    pieces,
    recognition,
    structured,
    tensors,
    tuples,
)
from vitrify.ir import TensorType
from vitrify.library_calls import module_of
from vitrify.ops.aten import internals
from vitrify.staging import StagedList, Unsupported
from vitrify.staging.core import demands, kinds, seams
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import is_tensor
from vitrify.staging.python import foreign_calls

_EARLY_RULES: dict[int, Callable[..., Any]] = {
    id(function): rule
    for function, rule in {
        **creation.CONSTRUCTORS,
        **gradients.RULES,
        **modes.RULES,
        **modules.RULES,
        **structured.RULES,
        isinstance: tensors.by_exact_class(isinstance),
        type: tensors.by_exact_class(type),
        tuples.Size.numel: tuples.element_count,
    }.items()
}
_TENSOR_RULES = {
    id(function): rule for function, rule in (tensors.RULES | creation.RULES | pieces.RULES).items()
}
_NOT_OF_FLOATS = (
    *(math.comb, math.factorial, math.gcd, math.isqrt, math.lcm, math.perm, math.ldexp),
    *(math.trunc, math.dist, math.fsum, math.prod, getattr(math, "sumprod", None)),
)
_MAKE_CONSTANTS = (torch.device, torch.finfo, torch.iinfo, torch.promote_types, torch.can_cast)


def _holds_tensor(leaf: Any) -> bool:
    if type(leaf) is StagedList:
        return any(isinstance(getattr(c.type, "item", None), TensorType) for c in leaf.columns)
    return is_tensor(leaf)


def _is_operator_syntax(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return function is abs or function is pow or getattr(operator, name, None) is function


class TorchLibrary(NumpyLibrary):
    def owns(self, thing: Any) -> bool:
        return recognition.owns(thing) or super().owns(thing)

    def is_constant(self, thing: Any) -> bool:
        return isinstance(thing, recognition.CONSTANT_CLASSES) or super().is_constant(thing)

    def hides(self, module: str) -> bool:
        return recognition.is_torch_module(module)

    def has_models_in(self, package: str) -> bool:
        classes: list[type] = [torch.nn.Module]
        for cls in classes:
            classes += type.__subclasses__(cls)
        return any(cls.__module__.partition(".")[0] == package for cls in classes)

    def is_steady(self, value: Any) -> bool:
        """A module's settings and parameters: if they were open, its every test would branch."""
        is_state = type(value) in (torch.Tensor, np.ndarray)
        return not is_state and modules.has_called_one()

    def label(self, path: str) -> str:
        return modules.label(path)

    def rule_for(self, function: Any) -> Callable[..., Any] | None:
        if rule := _EARLY_RULES.get(id(function)):
            return rule
        if original := internals.without_dynamo(function):
            return lambda *args, **kwargs: seams.call(original, args, kwargs)
        if modules.stays_python(function):
            return lambda *args, **kwargs: foreign_calls.call_unknown(function, args, kwargs)
        rule = gradients.rule_for(function) or structured.rule_for(function)
        return rule or super().rule_for(function)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves = list(kinds.leaves((args, kwargs)))
        has_tensor, is_ours = any(map(_holds_tensor, leaves)), recognition.owns(function)
        if not (has_tensor or is_ours):
            if any(isinstance(leaf, recognition.CONSTANT_CLASSES) for leaf in leaves):
                raise Unsupported
            if len(args) == 2 and _is_operator_syntax(function):
                with contextlib.suppress(Unsupported):
                    return operator_calls.folded(function, *args)
            return super().call(function, args, kwargs)
        if rule := _TENSOR_RULES.get(id(function)):
            try:
                inspect.signature(rule).bind(*args, **kwargs)
            except TypeError:
                if function in creation.RULES or function in pieces.RULES:  # all by keyword
                    return operator_calls.stage_call(function, args, kwargs)
                raise Unsupported from None
            return rule(*args, **kwargs)
        if all(map(kinds.is_constant, leaves)):
            if function in _MAKE_CONSTANTS:
                modes.guard_settings()
                return eagerly(function, *args, **kwargs)
            if recognition.is_question(function) and not kwargs:
                return modes.answer(function, args)
        if function is torch.Size and len(args) <= 1 and all(map(kinds.is_sequence, args)):
            return tuples.Size(map(demands.as_index, args[0] if args else ()))
        if recognition.is_operator(function) or _is_operator_syntax(function):
            return operator_calls.stage_call(function, args, kwargs)
        if module_of(function) == "math" and any(map(is_tensor, args)):
            if function in _NOT_OF_FLOATS:
                raise Unsupported
            floats = (apply(float, x) if is_tensor(x) else x for x in args)
            return foreign_calls.call_library(function, tuple(floats), kwargs)
        raise Unsupported

    def forecast(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Forecast | None:
        if recognition.is_operator(function):
            return operator_calls.forecast(function, args, kwargs)
        if recognition.owns(function) or any(map(_holds_tensor, kinds.leaves((args, kwargs)))):
            return None
        return super().forecast(function, args, kwargs)
