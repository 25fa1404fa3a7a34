"""Sorts PyTorch's callables. Its Python code is rewritten; only what lies below that is an op."""

from __future__ import annotations

import types
from typing import Any

import torch

from vitrify.library_calls import module_of
from vitrify.ops.aten import internals

CONSTANT_CLASSES = (
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo),
    *internals.OPERATOR_CLASSES,
)
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_OPERATORS = {
    id(function): function
    for namespace in internals.OPERATOR_NAMESPACES
    for name in dir(namespace)
    if isinstance(function := getattr(namespace, name), types.BuiltinFunctionType)
    and not name.startswith("__")
}


def is_torch_module(name: str) -> bool:
    return name.partition(".")[0] == "torch"


def is_tensor_method(function: Any) -> bool:
    return isinstance(function, _C_METHODS) and function.__objclass__ is internals.TensorBase


def is_operator(function: Any) -> bool:
    """Whether this only computes on tensors, so that trying it on fake ones does no harm."""
    if isinstance(function, types.BuiltinFunctionType):
        return id(function) in _OPERATORS
    return is_tensor_method(function) or isinstance(function, internals.OPERATOR_CLASSES)


def is_builtin(function: Any) -> bool:
    if not isinstance(function, types.BuiltinFunctionType):
        return False
    return is_torch_module(function.__module__ or "")


def is_question(function: Any) -> bool:
    """Whether this reads one of PyTorch's settings."""
    return any(function is question for question in internals.QUESTIONS)


def owns(thing: Any) -> bool:
    if isinstance(thing, type):
        is_tensor_class = issubclass(thing, torch.Tensor) and is_torch_module(module_of(thing))
        return is_tensor_class or thing in (*CONSTANT_CLASSES, torch.Size, torch.Generator)
    return is_operator(thing) or is_builtin(thing)
