"""Ops written with other ops, where ONNX has no translation, or one that is not exact.

A rule gives NotImplemented to leave the op as it is.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from vitrify.ops.aten import internals
from vitrify.ops.aten.decomposition import rewrites
from vitrify.ops.aten.decomposition.steps import Inexpressible

aten = torch.ops.aten
RULES = dict(rewrites.RULES)
rule = rewrites.adding_to(RULES)


@rule(aten.requires_grad_, aten.detach_)
def _unchanged(x: Any, *options: Any, **named: Any) -> Any:
    return x


@rule(aten.normal_)
def _normal(x: Any, mean: float = 0, std: float = 1, **options: Any) -> Any:
    return x.copy_(torch.randn_like(x) * std + mean)


@rule(aten.dropout.default)
def _dropout(x: Any, p: float, train: bool) -> Any:
    """ONNX Runtime removes ONNX's own op, also where it is told to train."""
    return _dropped(x, p, train)[0] if train and p else x


@rule(aten.native_dropout.default)
def _dropped(x: Any, p: float, train: bool | None) -> Any:
    p = 0 if train is False else p
    kept = torch.rand_like(x, dtype=torch.float32) >= p
    return x * kept * (0 if p == 1 else 1 / (1 - p)), kept


@rule(aten.multinomial.default)
def _multinomial(weights: Any, count: int, replacement: bool = False, **options: Any) -> Any:
    """The winners of a race with exponential times. ONNX's own op always replaces."""
    internals.assert_with_message(
        ((weights >= 0) & (weights < math.inf)).all(-1) & (weights > 0).any(-1), "RuntimeError"
    )
    if replacement:
        weights = weights.unsqueeze(-2).expand(*weights.shape[:-1], count, -1)
    speeds = weights.float() / -torch.rand_like(weights, dtype=torch.float32).log()
    return speeds.argmax(-1) if replacement else speeds.topk(count).indices


