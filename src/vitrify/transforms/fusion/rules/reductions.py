"""Ops that combine elements: reductions, the normalisations made of them, and matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import Value
from vitrify.ops.rules import array
from vitrify.transforms.emitter import ALL, rank
from vitrify.transforms.fusion.rules.indexing import take_along
from vitrify.transforms.fusion.rules.site import Autograd, Site, rule
from vitrify.transforms.fusion.tensors import Tensor, require
from vitrify.transforms.fusion.worth import MOST_MULTIPLICATIONS, guessed_count
from vitrify.transforms.terms import Term


def _axes(x: Tensor, dims: Any) -> list[int]:
    given = [dims] if type(dims) is int else dims or range(x.rank)
    axes = sorted(set(map(x.axis, given)))
    require(axes and len(axes) == len(given))
    return axes


def _over(s: Site, ufunc: str, term: Term, axes: Sequence[int], keep: bool = True) -> Term:
    return Term(s.build, lambda: s.reduce(ufunc, term.value, axes, keep))


def _plain(ufunc: str, s: Site, x: Tensor, dims: Any = None, keep: bool = False, *_: Any) -> Tensor:
    return s.dense(_over(s, ufunc, s.term(x), _axes(x, dims), keep), x)


def _truth(ufunc: str, s: Site, x: Tensor, dims: Any = None, keep: bool = False) -> Tensor:
    require(s.dtype.kind == "b" and dims != [])
    return _plain(ufunc, s, x, dims, keep)


rule("sum", Autograd.LINEAR)(lambda s, x, dtype: _plain("add", s, x))
rule("sum.dim_IntList", Autograd.LINEAR)(functools.partial(_plain, "add"))
rule("prod", Autograd.OTHER)(lambda s, x, dtype: _plain("multiply", s, x))
rule("prod.dim_int", Autograd.OTHER)(functools.partial(_plain, "multiply"))
rule("max amax")(functools.partial(_plain, "maximum"))
rule("min amin")(functools.partial(_plain, "minimum"))
rule("any any.dim any.dims")(functools.partial(_truth, "logical_or"))
rule("all all.dim all.dims")(functools.partial(_truth, "logical_and"))


def _average(s: Site, x: Tensor, term: Term, axes: Sequence[int], keep: bool = True) -> Any:
    require(s.dtype.kind == "f")
    return _over(s, "add", term, axes, keep) / s.term(s.elements(x, axes))


@rule("mean.dim", Autograd.LINEAR)
def _mean(s: Site, x: Tensor, dims: Any, keep: bool, *_: Any) -> Tensor:
    return s.dense(_average(s, x, s.term(x), _axes(x, dims), keep), x)


rule("mean", Autograd.LINEAR)(lambda s, x, dtype: _mean(s, x, None, False))


def _position(kind: str, s: Site, x: Tensor, dim: Any, keep: bool) -> Tensor:
    require(x.dtype.kind != "b" and (dim is not None or not keep))
    source = x.value if dim is not None else s.build.value(ops.RESHAPE, x.value, -1)
    axis = 0 if dim is None else x.axis(dim)
    found = s.dense(s.build.value(ops.ARG_REDUCE, source, kind=kind, axis=axis))
    return Tensor(s.along(found.value, axis, None)) if keep else found


def _extreme(name: str, s: Site, x: Tensor, dim: int, keep: bool) -> list[Tensor]:
    """The gradient goes to the one element that the index names."""
    positions, axis = _position(f"arg{name}", s, x, dim, keep), x.axis(dim)
    if not s.is_active:
        return [_plain(f"{name}imum", s, x, dim, keep), positions]
    kept = positions.value if keep else s.along(positions.value, axis, None)
    taken = take_along(s, x.value, axis, kept)
    return [s.dense(taken if keep else s.along(taken, axis, 0), x), positions]


for _name in ("max", "min"):
    rule(f"arg{_name}")(functools.partial(_position, f"arg{_name}"))
    rule(f"{_name}.dim")(functools.partial(_extreme, _name))


def _peak(s: Site, x: Tensor, term: Term, axes: Sequence[int]) -> Term:
    """What is taken off before `exp`. It cancels, and so has no gradient."""
    require(x.dtype.kind == "f")
    return _over(s, "maximum", s.stopped(term), axes)


@rule("logsumexp")
def _logsumexp(s: Site, x: Tensor, dims: list[int], keep: bool) -> Tensor:
    require(dims)
    term, axes = s.term(x), _axes(x, dims)
    peak = _peak(s, x, term, axes)
    peak = peak.isinf().where(0, peak)
    total = _over(s, "add", (term - peak).exp(), axes, keep).log()
    key = (0 if axis in axes and not keep else ALL for axis in range(x.rank))
    return s.dense(total + Term(s.build, lambda: s.build.item(s.build.index(peak.value, *key))), x)


def _softmax(is_log: bool, s: Site, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    term, axes = s.term(x), _axes(x, dim)
    shifted = term - _peak(s, x, term, axes)
    total = _over(s, "add", grown := shifted.exp(), axes)
    return s.dense(shifted - total.log() if is_log else grown * (1 / total), x)


rule("_softmax")(functools.partial(_softmax, False))
rule("_log_softmax")(functools.partial(_softmax, True))


@rule("linalg_vector_norm")
def _norm(s: Site, x: Tensor, order: Any, dims: Any, keep: bool, dtype: Any) -> Tensor:
    require(x.dtype.kind == "f" and order in (1, 2, math.inf))
    term, axes = s.term(x), _axes(x, dims)
    if order != 2:
        return s.dense(_over(s, "add" if order == 1 else "maximum", term.absolute(), axes, keep), x)
    squares = _over(s, "add", term.square(), axes, keep)
    return s.dense(
        s.with_slope(squares, lambda v: v.sqrt(), lambda y: y.equal(0).where(0, 0.5 / y)), x
    )


@rule("layer_norm")
def _layer_norm(
    s: Site, x: Tensor, shape: list[Any], weight: Any, bias: Any, eps: Any, *_: Any
) -> Tensor:
    axes = range(x.rank - len(shape), x.rank)
    require(shape and x.shape[-len(shape) :] == tuple(shape))
    for given in (weight, bias):
        require(given is None or (given.shape == tuple(shape) and given.dtype == x.dtype))
    centred = (term := s.term(x)) - _average(s, x, term, axes)
    result = centred * (1 / (_average(s, x, centred.square(), axes) + s.term(eps)).sqrt())
    result = result if weight is None else result * s.term(weight)
    return s.dense(result if bias is None else result + s.term(bias), x)


@rule("cumsum", Autograd.LINEAR)
def _cumsum(s: Site, x: Tensor, dim: int, dtype: Any) -> Tensor:
    """PyTorch keeps a running total in double precision."""
    require(s.dtype.kind != "b")
    value, axis = s.read(x), x.axis(dim)
    wide = (
        s.build.value(ops.CAST, value, dtype=np.dtype(np.float64)) if s.dtype.kind == "f" else value
    )
    return s.dense(
        s.build.cast(s.build.value(ops.ACCUMULATE, wide, ufunc="add", axis=axis), value), x
    )


def _multiplied(s: Site, left: Value, right: Value) -> Value:
    a, b = array(left), array(right)
    require(a.dtype == b.dtype == s.dtype and s.dtype.kind == "f" and a.shape and b.shape)
    product = s.build.value(ops.MATMUL, left, right)
    shape = array(product).shape if rank(product) else ()
    require(guessed_count((*shape, a.shape[-1])) <= MOST_MULTIPLICATIONS)
    return product


@rule("matmul mm mv dot")
def _matmul(s: Site, left: Tensor, right: Tensor) -> Tensor:
    return s.dense(_multiplied(s, left.value, right.value), left, right)


@rule("bmm")
def _stacked_matmul(s: Site, left: Tensor, right: Tensor) -> Tensor:
    s.check(s.build.compute("equal", *(s.build.size(x.value, 0) for x in (left, right))))
    return s.dense(_multiplied(s, left.value, right.value), left, right)


@rule("linear")
def _linear(s: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Leading axes are folded into one, so that it is one product."""
    require(weight.rank == 2 and x.rank)
    build, outer = s.build, range(x.rank - 1)
    rows = (
        x.value
        if x.rank < 3
        else build.reshape(x.value, [s.elements(x, outer), build.size(x.value, -1)])
    )
    result = _multiplied(s, rows, s.transposed(weight.value, (1, 0)))
    if x.rank >= 3:
        result = build.reshape(result, [*build.sizes(x.value)[:-1], build.size(weight.value, 0)])
    if bias is not None:
        require(bias.dtype == s.dtype and bias.shape == weight.shape[:1] != (None,))
        result = build.compute("add", result, bias.value)
    return s.dense(result, x, weight)
