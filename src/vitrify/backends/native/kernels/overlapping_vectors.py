"""Assigning one vector to another that it overlaps, as NumPy does it.

NumPy makes no temporary for vectors whose strides have the same sign. It only chooses the direction
of the copy, which is enough for equal strides. With unequal ones an element can be read after it
was written, as in `a[1, :] = a[:, 2]`, and programs see that.
"""

from __future__ import annotations

from vitrify.backends.native.elements import load_element, store_element
from vitrify.backends.native.kernels import stores
from vitrify.backends.native.llvm import FALSE, I64, Value
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.nests.overlap import may_share, reads_what_it_writes
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Operand


def assign(frame: Frame, target: Array, value: Operand) -> None:
    is_direct = _is_copied_directly(frame, target, value)
    if is_direct.constant == 0 or not isinstance(value, Array):
        return stores.assign(frame, target, value)
    direct, buffered = frame.f.if_else(is_direct)
    with direct:
        _copy_in_order(frame, target, value)
    with buffered:
        stores.assign(frame, target, value)


def _is_copied_directly(frame: Frame, target: Array, value: Operand) -> Value:
    if not (isinstance(value, Array) and value.rank == target.rank == 1):
        return FALSE
    (source_stride,), (target_stride,) = value.strides, target.strides
    if not may_share(value, target) or source_stride.same(target_stride):
        return FALSE
    nest = Nest(frame, target.shape)
    written = nest.write(target)
    nest.read(value)
    same_sign = (source_stride < 0) == (target_stride < 0)
    is_uneven = same_sign & (source_stride != target_stride) & (value.shape[0] > 1)
    return is_uneven & reads_what_it_writes(nest, written)


def _copy_in_order(frame: Frame, target: Array, source: Array) -> None:
    f, (count,) = frame.f, target.shape
    (source_stride,), (target_stride,) = source.strides, target.strides
    falls = target_stride < 0
    source_start = f.cast(source.data(f), I64) + f.select(falls, (count - 1) * source_stride, 0)
    target_start = f.cast(target.data(f), I64) + f.select(falls, (count - 1) * target_stride, 0)
    source_end = source_start + count * f.select(falls, 0 - source_stride, source_stride)
    from_the_top = (source_start < target_start) & (target_start < source_end)
    frame.charge(count)
    with f.loop(count) as step:
        index = f.select(from_the_top != falls, count - 1 - step, step)
        element = load_element(f, f.step(source.data(f), index, source_stride), source.dtype)
        store_element(f, element, f.step(target.data(f), index, target_stride))
