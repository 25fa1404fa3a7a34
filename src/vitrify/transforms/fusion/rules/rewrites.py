"""Ops that PyTorch has kernels for, written with those that have rules."""

from __future__ import annotations

from typing import Any

import torch

from vitrify.ops.aten.decomposition import rewrites

aten = torch.ops.aten
RULES = dict(rewrites.RULES)
rule = rewrites.adding_to(RULES)
_NONE, _MEAN = 0, 1  # ways to reduce a loss


@rule(aten.std.correction)
def _deviation(*args: Any, **kwargs: Any) -> Any:
    return RULES[aten.var.correction](*args, **kwargs).sqrt()


@rule(aten.addmm.default)
def _addmm(x: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    if (beta, alpha) != (1, 1) or x.dtype != a.dtype:
        return NotImplemented
    product = a.mm(b)
    return product + x.expand(product.shape)


@rule(aten.mse_loss.default)
def _squared_error(x: Any, target: Any, reduction: int = _MEAN) -> Any:
    if x.dtype != target.dtype or not x.is_floating_point() or not x.ndim:
        return NotImplemented
    squares = (x - target).square()
    return (
        squares if reduction == _NONE else squares.mean() if reduction == _MEAN else squares.sum()
    )


@rule(aten.hardsigmoid.default)
def _hardsigmoid(x: Any) -> Any:
    return aten.hardtanh(x + 3, 0, 6) / 6


@rule(aten.repeat.default)
def _repeat(x: Any, counts: list[Any]) -> Any:
    sizes = [1] * (len(counts) - x.ndim) + list(x.shape)
    spread = x.reshape([n for size in sizes for n in (1, size)])
    copies = spread.expand([n for pair in zip(counts, sizes, strict=True) for n in pair])
    total = [count * size for count, size in zip(counts, sizes, strict=True)]
    return copies.clone(memory_format=torch.contiguous_format).view(total)
