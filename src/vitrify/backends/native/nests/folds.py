"""Combines the elements of a kernel's innermost loops into one, in ways that LLVM vectorises."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from vitrify.backends.native.elements import (
    Element,
    constant,
    emit_element,
    from_parts,
    part_type,
    parts,
)
from vitrify.backends.native.llvm import Function, Value, const, target_cpu
from vitrify.backends.native.nests import bitmasks
from vitrify.backends.native.nests.kernel import Kernel
from vitrify.backends.native.nests.nest import Step
from vitrify.ir import DType
from vitrify.ops import UFUNCS

_EXTREMES = ("maximum", "minimum", "fmax", "fmin")

# NumPy's pairwise sum adds at least this many elements in a row into one accumulator.
_RUN = 8
# A body that costs this much holds a call, and so stays scalar.
_CALLS = 100
_LONG = 512


class Register:
    """An element that changes."""

    def __init__(self, f: Function, initial: Element) -> None:
        self._variables = [f.variable(part.type, part) for part in parts(initial)]

    def get(self) -> Element:
        return from_parts([variable.get() for variable in self._variables])

    def set(self, element: Element) -> None:
        for variable, part in zip(self._variables, parts(element), strict=True):
            variable.set(part)


def identity(ufunc: str, dtype: DType) -> Element:
    """The element that combines with any other to give that other."""
    if ufunc not in _EXTREMES:
        return constant(UFUNCS[ufunc].identity, dtype)
    largest = "max" in ufunc
    if dtype.kind == "b":
        return constant(not largest, dtype)
    if dtype.kind in "iu":
        return constant(np.iinfo(dtype).min if largest else np.iinfo(dtype).max, dtype)
    end = math.nan if ufunc.startswith("f") else -math.inf if largest else math.inf
    return constant(complex(end, end) if dtype.kind == "c" else end, dtype)


def fold(k: Kernel, levels: range, step: Step, ufunc: str, dtype: DType) -> Element:
    if levels and ufunc == "add" and dtype.kind in "fc":
        return _sum(k, levels, step, dtype)
    if levels and ufunc in _EXTREMES and dtype.kind == "f":
        return _extreme(k, levels, step, ufunc, dtype)
    total = Register(k.f, identity(ufunc, dtype))
    can_end_early = levels and ufunc in ("logical_or", "logical_and")
    with _until_changed(k, levels, total) if can_end_early else _interleaved(k, levels):
        total.set(emit_element(k.f, ufunc, dtype, [total.get(), k.evaluate(step)]))
    return total.get()


@contextmanager
def _until_changed(k: Kernel, levels: range, flag: Register) -> Iterator[None]:
    """Runs the loops a block at a time, and no further once a block has changed the flag."""
    f, extent, (initial,) = k.f, k.extent(levels[-1]), parts(flag.get())
    if extent.constant is not None and extent.constant < _LONG:
        with k.over(levels):
            yield
        return
    with k.over(levels[:-1]), f.loop(extent, step=_LONG, hints=k.rolled()) as start:
        with f.if_(parts(flag.get())[0] != initial):
            f.break_()
        with k.narrowed(start, f.minimum(extent - start, _LONG)), k.over(levels[-1:]):
            yield


@contextmanager
def _interleaved(k: Kernel, levels: range) -> Iterator[None]:
    """Runs the loops with enough totals in flight for a cheap body that waits on the last."""
    extent = k.loops[-1].extent.constant if levels else 0
    if (extent is not None and extent < _LONG) or k.cost > 8 or k.is_strided:
        with k.over(levels):
            yield
        return
    with k.over(levels[:-1]), k.along(levels[-1], 0, k.extent(levels[-1]), k.hints(interleave=4)):
        yield


def _accumulators(k: Kernel, dtype: DType) -> tuple[int, int]:
    """Lanes in a vector, and vectors in flight: enough to hide the latency of an addition."""
    lanes = target_cpu().vector_bytes // part_type(dtype).size
    if k.is_strided and k.cost < 12:
        lanes = 1
    copies = 4 if k.cost < 8 and dtype.kind == "f" else 2
    extent = k.loops[-1].extent.constant
    while extent is not None and lanes * copies > max(extent // 2, 1):
        lanes, copies = (lanes, copies // 2) if copies > 1 else (lanes // 2, 1)
    return lanes, copies


def _sum(k: Kernel, levels: range, step: Step, dtype: DType) -> Element:
    """Sums short blocks in vector lanes, and adds the blocks up with their rounding errors."""
    f, innermost, zero = k.f, levels[-1], constant(0, dtype)
    lanes, copies = _accumulators(k, dtype)
    block = _RUN * (1 if k.cost >= _CALLS else lanes * copies)
    extent = k.extent(innermost)

    hints = k.hints(width=lanes, interleave=copies)

    def sum_block(count: Value) -> Element:
        partial = Register(f, zero)
        with k.along(innermost, 0, count, hints):
            terms = zip(parts(partial.get()), parts(k.evaluate(step)), strict=True)
            with f.fast_math("reassoc contract"):
                partial.set(from_parts([so_far + term for so_far, term in terms]))
        return partial.get()

    if len(levels) == 1 and extent.constant is not None and extent.constant <= block:
        return sum_block(extent)
    total, error = Register(f, zero), Register(f, zero)
    flags = bitmasks.guard(k, step, bitmasks.is_zero)
    with k.over(levels[:-1]), f.loop(extent, step=block, hints=k.rolled()) as start:
        if flags:
            bitmasks.skip_if_idle(k, flags, start, block)
        with k.narrowed(start, f.minimum(extent - start, block)):
            subtotal = sum_block(k.extent(innermost))
        columns = zip(parts(total.get()), parts(error.get()), parts(subtotal), strict=True)
        totals, errors = zip(*(add_exactly(*column) for column in columns), strict=True)
        total.set(from_parts(totals))
        error.set(from_parts(errors))
    pairs = zip(parts(total.get()), parts(error.get()), strict=True)
    return from_parts([corrected(f, *pair) for pair in pairs])


def corrected(f: Function, total: Value, error: Value) -> Value:
    """Once the total is infinite, the error is NaN and means nothing."""
    return f.select(error == error, total + error, total)


def add_exactly(total: Value, error: Value, term: Value) -> tuple[Value, Value]:
    """Knuth's two-sum: the rounded sum, and the error with what this rounding lost."""
    rounded = total + term
    taken = rounded - total
    return rounded, error + ((total - (rounded - taken)) + (term - taken))


