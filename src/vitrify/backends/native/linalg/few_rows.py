"""The product of a few rows and a large real matrix, as in a network run on a small batch.

BLAS would first copy the matrix, which costs more than the arithmetic. Here it is read once, a few
lines at a time, while tiles of the result take turns in the vector registers. An element is summed
in blocks of one depth, whatever tile and thread it falls to.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from vitrify.backends.native.elements import part_type
from vitrify.backends.native.llvm import (
    FALSE,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Type,
    Value,
    const,
    define_helper,
    target_cpu,
    vector,
)
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.threads import jobs
from vitrify.backends.native.values.arrays import Array

_MOST_ROWS, _LEAST_SIDE = 16, 256
# A tile, one row of its strip and one factor fill 16 registers.
_HEIGHT, _VECTORS = 4, 3
_LINES, _BLOCK = 16, 256
_STRIPS_IN_A_PANEL, _LEAST_STRIPS = 48, 31
_CACHE_LINE = 64
_PANEL_BYTES = 48 << 10  # A thread's whole stack may be 128 KiB.


class _Problem(NamedTuple):
    """`c = a @ b`. `a_row` is the stride from one row of `a` to the next, and so on."""

    a: Value
    b: Value
    c: Value
    rows: Value
    depth: Value
    columns: Value
    a_row: Value
    a_depth: Value
    b_depth: Value
    c_row: Value


def suits(left: Array, right: Array) -> Value:
    if left.dtype.kind != "f" or left.rank != 2 or right.rank != 2 or not target_cpu().has_fma:
        return FALSE
    is_large = (right.shape[0] >= _LEAST_SIDE) & (right.shape[1] >= _LEAST_SIDE)
    return is_large & (left.shape[0] <= _MOST_ROWS) & (right.strides[1] == left.dtype.itemsize)


def multiply(frame: Frame, left: Array, right: Array, target: Array) -> None:
    f, type = frame.f, part_type(target.dtype)
    name = f"multiply_few_rows.{type.suffix}"
    task = define_helper(
        f.module, name, VOID, [PTR] * 3, partial(_define, type), attributes="noinline"
    )
    (rows, depth), columns = left.shape, right.shape[1]
    problem = [array.data(f) for array in (left, right, target)]
    problem += [rows, depth, columns, *left.strides, right.strides[0], target.strides[0]]
    strips = (columns - 1) // (_VECTORS * target_cpu().vector_bytes // type.size) + 1
    frame.charge(depth * columns)
    table = jobs.table(task, NULL, depth * columns, 8, [(strips, const(I64, _LEAST_STRIPS))])
    frame.propagate_if(jobs.spread(frame, frame.spill(table + problem)))


def _define(type: Type, f: Function) -> None:
    arguments, box, _ = f.arguments
    words = [f.load(PTR if i < 3 else I64, arguments + 8 * i) for i in range(len(_Problem._fields))]
    first, count = f.load(I64, box), f.load(I64, box + 8)
    _Panel(f, type, _Problem(*words)).run(first, first + count)
    f.ret()


class _Panel:
    """Some strips of columns, with the sums of the current block on the stack."""

    def __init__(self, f: Function, type: Type, problem: _Problem) -> None:
        self.f, self.type, self.p = f, type, problem
        self.vector = vector(type, target_cpu().vector_bytes // type.size)
        self.width = _VECTORS * self.vector.lanes
        self.row_bytes = self.width * type.size
        self.offsets = range(0, self.row_bytes, target_cpu().vector_bytes)
        self.sums = f.alloca(type, _PANEL_BYTES // type.size, align=_CACHE_LINE)
        self.height = (problem.rows + (_HEIGHT - 1)) & -_HEIGHT
        self.loop = partial(f.loop, hints=f.module.as_written())

    def run(self, start: Value, stop: Value) -> None:
        f, p, loop = self.f, self.p, self.loop
        room = const(I64, _PANEL_BYTES // self.row_bytes) // f.maximum(self.height, 1)
        panel = f.minimum(room, _STRIPS_IN_A_PANEL)
        with loop(p.depth, step=_BLOCK) as block, loop(stop, start=start, step=panel) as first:
            strips = f.minimum(stop - first, panel)
            end = f.minimum(block + _BLOCK, p.depth)
            f.memset(self.sums, 0, strips * self.height * self.row_bytes)
            with (
                loop(end, start=block, step=_LINES) as line,
                loop(strips) as strip,
                loop(p.rows, step=_HEIGHT) as row,
            ):
                lines = line, f.minimum(line + _LINES, end)
                self.add_lines(self.sums_of(strip, row), row, self.column(first + strip), *lines)
            with loop(strips) as strip, loop(p.rows) as row:
                self.deposit(self.sums_of(strip, row), row, first + strip, block != 0)

    def column(self, strip: Value) -> Value:
        """The last strip moves left until it is inside the matrix."""
        return self.f.minimum(strip * self.width, self.p.columns - self.width)

    def sums_of(self, strip: Value, row: Value) -> Value:
        return self.sums + (strip * self.height + row) * self.row_bytes

    def add_lines(self, tile: Value, row: Value, column: Value, start: Value, stop: Value) -> None:
        """Past the last row, that row is computed again."""
        f, p = self.f, self.p
        rows = [p.a + f.minimum(row + r, p.rows - 1) * p.a_row for r in range(_HEIGHT)]
        places = [[tile + (r * self.row_bytes + at) for at in self.offsets] for r in range(_HEIGHT)]
        sums = [[f.variable(self.vector, f.load(self.vector, at)) for at in r] for r in places]
        with self.loop(stop, start=start) as k:
            line = p.b + (k * p.b_depth + column * self.type.size)
            for offset in range(0, self.row_bytes, _CACHE_LINE):
                hints = [const(I32, hint) for hint in (0, 2, 1)]  # to read, soon, data
                f.intrinsic("prefetch", line + (_LINES * p.b_depth + offset), *hints, result=VOID)
            across = [f.load(self.vector, line + offset) for offset in self.offsets]
            for factors, totals in zip(rows, sums, strict=True):
                factor = f.splat(f.load(self.type, factors + k * p.a_depth), self.vector.lanes)
                for total, numbers in zip(totals, across, strict=True):
                    total.set(f.intrinsic("fma", factor, numbers, total.get()))
        for totals, addresses in zip(sums, places, strict=True):
            for total, address in zip(totals, addresses, strict=True):
                f.store(total.get(), address)

    def deposit(self, sums: Value, row: Value, strip: Value, adds: Value) -> None:
        f, column = self.f, self.column(strip)
        target = self.p.c + (row * self.p.c_row + column * self.type.size)

        def move(type: Type, offset: Value | int) -> None:
            total = f.load(type, sums + offset)
            f.store(f.select(adds, f.load(type, target + offset) + total, total), target + offset)

        shared = strip * self.width - column
        whole, last = f.if_else(shared == 0)
        with whole:
            for offset in self.offsets:
                move(self.vector, offset)
        with last, self.loop(self.width, start=shared) as position:
            move(self.type, position * self.type.size)