@rule(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(x: Any, y: Any, *, rounding_mode: str | None) -> Any:
    if rounding_mode == "floor":
        return aten.floor_divide(x, y)
    if rounding_mode and not torch.result_type(x, y).is_floating_point:
        return aten.floor_divide(x - aten.fmod(x, y), y)
    return NotImplemented


RULES[aten.heaviside.default] = lambda x, at_zero: at_zero.where(x == 0, (x > 0).to(x.dtype))


RULES[aten.angle.default] = lambda x: ((x < 0) * math.pi).to(x.div(1).dtype).where(x == x, x)
RULES[aten.trace.default] = lambda x: x.diagonal().sum()
RULES[aten.relu.default] = lambda x: NotImplemented if x.is_floating_point() else x.clamp_min(0)
RULES[aten.sign.default] = lambda x: (
    x.clone() if x.dtype is torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
)


def _decomposed_for_float64(op: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if x.dtype is not torch.float64:
        return NotImplemented
    return internals.decomposition_table.get(op, op.decompose)(x, *args, **kwargs)


# ONNX's own ops for these have float32 constants, or ONNX Runtime has no float64 kernel.
for _op in (
    *(aten.gelu, aten.elu, aten.celu, aten.selu, aten.leaky_relu, aten.mish, aten.softplus),
    *(aten.hardsigmoid, aten.hardswish, aten.sinc, aten.deg2rad, aten.rad2deg),
    *(aten.layer_norm, aten.native_layer_norm, aten.group_norm, aten.native_group_norm),
    *(aten.log_softmax, aten._log_softmax, aten.cross_entropy_loss),
):
    _usual = _op.int if _op is aten.log_softmax else _op.default
    RULES[_usual] = functools.partial(_decomposed_for_float64, _usual)


@rule(aten.searchsorted.Tensor)
def _search(
    table: Any,
    x: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Any:
    table, x = (table.unsqueeze(-2) if table.ndim > 1 else table), x.unsqueeze(-1)
    is_after = table > x if right or side == "right" else table >= x
    return (~is_after).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


RULES[aten.bucketize.Tensor] = lambda x, table, **options: _search(table, x, **options)


@rule(aten.masked_select.default)
def _masked_select(x: Any, mask: Any) -> Any:
    whole = mask.where(torch.ones_like(x, dtype=torch.bool), False)
    return x.where(whole, x).unsqueeze(0)[whole.unsqueeze(0)]


@rule(aten.isin.Tensor_Tensor)
def _is_in(x: Any, among: Any, *, assume_unique: bool = False, invert: bool = False) -> Any:
    found = (x.unsqueeze(-1) == among.flatten()).any(-1)
    return ~found if invert else found


@rule(aten.cdist.default)
def _distances(x: Any, y: Any, p: float = 2, compute_mode: Any = None) -> Any:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


@rule(aten.cosine_similarity.default)
def _cosine(x: Any, y: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    x, y = x + torch.zeros_like(y), y + torch.zeros_like(x)
    x, y = (v / torch.linalg.vector_norm(v, 2, dim, keepdim=True).clamp_min(eps) for v in (x, y))
    return (x * y).sum(dim)


@rule(aten.roll.default)
def _roll(x: Any, shifts: list[Any], dims: Any = ()) -> Any:
    if not dims or all(type(shift) is int for shift in shifts):
        return NotImplemented
    for shift, dim in zip(shifts, dims, strict=True):
        positions = torch.arange(x.shape[dim], device=x.device)
        x = x.index_select(dim, (positions - shift) % x.shape[dim])
    return x


@rule(aten.diagonal_scatter.default)
def _with_diagonal(x: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
    (result := x.clone()).diagonal(*args, **kwargs).copy_(values)
    return result


@rule(aten.logit.default)
def _logit(x: Any, eps: float | None = None) -> Any:
    if eps is not None:
        x = torch.where(x < eps, eps, torch.where(x > 1 - eps, 1 - eps, x))
    return (x / (1 - x)).log()


@rule(aten.log_sigmoid.default)
def _log_sigmoid(x: Any) -> Any:
    return x.clamp_max(0) - (-x.abs()).exp().log1p()


@rule(aten.pow.Tensor_Scalar)
def _power(x: Any, exponent: Any) -> Any:
    """PyTorch takes a root for these, which differs from a power at -inf and at -0.0."""
    if type(exponent) is float and abs(exponent) == 0.5:
        return x.sqrt() if exponent > 0 else x.rsqrt()
    return NotImplemented


@rule(aten.linalg_vector_norm.default)
def _norm(
    x: Any, order: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    """The exporter's skips NaN in a maximum, and rounds `1 / order` to float32."""
    if order in (0, 1, 2):
        return NotImplemented
    sizes, axes = x.to(dtype).abs(), dim or ()
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(sizes, axes, keepdim)
    return sizes.pow(order).sum(axes, keepdim).pow(1 / order)


@rule(aten.binary_cross_entropy.default)
def _cross_entropy(x: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
    for each in (x, target):
        internals.assert_with_message((each >= 0) & (each <= 1), "RuntimeError")
    return NotImplemented


@rule(aten.xlogy.Tensor)
def _xlogy(x: Any, y: Any) -> Any:
    return torch.where((x == 0) & ~y.isnan(), 0, x * y.log())


@rule(aten.logcumsumexp)
def _running_log_sum(*args: Any, **kwargs: Any) -> NoReturn:
    raise Inexpressible("PyTorch's exporter makes a sum of it that loses small terms")


@rule(aten.embedding_bag)
def _bags(*args: Any, **kwargs: Any) -> NoReturn:
    raise Inexpressible("ONNX Runtime cannot load what PyTorch's exporter makes of it")


@rule(aten.as_strided, aten.as_strided_scatter, torch.ops.prims.as_strided)
def _by_strides(*args: Any, **kwargs: Any) -> NoReturn:
    raise Inexpressible("it reads memory by strides")


@rule(aten.batch_norm, aten.native_batch_norm, aten.instance_norm)
def _normalize(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, trains: bool, *rest: Any
) -> Any:
    if trains and mean is not None:
        raise Inexpressible("in training it updates running statistics, which eval() turns off")
    return NotImplemented


@rule(aten.batch_norm.default)
def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, *rest: Any) -> Any:
    if mean is not None:
        return _normalize(x, weight, bias, mean, *rest)
    return aten.native_batch_norm(x, weight, bias, mean, *rest[:-1])[0]


@rule(aten.avg_pool2d.default, aten.avg_pool3d.default)
def _average(*args: Any, divisor_override: int | None = None) -> Any:
    if divisor_override or any(args[6:]):
        raise Inexpressible("it has a divisor_override")
    return NotImplemented


def _without_nan(*positions: int, or_infinity: bool = False) -> Callable[..., Any]:
    def check(*args: Any, **kwargs: Any) -> Any:
        for x in map(args.__getitem__, positions):
            if isinstance(x, torch.Tensor) and x.is_floating_point():
                total = (x * 0 if or_infinity else x.abs()).sum()
                problem = "NaN or an infinity" if or_infinity else "NaN"
                internals.assert_with_message(~total.isnan(), f"{problem}, which ONNX leaves open")
        return NotImplemented

    return check


# A runtime may skip a NaN in these, or cannot read its sign.
for _pool in (f"max_pool{rank}d{ending}" for rank in "123" for ending in ("", "_with_indices")):
    rule(getattr(aten, _pool))(_without_nan(0))
rule(aten._unique, aten._unique2, aten.unique_dim, aten.signbit)(_without_nan(0))
rule(aten.copysign)(_without_nan(1))
# And in these it need not multiply an infinity by 0 where PyTorch does.
rule(aten.prelu)(_without_nan(1, or_infinity=True))
for _resize in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d"):
    rule(getattr(aten, f"upsample_{_resize}"))(_without_nan(0, or_infinity=True))


@rule(aten.scatter_reduce.two)
def _scatter_reduce(*args: Any, **kwargs: Any) -> Any:
    _from_the_start(2)(*args)
    return _without_nan(0, 3)(*args) if args[4] in ("amax", "amin") else NotImplemented


def _from_the_start(position: int) -> Callable[..., Any]:
    def check(*args: Any, **kwargs: Any) -> Any:
        if isinstance(index := args[position], torch.Tensor):
            internals.assert_with_message(index >= 0, "IndexError")
        return NotImplemented

    return check


# ONNX counts a negative index from the end. In these ops it is an error.
RULES[aten.embedding] = _from_the_start(1)
rule(aten.index_select, aten.gather, aten.index_add, aten.index_copy, aten.index_reduce)(
    _from_the_start(2)
)
rule(aten.scatter, aten.scatter_add, aten.scatter_reduce)(_from_the_start(2))
