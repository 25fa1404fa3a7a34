"""Ops written with other ops for every target, where PyTorch has no decomposition that suits.

A rule gives NotImplemented to leave the op as it is.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from vitrify.ops.aten import indexing, internals
from vitrify.ops.aten.decomposition import layers
from vitrify.ops.aten.decomposition.steps import leaves
from vitrify.ops.tensors import Form, Slot

aten = torch.ops.aten
Rewrite = Callable[..., Any]
RULES: dict[Any, Rewrite] = dict(layers.RULES)


def adding_to(rules: dict[Any, Rewrite]) -> Callable[..., Callable[[Rewrite], Rewrite]]:
    def register(ops: tuple[Any, ...], function: Rewrite) -> Rewrite:
        rules.update(dict.fromkeys(ops, function))
        return function

    return lambda *ops: functools.partial(register, ops)


rule = adding_to(RULES)


def traceable(form: Form) -> Form:
    """The same call, for operands that may be symbols, and with tensors in place of arrays."""
    if form.function is torch.from_numpy:
        return replace(form, function=torch.as_tensor)
    has_slots = any(type(leaf) is Slot for leaf in leaves(form.args))
    if form.function in (torch.tensor, torch.as_tensor) and has_slots:
        return replace(form, function=functools.partial(_tensor, form.function))
    return indexing.traceable(form)


def _tensor(function: Any, data: Any, *args: Any, **options: Any) -> Any:
    if isinstance(data, torch.Tensor):
        return function(data, *args, **options)
    return internals.symbolic_tensor(data, dtype=args[0] if args else options.get("dtype"))


@rule(aten.split_with_sizes, aten.unsafe_split_with_sizes)
def _split_with_sizes(x: Any, sizes: list[Any], dim: int = 0) -> list[Any]:
    """Slices, since a sequence would hide the parts' sizes from the runtime."""
    bounds = list(itertools.accumulate(sizes, initial=0))
    for condition in (bounds[-1] == x.shape[dim], *(size >= 0 for size in sizes)):
        internals.check(condition)
    return [aten.slice(x, dim, start, stop) for start, stop in itertools.pairwise(bounds)]


@rule(aten.split.Tensor, aten.unsafe_split.Tensor)
def _split(x: Any, size: Any, dim: int = 0) -> list[Any]:
    count = max(int((x.shape[dim] + size - 1) // size), 1)
    return [aten.slice(x, dim, part * size, (part + 1) * size) for part in range(count)]


@rule(aten.chunk, aten.unsafe_chunk)
def _chunk(x: Any, chunks: int, dim: int = 0) -> Any:
    if type(x.shape[dim]) is int and not x.shape[dim]:
        return [aten.alias(x) for _ in range(chunks)]
    return _split(x, (x.shape[dim] + chunks - 1) // chunks, dim)


@rule(aten.unbind)
def _unbind(x: Any, dim: int = 0) -> list[Any]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@rule(aten.diff.default)
def _differences(x: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    x = (
        torch.cat([part for part in (prepend, x, append) if part is not None], dim)
        if n
        else x.clone()
    )
    for _ in range(n):
        later, earlier = aten.slice(x, dim, 1), aten.slice(x, dim, 0, -1)
        x = later ^ earlier if x.dtype is torch.bool else later - earlier
    return x


@rule(aten.var_mean.correction)
def _moments(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    axes = list(dim or range(x.ndim))
    count = math.prod(x.shape[axis] for axis in axes) if x.ndim else 1
    total = functools.partial(torch.sum, dim=axes, keepdim=keepdim)
    wide = x if x.dtype is torch.float64 else x.float()
    squares = total((wide - wide.sum(axes, keepdim=True) / count).square())
    freedom = aten.scalar_tensor(count, dtype=wide.dtype) - (
        1 if correction is None else correction
    )
    return (squares / freedom.clamp_min(0)).to(x.dtype), (total(wide) / count).to(x.dtype)


RULES[aten.var.correction] = lambda *args, **kwargs: _moments(*args, **kwargs)[0]