def _extreme(k: Kernel, levels: range, step: Step, ufunc: str, dtype: DType) -> Element:
    """Finds the extreme of the numbers, and notes apart whether the answer is NaN."""
    f, type, largest = k.f, part_type(dtype), "max" in ufunc
    skips_nan = ufunc.startswith("f")
    worst = const(type, -math.inf if largest else math.inf)
    best, seen = f.variable(type, worst), f.variable(type, 0)
    lanes, copies = _accumulators(k, dtype)
    hints = k.hints(width=lanes, interleave=copies)
    with k.over(levels[:-1]), k.along(levels[-1], 0, k.extent(levels[-1]), hints):
        (x,) = parts(k.evaluate(step))
        if x.constant is not None or _is_repeated(k, step):
            f.mark_scalar()
        # Unlike flags, a sum stays in the lanes of `x`. One of squares is NaN only if a term is.
        with f.fast_math("reassoc nsz contract"):
            seen.set(seen.get() + (f.select(x == x, const(type, 1), 0) if skips_nan else x * x))
        # Where a NaN is let in, it spoils only a `best` that is not used.
        number = f.select(x > worst if largest else x < worst, x, worst) if skips_nan else x
        name = f"llvm.{'maxnum' if largest else 'minnum'}.{type.suffix}"
        callee = f.module.declare(name, type, [type, type])
        best.set(f.emit(type, f"call nnan nsz {type} {callee.ref}({best.get()}, {number})"))
    total = seen.get()
    return f.select(total == 0 if skips_nan else total != total, math.nan, best.get())


def _is_repeated(k: Kernel, step: Step) -> bool:
    """Whether the step is known to give one element all along the innermost loop."""
    steps = [step]
    for each in steps:
        stride = k.loops[-1].strides.get(each.stream) if each.stream else None
        stands_still = stride is not None and stride.constant == 0
        if each.tensor is None and each.scalar is None and not stands_still:
            return False
        steps += [source for source in each.inputs if source not in steps]
    return True
