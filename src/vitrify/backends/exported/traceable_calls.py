"""Makes one call of PyTorch's in a form that tracing can record."""

from __future__ import annotations

import contextlib
import operator
from dataclasses import replace
from typing import Any

import torch

from vitrify.backends.exported import lists
from vitrify.backends.exported.numbers import Require, is_known
from vitrify.backends.exported.parts import Items, as_number, detached, dtype_of
from vitrify.errors import StagingError
from vitrify.ir import ListType, Node, ScalarType, TensorType, Value
from vitrify.ops.aten import internals
from vitrify.ops.aten.indexing import traceable
from vitrify.ops.tensors import Form, substitute

_FROM_DATA = {torch.tensor: 0, torch.as_tensor: 0, torch.Tensor.new_tensor: 1}
_NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat)


def call(node: Node, operands: list[Any], require: Require, is_nested: bool) -> list[Any]:
    """The results of an ATen node. `is_nested` says whether it is inside a branch or a loop."""
    tensor_call = node.attributes["call"]
    form = tensor_call.form
    if form.function is bool or form.function is torch.Tensor.is_nonzero:
        return [_only_element(operands[0]).bool()]
    if tensor_call.outcome.name == "aten.item" and form.function is not operator.index:
        return [_as_scalar(_only_element(operands[0]), node.result, require)]
    given = list(map(_as_argument, node.operands, operands))
    if not records_gradients(node):
        given = list(map(detached, given))
    args, kwargs = substitute((form.args, form.kwargs), lambda slot: given[slot.index])
    listed = [value.type.item for value in node.operands if isinstance(value.type, ListType)]
    with contextlib.ExitStack() as stack:
        for mode in node.origin.modes:
            if mode.manager is torch.autocast:
                stack.enter_context(mode.manager(*mode.args))
        if listed:
            returned = lists.call_with_list(form.function, args, kwargs, listed[0], require)
        else:
            returned = _apply(Form(form.function, args, kwargs), node, is_nested)
    results = tensor_call.results_of(returned)
    return [
        _typed(r, value, given, operands) for r, value in zip(results, node.results, strict=True)
    ]


def _only_element(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.reshape(()) if tensor.ndim else tensor).detach().to("cpu", copy=True)


def _as_scalar(element: torch.Tensor, result: Value, require: Require) -> Any:
    dtype = dtype_of(result.type)
    if dtype is not torch.int64:
        return element.to(dtype)
    if element.is_floating_point():
        require(element.double().abs() < 2.0**63, "cannot convert this float to an int")
    return element.to(dtype).item()


def _as_argument(value: Value, held: Any) -> Any:
    return as_number(held) if isinstance(value.type, ScalarType) else held


def records_gradients(node: Node) -> bool:
    """A block such as `no_grad` becomes a `detach` of the operands in it."""
    records, is_inference = True, False
    for mode in node.origin.modes:
        if mode.manager is torch.inference_mode:
            is_inference = mode.args[0]
            records = not is_inference
        elif mode.manager is not torch.autocast:
            records = mode.args[0] if mode.args else mode.manager is torch.enable_grad
    return records and not is_inference


def _apply(form: Form, node: Node, is_nested: bool) -> Any:
    """A subgraph cannot hold the constant tensors that PyTorch makes of Python's numbers."""
    function, args = form.function, form.args
    if function in (operator.getitem, operator.setitem):
        tensor, key, *values = args
        entries = key if type(key) is tuple else (key,)
        if is_nested:
            entries = tuple(_index(entry, tensor.device) for entry in entries)
        values = [_built(value, tensor.dtype, tensor.device) for value in values]
        form = replace(form, args=(tensor, entries if type(key) is tuple else entries[0], *values))
    elif function is torch.Tensor.contiguous:  # The method leaves no trace if the example is.
        form = replace(form, function=torch.ops.aten.contiguous.default)
    elif function is operator.index:
        return _only_element(args[0]).long().item()
    elif function in _FROM_DATA and len(args) > _FROM_DATA[function]:
        data, kind = args[_FROM_DATA[function]], node.result.type
        assert isinstance(kind, TensorType)
        if not isinstance(data, torch.Tensor) and (
            is_nested or not all(map(is_known, _flat(data)))
        ):
            return _built(data, kind.dtype, kind.device).detach()
    return traceable(form).apply([])


def _flat(data: Any) -> list[Any]:
    is_nest = isinstance(data, list | tuple | range)
    return [leaf for item in data for leaf in _flat(item)] if is_nest else [data]


def _index(entry: Any, device: torch.device) -> Any:
    if not isinstance(entry, list | tuple | range) or not all(
        isinstance(leaf, _NUMBERS) for leaf in _flat(entry)
    ):
        return entry
    is_mask = {type(leaf) for leaf in _flat(entry)} == {bool}
    return _built(entry, torch.bool if is_mask else torch.int64, device)


def _built(data: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(data, _NUMBERS):
        return torch.scalar_tensor(data, dtype=dtype, device=device)
    if not isinstance(data, list | tuple | range):
        return data
    items = [_built(item, dtype, device).to(device, dtype) for item in data]
    return torch.stack(items) if items else torch.zeros(0, dtype=dtype, device=device)


def _typed(result: Any, value: Value, given: list[Any], operands: list[Any]) -> Any:
    """A result as it is held, with the sizes that its type promises."""
    kind = value.type
    if not isinstance(kind, TensorType):
        is_symbolic = isinstance(result, torch.SymBool | torch.SymFloat)
        return torch.scalar_tensor(result, dtype=dtype_of(kind)) if is_symbolic else result
    if result.dtype != kind.dtype or result.ndim != len(kind.shape):
        raise StagingError(
            f"This gives {result.dtype} of rank {result.ndim}, and was staged as {kind}.",
            "Export under the autocast state and default dtype that the program was made under.",
        )
    for size, known in zip(result.shape, kind.shape, strict=True):
        if known is not None:
            internals.check(size == known)
    pairs = zip(given, operands, strict=True)
    return next((own for x, own in pairs if x is result and not isinstance(own, Items)), result)
