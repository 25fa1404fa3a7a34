"""Sorts, and what is read from sorted data. NumPy's own routines sort, so ties end up alike."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from vitrify.backends.native.elements import emit_cast, load_element, part_type, parts
from vitrify.backends.native.library.forms import (
    DOUBLE,
    Call,
    Emit,
    dtype_of,
    form,
    is_c_ordered,
    is_number,
    need,
    rank,
)
from vitrify.backends.native.library.inner_loops import address_in
from vitrify.backends.native.library.order_statistics import SORTED_BELOW, select
from vitrify.backends.native.llvm import BOOL, F64, I32, I64, NULL, Value, const, integer
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.values.arrays import Array, product
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import DType
from vitrify.ops.rules import INDEX

# Positions in `PyArray_ArrFuncs` (numpy/ndarraytypes.h). Each starts a row: quick, heap, stable.
_SORTS, _ARGSORTS, _STABLE = 33, 36, 2
_WORK_IN_AN_ELEMENT = 20


@cache
def _routine(dtype: DType, position: int) -> bytes:
    find = cpython.numpy_symbols()["_PyDataType_GetArrFuncs"]
    table = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)(find)(dtype)
    need(dtype.kind in "biuf" and table[position])
    return struct.pack("P", table[position])


def _variant(kind: Any, stable: Any) -> int:
    need(kind in (None, "quicksort", "stable", "mergesort") and stable in (None, True, False))
    need(kind is None or stable is None)
    return _STABLE if stable or kind in ("stable", "mergesort") else 0


def _along_rows(a: Any, axis: Any) -> None:
    need(is_c_ordered(a) and type(axis) is int and axis in (-1, rank(a) - 1))


def _sort_rows(call: Call, routine: bytes, *arrays: Array, length: Value | None = None) -> None:
    """The arrays are dense. A second one is that of the indices."""
    f, total = call.f, product(arrays[0].shape)
    length = arrays[0].shape[-1] if length is None else length
    call.frame.before_work(total * _WORK_IN_AN_ELEMENT)
    with f.loop(total, step=f.maximum(length, 1)) as start:
        rows = [each.data(f) + start * each.dtype.itemsize for each in arrays]
        for indices in rows[1:]:
            with f.loop(length) as position:
                f.store(position, indices + 8 * position)
        status = f.call_pointer(address_in(call, routine), I32, *rows, length, NULL)
        call.give_up_unless(status >= 0)


@form("numpy.sort")
def sort(a: Any, *, axis: Any = -1, kind: Any = None, stable: Any = None) -> Emit:
    _along_rows(a, axis)
    routine = _routine(dtype_of(a), _SORTS + _variant(kind, stable))

    def emit(call: Call) -> list[Array]:
        result = call.fill(call.result(0, call.array(a).shape), call.array(a))
        _sort_rows(call, routine, result)
        return [result]

    return emit


@form("numpy.ndarray.sort")
def sort_in_place(a: Any, *, axis: Any = -1, kind: Any = None, stable: Any = None) -> Emit:
    _along_rows(a, axis)
    routine = _routine(dtype_of(a), _SORTS + _variant(kind, stable))

    def emit(call: Call) -> list[Array]:
        target = call.array(a)
        dense = target if target.is_c_contiguous else call.copy(target)
        _sort_rows(call, routine, dense)
        if dense is not target:
            call.fill(target, dense)
        return []

    return emit


@form("numpy.argsort", "numpy.ndarray.argsort")
def argsort(a: Any, *, axis: Any = -1, kind: Any = None, stable: Any = None) -> Emit:
    _along_rows(a, axis)
    routine = _routine(dtype_of(a), _ARGSORTS + _variant(kind, stable))

    def emit(call: Call) -> list[Array]:
        keys = call.array(a)
        result = call.result(0, keys.shape)
        with call.frame.scope():
            _sort_rows(call, routine, keys if keys.is_c_contiguous else call.copy(keys), result)
        return [result]

    return emit


def _at(call: Call, data: Array, position: Value) -> Value:
    address = data.data(call.f) + position * data.dtype.itemsize
    return parts(load_element(call.f, address, data.dtype))[0]


def _plain_copy(call: Call, a: Any) -> tuple[Array, Value]:
    """With its size. Equal elements cannot be told apart: none is NaN or a negative zero."""
    f, data = call.f, call.copy(call.array(a))
    count = product(data.shape)
    call.give_up_unless(count > 0)
    if data.dtype.kind == "f":
        is_plain, bits = f.variable(BOOL, 1), integer(8 * data.dtype.itemsize, True)
        with f.loop(count, hints=[f.module.loop_hint("unroll.disable")]) as position:
            x = _at(call, data, position)
            is_plain.set(is_plain.get() & (x == x) & (f.bitcast(x, bits) != 1 << bits.bits - 1))
        call.give_up_unless(is_plain.get())
    return data, count


def _neighbours(call: Call, data: Array, low: Value, routine: bytes) -> tuple[Value, Value]:
    """The elements that sorting would put at `low`, and next, if there is a next."""
    f, count = call.f, product(data.shape)
    if call.frame.ranges.of(count)[1] <= SORTED_BELOW:
        _sort_rows(call, routine, data, length=count)
    else:
        call.frame.before_work(count * _WORK_IN_AN_ELEMENT)
        select(f, data.dtype, data.data(f), count, low, address_in(call, routine))
    return _at(call, data, low), _at(call, data, f.minimum(low + 1, count - 1))


def _whole(a: Any, axis: Any) -> bytes:
    need(rank(a) and dtype_of(a).kind in "iuf")
    need(axis is None or (rank(a) == 1 and type(axis) is int and axis in (0, -1)))
    return _routine(dtype_of(a), _SORTS)


@form("numpy.median")
def median(a: Any, *, axis: Any = None) -> Emit:
    routine = _whole(a, axis)

    def emit(call: Call) -> list[Native]:
        with call.frame.scope():
            data, count = _plain_copy(call, a)
            middle = _neighbours(call, data, count - 1 >> 1, routine)
        low, high = (call.f.cast(x, x.type if x.type.is_float else F64) for x in middle)
        result = call.f.select(count & 1 == 1, low, (low + high) / 2)
        call.give_up_unless(result == result)
        return [result]

    return emit


def _quantiles(scale: int, a: Any, q: Any, *, axis: Any = None) -> Emit:
    """NumPy's releases differ over the precision for float32."""
    routine, wanted = _whole(a, axis), q if type(q) is tuple else (q,)
    need(wanted and all(is_number(each, "f" if scale == 1 else "if") for each in wanted))
    need(all(dtype_of(each).char != "f" for each in (a, *wanted)))

    def emit(call: Call) -> Sequence[Native]:
        f = call.f
        result = call.result(0, [const(I64, len(wanted))]) if type(q) is tuple else None
        with call.frame.scope():
            data, _ = _plain_copy(call, a)
            found = [_quantile(call, data, call.real(x) / scale, routine) for x in wanted]
        if result is None:
            return found
        for position, value in enumerate(found):
            f.store(value, result.data(f) + 8 * position)
        return [result]

    return emit


