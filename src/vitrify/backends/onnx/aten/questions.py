"""Calls that fake tensors cannot make: those that give Python numbers, or take a staged list."""

from __future__ import annotations

import operator
from typing import Any

import torch

from vitrify.backends.onnx.elementwise import truth
from vitrify.backends.onnx.rules import joined_list
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, F64, I64, Tensor
from vitrify.ir import Node, TensorType, Value
from vitrify.ops.aten.decomposition.lists import how_joined
from vitrify.ops.tensors import TensorCall


def answer(t: Translator, node: Node, call: TensorCall, captured: dict[Value, Any]) -> Any:
    """None if the call is no such question."""
    name, function = call.outcome.name, call.form.function
    if name in ("aten.item", "aten.is_nonzero"):
        return _element(t, node.operands[0], node.result)
    if function is operator.is_:
        return t.writer.constant(_is_same(t, *node.operands), BOOL)
    if function is getattr and call.form.args[1] == "requires_grad":
        # A model computes as under `no_grad`, where only parameters and their views have it.
        held = captured.get(t.sharing.root(node.operands[0]))
        return t.writer.constant(getattr(held, "requires_grad", False), BOOL)
    if function is torch.Tensor.is_contiguous and not call.form.kwargs:
        if not t.sharing.layouts.is_dense(node.operands[0]):
            t.writer.refuse(
                "This asks about a tensor's layout, which ONNX does not have.",
                "Call .contiguous() without asking: it costs nothing if the tensor already is.",
            )
        return t.writer.constant(True, BOOL)
    return None


def _element(t: Translator, source: Value, result: Value) -> Tensor:
    assert isinstance(source.type, TensorType)
    element, dtype = t.tensor(source), t.dtype_of(result)
    if source.type.shape:
        element = element.reshape([])  # It fails unless there is just one.
    if element.dtype in (BOOL, I64) and dtype == element.dtype:
        return element
    element = element.cast(F64 if source.type.dtype.is_floating_point else I64)
    if dtype == I64 and element.dtype == F64:
        t.fail_if(~(abs(element) < 2.0**63), "ValueError")
    return truth(element) if dtype == BOOL else element


def _is_same(t: Translator, left: Value, right: Value | None = None) -> bool:
    if right is None or right is left:
        return True
    if t.sharing.root(left) in t.sharing.family(t.sharing.root(right)):
        t.writer.refuse(
            "This asks whether two tensors are one object, and ONNX has only their values.",
            "Keep a flag that says which one was chosen.",
        )
    return False


def joined(t: Translator, node: Node) -> Tensor:
    items, (axis, stack) = node.operands[0], how_joined(node)
    holds_tensors = isinstance(getattr(items.type, "item", None), TensorType)
    return joined_list(t, items, axis, stack=stack) if holds_tensors else t.tensor(items)
