"""Adds up many weighted lines of a matrix, with an error that does not grow with their number.

Lines are read as they lie in memory. A few at a time go into the sums of a block, and blocks are
added up with their rounding errors. All of that is on the stack, for one tile of the result.
"""

from __future__ import annotations

from functools import partial

from vitrify.backends.native.elements import (
    Element,
    constant,
    emit_element,
    from_parts,
    load_element,
    part_type,
    parts,
    store_element,
)
from vitrify.backends.native.llvm import Value
from vitrify.backends.native.nests.folds import add_exactly, corrected
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest, Step, Stream
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import ZERO, Array, Order, Sizes, Tensor
from vitrify.ir import DType

_LINES, _BLOCK = 4, 64
_TILE_BYTES, _CACHE_LINE = 1 << 14, 64


def multiply(
    frame: Frame, weights: Tensor, lines: Tensor, target: Array, shape: Sizes, order: Order
) -> None:
    """The last two axes in `order` go from line to line and along each. Neither is the constant 1.

    All broadcast to `shape`: the target from line to line, and the weights along a line.
    """
    nest = Nest(frame, shape)
    streams = nest.write(target), nest.read(weights), nest.read(lines)

    def body(k: Kernel) -> None:
        _Tiles(k, target.dtype, *streams).run()

    launch(nest, body, [order], [order[-2]], parallel=True)


class _Tiles:
    def __init__(self, k: Kernel, dtype: DType, out: Stream, weights: Step, lines: Step) -> None:
        self.k, self.f, self.dtype = k, k.f, dtype
        self.out, self.weights, self.lines = out, weights, lines
        self.down, self.across = len(k.loops) - 2, len(k.loops) - 1
        type = part_type(dtype)
        self.sums, self.totals, self.errors = (
            k.f.alloca(type, _TILE_BYTES // type.size, align=_CACHE_LINE) for _ in range(3)
        )

    def run(self) -> None:
        k, f, widest = self.k, self.f, _TILE_BYTES // self.dtype.itemsize
        width = k.extent(self.across)
        with k.over(range(self.down)):
            if width.constant is not None and width.constant <= widest:
                return self.tile()
            with (
                f.loop(width, step=widest, hints=k.rolled()) as start,
                k.narrowed(start, f.minimum(width - start, widest)),
            ):
                self.tile()

    def tile(self) -> None:
        k, f, depth = self.k, self.f, self.k.extent(self.down)
        loop = partial(f.loop, hints=f.module.as_written())
        for array in (self.sums, self.totals, self.errors):
            f.memset(array, 0, k.extent(self.across) * self.dtype.itemsize)
        with loop(depth, step=_BLOCK) as start:
            stop = f.minimum(start + _BLOCK, depth)
            rest = stop & -_LINES
            with loop(rest, start=start, step=_LINES) as first:
                self.add([first + line for line in range(_LINES)])
            if depth.constant is None or depth.constant % _LINES:
                with loop(stop, start=rest) as line:
                    self.add([line])
            self.end_block()
        k.index[self.down] = ZERO
        with k.over([self.across]):
            pairs = zip(self.load(self.totals), self.load(self.errors), strict=True)
            result = from_parts([corrected(f, *pair) for pair in pairs])
            store_element(f, result, k.address(self.out))

    def add(self, group: list[Value]) -> None:
        weights = [self.at(line, self.weights) for line in group]
        with self.k.over([self.across], self.k.hints(interleave=1)):
            terms = [
                parts(emit_element(self.f, "multiply", self.dtype, [w, self.at(line, self.lines)]))
                for w, line in zip(weights, group, strict=True)
            ]
            columns = zip(self.load(self.sums), *terms, strict=True)
            with self.f.fast_math("contract"):
                sums = [so_far + sum(others, start=first) for so_far, first, *others in columns]
            self.store(self.sums, sums)

    def end_block(self) -> None:
        with self.k.over([self.across], self.k.hints(interleave=1)):
            columns = zip(*map(self.load, (self.totals, self.errors, self.sums)), strict=True)
            added = [add_exactly(*column) for column in columns]
            self.store(self.totals, [total for total, _ in added])
            self.store(self.errors, [error for _, error in added])
            store_element(self.f, constant(0, self.dtype), self.place(self.sums))

    def at(self, line: Value, step: Step) -> Element:
        self.k.index[self.down] = line
        return self.k.evaluate(step)

    def place(self, array: Value) -> Value:
        return array + self.k.index[self.across] * self.dtype.itemsize

    def load(self, array: Value) -> tuple[Value, ...]:
        return parts(load_element(self.f, self.place(array), self.dtype))

    def store(self, array: Value, values: list[Value]) -> None:
        store_element(self.f, from_parts(values), self.place(array))