def _quantile(call: Call, data: Array, share: Value, routine: bytes) -> Value:
    f = call.f
    call.give_up_unless((share >= 0) & (share <= 1))
    place = f.cast(product(data.shape) - 1, F64) * share
    below = f.cast(place, I64)
    low, high = _neighbours(call, data, below, routine)
    gap, low, high = (
        parts(emit_cast(f, x, data.dtype, DOUBLE))[0] for x in (high - low, low, high)
    )
    weight = place - f.cast(below, F64)
    value = f.select(weight < 0.5, low + gap * weight, high - gap * (1.0 - weight))
    call.give_up_unless(value == value)
    return value


form("numpy.percentile")(partial(_quantiles, 100))
form("numpy.quantile")(partial(_quantiles, 1))


@form("numpy.unique")
def unique(ar: Any, *, return_counts: Any = False) -> Emit:
    routine = _whole(ar, None)
    need(type(return_counts) is bool)

    def emit(call: Call) -> list[Array]:
        f, (data, count) = call.f, _plain_copy(call, ar)
        _sort_rows(call, routine, data, length=count)
        distinct = f.variable(I64, 1)
        with f.loop(count, start=1) as at:
            distinct.set(
                distinct.get() + f.cast(_at(call, data, at) != _at(call, data, at - 1), I64)
            )
        results = [call.result(at, [distinct.get()]) for at in range(1 + return_counts)]
        last, start = f.variable(I64, 0), f.variable(I64, 0)
        with f.loop(count) as at:
            x = _at(call, data, at)
            is_new = x != _at(call, data, f.maximum(at - 1, 0))
            last.set(last.get() + f.cast(is_new, I64))
            start.set(f.select(is_new, at, start.get()))
            f.store(x, f.element(part_type(data.dtype), results[0].data(f), last.get()))
            for counts in results[1:]:
                f.store(at + 1 - start.get(), counts.data(f) + last.get() * INDEX.itemsize)
        return results

    return emit
