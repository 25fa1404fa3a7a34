"""Folds of short vectors whose length changes from call to call, written where they are used.

At these lengths the time goes to calls, to set-up and to branches that are hard to predict. So the
last few elements are taken together with no branch, and a sum keeps no rounding errors. It has as
many lanes as the dot product of BLAS, whose accuracy it is held to.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vitrify.backends.native.elements import emit_element, part_type, parts
from vitrify.backends.native.kernels.reductions import reduce_all
from vitrify.backends.native.llvm import Type, Value, Variable, integer, target_cpu, vector
from vitrify.backends.native.nests.folds import identity
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest, Step, Stream
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Computed, Tensor

_GROUP = 4
_DEAREST = 16
_LONGEST_IN_VECTORS, _LONGEST_IN_SCALARS = 8192, 32


def dot(frame: Frame, products: Computed) -> Value:
    """The sum of the products of two real vectors."""
    nest, type = Nest(frame, products.shape), part_type(products.dtype)
    arrays = [operand for operand in products.operands if isinstance(operand, Array)]
    if len(arrays) < 2 or any(abs(array.strides[0].constant or 0) != type.size for array in arrays):
        return fold(frame, "add", products)
    streams = [nest.stream(array) for array in arrays]
    body = partial(_dot_in_vectors, type=type, streams=streams)
    return _if_short(nest, body, _LONGEST_IN_VECTORS, "add", products)


def fold(frame: Frame, ufunc: str, source: Tensor) -> Value:
    """Like `reduce_all`, for real elements that may be combined in any order."""
    nest = Nest(frame, source.shape)
    body = partial(_fold_in_scalars, step=nest.read(source), ufunc=ufunc, source=source)
    return _if_short(nest, body, _LONGEST_IN_SCALARS, ufunc, source)


def _if_short(
    nest: Nest, body: Callable[[Kernel], Value], longest: int, ufunc: str, source: Tensor
) -> Value:
    frame, f = nest.frame, nest.frame.f
    is_open = source.rank == 1 and source.shape[0].constant is None
    if not (is_open and frame.is_in_loop and nest.cost <= _DEAREST):
        return parts(reduce_all(frame, ufunc, source))[0]

    def inlined(k: Kernel) -> Value:
        k.is_inlined = True
        return body(k)

    def short() -> Value:
        result = launch(nest, inlined, [], fallback=(0,))
        assert isinstance(result, Value)
        return result

    is_long = frame.ranges.less(longest, source.shape[0])
    if is_long.constant == 0:
        return short()
    result = f.variable(part_type(source.dtype))
    long_arm, short_arm = f.if_else(is_long, likely=False)
    with long_arm:
        result.set(parts(reduce_all(frame, ufunc, source))[0])
    with short_arm:
        result.set(short())
    return result.get()


def _fold_in_scalars(k: Kernel, step: Step, ufunc: str, source: Tensor) -> Value:
    f, extent = k.f, k.extent(0)
    (neutral,) = parts(identity(ufunc, source.dtype))

    def combine(left: Value, right: Value) -> Value:
        return parts(emit_element(f, ufunc, source.dtype, [left, right], vectorised=False))[0]

    total = f.variable(neutral.type, neutral)
    with f.loop(extent, step=_GROUP, hints=f.module.as_written()) as first:
        terms = []
        for lane in range(_GROUP):
            k.index[0] = f.minimum(first + lane, extent - 1) if lane else first
            (term,) = parts(k.evaluate(step))
            terms.append(_unless_beyond(k, first + lane >= extent, term, ufunc) if lane else term)
        total.set(combine(total.get(), combine(combine(*terms[:2]), combine(*terms[2:]))))
    return total.get()


def _unless_beyond(k: Kernel, is_beyond: Value, term: Value, ufunc: str) -> Value:
    """Zero past the end, by a mask since a select would become a branch. Extremes need none."""
    if ufunc != "add":
        return term
    f, bits = k.f, integer(term.type.bits, True)
    return f.bitcast(f.bitcast(term, bits) & (f.cast(is_beyond, bits) - 1), term.type)


def _dot_in_vectors(k: Kernel, type: Type, streams: list[Stream]) -> Value:
    f, extent, hints = k.f, k.extent(0), k.f.module.as_written()
    wide = vector(type, target_cpu().vector_bytes // type.size)
    lanes = wide.lanes

    def load(stream: Stream, kind: Type, first: Value) -> Value:
        is_reversed = kind.lanes and k.loops[0].strides[stream].constant == -type.size
        k.index[0] = first + (lanes - 1) if is_reversed else first
        loaded = f.load(kind, k.address(stream))
        return f.shuffle(loaded, loaded, range(lanes)[::-1]) if is_reversed else loaded

    def add(total: Variable, first: Value) -> None:
        factors = [load(stream, total.type, first) for stream in streams]
        total.set(f.intrinsic("fmuladd", *factors, total.get()))

    sums = [f.variable(wide, 0.0) for _ in range(_GROUP)]
    in_groups, in_vectors = extent & -(_GROUP * lanes), extent & -lanes
    with f.loop(in_groups, step=_GROUP * lanes, hints=hints) as first:
        for position, total in enumerate(sums):
            add(total, first + position * lanes)
    sums[0].set((sums[0].get() + sums[1].get()) + (sums[2].get() + sums[3].get()))
    with f.loop(in_vectors, start=in_groups, step=lanes, hints=hints) as first:
        add(sums[0], first)
    halves = sums[0].get()
    while (count := halves.type.lanes // 2) > 1:
        halves = f.shuffle(halves, halves, range(count)) + f.shuffle(
            halves, halves, range(count, 2 * count)
        )
    # The last elements are often the ones just written, so they come last and one by one.
    rest = f.variable(type, f.extract(halves, 0) + f.extract(halves, 1))
    with f.loop(extent, start=in_vectors, hints=hints) as last:
        add(rest, last)
    return rest.get()
