"""The place of the first extreme, or the first NaN, in a short run of real elements in memory.

Each vector lane keeps its own leader and that leader's place. The last vector overlaps the one
before, so there is no scalar tail. Whatever the memory holds, the place is inside the run.
"""

from __future__ import annotations

import operator

from vitrify.backends.native.elements import part_type
from vitrify.backends.native.llvm import (
    BOOL,
    I64,
    PTR,
    U8,
    Function,
    Type,
    Value,
    const,
    define_helper,
    integer,
    poison,
    target_cpu,
    vector,
)
from vitrify.ir import DType

# A place must fit in a lane of one byte.
LONGEST_RUN = 256


def place(f: Function, relation: str, dtype: DType, run: Value, count: Value) -> Value:
    """`relation` is "less" or "greater". The run is not empty."""
    define = _Search(relation, dtype).define
    callee = define_helper(f.module, f"place.{relation}.{dtype.name}", I64, [PTR, I64], define)
    return f.call(callee, run, count)


class _Search:
    def __init__(self, relation: str, dtype: DType) -> None:
        self.beats = operator.lt if relation == "less" else operator.gt
        self.is_mask = dtype.kind == "b"
        self.type = U8 if self.is_mask else part_type(dtype)
        self.lanes = min(target_cpu().vector_bytes, 32) // self.type.size

    def define(self, f: Function) -> None:
        run, count = f.arguments
        with f.if_(count >= self.lanes, likely=True):
            self.in_vectors(f, run, count)
        best, found = f.variable(self.type, self.load(f, self.type, run)), f.variable(I64, 0)
        with f.loop(count, hints=f.module.as_written()) as index:
            x = self.load(f, self.type, run + index * self.type.size)
            with f.if_(x != x, likely=False):
                f.ret(index)
            wins = self.beats(x, best.get())
            found.set(f.select(wins, index, found.get()))
            best.set(f.select(wins, x, best.get()))
        f.ret(found.get())

    def load(self, f: Function, type: Type, address: Value) -> Value:
        loaded = f.load(type, address)
        return f.minimum(loaded, 1) if self.is_mask else loaded

    def in_vectors(self, f: Function, run: Value, count: Value) -> None:
        """Returns from the function, unless there is a NaN."""
        lanes, wide = self.lanes, vector(self.type, self.lanes)
        narrow = integer(self.type.bits, self.type.bits > 8)
        ramp = poison(vector(narrow, lanes))
        for lane in range(lanes):
            ramp = f.insert(ramp, const(narrow, lane), lane)
        first = self.load(f, wide, run)
        best, places = f.variable(wide, first), f.variable(ramp.type, ramp)
        spoilt = f.variable(ramp.type, f.select(first != first, const(ramp.type, 1), 0))
        with f.loop(count, start=lanes, step=lanes, hints=f.module.as_written()) as start:
            at = f.minimum(start, count - lanes)
            x = self.load(f, wide, run + at * self.type.size)
            wins = self.beats(x, best.get())
            places.set(f.select(wins, ramp + f.splat(f.cast(at, narrow), lanes), places.get()))
            best.set(f.select(wins, x, best.get()))
            spoilt.set(spoilt.get() | f.select(x != x, const(ramp.type, -1), 0))
        top = best.get()
        for bit in range(lanes.bit_length() - 1):
            other = f.shuffle(top, top, [lane ^ 1 << bit for lane in range(lanes)])
            top = f.select(self.beats(other, top), other, top)
        with f.if_(~f.intrinsic("vector.reduce.or", spoilt.get() != 0, result=BOOL), likely=True):
            tied = f.select(best.get() == top, places.get(), LONGEST_RUN - 1)
            least = f.intrinsic("vector.reduce.umin", tied, result=narrow)
            f.ret(f.cast(least, I64))
