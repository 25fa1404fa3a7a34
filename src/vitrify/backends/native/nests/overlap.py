"""Whether arrays overlap. Every test may err towards yes, and folds where it can."""

from __future__ import annotations

import math
from itertools import combinations

from vitrify.backends.native.llvm import FALSE, I64, TRUE, Function, Value, const
from vitrify.backends.native.nests.nest import Nest, Stream
from vitrify.backends.native.values.arrays import ZERO, Array, Sizes, constants, magnitude


def span(f: Function, shape: Sizes, strides: Sizes, itemsize: int) -> tuple[Value, Value]:
    """The bytes that an array covers, counted from its first element."""
    low, high = ZERO, const(I64, itemsize)
    for size, stride in zip(shape, strides, strict=True):
        reach, backwards = (size - 1) * stride, stride < 0
        low += f.select(backwards, reach, 0)
        high += f.select(backwards, 0, reach)
    return low, high


def may_share(left: Array | None, right: Array) -> bool:
    return left is not None and left.memory is not None and left.memory is right.memory


def reads_what_it_writes(nest: Nest, target: Stream) -> Value:
    """Whether a loop could read an element of `target` after it has written it."""
    f = nest.frame.f
    assert target.array is not None
    hazard = FALSE
    if nest.is_read(target) and not target.array.distinct:
        hazard = overlaps_itself(f, target.array)
    for stream in nest.streams:
        if stream is not target and may_share(stream.array, target.array):
            hazard |= TRUE if stream.indirect else _overlap(f, nest.shape, target, stream)
    return hazard


def overlaps_itself(f: Function, array: Array) -> Value:
    axes = [(size, magnitude(f, s)) for size, s in zip(array.shape, array.strides, strict=True)]
    found = FALSE
    for size, stride in axes:
        found |= (size > 1) & (stride < array.dtype.itemsize)
    for (m, s), (n, t) in combinations(axes, 2):
        found |= (m > 1) & (n > 1) & (s < n * t) & (t < m * s)
    return found


def _overlap(f: Function, shape: Sizes, left: Stream, right: Stream) -> Value:
    assert left.array is not None and right.array is not None
    widths = left.array.dtype.itemsize, right.array.dtype.itemsize
    distance = const(I64, right.offset - left.offset)
    if not left.base.same(right.base):
        distance += f.cast(right.base, I64) - f.cast(left.base, I64)
    low, high = span(f, shape, left.strides, widths[0])
    other_low, other_high = span(f, shape, right.strides, widths[1])
    spans_meet = (distance + other_low < high) & (low < distance + other_high)
    return spans_meet & ~_interleaved(f, left.strides + right.strides, distance, *widths)


def _interleaved(f: Function, strides: Sizes, distance: Value, left: int, right: int) -> Value:
    """Two columns of a matrix never meet: all strides share a period that keeps them apart."""
    strides = tuple(stride for stride in strides if stride.constant != 0)
    if not strides or any(abs(s.constant) < left + right for s in strides if s.constant):
        return FALSE
    if (known := constants(strides)) is not None:
        period = const(I64, math.gcd(*known))
    else:
        period = magnitude(f, strides[0])
        for stride in strides[1:]:
            period = f.minimum(period, magnitude(f, stride))
        period = f.maximum(period, 1)
    phase = distance % period
    phase = f.select(phase < 0, phase + period, phase)
    apart = (phase >= left) & (phase + right <= period)
    for stride in strides:
        apart &= stride % period == 0
    return apart
