"""Runs a loop without autograd's layer of dispatch, when that would record nothing.

It costs every op a few percent even then. Views and version counters are kept by another layer.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from vitrify import ops
from vitrify.ir import Node, Region
from vitrify.ops.aten import internals

_AS_USUAL = contextlib.nullcontext()


def may_skip_autograd(body: Region) -> bool:
    """Whether only its inputs can bring gradients in, and it runs long enough to ask them."""
    nodes = list(body.walk())
    return any(node.op in (ops.FOR, ops.WHILE) for node in nodes) and all(map(_is_plain, nodes))


def _is_plain(node: Node) -> bool:
    if node.op is not ops.ATEN:
        return node.op is not ops.HOST
    call = node.attributes["call"]
    is_built_in = call.outcome.name.startswith("aten.")
    return is_built_in and "requires_grad" not in f"{call.outcome.name}{call.form.key}"


def dispatch_for(*tensors: torch.Tensor) -> Any:
    for tensor in tensors:
        if tensor.requires_grad:
            return _AS_USUAL
    if internals.is_forward_mode_open() or internals.are_transforms_active():
        return _AS_USUAL
    return internals.below_autograd()
