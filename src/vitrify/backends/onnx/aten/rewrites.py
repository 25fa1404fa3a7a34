"""Ops as other ops, before any is translated. A rule gives NotImplemented to leave the op as it is."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import torch

from vitrify.backends.onnx.aten.steps import Inexpressible, leaves
from vitrify.ops.aten import indexing, internals
from vitrify.ops.tensors import Form, Slot

aten = torch.ops.aten
RULES: dict[Any, Callable[..., Any]] = {}


def rule(*ops: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def traceable(form: Form) -> Form:
    """The same call, for operands that may be symbols, and with tensors in place of arrays."""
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
def _chunk(x: Any, chunks: int, dim: int = 0) -> list[Any]:
    if type(x.shape[dim]) is int and not x.shape[dim]:
        return [aten.alias(x) for _ in range(chunks)]
    return _split(x, (x.shape[dim] + chunks - 1) // chunks, dim)


@rule(aten.unbind)
def _unbind(x: Any, dim: int = 0) -> list[Any]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@rule(aten.requires_grad_, aten.detach_)
def _unchanged(x: Any, *options: Any, **named: Any) -> Any:
    return x


@rule(aten.normal_)
def _normal(x: Any, mean: float = 0, std: float = 1, **options: Any) -> Any:
    return x.copy_(torch.randn_like(x) * std + mean)


@rule(aten.as_strided, aten.as_strided_scatter, torch.ops.prims.as_strided)
def _by_strides(*args: Any, **kwargs: Any) -> NoReturn:
    raise Inexpressible("it reads memory by strides")


def _refuse_statistics() -> NoReturn:
    raise Inexpressible("in training it updates running statistics, which eval() turns off")


@rule(aten.batch_norm, aten.native_batch_norm, aten.instance_norm)
def _normalize(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, trains: bool, *rest: Any
) -> Any:
    return _refuse_statistics() if trains and mean is not None else NotImplemented


def _from_the_start(position: int) -> Callable[..., Any]:
    def check(*args: Any, **kwargs: Any) -> Any:
        if isinstance(index := args[position], torch.Tensor):
            internals.assert_async(index >= 0, "IndexError")
        return NotImplemented

    return check


# ONNX counts a negative index from the end. In these ops it is an error.
RULES[aten.embedding] = _from_the_start(1)
rule(aten.index_select, aten.gather, aten.index_add, aten.index_copy, aten.index_reduce)(
    _from_the_start(2)
)
rule(aten.scatter, aten.scatter_add, aten.scatter_reduce)(_from_the_start(2))
