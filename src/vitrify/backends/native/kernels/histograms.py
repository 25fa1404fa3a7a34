"""Combines many values into a few bins, as `bincount`, `histogram` and `np.add.at` do.

    for each band:  for each block:  places, amounts = ...        in vector lanes, if costly
                                     own[band, places] += amounts
    check the places;  bins += own[0];  bins += own[1];  ...

Threads take bands, whose number depends only on the sizes. The bins are not written until every
place is known to be inside them, so the places need no pass of their own and are never stored.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from vitrify.backends.native.elements import constant, emit_element, part_type, parts, store_element
from vitrify.backends.native.kernels.reductions import reduce_all
from vitrify.backends.native.kernels.selections import in_groups
from vitrify.backends.native.kernels.stores import fill
from vitrify.backends.native.llvm import I64, U64, Function, Value
from vitrify.backends.native.nests.folds import identity
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest, Step, Stream
from vitrify.backends.native.nests.overlap import overlaps_itself
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import (
    ONE,
    ZERO,
    Array,
    Layout,
    Operand,
    Tensor,
    array_view,
    placed,
    shape_of,
)
from vitrify.ir import DType

FEWEST_VALUES = 4096
_BLOCK = 256
_MOST_WORK_IN_SCALARS = 8
_VALUES_FOR_A_BIN = 16
_SHORTEST_BAND, _MOST_BANDS = 1 << 15, 64
# Bands that shared a cache line would pass it from one CPU to another.
_GAP = 128


def suits(f: Function, bins: Array, places: Tensor, amounts: Operand) -> Value:
    """Whether there are values enough, and nothing but a place can be wrong."""
    (size,), (count,) = bins.shape, places.shape
    fits = (count >= FEWEST_VALUES) & (size > 0) & (size <= count // (2 * _VALUES_FOR_A_BIN))
    for length in shape_of(amounts):
        fits &= length == count
    return fits & bins.is_writable & ~overlaps_itself(f, bins)


def accumulate(
    frame: Frame,
    ufunc: str,
    bins: Array,
    places: Tensor,
    amounts: Operand,
    check: Callable[[Value], None],
) -> None:
    """`check` gets the worst place, moved up by the number of bins and taken as unsigned."""
    f, dtype, (size,), (count,) = frame.f, bins.dtype, bins.shape, places.shape
    bands = count // f.maximum(_VALUES_FOR_A_BIN * size, _SHORTEST_BAND)
    bands = frame.ranges.note(f.minimum(f.maximum(bands, 2), _MOST_BANDS), 2, _MOST_BANDS)
    shape = bands, size + _GAP // dtype.itemsize
    own = allocate(frame, dtype, shape, layouts.dense(shape, dtype.itemsize))
    # Of the two zeros, only -0.0 leaves both as they are.
    is_sum = ufunc == "add" and dtype.kind == "f"
    fill(frame, own, constant(-0.0, dtype) if is_sum else identity(ufunc, dtype))
    worst = allocate(frame, np.dtype(np.uint64), (bands,), layouts.dense((bands,), 8))

    nest = Nest(frame, (bands, count))
    rows = Array(dtype, (bands, ONE), Layout((own.strides[0], ZERO), (0, 1)), own.base)
    streams = nest.write(rows), nest.write(array_view(f, worst, (bands, ONE), placed([0])))
    steps, height = [nest.read(places), nest.read(amounts)], count // bands + 1

    def body(k: Kernel) -> None:
        _Band(k, ufunc, dtype, size, steps).run(height, *streams)

    launch(nest, body, [(0, 1)], [1], parallel=True)
    check(parts(reduce_all(frame, "maximum", worst))[0])
    _deposit(frame, ufunc, bins, array_view(f, own, (bands, size), placed([0, 1])))


class _Band:
    """Writes the kernel. `steps` give a place and an amount."""

    def __init__(self, k: Kernel, ufunc: str, dtype: DType, size: Value, steps: list[Step]) -> None:
        self.k, self.f, self.ufunc, self.dtype, self.steps = k, k.f, ufunc, dtype, steps
        self.size, self.worst = k.take(size), k.f.variable(U64)

    def run(self, height: Value, own: Stream, worst: Stream) -> None:
        k, f = self.k, self.f
        with k.over([0]):
            self.worst.set(0)
            row, first = k.address(own), (k.index[0] + k.take(k.loops[0].start)) * k.take(height)
            last = f.minimum(first + k.take(height), k.extent(1))
            if k.cost > _MOST_WORK_IN_SCALARS:
                self.in_blocks(row, first, last)
            else:
                in_groups(f, first, last, self.evaluate, partial(self.combine, row))
            k.index[1] = ZERO
            f.store(self.worst.get(), k.address(worst))

    def evaluate(self, index: Value) -> list[Value]:
        self.k.index[1] = index
        return [parts(element)[0] for element in self.k.evaluate_all(self.steps)]

    def in_blocks(self, row: Value, first: Value, last: Value) -> None:
        k, f, types = self.k, self.f, (I64, part_type(self.dtype))
        buffers = [(type, f.alloca(type, _BLOCK, align=64)) for type in types]

        def fetch(index: Value) -> list[Value]:
            return [f.load(type, f.element(type, buffer, index)) for type, buffer in buffers]

        with f.loop(last, start=first, step=_BLOCK, hints=k.rolled()) as start:
            length = f.minimum(last - start, _BLOCK)
            with k.narrowed(start, length), k.over([1]):
                for value, buffer in zip(self.evaluate(k.index[1]), buffers, strict=True):
                    f.store(value, f.element(*buffer, k.index[1]))
            in_groups(f, ZERO, length, fetch, partial(self.combine, row))

    def combine(self, row: Value, place: Value, amount: Value) -> None:
        f, size, position = self.f, self.size, self.f.variable(I64, place)
        with f.if_(place.unsigned() >= size.unsigned(), likely=False):
            shifted = (place + size).unsigned()
            self.worst.set(f.maximum(self.worst.get(), shifted))
            position.set(f.minimum(shifted, (size - 1).unsigned()).signed())
        address = f.element(amount.type, row, position.get())
        pair = [f.load(amount.type, address), amount]
        store_element(f, emit_element(f, self.ufunc, self.dtype, pair), address)


def _deposit(frame: Frame, ufunc: str, bins: Array, own: Array) -> None:
    nest = Nest(frame, own.shape)
    stream, step = nest.write(bins), nest.read(own)

    def body(k: Kernel) -> None:
        with k.over(range(len(k.loops))):
            total = emit_element(k.f, ufunc, bins.dtype, [k.load(stream), k.evaluate(step)])
            store_element(k.f, total, k.address(stream))

    launch(nest, body, [], [0], fallback=(0, 1))
