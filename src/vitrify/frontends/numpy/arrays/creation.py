"""Functions that make a new array: from a shape, from a prototype, or from other data."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify import ir, ops, staging
from vitrify.analysis.aliasing import is_new_memory, viewed_array
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.arithmetic.ufuncs import mask_argument, write_result
from vitrify.frontends.numpy.arrays.shapes import with_rank
from vitrify.frontends.numpy.core.arguments import (
    MAX_RANK,
    dtype_argument,
    fixed_integer,
    flag,
    integers,
    option,
)
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    array,
    array_of_staged_list,
    cast,
    element,
    is_array,
    is_big_int,
    is_python_number,
    is_sequence,
    operand,
    stored,
    strong,
)
from vitrify.frontends.numpy.core.indexing import permuted, within_rank
from vitrify.frontends.numpy.core.operand import branch, check, check_or_refuse, emit, equal
from vitrify.frontends.numpy.core.registry import methods, need, rule, xp
from vitrify.ir import DType
from vitrify.staging.containers.lists import StagedList


def _allocate(shape: Any, dtype: DType, order: Any, fill: Any = None) -> Any:
    """A new array, filled with a scalar of its dtype if there is one."""
    sizes = integers(shape)
    is_reversed = option(order, "C", "F", None) == "F"
    sizes = sizes[::-1] if is_reversed else sizes
    new = emit(ops.EMPTY, *sizes, dtype=dtype) if fill is None else emit(ops.FULL, fill, *sizes)
    return permuted(new, reversed(range(new.ndim))) if is_reversed else new


def _allocate_like(a: Any, dtype: DType, order: Any, shape: Any, fill: Any = None) -> Any:
    if option(order, "K", "C", "F") != "K":
        return _allocate(a.shape if shape is None else shape, dtype, order, fill)
    if shape is not None:
        need(a.ndim < 2 or len(integers(shape)) != a.ndim)  # Otherwise the layout is kept.
        return _allocate(shape, dtype, "C", fill)
    return emit(ops.EMPTY_LIKE, a, dtype=dtype) if fill is None else emit(ops.FULL_LIKE, a, fill)


def _from_shape(
    number: Any, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    option(device, None, "cpu")
    dtype = dtype_argument(dtype, FLOAT64)
    return _allocate(shape, dtype, order, None if number is None else dtype.type(number))


def _from_prototype(
    number: Any,
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    option(device, None, "cpu")
    flag(subok)
    a = array(a)
    dtype = dtype_argument(dtype, a.dtype)
    return _allocate_like(a, dtype, order, shape, None if number is None else dtype.type(number))


for _name, _number in (("empty", None), ("zeros", 0), ("ones", 1)):
    rule(getattr(np, _name), creates=True)(partial(_from_shape, _number))
    rule(getattr(np, f"{_name}_like"), creates=True)(partial(_from_prototype, _number))


@rule(np.ndarray, creates=True)
def ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return _from_shape(None, shape, dtype, order)


def _copied_value(value: Any, dtype: DType) -> Any:
    """Convert as an unsafe `np.copyto` does, where only a Python int has to fit."""
    is_int = is_big_int(value) or (is_python_number(value) and operand(value).kind == "i")
    return element(stored(value, dtype) if is_int else cast(value, dtype))


def _filled(allocate: Any, value: Any, dtype: DType) -> Any:
    value = _copied_value(value, dtype)
    if not value.ndim:
        return allocate(value)
    new = allocate(None)
    new[...] = value
    return new


@rule(np.full, creates=True)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    option(device, None, "cpu")
    dtype = operand(fill_value).dtype if dtype is None else dtype_argument(dtype)
    return _filled(partial(_allocate, shape, dtype, order), fill_value, dtype)


@rule(np.full_like, creates=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    option(device, None, "cpu")
    flag(subok)
    a = array(a)
    dtype = dtype_argument(dtype, a.dtype)
    return _filled(partial(_allocate_like, a, dtype, order, shape), fill_value, dtype)


def _in_fortran_order(a: Any, must_copy: bool) -> Any:
    axes = range(a.ndim - 1, -1, -1)

    def converted() -> Any:
        return permuted(_laid_out(permuted(a, axes), "C", must_copy), axes)

    long_axes = sum(size is not None and size > 1 for size in a.known_shape)
    is_only_c = is_dense(a.value) and long_axes > 1 and not {0, None} & set(a.known_shape)
    if must_copy or a.ndim < 2 or is_only_c:
        return converted()
    return branch(emit(ops.HAS_FLAG, a, flag="f_contiguous"), lambda: a, converted)


def _laid_out(a: Any, order: Any, must_copy: bool) -> Any:
    if order == "F":
        return _in_fortran_order(a, must_copy)
    if must_copy:
        return emit(ops.COPY, a, order=order or "K")
    return emit(ops.CONTIGUOUS, a) if order == "C" else a


@rule(np.array, creates=True)
def array_(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: Any = 0,
) -> Any:
    option(order, None, "K", "C", "F")
    flag(subok)
    dtype, rank = dtype_argument(dtype), fixed_integer(ndmin)
    need(rank <= MAX_RANK)
    if isinstance(object, StagedList) and order != "F" and rank <= 1:
        need(copy is None or flag(copy))
        return array_of_staged_list(object, dtype)
    result = array(operand(object) if dtype is None else stored(object, dtype))
    is_new = result is not object
    if copy is not None and not flag(copy):
        need(not is_new and order in (None, "K"))
    must_copy = copy is not None and flag(copy) and not is_new
    return with_rank(_laid_out(result, order, must_copy), rank)


@rule(np.asarray, np.asanyarray, creates=True)
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None
) -> Any:
    option(device, None, "cpu")
    return array_(a, dtype, copy=copy, order=order)


@rule(np.ascontiguousarray, creates=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array_(a, dtype, copy=None, order="C", ndmin=1)


@rule(np.asfortranarray, creates=True)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array_(a, dtype, copy=None, order="F", ndmin=1)


@rule(np.fromiter, creates=True)
def fromiter(iter: Any, dtype: Any) -> Any:
    need(dtype is not None and (is_sequence(iter) or is_array(iter)))
    dtype = dtype_argument(dtype)
    need(is_sequence(iter) or iter.dtype == dtype)
    result = operand(iter, dtype)
    need(result.ndim == 1)
    return emit(ops.COPY, result, order="C") if result is iter else result


@rule(np.copy)
def copy_(a: Any, order: Any = "K", subok: Any = False) -> Any:
    return array_(a, order=order, subok=subok)


@rule(*methods("copy"))
def copy_method(a: Any, /, order: Any = "C") -> Any:
    return array_(a, order=order or "C") if is_array(a) else a


@rule(*methods("astype"))
def astype(
    a: Any,
    /,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    a, dtype = operand(a), dtype_argument(dtype, FLOAT64)
    option(casting, "no", "equiv", "safe", "same_kind", "unsafe")
    need(np.can_cast(a.dtype, dtype, casting))
    if not a.is_array:
        return strong(cast(a, dtype))
    must_copy = flag(copy) and a.dtype == dtype
    return array_(cast(a, dtype), copy=must_copy or None, order=order, subok=subok)


@rule(np.astype)
def astype_function(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    option(device, None, "cpu")
    need(not is_python_number(x) and not is_sequence(x))
    return astype(x, dtype, copy=copy)


@rule(np.ndarray.fill)
def fill(a: Any, /, value: Any) -> None:
    need(is_array(a) and (is_big_int(value) or not operand(value).ndim))
    a[...] = element(value) if is_array(value) else value


@rule(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    need(is_array(dst))
    option(casting, "safe", "same_kind", "unsafe")
    source = element(src)
    weak = source.python_class() if source.is_python else None
    own = source.dtype if weak is None else np.result_type(weak, dst.dtype)
    need(np.can_cast(own, dst.dtype, casting))
    value, mask = within_rank(_copied_value(source, dst.dtype), dst.ndim), mask_argument(where)
    if is_array(src) and dst.value is src.value:  # NumPy then looks at neither flags nor mask.
        return
    if _may_be_same_view(dst, src) and not is_new_memory(viewed_array(dst.value)):
        reason = "The target is read-only, which np.copyto lets pass only if its arrays are one."
        apart = partial(_require_apart, dst, src, reason, "Write to a copy of it.")
        branch(emit(ops.HAS_FLAG, dst, flag="writeable"), lambda: None, apart)
    if mask is None:
        staging.emit_all(ops.ASSIGN, dst, value)
    elif _may_be_same_view(dst, src):
        _copy_unless_same_view(dst, src, mask)
    else:
        write_result(dst, value, mask)


def _may_be_same_view(a: Any, b: Any) -> bool:
    if not (is_array(b) and a.ndim and ir.join(a.type, b.type)):
        return False
    first, second = viewed_array(a.value), viewed_array(b.value)
    # A new array is apart from other new ones, and from all that was there before it.
    if is_new_memory(b.value) and a.created < b.created:
        return False
    return first is second or not (is_new_memory(first) and is_new_memory(second))


def _require_apart(a: Any, b: Any, reason: str, way_out: str) -> None:
    check_or_refuse(equal(xp.array_equal(a, b, equal_nan=True), False), reason, way_out)


def _copy_unless_same_view(dst: Any, src: Any, mask: Any) -> None:
    """NumPy does not look at the mask if it finds that a view is copied to itself."""
    fits = mask.ndim <= dst.ndim
    for own, wanted in zip(mask.shape[::-1], dst.shape[::-1], strict=False):
        fits = fits & (equal(own, wanted) | equal(own, 1))

    reason = "The mask does not broadcast, which np.copyto lets pass only if its arrays are one."
    way_out = "Give a mask that has the shape of the destination."
    branch(fits, lambda: None, partial(_require_apart, dst, src, reason, way_out))
    check(mask.ndim <= dst.ndim, ValueError, "the where mask has too many axes")
    if mask.ndim <= dst.ndim:
        write_result(dst, src, mask)
