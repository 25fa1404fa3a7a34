"""Kernels that combine elements along axes, walking their source as it lies in memory."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from vitrify.backends.native.elements import Element, emit_element, store_element
from vitrify.backends.native.llvm import TRUE, Value
from vitrify.backends.native.nests.folds import fold, identity
from vitrify.backends.native.nests.kernel import Kernel, launch, orders_for
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.nests.partition import Combine
from vitrify.backends.native.nests.schedule import Loop
from vitrify.backends.native.nests.store_loops import CHOICES, replace_element
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Order, Tensor, product
from vitrify.ir import DType


def first_of_inner_run(loops: list[Loop], marked: bool) -> int:
    level = len(loops)
    while level and loops[level - 1].marked == marked:
        level -= 1
    return level


def with_innermost(order: Order, axes: Collection[int]) -> Order:
    return tuple(sorted(order, key=lambda axis: axis in axes))


def _numpy_adds_rows(source: Tensor, axes: Collection[int], loops: list[Loop]) -> Value:
    """Row by row is less accurate than pairwise, and NumPy does it only for real rows."""
    kept = loops[first_of_inner_run(loops, marked=False) :]
    if not kept:
        return TRUE
    has_rows = product([loop.extent for loop in kept]) != 1
    # What a lazy array reads may lie in another order than the array that NumPy would store.
    for axis in axes if source.long_axes is None and not isinstance(source, Array) else ():
        has_rows &= (source.shape[axis] == 1) | (source.strides[axis] != source.dtype.itemsize)
    return has_rows


def _combiner(ufunc: str, dtype: DType) -> Combine | None:
    """A product of floats keeps its order, which decides whether it overflows."""
    if ufunc == "multiply" and dtype.kind in "fc":
        return None
    return lambda f, left, right: emit_element(f, ufunc, dtype, [left, right], vectorised=False)


def reduce(
    frame: Frame,
    ufunc: str,
    source: Tensor,
    axes: Collection[int],
    target: Array | None,
    *,
    pairwise: bool = True,
) -> Element | None:
    """Into a target that has size 1 on `axes`, or with no target to a single element."""
    nest, dtype = Nest(frame, source.shape), source.dtype
    stream = None if target is None else nest.write(target)
    step = nest.read(source)

    def body(k: Kernel) -> Element | None:
        outer = range(first_of_inner_run(k.loops, marked=True))
        inner = range(len(outer), len(k.loops))
        if stream is None:
            return fold(k, inner, step, ufunc, dtype)
        revisits = any(k.loops[level].marked for level in outer)
        if revisits:
            with k.over([level for level in outer if not k.loops[level].marked]):
                store_element(k.f, identity(ufunc, dtype), k.address(stream))
        with k.over(outer):
            part = (
                k.evaluate(step) if revisits and not inner else fold(k, inner, step, ufunc, dtype)
            )
            if revisits:
                part = emit_element(k.f, ufunc, dtype, [k.load(stream), part])
            if revisits and ufunc in CHOICES:
                replace_element(k, part, stream)
            else:
                store_element(k.f, part, k.address(stream))
        return None

    orders = orders_for(source)
    combine = _combiner(ufunc, dtype) if target is None else None
    run = partial(launch, nest, body, orders, axes, parallel=target is not None, combine=combine)
    if not (pairwise and ufunc == "add" and dtype.kind in "fc"):
        return run()
    fallback = with_innermost(orders[0], axes)
    return run(allowed=partial(_numpy_adds_rows, source, axes), fallback=fallback)


def reduce_all(frame: Frame, ufunc: str, source: Tensor) -> Element:
    result = reduce(frame, ufunc, source, range(source.rank), None)
    assert result is not None
    return result
