"""Ops that make a tensor from numbers, or from copies of others."""

from __future__ import annotations

import functools
from typing import Any

import torch

from vitrify import ops
from vitrify.ir import Value
from vitrify.ops.rules import numeric
from vitrify.transforms.fusion.rules.site import Autograd, Site, is_plain, rule
from vitrify.transforms.fusion.tensors import Layout, Tensor, require

_CONSTANT, _LINEAR = Autograd.CONSTANT, Autograd.LINEAR


def _full(
    s: Site, sizes: list[Any], value: Any, dtype: Any, layout: Any, device: Any, pinned: Any
) -> Tensor:
    require(is_plain(pin_memory=pinned))
    return Tensor(s.build.value(ops.FULL, s.read(value), *sizes))


def _laid_out(s: Site, value: Value, model: Tensor, memory_format: Any) -> Tensor:
    require(is_plain(memory_format))
    return (s.dense if memory_format is torch.contiguous_format else s.like)(value, model)


def _full_like(s: Site, x: Tensor, value: Any, *options: Any) -> Tensor:
    made = _full(s, s.build.sizes(x.value), value, *options[:-1])
    return _laid_out(s, made.value, x, options[-1])


def _filling(name: str, fill: int) -> None:
    rule(name + ".memory_format" * (name == "empty"), _CONSTANT)(
        lambda s, sizes, *options: (
            _full(s, sizes, fill, *options[:4]) if is_plain(*options[4:]) else require(False)
        )
    )
    rule(f"new_{name}", _CONSTANT)(lambda s, x, sizes, *options: _full(s, sizes, fill, *options))
    rule(f"{name}_like", _CONSTANT)(lambda s, x, *options: _full_like(s, x, fill, *options))


for _name, _fill in (("zeros", 0), ("ones", 1), ("empty", 0)):
    _filling(_name, _fill)
rule("full", _CONSTANT)(_full)
rule("new_full", _CONSTANT)(lambda s, x, *arguments: _full(s, *arguments))
rule("full_like", _CONSTANT)(_full_like)
rule("scalar_tensor", _CONSTANT)(lambda s, *arguments: _full(s, [], *arguments))


def _range(s: Site, start: Any, stop: Any, step: Any, *options: Any) -> Tensor:
    """Only of whole numbers: the others round by the width of PyTorch's vectors."""
    bounds = [s.read(each, ops.rules.INDEX) for each in (start, stop, step)]
    require(is_plain(pin_memory=options[-1]) and s.dtype.kind != "b")
    first, last, stride = (s.term(each, ops.rules.INDEX) for each in bounds)
    s.check(
        stride.not_equal(0).logical_and(((last - first) * stride.sign()).greater_equal(0)).value
    )
    counted = s.term(s.build.value(ops.IOTA, s.build.trip_count(*bounds)))
    return s.dense(s.read(Tensor((counted * stride + first).value)))


rule("arange", _CONSTANT)(lambda s, stop, *options: _range(s, 0, stop, 1, *options))
rule("arange.start", _CONSTANT)(lambda s, start, stop, *rest: _range(s, start, stop, 1, *rest))
rule("arange.start_step", _CONSTANT)(_range)


def converted(s: Site, x: Tensor) -> Value:
    """Casting a float that is out of range gives what the processor gives, so that is checked."""
    if x.dtype.kind == "f" and s.dtype.kind in "iu":
        require(s.dtype.itemsize >= 4)
        s.check(s.term(x, x.dtype).absolute().less(2.0 ** (8 * s.dtype.itemsize - 1)).value)
    return s.read(x)


@rule("clone", _LINEAR)
def _clone(s: Site, x: Tensor, memory_format: Any) -> Tensor:
    return _laid_out(s, converted(s, x), x, memory_format)


@rule("_to_copy", _LINEAR)
def _to_copy(s: Site, x: Tensor, *options: Any) -> Any:
    require(is_plain(pin_memory=options[3]))
    return _clone(s, x, options[-1])


def _joined(s: Site, parts: list[Tensor], values: list[Value], axis: int) -> Tensor:
    made = s.build.value(ops.CONCATENATE, *values, axis=axis)
    may_be_channels_last = len(numeric(made).shape) in (4, 5)
    may_be_channels_last &= all(part.layout > Layout.ORDERED for part in parts)
    return (s.like if may_be_channels_last else s.dense)(made, *parts)


@rule("cat", _LINEAR)
def _cat(s: Site, parts: list[Tensor], dim: int) -> Tensor:
    require(len({part.rank for part in parts}) == 1)
    axis = parts[0].axis(dim)
    return _joined(s, parts, list(map(s.read, parts)), axis)


@rule("stack", _LINEAR)
def _stack(s: Site, parts: list[Tensor], dim: int) -> Tensor:
    axis = parts[0].axis(dim, added=1)
    return _joined(s, parts, [s.read(Tensor(s.along(x.value, axis, None))) for x in parts], axis)


@rule("flip", _LINEAR)
def _flip(s: Site, x: Tensor, dims: list[int]) -> Tensor:
    axes = list(map(x.axis, dims))
    key = (slice(None, None, -1 if axis in axes else None) for axis in range(x.rank))
    return s.like(s.build.value(ops.COPY, s.build.index(x.value, *key), order="C"), x)


def _triangle(test: str, s: Site, x: Tensor, diagonal: Any) -> Tensor:
    build = s.build
    rows, columns = (build.value(ops.IOTA, build.size(x.value, axis)) for axis in (-2, -1))
    offsets = s.term(columns) - s.term(build.index(rows, slice(None), None))
    return s.like(s.term(x).only(getattr(offsets, test)(s.term(diagonal, ops.rules.INDEX))), x)


rule("tril", _LINEAR)(functools.partial(_triangle, "less_equal"))
rule("triu", _LINEAR)(functools.partial(_triangle, "greater_equal"))
