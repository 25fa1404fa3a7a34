"""Ops whose translation by PyTorch's exporter would differ from eager on some operands.

ONNX leaves open what NaN does in a maximum, what a division by zero does, and which of equal
elements comes first. A rule takes all of an op's arguments, in order. It gives the results, or
NotImplemented if it only adds a check to the exporter's translation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from vitrify.backends.onnx import reductions
from vitrify.backends.onnx.aten.steps import Operand, Step
from vitrify.backends.onnx.elementwise import truth
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.backends.onnx.rules import gather
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, F64, I64, U8, Tensor, dtype_named
from vitrify.ir import INT_MAX, DType
from vitrify.ops.aten import internals

aten = torch.ops.aten
RULES: dict[Any, Callable[..., Any]] = {}
MOVE_ELEMENTS = {aten.clone.default, aten.cat.default, aten.embedding.default}


@dataclass(frozen=True)
class Site:
    t: Translator
    step: Step

    @property
    def dtype(self) -> DType:
        """That of the first result."""
        result = self.step.results[0]
        assert result is not None
        return dtype_named(result.dtype)

    def number(self, value: Any, dtype: DType) -> Tensor:
        """A tensor or a Python number, converted as PyTorch does."""
        if isinstance(value, Tensor):
            return value.cast(dtype)
        exact = self.t.writer.constant(value, F64 if isinstance(value, float) else I64)
        return exact.cast(dtype)


def rule(*ops: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


@rule(aten.scalar_tensor.default, internals.to_copy, internals.local_scalar, aten.item.default)
def _converted(site: Site, value: Any, *options: Any) -> Tensor:
    result = site.step.results[0]
    is_element = result is not None and not result.shape and getattr(value, "rank", 0)
    return site.number(value.reshape([]) if is_element else value, site.dtype)


@rule(aten.clone.default, aten.alias.default, aten.detach.default)
@rule(aten.lift_fresh.default, aten.lift_fresh_copy.default)
def _same(site: Site, x: Operand, *options: Any) -> Tensor:
    return x


@rule(internals.assert_async)
def _assert(site: Site, condition: Operand, message: str) -> list[Tensor]:
    site.t.fail_if((~truth(condition)).any(), message)
    return []


# Indexing


@rule(aten.slice.Tensor)
def _slice(site: Site, x: Operand, dim: int, start: Any, stop: Any, step: Any) -> Any:
    is_whole = start in (None, 0) and stop in (None, INT_MAX) and step == 1
    return x if is_whole else NotImplemented


def _indexed(site: Site, x: Operand, indices: list[Operand | None]) -> Callable[[Tensor], Tensor]:
    """NumPy's rule, as a function of `x` or of its positions."""
    by_axis: dict[int, Tensor] = {}
    axis = rank = 0
    for index in indices:
        if index is None:
            axis += 1
        elif index.dtype in (BOOL, U8):
            covered = x.shape.slice(axis, axis + index.rank, 0)
            site.t.fail_if((~covered.equals(index.shape)).any(), "IndexError")
            coordinates = index.op("NonZero")
            by_axis |= {axis + n: coordinates.op("Gather", n) for n in range(index.rank)}
            axis, rank = axis + index.rank, max(rank, 1)
        else:
            by_axis[axis] = index.cast(I64)
            axis, rank = axis + 1, max(rank, index.rank)
    axes, columns = list(by_axis), list(by_axis.values())
    if len(axes) == 1:
        return lambda source: source.op("Gather", columns[0], axis=axes[0])
    others = [each for each in range(x.rank) if each not in by_axis]
    before = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    order = [*range(rank, rank + before), *range(rank), *range(rank + before, rank + len(others))]
    return lambda source: _permuted(gather(_permuted(source, axes + others), columns), order)


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else x.op("Transpose", perm=order)


@rule(aten.index.Tensor)
def _index(site: Site, x: Operand, indices: list[Operand | None]) -> Tensor:
    return _indexed(site, x, indices)(x)


def _stretched(site: Site, values: Operand, shape: Tensor) -> Tensor:
    """Broadcast one way, except for leading axes of size 1."""
    expanded = values.expand(shape)
    if any(size != 1 for size in values.sizes):
        count = expanded.shape.size(0)
        own = expanded.shape.slice(count - shape.size(0), count, 0)
        site.t.fail_if((~own.equals(shape)).any(), "RuntimeError")
    return expanded


@rule(aten.index_put.default)
def _index_put(site: Site, x: Operand, indices: Any, values: Operand, accumulate: bool) -> Tensor:
    target = Reference(Buffer(x))
    positions = _indexed(site, x, indices)(target.flat_positions())
    updates = _stretched(site, values, positions.shape).cast(x.dtype)
    target.scatter(positions, updates, "add" if accumulate else "none")
    return target.read()


@rule(aten.copy.default)
def _copy(site: Site, x: Operand, source: Any, non_blocking: bool) -> Tensor:
    if not isinstance(source, Operand):
        return site.number(source, x.dtype).expand(x.shape)
    return _stretched(site, source, x.shape).cast(x.dtype)


# Reductions


def _axes(site: Site, x: Operand, dim: Any) -> list[int]:
    """Those of a reduction that has no value for no elements."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    axes = [axis % x.rank for axis in named] if x.rank else []
    if any(not x.sizes[axis] for axis in axes):
        site.t.fail_if(x.shape.op("Gather", axes).equals(0).any(), "IndexError")
    return axes


def _extreme(ufunc: str) -> Callable[..., Tensor]:
    def extreme(site: Site, x: Operand, dim: Any = None, keepdim: bool = False) -> Tensor:
        axes = _axes(site, x, dim)
        return reductions.reduce(x, ufunc, axes, keepdim) if axes else x

    return extreme


def _position(kind: str) -> Callable[..., Tensor]:
    def position(site: Site, x: Operand, dim: int | None, keepdim: bool) -> Tensor:
        axes = _axes(site, x, dim)
        source, axis = (x, axes[0]) if len(axes) == 1 else (x.flat(), 0)
        found = reductions.arg_reduce(source, kind, axis)
        return found.op("Unsqueeze", axes) if keepdim and axes else found

    return position


def _extreme_and_position(kind: str) -> Callable[..., list[Tensor]]:
    def both(site: Site, x: Operand, dim: int, keepdim: bool) -> list[Tensor]:
        found = _position(kind)(site, x, dim, True)
        results = [x.op("GatherElements", found, axis=dim) if x.rank else x, found]
        return results if keepdim or not x.rank else [r.op("Squeeze", [dim]) for r in results]

    return both


for _name in ("max", "min"):
    rule(getattr(aten, _name).default, getattr(aten, f"a{_name}").default)(_extreme(f"{_name}imum"))
    rule(getattr(aten, f"arg{_name}").default)(_position(f"arg{_name}"))
    rule(getattr(aten, _name).dim)(_extreme_and_position(f"arg{_name}"))
