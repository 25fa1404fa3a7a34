"""Ops whose translation by PyTorch's exporter would differ from eager on some operands.

ONNX leaves open what NaN does in a maximum, what a division by zero does, and which of equal
elements comes first. A rule takes all of an op's arguments, in order. It gives the results, or
NotImplemented if it only adds a check to the exporter's translation.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import torch

from vitrify.backends.onnx import reductions
from vitrify.backends.onnx.aten.operands import Operand
from vitrify.backends.onnx.elementwise import compute, truth
from vitrify.backends.onnx.floats import is_nan, where
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.backends.onnx.rules import gather, joined
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, F32, F64, I64, U8, Tensor, dtype_named
from vitrify.ir import INT_MAX, DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.aten.decomposition.steps import Inexpressible, Step

aten = torch.ops.aten
RULES: dict[Any, Callable[..., Any]] = {}
MOVE_ELEMENTS = {aten.clone.default, aten.cat.default, aten.embedding.default}


@lazy_dataclass(frozen=True)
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
    is_element = site.step.op in (internals.local_scalar, aten.item.default) and value.rank
    return site.number(value.reshape([]) if is_element else value, site.dtype)


@rule(aten.clone.default, aten.alias.default, aten.detach.default)
@rule(aten.lift_fresh.default, aten.lift_fresh_copy.default)
def _same(site: Site, x: Operand, *options: Any) -> Tensor:
    return x


@rule(internals.assert_with_message)
def _assert(site: Site, condition: Operand, message: str) -> list[Tensor]:
    site.t.fail_if((~truth(condition)).any(), message)
    return []


# Arithmetic

# These have NumPy's meaning, which the exporter misses for zeros, infinities or tiny numbers.
_AS_IN_NUMPY = {
    **{name: name for name in ("fmax", "fmin", "copysign", "hypot", "logaddexp", "gcd", "lcm")},
    **{name: name for name in ("expm1", "log1p", "erfc", "remainder", "fmod", "floor_divide")},
    **{name: name for name in ("log2", "log10", "logaddexp2")},
    **{"bitwise_left_shift": "left_shift", "__lshift__": "left_shift", "atan2": "arctan2"},
    **{"bitwise_right_shift": "right_shift", "__rshift__": "right_shift"},
}
# For these it takes integers through floats, or not at all.
_ON_INTEGERS = {
    **{name: name for name in ("maximum", "minimum", "floor", "ceil", "trunc")},
    **{"clamp_min": "maximum", "clamp_max": "minimum", "round": "floor", "pow": "power"},
    **{name: name for name in ("isnan", "isinf", "isfinite")},
}
_DIVIDING = ("remainder", "fmod", "floor_divide")


def _as_ufunc(name: str, on_floats: bool, site: Site, *operands: Any) -> Any:
    dtype = operands[0].dtype if name.startswith("is") else site.dtype
    is_float = dtype.kind not in "biu"
    if is_float and not on_floats:
        return NotImplemented
    wide = F32 if is_float and dtype != F64 else dtype
    x, *others = (site.number(operand, wide) for operand in operands)
    if name in _DIVIDING and not is_float:
        site.t.fail_if(others[0].equals(0).any(), "ZeroDivisionError")
    result = compute(name, x, *others)
    if name != "power" or dtype.kind != "i":
        return result
    unit = where(others[0].op("Mod", site.number(2, dtype)).equals(0), 1, x)
    return where(others[0] < 0, where(abs(x).equals(1), unit, 0), result)


for _table in (_AS_IN_NUMPY, _ON_INTEGERS):
    for _name, _ufunc in _table.items():
        _packet = getattr(aten, _name)
        for _overload in _packet.overloads():
            if _overload != "decimals":
                _rule = functools.partial(_as_ufunc, _ufunc, _table is _AS_IN_NUMPY)
                RULES[getattr(_packet, _overload)] = _rule


@rule(aten.signbit.default)
def _sign_bit(site: Site, x: Operand) -> Tensor:
    return compute("signbit", x.cast(F64))


@rule(aten.arange.default, aten.arange.start, aten.arange.start_step)
def _arange(site: Site, *arguments: Any) -> Tensor:
    numbers = arguments[:-4]  # The rest are the dtype and where it goes.
    start, stop, step = (*([0] * (len(numbers) == 1)), *numbers, 1)[:3]
    kinds = (n.dtype.kind == "f" if isinstance(n, Tensor) else type(n) is float for n in numbers)
    dtype = F64 if any(kinds) else I64
    first, last, stride = (site.number(number, dtype) for number in (start, stop, step))
    if any(isinstance(number, Tensor) for number in numbers):
        site.t.fail_if((last - first) * stride < 0, "RuntimeError")
    if dtype == I64:
        return first.op("Range", last, stride)
    if site.dtype.kind in "iu":
        raise Inexpressible("it makes integers from fractional bounds")
    count = ((last - first) / stride).op("Ceil").cast(I64)
    return first + site.t.writer.arange(count).cast(F64) * stride


@rule(aten.scaled_dot_product_attention.default)
def _attention(
    site: Site,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Any,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    is_grouped: bool,
) -> Tensor:
    """A query that may attend to nothing gives zeros, as padding on the left has it."""
    writer, dtype = site.t.writer, query.dtype
    keys: Tensor = key
    values: Tensor = value
    if is_grouped:
        heads = writer.arange(query.size(-3))
        keys, values = (
            x.op("Gather", heads / (query.size(-3) / x.size(-3)), axis=-3) for x in (key, value)
        )
    factor = 1 / query.size(-1).cast(F64).op("Sqrt") if scale is None else scale
    if scale is None and query.sizes[-1]:
        factor = query.sizes[-1] ** -0.5
    swapped = _permuted(keys, [*range(key.rank - 2), key.rank - 1, key.rank - 2])
    scores = (query * site.number(factor, dtype)).op("MatMul", swapped)
    if is_causal:
        is_past = writer.arange(key.size(-2)) <= writer.arange(query.size(-2)).op("Unsqueeze", [1])
        if mask is None:
            scores = scores + where(is_past, writer.constant(0, dtype), -math.inf)
        else:
            mask = is_past & mask if mask.dtype == BOOL else where(is_past, mask, -math.inf)
    is_masked = writer.constant(False, BOOL)
    if mask is not None:
        bias, is_masked = writer.once((_bias, mask.name, dtype), lambda: _bias(mask, dtype))
        scores = scores + bias
    # The maximum may skip a NaN, and the sum does not.
    peak, total = (scores.op(name, [-1], keepdims=1) for name in ("ReduceMax", "ReduceSum"))
    is_blind = is_masked | (peak.equals(-math.inf) & ~is_nan(total))
    weights = scores.op("Softmax", axis=-1)
    if dropout:
        draws = weights.cast(F32).op("RandomUniformLike")
        weights = where(draws < dropout, 0, weights / (1 - dropout))
    result = weights.op("MatMul", values)
    return where(is_blind, 0, result)


def _bias(mask: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """What a mask adds to the scores, and the rows in which it hides everything."""
    zero = mask.writer.constant(0, dtype)
    bias = where(mask, zero, -math.inf) if mask.dtype == BOOL else mask.cast(dtype)
    is_seen = mask if mask.dtype == BOOL else ~bias.equals(-math.inf)
    return bias, is_seen.cast(I64).op("ReduceSum", [-1], keepdims=1).equals(0)


@rule(aten.batch_norm.default)
def _batch_norm(site: Site, x: Operand, weight: Any, bias: Any, *rest: Any) -> Tensor:
    mean, variance, _, _, epsilon, _ = rest
    weight, bias = (
        site.number(neutral, mean.dtype).expand(mean.shape) if given is None else given
        for given, neutral in ((weight, 1), (bias, 0))
    )
    if x.dtype == F64:  # The attribute is a float32.
        variance, epsilon = variance + epsilon, 0
    operands = (each.cast(x.dtype) for each in (weight, bias, mean, variance))
    return x.op("BatchNormalization", *operands, epsilon=float(epsilon))


# Indexing


@rule(aten.nonzero.default)
def _nonzero(site: Site, x: Operand) -> Tensor:
    mask = truth(x)
    found = (mask if x.rank else mask.vector()).op("NonZero").op("Transpose")
    return found if x.rank else found.slice(0, 0, 1)


@rule(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(site: Site, x: Operand, dims: Any = None) -> Tensor:
    axes = [] if dims == [] else _named_axes(x, dims)
    if any(x.sizes[axis] is None for axis in axes):
        raise Inexpressible("the rank of its result depends on an open size")
    ones = [axis for axis in axes if x.sizes[axis] == 1]
    return x.op("Squeeze", ones) if ones else x


@rule(aten.take_along_dim.default)
def _take_along(site: Site, x: Operand, index: Operand, dim: int | None) -> Tensor:
    if dim is None:
        return x.flat().op("Gather", index.flat())
    across = [each.shape.op("ScatterElements", [dim], [1]) for each in (x, index)]
    return x.expand(across[1]).op("GatherElements", index.expand(across[0]), axis=dim)


@rule(aten.slice.Tensor)
def _slice(site: Site, x: Operand, dim: int, start: Any, stop: Any, step: Any) -> Tensor:
    if start in (None, 0) and stop in (None, INT_MAX) and step == 1:
        return x
    if isinstance(step, Tensor):
        site.t.fail_if(step <= 0, "ValueError")
    bounds = 0 if start is None else start, INT_MAX if stop is None else stop, dim, step
    return x.op("Slice", *(b.vector() if isinstance(b, Tensor) else [b] for b in bounds))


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


@rule(aten.diagonal.default)
def _diagonal(site: Site, x: Operand, offset: Any, first: int, second: int) -> Tensor:
    axes, shift = [first % x.rank, second % x.rank], site.number(offset, I64)
    starts = [(-shift).op("Max", 0), shift.op("Max", 0)]
    count = (x.size(axes[0]) - starts[0]).op("Min", x.size(axes[1]) - starts[1])
    leading = _permuted(x, axes + [axis for axis in range(x.rank) if axis not in axes])
    taken = gather(leading, [site.t.writer.arange(count) + start for start in starts])
    return _permuted(taken, [*range(1, x.rank - 1), 0])


@rule(aten.narrow.default)
def _narrow(site: Site, x: Operand, dim: int, start: Any, length: Any) -> Tensor:
    size, first, count = x.size(dim), site.number(start, I64), site.number(length, I64)
    first = where(first < 0, first + size, first)
    site.t.fail_if((first < 0) | (count < 0) | (first + count > size), "RuntimeError")
    return x.slice(first, first + count, dim)


@rule(aten.cat.default)
def _cat(site: Site, parts: list[Operand], dim: int) -> Tensor:
    """An empty vector goes with tensors of any rank."""
    rank = max(part.rank for part in parts)
    for part in parts:
        if part.rank < rank and part.sizes != (0,):
            site.t.fail_if(part.size(0) > 0, "RuntimeError")
    kept = [part for part in parts if part.rank == rank]
    tensors = [part.cast(site.dtype) for part in kept]
    return joined(site.t, tensors, [part.sizes for part in kept], dim) if kept[1:] else tensors[0]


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


def _named_axes(x: Operand, dim: Any) -> list[int]:
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis % x.rank for axis in named] if x.rank else []


def _axes(site: Site, x: Operand, dim: Any) -> list[int]:
    """Those of a reduction that has no value for no elements."""
    axes = _named_axes(x, dim)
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


@rule(aten.sum.default, aten.sum.dim_IntList, aten.prod.default, aten.prod.dim_int)
def _total(site: Site, x: Operand, *options: Any) -> Any:
    """ONNX Runtime takes integers through floats."""
    if site.dtype.kind not in "biu":
        return NotImplemented
    dim, keepdim = options[:2] if len(options) > 1 else (None, False)
    ufunc = "add" if site.step.op.overloadpacket is aten.sum else "multiply"
    axes, source = _named_axes(x, dim), x.cast(site.dtype)
    if len(axes) == x.rank and not keepdim:
        source, axes = source.flat(), [0]
    return reductions.reduce(source, ufunc, axes, keepdim) if x.rank else x


@rule(aten.cumprod.default)
def _cumprod(site: Site, x: Operand, dim: int, dtype: Any) -> Tensor:
    source = x.cast(site.dtype).cast(
        F64 if site.dtype.kind in "fV" else site.dtype
    )  # as PyTorch does
    return reductions.accumulate(source, "multiply", dim) if x.rank else x


@rule(aten.topk.default)
def _top(site: Site, x: Operand, k: Any, dim: int, largest: bool, *options: Any) -> list[Tensor]:
    """NaN is the greatest, so infinity makes room for it."""
    writer = site.t.writer
    if not x.rank:
        return [x, writer.constant(0)]
    keys = x.cast(F64 if x.dtype.kind == "f" else I64)
    if x.dtype.kind == "f":
        keys = where(is_nan(x), math.inf, where(keys.equals(math.inf), sys.float_info.max, keys))
    names = [writer.name("sorted"), writer.name("order")]
    count = site.number(k, I64).vector()
    writer.node("TopK", [keys, count], names, axis=dim, largest=int(largest))
    order = Tensor(writer, names[1], I64)
    return [x.op("GatherElements", order, axis=dim), order]


@rule(aten.sort.default, aten.sort.stable)
def _sort(site: Site, x: Operand, *options: Any) -> Any:
    dim, descending = options[-2:]
    return _top(site, x, x.size(dim) if x.rank else 1, dim, descending)


for _name in ("max", "min"):
    rule(getattr(aten, _name).default, getattr(aten, f"a{_name}").default)(_extreme(f"{_name}imum"))
    rule(getattr(aten, f"arg{_name}").default)(_position(f"arg{_name}"))
    rule(getattr(aten, _name).dim)(_extreme_and_position(f"arg{_name}"))
