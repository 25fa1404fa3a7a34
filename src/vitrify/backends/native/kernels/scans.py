"""Kernels that go along one axis in order: the place of an extreme, and running totals.

Where that axis is not the innermost in memory, whole rows advance together, in vector lanes.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from vitrify.backends.native.elements import (
    Element,
    emit_element,
    load_element,
    parts,
    store_element,
)
from vitrify.backends.native.kernels import extremes
from vitrify.backends.native.kernels.reductions import first_of_inner_run, with_innermost
from vitrify.backends.native.kernels.stores import fill
from vitrify.backends.native.llvm import I8, I64, TRUE, Function, Value, const
from vitrify.backends.native.nests.folds import Register, fold, identity
from vitrify.backends.native.nests.kernel import Kernel, launch, orders_for
from vitrify.backends.native.nests.nest import Nest, Step
from vitrify.backends.native.nests.store_loops import replace_element
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import (
    ZERO,
    Array,
    Axis,
    Computed,
    Order,
    Tensor,
    constants,
    placed,
    product,
    view,
)
from vitrify.backends.native.values.layouts import dense
from vitrify.ir import DType

_BLOCK = 128
_SHORTEST_ROW = 8
_LONGEST_UNROLLED, _MOST_UNROLLED = 16, 400  # elements, and their cost


def _order_by_rows(source: Tensor, axis: int) -> Order | None:
    """The order in memory, if enough elements may lie inside each step along the axis."""
    axes = source.long_axes
    if axes is None or axis not in axes[:-1]:
        return None
    inside = constants([product([source.shape[a] for a in axes[axes.index(axis) + 1 :]])])
    return None if inside and inside[0] < _SHORTEST_ROW else orders_for(source)[0]


def _marked_level(k: Kernel) -> int:
    return next(level for level, loop in enumerate(k.loops) if loop.marked)


def _choose(f: Function, first: Value, a: Element, b: Element) -> Element:
    return emit_element(f, "where", np.dtype(bool), [first, a, b])


class _Contest:
    """The first extreme wins, and the first NaN beats all."""

    def __init__(self, kind: str, dtype: DType) -> None:
        self.dtype = dtype
        self.relation = "greater" if kind == "argmax" else "less"
        self.extreme = "maximum" if kind == "argmax" else "minimum"
        self.worst = identity(self.extreme, dtype)

    def test(self, f: Function, name: str, *operands: Element) -> Value:
        return parts(emit_element(f, name, self.dtype, operands))[0]

    def beats(self, f: Function, x: Element, leader: Element) -> Value:
        test = partial(self.test, f)
        return (test(self.relation, x, leader) | test("isnan", x)) & ~test("isnan", leader)

    def search(self, k: Kernel, step: Step, start: Value, stop: Value) -> Value:
        """Along the innermost loop, one element at a time."""
        f, level = k.f, len(k.loops) - 1
        best, place = Register(f, self.worst), f.variable(I64, start)
        with k.along(level, start, stop, k.hints(width=1)):
            x = k.evaluate(step)
            wins = self.beats(f, x, best.get())
            place.set(f.select(wins, k.index[level], place.get()))
            best.set(_choose(f, wins, x, best.get()))
        return place.get()

    def search_in_lanes(self, k: Kernel, step: Step, start: Value, count: Value) -> Value:
        """For a few elements. Those of a lazy array are first put on the stack."""
        f, level, size = k.f, len(k.loops) - 1, self.dtype.itemsize
        with k.narrowed(start, count):
            if step.stream and k.loops[level].strides[step.stream].constant == size:
                run = k.address(step.stream)
            else:
                run = f.alloca(I8, extremes.LONGEST_RUN * size, align=64)
                with k.over([level]):
                    store_element(f, k.evaluate(step), run + k.index[level] * size)
        return start + extremes.place(f, self.relation, self.dtype, run, count)

    def best_block(self, k: Kernel, step: Step) -> Value:
        """Where the block starts that has the first extreme."""
        f, level = k.f, len(k.loops) - 1
        extent = k.extent(level)
        best, place = Register(f, self.worst), f.variable(I64, 0)
        # The last block reaches to the end, so that the others have a constant length.
        last = f.maximum(extent - 1, 0) & -_BLOCK
        with f.loop(last, step=_BLOCK, hints=k.rolled()) as start:
            with k.narrowed(start, _BLOCK):
                x = fold(k, range(level, level + 1), step, self.extreme, self.dtype)
            wins = self.beats(f, x, best.get())
            place.set(f.select(wins, start, place.get()))
            best.set(_choose(f, wins, x, best.get()))
            if self.dtype.kind == "b":
                with f.if_(wins):
                    f.break_()
        with k.narrowed(last, extent - last):
            x = fold(k, range(level, level + 1), step, self.extreme, self.dtype)
        return f.select(self.beats(f, x, best.get()), last, place.get())

    def search_by_blocks(self, k: Kernel, step: Step) -> Value:
        f, extent = k.f, k.extent(len(k.loops) - 1)
        if extent.constant is not None and extent.constant <= extremes.LONGEST_RUN:
            return self.search_in_lanes(k, step, ZERO, extent)
        start, count = f.variable(I64, 0), f.variable(I64, extent)
        with f.if_(extent > extremes.LONGEST_RUN):
            start.set(self.best_block(k, step))
            count.set(f.minimum(extent - start.get(), _BLOCK))
        return self.search_in_lanes(k, step, start.get(), count.get())

    def among(self, f: Function, elements: list[Element]) -> Value:
        best, place = elements[0], ZERO
        for index, x in enumerate(elements[1:], 1):
            wins = self.beats(f, x, best)
            best, place = _choose(f, wins, x, best), f.select(wins, index, place)
        return place


def arg_reduce(
    frame: Frame, kind: str, source: Tensor, axis: int, target: Array | None
) -> Element | None:
    contest = _Contest(kind, source.dtype)
    if target is not None and (order := _order_by_rows(source, axis)):
        with frame.scope():
            _arg_reduce_by_rows(frame, contest, source, axis, target, order)
        return None
    nest = Nest(frame, source.shape)
    stream = None if target is None else nest.write(target)
    step = nest.read(source)
    length = source.shape[axis].constant
    if (
        target is not None
        and length
        and length <= min(_LONGEST_UNROLLED, _MOST_UNROLLED // nest.cost)
    ):
        _arg_reduce_across_rows(frame, contest, source, axis, target)
        return None

    def body(k: Kernel) -> Element | None:
        split = first_of_inner_run(k.loops, marked=True)
        with k.over(range(split)):
            place = ZERO if split == len(k.loops) else find(k, k.extent(split))
            if stream is not None:
                k.f.store(place, k.address(stream))
        return place if stream is None else None

    def find(k: Kernel, extent: Value) -> Value:
        is_short = extent.constant is not None and extent.constant < _SHORTEST_ROW
        if is_short or k.is_strided or source.dtype.kind == "c":
            return contest.search(k, step, ZERO, extent)
        return contest.search_by_blocks(k, step)

    order = with_innermost(orders_for(source)[0], [axis])
    return launch(nest, body, [order], [axis], parallel=target is not None)


def _arg_reduce_across_rows(
    frame: Frame, contest: _Contest, source: Tensor, axis: int, target: Array
) -> None:
    """With the short axis written out, each vector lane has a row of its own."""
    axes, candidates = placed(range(source.rank)), []
    for index in range(int(source.shape[axis].constant or 0)):
        axes[axis] = Axis(const(I64, index))
        candidates.append(view(frame.f, source, target.shape, axes))
    operands, cost = tuple(candidates), 4 * len(candidates)
    places = Computed(target.dtype, target.shape, target.layout, contest.among, operands, cost)
    fill(frame, target, places)


def _arg_reduce_by_rows(
    frame: Frame, contest: _Contest, source: Tensor, axis: int, target: Array, order: Order
) -> None:
    layout = dense(target.shape, source.dtype.itemsize, order)
    leaders = allocate(frame, source.dtype, target.shape, layout)
    nest = Nest(frame, source.shape)
    places, best, step = nest.write(target), nest.write(leaders), nest.read(source)

    def body(k: Kernel) -> None:
        f, level = k.f, _marked_level(k)
        with k.over(range(level)):
            with k.over(range(level + 1, len(k.loops))):
                store_element(f, contest.worst, k.address(best))
                f.store(ZERO, k.address(places))
            with k.over(range(level, len(k.loops))):
                x, leader, (place,) = k.evaluate(step), k.load(best), parts(k.load(places))
                wins = contest.beats(f, x, leader)
                replace_element(k, _choose(f, wins, x, leader), best)
                replace_element(k, f.select(wins, k.index[level], place), places)

    launch(nest, body, [order], [axis], parallel=True)


def accumulate(frame: Frame, ufunc: str, source: Tensor, axis: int, target: Array) -> None:
    nest, dtype = Nest(frame, source.shape), source.dtype
    stream, step = nest.write(target), nest.read(source)

    def one_by_one(k: Kernel) -> None:
        f, split = k.f, first_of_inner_run(k.loops, marked=True)
        with k.over(range(split)):
            total = Register(f, identity(ufunc, dtype))
            with k.over(range(split, len(k.loops))):
                x = k.evaluate(step)
                combined = emit_element(f, ufunc, dtype, [total.get(), x], vectorised=False)
                is_first = k.index[split] == 0 if split < len(k.loops) else TRUE
                total.set(_choose(f, is_first, x, combined))
                store_element(f, total.get(), k.address(stream))

    def by_rows(k: Kernel) -> None:
        f, level = k.f, _marked_level(k)
        extent, inner = k.extent(level), range(level + 1, len(k.loops))
        back = -k.take(k.loops[level].strides[stream])
        with k.over(range(level)), f.if_(extent > 0):
            with k.over(inner):
                store_element(f, k.evaluate(step), k.address(stream))
            with k.along(level, 1, extent, k.rolled()), k.over(inner):
                before = load_element(f, k.address(stream) + back, dtype)
                total = emit_element(f, ufunc, dtype, [before, k.evaluate(step)])
                store_element(f, total, k.address(stream))

    if order := _order_by_rows(source, axis):
        launch(nest, by_rows, [order], [axis], parallel=True)
    else:
        order = with_innermost(orders_for(source)[0], [axis])
        launch(nest, one_by_one, [], [axis], fallback=order, parallel=True)
