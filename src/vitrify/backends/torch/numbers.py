"""Quicker forms of ops between a small tensor and a Python number, with the same bits.

PyTorch makes a tensor of the number and converts it on each call, which takes as long as the op.

    x / 7                  ->    x / seven              # a tensor, made once
    bool(x.sum() > 0.1)    ->    x.sum().item() > 0.10000000149
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import torch

from vitrify import ops
from vitrify.analysis.uses import Uses
from vitrify.ir import Node, Region, TensorType
from vitrify.ops.aten import internals
from vitrify.ops.tensors import Form, Slot

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_COMMUTING = (operator.add, operator.mul)
_ARITHMETIC = (
    *(*_COMMUTING, operator.sub, operator.truediv),
    *(operator.iadd, operator.isub, operator.imul, operator.itruediv),
    *(torch.Tensor.add_, torch.Tensor.sub_, torch.Tensor.mul_, torch.Tensor.div_),
)
_LARGEST = 2**24  # Up to here, no conversion overflows or rounds twice.


def _as_tensor(node: Node) -> tuple[Slot, torch.Tensor] | None:
    """For `tensor op number`: the tensor's slot, and the number in that tensor's dtype."""
    form = node.attributes["call"].form
    if form.function not in (*COMPARISONS, *_ARITHMETIC) or len(form.args) != 2 or form.kwargs:
        return None
    is_swapped = form.function in _COMMUTING and type(form.args[0]) is not Slot
    slot, number = form.args[::-1] if is_swapped else form.args
    if type(slot) is not Slot or type(number) not in (int, float) or not abs(number) <= _LARGEST:
        return None
    kind = node.operands[0].type
    if not isinstance(kind, TensorType) or kind.device.type != "cpu":
        return None
    is_whole = type(number) is int and form.function in COMPARISONS
    if kind.dtype not in (torch.float32, torch.float64, *[torch.int64] * is_whole):
        return None
    with torch.inference_mode(False), internals._disable_current_modes():
        return slot, torch.tensor(number, dtype=kind.dtype, device="cpu")


def with_number_converted(node: Node) -> Form:
    form: Form = node.attributes["call"].form
    return replace(form, args=args) if (args := _as_tensor(node)) else form


def find_tests(body: Region) -> dict[Node, Any]:
    """The comparisons of one element that only `bool` reads, each with its number."""
    uses, tests = Uses(body), {}
    for node in body.walk():
        if _function_of(node) is not bool or uses.count(tested := node.operands[0]) > 1:
            continue
        comparison = tested.producer
        if comparison is None or _function_of(comparison) not in COMPARISONS:
            continue
        is_single = all(size == 1 for size in getattr(tested.type, "shape", ()))
        if is_single and (args := _as_tensor(comparison)):
            tests[comparison] = args[1].item()
    return tests


def _function_of(node: Node) -> Any:
    return node.attributes["call"].form.function if node.op is ops.ATEN else None
