"""Functions that work element by element, or on neighbours, but are not ufuncs."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.frontends.numpy.arithmetic.scalars import scalar, truth
from vitrify.frontends.numpy.arrays.shapes import along, flat, stretched
from vitrify.frontends.numpy.core.arguments import (
    ABSENT,
    axis_index,
    axis_indices,
    deliver,
    fixed_integer,
    flag,
    larger,
    smaller,
)
from vitrify.frontends.numpy.core.conversion import (
    BOOLEAN,
    array,
    cast,
    element,
    is_array,
    is_big_int,
    is_python_number,
    is_scalar,
    loop_operand,
    operand,
    result_dtype,
    strong,
    weak_element,
)
from vitrify.frontends.numpy.core.memory_order import (
    following,
    in_c_order,
    ordered_by_flags,
    runs_as_c,
)
from vitrify.frontends.numpy.core.operand import all_equal, branch, check, emit, equal, known
from vitrify.frontends.numpy.core.registry import apply, methods, need, rule, spellings, xp
from vitrify.frontends.numpy.numerics.reductions import inexact
from vitrify.ir import DType
from vitrify.ops.releases import numpy_since

_MOST_STEPS = 32


@cache
def _wraps_python_ints() -> bool:
    """Whether `np.where` wraps an int that does not fit. Versions of NumPy disagree."""
    try:
        np.where(True, np.uint8(0), -1)
    except OverflowError:
        return False
    return True


def _chosen(value: Any, dtype: DType, may_wrap: bool) -> Any:
    wraps = dtype.kind in "iu" and not is_big_int(value) and may_wrap
    return cast(value, dtype, implicit=True) if wraps else loop_operand(value, dtype)


@rule(np.where)
def where(condition: Any, x: Any = ABSENT, y: Any = ABSENT, /) -> Any:
    if x is ABSENT:
        return xp.nonzero(condition)
    x, y = weak_element(x), weak_element(y)
    dtype = result_dtype(x, y)
    mask = cast(element(condition), BOOLEAN, implicit=True)
    chosen = (_chosen(value, dtype, _wraps_python_ints()) for value in (x, y))
    return array(emit(ops.WHERE, mask, *chosen))


@rule(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    need(isinstance(condlist, list | tuple) and isinstance(choicelist, list | tuple))
    need(len(condlist) == len(choicelist) > 0)
    conditions, choices = list(map(element, condlist)), list(map(element, choicelist))
    need(all(condition.kind == "b" for condition in conditions))
    dtype = result_dtype(*choices, element(default))
    need(all(np.can_cast(choice.dtype, dtype, "same_kind") for choice in choices))
    result = _chosen(element(default), dtype, may_wrap=True)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, _chosen(choice, dtype, may_wrap=True), result)
    return in_c_order(result)


def _clip_bound(bound: Any, a: Any, is_lower: bool) -> Any:
    """A Python int that lies beyond an integer dtype on its own side bounds nothing."""
    is_int = is_big_int(bound) or (is_python_number(bound) and operand(bound).kind == "i")
    if not (is_int and a.kind in "iu"):
        return bound
    limits = np.iinfo(a.dtype)
    if known(bound) is not None:
        is_idle = known(bound) <= limits.min if is_lower else known(bound) >= limits.max
        return None if is_idle else bound
    if a.dtype.itemsize == 8 and (a.kind == "i" or not is_lower):
        return bound
    return larger(bound, limits.min) if is_lower else smaller(bound, limits.max)


@rule(*methods("clip"))
def clip_method(a: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    a = strong(a)
    low, high = _clip_bound(min, a, is_lower=True), _clip_bound(max, a, is_lower=False)
    if low is None:
        return xp.positive(a, out=out) if high is None else xp.minimum(a, high, out=out)
    if high is None:
        return xp.maximum(a, low, out=out)
    return apply(ops.UFUNCS["clip"], a, low, high, out=out)


@rule(np.clip)
def clip(
    a: Any,
    a_min: Any = ABSENT,
    a_max: Any = ABSENT,
    out: Any = None,
    *,
    min: Any = ABSENT,
    max: Any = ABSENT,
) -> Any:
    if a_min is ABSENT and a_max is ABSENT:
        return clip_method(a, None if min is ABSENT else min, None if max is ABSENT else max, out)
    need(min is ABSENT and max is ABSENT)
    return clip_method(a, a_min, a_max, out)


def _laid_out_like(computed: Any, model: Any) -> Any:
    if runs_as_c(model):
        return computed
    result = xp.empty_like(model)
    result[...] = computed
    return result


@rule(*spellings("round"), np.around)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, digits = strong(a), fixed_integer(decimals)
    need(a.kind != "b" and abs(digits) <= 22)  # Greater powers of ten are not exact.
    if a.kind == "c":
        parts = (element(round_(part(a), digits)) for part in (xp.real, xp.imag))
        joined = emit(ops.MAKE_COMPLEX, *parts)
        return deliver(_laid_out_like(joined, a) if numpy_since("2.4") else in_c_order(joined), out)
    if a.kind != "f" and digits >= 0:
        if out is None and not numpy_since("2.4"):
            return element(a)
        return deliver(_laid_out_like(xp.positive(a), a), out)
    need(a.kind == "f" or out is None)  # NumPy would divide into `out`, which integers reject.
    scale = 10.0 ** abs(digits)
    if digits == 0:
        return deliver(xp.rint(a), out)
    rounded = xp.rint(a * scale) / scale if digits > 0 else xp.rint(a / scale) * scale
    return deliver(ordered_by_flags(cast(rounded, a.dtype), a), out)


@rule(np.fix)
def fix(x: Any) -> Any:
    return xp.trunc(x)


@rule(*methods("conj"), *methods("conjugate"))
def conjugate_method(a: Any, /) -> Any:
    return xp.conjugate(a) if operand(a).kind == "c" else a


@rule(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = strong(z)
    radians = xp.arctan2(xp.imag(z), xp.real(z)) if z.kind == "c" else xp.arctan2(0, z)
    return radians * (180 / np.pi) if flag(deg) else radians


@rule(np.sinc)
def sinc(x: Any) -> Any:
    turn = np.pi * strong(x)
    turn = element(where(turn, turn, np.finfo(turn.dtype).eps))
    return xp.sin(turn) / turn


@rule(np.iscomplex)
def iscomplex(x: Any) -> Any:
    x = operand(x)
    return xp.not_equal(xp.imag(x), 0) if x.kind == "c" else element(xp.zeros(x.shape, bool))


@rule(np.isreal)
def isreal(x: Any) -> Any:
    return equal(xp.imag(x), 0)


def _is_minus_infinity(x: Any) -> Any:
    return xp.signbit(xp.where(xp.isinf(x), x, 0))  # An ONNX model cannot read the sign of a NaN.


@rule(np.isposinf)
def isposinf(x: Any) -> Any:
    return xp.isinf(x) & ~_is_minus_infinity(x)


@rule(np.isneginf)
def isneginf(x: Any) -> Any:
    return _is_minus_infinity(x)


@rule(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not flag(copy):
        need(is_array(x) and x.ndim and x.kind == "f")
        return deliver(nan_to_num(x, True, nan, posinf, neginf), x)
    x = strong(x)
    need(x.kind != "c")
    if x.kind != "f":
        return element(xp.copy(x))
    limits, result = np.finfo(x.dtype), x
    for test, given, default in (
        (xp.isnan(x), nan, None),
        (equal(x, np.inf), posinf, limits.max),
        (equal(x, -np.inf), neginf, limits.min),
    ):
        result = where(test, cast(scalar(default if given is None else given), x.dtype), result)
    return element(_laid_out_like(result, x))


@rule(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b, rtol, atol = map(element, (a, b, rtol, atol))
    if b.kind not in "fc":
        b = cast(b, np.dtype(float)) if b.ndim else b * 1.0
    close = (xp.less_equal(abs(a - b), atol + rtol * abs(b)) & xp.isfinite(b)) | equal(a, b)
    return close | (xp.isnan(a) & xp.isnan(b)) if flag(equal_nan) else close


@rule(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return truth(xp.all(isclose(a, b, rtol, atol, equal_nan)))


@rule(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b, nan_is_equal = strong(a1), strong(a2), flag(equal_nan)
    if a.ndim != b.ndim:
        return False

    def elements_agree() -> Any:
        same = xp.equal(a, b)
        return truth(xp.all(same | (xp.isnan(a) & xp.isnan(b)) if nan_is_equal else same))

    return branch(all_equal(a.shape, b.shape), elements_agree, lambda: False)


@rule(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ABSENT, append: Any = ABSENT) -> Any:
    count = fixed_integer(n)
    need(0 < count <= _MOST_STEPS)
    a = operand(a)
    index = axis_index(axis, a.ndim)
    edge = [1 if other == index else size for other, size in enumerate(a.shape)]
    parts = [operand(part) for part in (prepend, a, append) if part is not ABSENT]
    if len(parts) > 1:
        a = xp.concatenate([part if part.ndim else stretched(part, edge) for part in parts], index)
    step = xp.not_equal if a.kind == "b" else xp.subtract
    for _ in range(count):
        a = step(a[along(index, slice(1, None))], a[along(index, slice(-1))])
    return a


@rule(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    ary = flat(ary)
    return ary[1:] - ary[:-1]


def _gradient_along(f: Any, axis: int, spacing: Any) -> Any:
    def part(item: Any) -> Any:
        return f[along(axis, item)]

    check(f.length(axis) >= 2, ValueError, "too few elements to calculate a numerical gradient")
    result = xp.empty_like(f)
    result[along(axis, slice(1, -1))] = (part(slice(2, None)) - part(slice(-2))) / (2.0 * spacing)
    result[along(axis, 0)] = (part(1) - part(0)) / spacing
    result[along(axis, -1)] = (part(-1) - part(-2)) / spacing
    return result


@rule(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = operand(f)
    axes = axis_indices(axis, f.ndim)
    need(
        f.kind != "b"
        and axes
        and len(varargs) in (0, 1, len(axes))
        and all(map(is_scalar, varargs))
    )
    spacings = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    f = inexact(f)
    results = tuple(_gradient_along(f, *pair) for pair in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


@rule(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = operand(y)
    index = axis_index(axis, y.ndim)
    if x is not None:
        x = operand(x)
        others = tuple(n for n in range(y.ndim) if n != index)
        dx = xp.expand_dims(diff(x), others) if x.ndim == 1 else diff(x, axis=axis)
    heights = y[along(index, slice(1, None))] + y[along(index, slice(-1))]
    return xp.sum(operand(dx) * heights / 2.0, axis)


@rule(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    p = operand(p)
    # Integers with an integer period stay integers, and are rounded in a way of their own.
    need(p.kind == "f" and all(map(is_python_number, (period, 0 if discont is None else discont))))
    need(operand(period).kind in "if")
    index = axis_index(axis, p.ndim)
    half, steps = period / 2, diff(p, axis=index)
    wrapped = (steps + half) % period - half
    wrapped = xp.where(equal(wrapped, -half) & (steps > 0), half, wrapped)
    is_small = abs(steps) < (half if discont is None else discont)
    result, rest = xp.copy(p), along(index, slice(1, None))
    result[rest] = p[rest] + xp.cumsum(xp.where(is_small, 0, wrapped - steps), index)
    if p.ndim == 1 or not numpy_since("2.6"):
        return result
    # It has become a ufunc, which puts its axis innermost and keeps the order of the others.
    model = xp.moveaxis(p, index, -1)[..., :1]
    return xp.moveaxis(following(xp.moveaxis(result, index, -1), [model], "K"), -1, index)


@rule(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = operand(p), array(x)
    need(p.ndim == 1)
    count = fixed_integer(p.length(0))
    need(0 < count <= _MOST_STEPS)
    result = xp.zeros_like(x)
    for position in range(count):
        result = result * x + p[position]
    return result
