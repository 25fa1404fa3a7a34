"""Adds terms up one after another, as the user's loop does, with vectors for all else."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.native.elements import (
    Element,
    emit_element,
    from_parts,
    load_element,
    part_type,
    parts,
    store_element,
)
from vitrify.backends.native.llvm import Value
from vitrify.backends.native.nests.folds import Register
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Tensor
from vitrify.ir import Effect, NumericType, Op, numeric_type
from vitrify.ops.rules import array, common_dtype, require

_BLOCK = 64  # terms: few enough that the processor computes the next while it adds these
_ROWS_AT_ONCE, _CHEAP_TERM = 4, 16


def _type_of_sum(start: ir.Value, terms: ir.Value) -> NumericType:
    require(common_dtype([start, terms]).kind in "fc", "other sums need no order")
    return numeric_type(array(terms).dtype, array(terms).shape[1:])


def _sum(start: Any, terms: Any) -> Any:
    return sum(terms, np.copy(start))[()]


# `(start + terms[0]) + terms[1]` and so on. Only this back end's passes make one: no file holds it.
SUM_IN_ORDER = Op("sum_in_order", _type_of_sum, _sum, Effect.READS)


def add_terms(frame: Frame, start: Element, terms: Tensor) -> Element:
    """A block of terms is computed in vectors, and then added."""
    nest, dtype = Nest(frame, terms.shape), terms.dtype
    step = nest.read(terms)

    def body(k: Kernel) -> Element:
        f, total = k.f, Register(k.f, from_parts([k.take(part) for part in parts(start)]))
        if not k.loops:
            return emit_element(f, "add", dtype, [total.get(), k.evaluate(step)])
        block, extent = f.alloca(part_type(dtype), 2 * _BLOCK), k.extent(0)
        with f.loop(extent, step=_BLOCK, hints=k.rolled()) as first:
            count = f.minimum(extent - first, _BLOCK)
            with k.narrowed(first, count), k.along(0, 0, count, k.hints(interleave=1)):
                store_element(f, k.evaluate(step), block + k.index[0] * dtype.itemsize)
            with f.loop(count, hints=k.rolled()) as at:
                term = load_element(f, block + at * dtype.itemsize, dtype)
                total.set(emit_element(f, "add", dtype, [total.get(), term]))
        return total.get()

    total = launch(nest, body, [(0,)], (0,))
    assert total is not None
    return total


def add_rows(frame: Frame, target: Array, terms: Tensor) -> None:
    """`target` has size 1 on the first axis. Several rows share each load and store of it."""
    nest, dtype = Nest(frame, terms.shape), terms.dtype
    stream, step = nest.write(target), nest.read(terms)

    def body(k: Kernel) -> None:
        f, across = k.f, [level for level, loop in enumerate(k.loops) if not loop.marked]
        has_rows = len(across) < len(k.loops)

        def add(first: Value | None, count: int) -> None:
            with k.over(across, k.hints(interleave=1) if len(across) == 1 else None):
                total = k.load(stream)
                for row in range(count):
                    if first is not None:
                        k.index[0] = first + row
                    total = emit_element(f, "add", dtype, [total, k.evaluate(step)])
                store_element(f, total, k.address(stream))

        if not has_rows:
            return add(None, 1)
        rows, together = k.extent(0), _ROWS_AT_ONCE if k.cost <= _CHEAP_TERM else 1
        whole = rows - rows % together
        with f.loop(whole, step=together, hints=k.rolled()) as first:
            add(first, together)
        if not whole.same(rows):
            with f.loop(rows, start=whole, hints=k.rolled()) as first:
                add(first, 1)

    launch(nest, body, [tuple(range(terms.rank))], (0,), parallel=True)
