"""Ops whose result may share memory with their first operand."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from vitrify import ops
from vitrify.ir import INT_MAX, Constant, Value
from vitrify.ops.derivatives import STOP
from vitrify.transforms.fusion.rules.site import Autograd, Site, rule
from vitrify.transforms.fusion.tensors import Layout, Tensor, require
from vitrify.transforms.fusion.worth import is_large

_VIEW = Autograd.VIEW


def _view(x: Tensor, value: Value, layout: Layout = Layout.DENSE) -> Tensor:
    return replace(x, value=value, layout=max(x.layout, layout))


def _part(x: Tensor, value: Value, axis: int, has_gaps: bool = False) -> Tensor:
    is_dense = not has_gaps and all(size == 1 for size in x.shape[:axis])
    return _view(x, value, Layout.DENSE if is_dense else Layout.ORDERED)


def _as_value(size: Any) -> Value:
    return size if isinstance(size, Value) else Constant(size)


@rule("alias lift_fresh", _VIEW)
def _alias(s: Site, x: Tensor) -> Tensor:
    return _view(x, s.build.index(x.value))


@rule("detach", Autograd.CONSTANT)
def _detach(s: Site, x: Tensor) -> Tensor:
    require(not (s.is_active and s.has_writes))
    view = s.build.index(x.value)
    return replace(x, value=s.build.value(STOP, view) if s.is_active else view, sources=None)


@rule("select.int", _VIEW)
def _select(s: Site, x: Tensor, dim: int, index: Any) -> Tensor:
    return _part(x, s.along(x.value, x.axis(dim), index), x.axis(dim))


@rule("slice.Tensor", _VIEW)
def _slice(s: Site, x: Tensor, dim: int, start: Any, stop: Any, step: Any) -> Tensor:
    s.check(s.build.compute("greater", _as_value(step), 0))
    key = slice(start or None, None if stop == INT_MAX else stop, None if step == 1 else step)
    value = s.along(x.value, x.axis(dim), key)
    return _view(x, value) if key == slice(None) else _part(x, value, x.axis(dim), step != 1)


@rule("unsqueeze", _VIEW)
def _unsqueeze(s: Site, x: Tensor, dim: int) -> Tensor:
    return _view(x, s.along(x.value, x.axis(dim, added=1), None))


@rule("squeeze squeeze.dim squeeze.dims", _VIEW)
def _squeeze(s: Site, x: Tensor, dims: Any = None) -> Tensor:
    axes = (
        range(x.rank) if dims is None else list(map(x.axis, [dims] if type(dims) is int else dims))
    )
    require(None not in (x.shape[axis] for axis in axes))
    key = (0 if axis in axes and size == 1 else slice(None) for axis, size in enumerate(x.shape))
    return _view(x, s.build.index(x.value, *key))


@rule("permute", _VIEW)
def _permute(s: Site, x: Tensor, dims: list[int]) -> Tensor:
    axes = list(map(x.axis, dims))
    telling = [axis for axis in axes if x.shape[axis] != 1]
    value = s.build.value(ops.TRANSPOSE, x.value, axes=tuple(axes))
    return _view(x, value, Layout.DENSE if telling == sorted(telling) else Layout.MIRRORED)


@rule("transpose.int", _VIEW)
def _transpose(s: Site, x: Tensor, first: int, second: int) -> Any:
    swap = {x.axis(first): second, x.axis(second): first}
    return _permute(s, x, [swap.get(axis, axis) for axis in range(x.rank)])


rule("t", _VIEW)(lambda s, x: _permute(s, x, list(range(x.rank))[::-1]))


@rule("expand", _VIEW)
def _expand(s: Site, x: Tensor, sizes: list[Any], implicit: bool) -> Tensor:
    added = len(sizes) - x.rank
    wanted = [s.build.size(x.value, at - added) if n == -1 else n for at, n in enumerate(sizes)]
    return _view(x, s.build.value(ops.BROADCAST_TO, x.value, *wanted), Layout.ORDERED)


def _may_copy(s: Site, x: Tensor) -> None:
    """Whether it does is decided by strides, and shows if there is a write."""
    if s.has_writes:
        x.require_known_layout()
        require(x.layout is Layout.DENSE or not s.is_active)


@rule("view reshape _unsafe_view", _VIEW)
def _reshape(s: Site, x: Tensor, sizes: list[Any]) -> Tensor:
    """Recipes are made for contiguous operands, so a `view` in one may stand for a `reshape`."""
    if s.node.attributes["call"].outcome.name in ("aten.view", "aten.view_as", "aten.unflatten"):
        require(x.layout is Layout.DENSE)
    _may_copy(s, x)
    for size in sizes:
        s.check(s.build.compute("greater_equal", _as_value(size), -1))
    return _view(x, s.build.value(ops.RESHAPE, x.value, *sizes))


def contiguous(s: Site, x: Tensor) -> Tensor:
    if x.layout is Layout.DENSE:
        return x
    require(not (s.is_active and is_large(x.shape)))
    _may_copy(s, x)
    return Tensor(s.build.value(ops.CONTIGUOUS, x.value), sources=x.sources)
