"""Solves a small system from its LU factors, for a strip of right-hand sides at a time.

A strip lies on the stack, and each of its rows is summed in vector registers. As in BLAS, a row is
divided by multiplying with the pivot's reciprocal.
"""

from __future__ import annotations

from functools import partial

from vitrify.backends.native.elements import (
    constant,
    emit_element,
    load_element,
    part_type,
    parts,
    store_element,
)
from vitrify.backends.native.linalg import lapack
from vitrify.backends.native.linalg.small_products import combine_parts
from vitrify.backends.native.llvm import (
    BOOL,
    I8,
    I64,
    PTR,
    Function,
    Value,
    const,
    define_helper,
    target_cpu,
    vector,
)
from vitrify.backends.native.values.arrays import Array
from vitrify.ir import DType

LONGEST_SIDE = 96
_VECTORS = 4


def solve(f: Function, factors: Array, matrix: Array, given: Array, target: Array) -> Value:
    """Says whether the matrix is regular. `factors` is room for a copy of it; no size is 0."""
    dtype, arrays = matrix.dtype, (factors, matrix, given, target)
    sizes = (*given.shape, *matrix.strides, *given.strides)
    kinds, define = [PTR] * len(arrays) + [I64] * len(sizes), partial(_define, dtype)
    callee = define_helper(
        f.module, f"solve.{dtype.name}", BOOL, kinds, define, attributes="noinline"
    )
    return f.call(callee, *(array.data(f) for array in arrays), *sizes)


def _define(dtype: DType, f: Function) -> None:
    factors, matrix, given, target, side, columns, *strides = f.arguments
    strip, itemsize = _Strip(f, dtype, factors, side), dtype.itemsize
    loop, width = strip.loop, strip.row_bytes // itemsize

    def move(source: Value, destination: Value) -> None:
        store_element(f, load_element(f, source, dtype), destination)

    with loop(side) as j, loop(side) as i:
        move(matrix + (i * strides[0] + j * strides[1]), strip.factor(i, j))
    pivots, order = f.alloca(I64, LONGEST_SIDE), f.alloca(I64, LONGEST_SIDE)
    with f.if_(~lapack.factor_lu(f, dtype, factors, side, pivots)):
        f.ret(0)
    with loop(side) as i:
        f.store(i, order + 8 * i)
        pivot = load_element(f, strip.factor(i, i), dtype)
        inverse = emit_element(f, "divide", dtype, [constant(1, dtype), pivot], vectorised=False)
        store_element(f, inverse, strip.factor(i, i))
    with loop(side) as i:
        places = order + 8 * i, order + 8 * lapack.pivot_row(f, pivots, i)
        for place, row in zip(places, [f.load(I64, at) for at in places[::-1]], strict=True):
            f.store(row, place)
    with loop(columns, step=width) as first:
        count = f.minimum(columns - first, width)
        f.memset(strip.rows, 0, side * strip.row_bytes)
        with loop(side) as i, loop(count) as j:
            source = given + (f.load(I64, order + 8 * i) * strides[2] + (first + j) * strides[3])
            move(source, strip.row(i) + j * itemsize)
        strip.substitute()
        with loop(side) as i, loop(count) as j:
            move(strip.row(i) + j * itemsize, target + (i * columns + first + j) * itemsize)
    f.ret(1)


class _Strip:
    def __init__(self, f: Function, dtype: DType, factors: Value, side: Value) -> None:
        self.f, self.dtype, self.factors, self.side = f, dtype, factors, side
        self.vector = vector(part_type(dtype), target_cpu().vector_bytes // part_type(dtype).size)
        self.row_bytes = _VECTORS * target_cpu().vector_bytes
        self.offsets = range(0, self.row_bytes, target_cpu().vector_bytes)
        self.rows = f.alloca(I8, LONGEST_SIDE * self.row_bytes, align=64)
        self.loop = partial(f.loop, hints=f.module.as_written())

    def factor(self, row: Value, column: Value) -> Value:
        return self.factors + (column * self.side + row) * self.dtype.itemsize

    def row(self, index: Value) -> Value:
        return self.rows + index * self.row_bytes

    def spread(self, row: Value, column: Value) -> list[Value]:
        element = load_element(self.f, self.factor(row, column), self.dtype)
        return [self.f.splat(part, self.vector.lanes) for part in parts(element)]

    def joined(self, sums: list[Value]) -> Value:
        return combine_parts(self.f, *sums) if self.dtype.kind == "c" else sums[0]

    def substitute(self) -> None:
        with self.loop(self.side) as i:
            for offset, rest in zip(self.offsets, self.rest(i, const(I64, 0), i), strict=True):
                self.f.store(rest, self.row(i) + offset)
        with self.loop(-1, start=self.side - 1, step=-1) as i:
            for offset, rest in zip(self.offsets, self.rest(i, i + 1, self.side), strict=True):
                scaled = self.joined([part * rest for part in self.spread(i, i)])
                self.f.store(scaled, self.row(i) + offset)

    def rest(self, i: Value, start: Value, stop: Value) -> list[Value]:
        """Row `i`, less what the rows from `start` to `stop` account for."""
        f, count = self.f, len(parts(constant(0, self.dtype)))
        sums = [[f.variable(self.vector, 0.0) for _ in range(count)] for _ in self.offsets]
        with self.loop(stop, start=start) as j:
            factors = self.spread(i, j)
            for offset, totals in zip(self.offsets, sums, strict=True):
                known = f.load(self.vector, self.row(j) + offset)
                for total, factor in zip(totals, factors, strict=True):
                    total.set(f.intrinsic("fmuladd", factor, known, total.get()))
        return [
            f.load(self.vector, self.row(i) + offset) - self.joined([t.get() for t in totals])
            for offset, totals in zip(self.offsets, sums, strict=True)
        ]
