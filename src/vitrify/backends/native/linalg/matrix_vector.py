"""Products of a real matrix and a vector, either of which may be a lazy array.

The matrix is read as it lies in memory, several lines at a time. Lines that each give one element
share the loads of the vector; lines that add up to the result share its loads and stores.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from vitrify.backends.native.elements import part_type, parts
from vitrify.backends.native.kernels import reductions
from vitrify.backends.native.llvm import FALSE, Type, Value, target_cpu
from vitrify.backends.native.nests.folds import add_exactly, corrected
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest, Step, Stream
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import (
    ONE,
    ZERO,
    Array,
    Computed,
    Layout,
    Tensor,
    array_view,
    placed,
    view,
)

_LINES = 4
# A long sum is made of blocks this long, as in BLAS. Without vectors it has fewer lanes.
_BLOCK, _STRIDED_BLOCK = 2048, 64
_MOST_BANDS, _LEAST_LINES_IN_A_BAND = 16, 64
_LEAST_ELEMENTS_IN_BANDS = 1 << 17


def multiply(frame: Frame, matrix: Tensor, vector: Tensor, target: Array, summed: int) -> None:
    """Sums over one axis of a matrix whose rows lie in memory order. No size is the constant 1."""
    f, nest = frame.f, Nest(frame, matrix.shape)
    spread = [(size if axis == summed else ONE) for axis, size in enumerate(matrix.shape)]
    kept = [(ONE if axis == summed else size) for axis, size in enumerate(matrix.shape)]
    out = nest.write(array_view(f, target, kept, placed([1 - summed])))
    entries, factors = nest.read(matrix), nest.read(view(f, vector, spread, placed([summed])))

    def body(k: Kernel) -> None:
        lines = _Lines(k, part_type(target.dtype), entries)
        if summed == 0:
            lines.clear(out)
        combine = lines.dot if summed else lines.add
        lines.in_groups(k.extent(0), lambda group: combine(group, factors, out))

    launch(nest, body, [(0, 1)], [summed], parallel=True)


def suits_bands(frame: Frame, matrix: Array) -> Value:
    """Whether `vector @ matrix` is large enough to share among threads by rows."""
    (rows, columns), ranges = matrix.shape, frame.ranges
    if ranges.of(rows)[1] * ranges.of(columns)[1] <= _LEAST_ELEMENTS_IN_BANDS:
        return FALSE
    return (rows >= 4 * _LEAST_LINES_IN_A_BAND) & (rows * columns > _LEAST_ELEMENTS_IN_BANDS)


def multiply_in_bands(
    frame: Frame,
    left: Array | Computed,
    matrix: Array,
    target: Array,
    also: tuple[Array, Array] | None = None,
) -> None:
    """`target = left @ matrix`. Threads take bands of rows, each with a partial sum of its own.

    `also` has a vector and a target for `matrix @ vector` in the same pass. `left` may be
    computed from that target and other vectors.
    """
    f, dtype, (rows, columns) = frame.f, matrix.dtype, matrix.shape
    bands = f.minimum(f.maximum(rows // _LEAST_LINES_IN_A_BAND, 2), _MOST_BANDS)
    height = (rows // (bands * _LINES) + 1) * _LINES
    shape = (bands, height, columns)
    layout = layouts.dense((bands, columns), dtype.itemsize)
    partial = allocate(frame, dtype, (bands, columns), layout)

    def banded(array: Array) -> Array:
        """The last bands reach past the end, where the kernel does not go."""
        stride, *rest = array.strides
        strides = (stride * height, stride, *(rest or [ZERO]))
        sizes = shape if rest else (bands, height, ONE)
        return Array(array.dtype, sizes, Layout(strides, (0, 1, 2)), array.base, array.offset)

    nest = Nest(frame, shape)
    dots = also and (nest.read(also[0]), nest.write(banded(also[1])))
    sums = nest.write(array_view(f, partial, (bands, ONE, columns), placed([0, 2])))
    if isinstance(left, Computed):
        operands = tuple(banded(x) if isinstance(x, Array) else x for x in left.operands)
        left = replace(left, shape=(bands, height, ONE), operands=operands)
    else:
        left = banded(left)
    entries, weights = nest.read(banded(matrix)), nest.read(left)

    def body(k: Kernel) -> None:
        lines = _Lines(k, part_type(dtype), entries)

        def visit(group: list[Value]) -> None:
            if dots:
                lines.dot(group, *dots)
            lines.add(group, weights, sums)

        with k.over([0]):
            lines.clear(sums)
            passed = (k.index[0] + k.take(k.loops[0].start)) * k.extent(1)
            count = k.f.minimum(k.f.maximum(k.take(rows) - passed, 0), k.extent(1))
            lines.in_groups(count, visit)

    launch(nest, body, [(0, 1, 2)], [1, 2], parallel=True)
    total = array_view(f, target, (ONE, columns), placed([1]))
    reductions.reduce(frame, "add", partial, [0], total, pairwise=False)


class _Lines:
    """Writes the two innermost loops of a kernel: over lines of the matrix, and along each."""

    def __init__(self, k: Kernel, type: Type, entries: Step) -> None:
        self.k, self.f, self.type, self.entries = k, k.f, type, entries
        self.inner = len(k.loops) - 1
        self.lanes = 1 if k.is_strided else target_cpu().vector_bytes // type.size

    def in_groups(self, stop: Value, visit: Callable[[list[Value]], None]) -> None:
        f, rolled = self.f, [self.f.module.loop_hint("unroll.disable")]
        rest = stop - stop % _LINES
        with f.loop(rest, step=_LINES, hints=rolled) as first:
            visit([first + line for line in range(_LINES)])
        if not rest.same(stop):
            with f.loop(stop, start=rest, hints=rolled) as line:
                visit([line])

    def at(self, line: Value, step: Step) -> Value:
        self.k.index[self.inner - 1] = line
        return parts(self.k.evaluate(step))[0]

    def place(self, line: Value, stream: Stream) -> Value:
        self.k.index[self.inner - 1] = line
        return self.k.address(stream)

    @contextmanager
    def along(self, start: Value, stop: Value, copies: int) -> Iterator[None]:
        hint = self.f.module.loop_hint
        hints = [hint("unroll.disable"), hint("vectorize.width", self.lanes)]
        with self.k.along(self.inner, start, stop, [*hints, hint("interleave.count", copies)]):
            yield

    def clear(self, out: Stream) -> None:
        """The result is dense."""
        self.f.memset(self.place(ZERO, out), 0, self.k.extent(self.inner) * self.type.size)

    def add(self, group: list[Value], factors: Step, out: Stream) -> None:
        """`out += sum(factor * line)`, with one rounding of `out` for the group."""
        weights = [self.at(line, factors) for line in group]
        with self.along(ZERO, self.k.extent(self.inner), 1):
            entries = [self.at(line, self.entries) for line in group]
            address = self.place(ZERO, out)
            with self.f.fast_math("contract"):
                terms = [weight * entry for weight, entry in zip(weights, entries, strict=True)]
                total = self.f.load(self.type, address) + sum(terms[1:], start=terms[0])
            self.f.store(total, address)

    def dot(self, group: list[Value], factors: Step, out: Stream) -> None:
        f, extent = self.f, self.k.extent(self.inner)
        totals = [f.variable(self.type, 0.0) for _ in group]
        is_short = extent.constant is not None and extent.constant < 16 * self.lanes
        block = _STRIDED_BLOCK if self.k.is_strided else _BLOCK
        keeps_errors = self.k.is_strided and (extent.constant is None or extent.constant > block)
        errors = [f.variable(self.type, 0.0) for _ in group]
        with f.loop(extent, step=block, hints=self.k.rolled()) as start:
            sums = [f.variable(self.type, 0.0) for _ in group]
            with self.along(start, f.minimum(start + block, extent), 1 if is_short else 2):
                factor = self.at(group[0], factors)
                for line, partial in zip(group, sums, strict=True):
                    entry = self.at(line, self.entries)
                    with f.fast_math("contract"):
                        term = entry * factor
                    with f.fast_math("reassoc contract"):
                        partial.set(partial.get() + term)
            for total, error, partial in zip(totals, errors, sums, strict=True):
                rounded, lost = add_exactly(total.get(), error.get(), partial.get())
                total.set(rounded)
                error.set(lost)
        for line, total, error in zip(group, totals, errors, strict=True):
            result = corrected(f, total.get(), error.get()) if keeps_errors else total.get()
            f.store(result, self.place(line, out))
