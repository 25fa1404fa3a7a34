"""Products of small matrices of known size, with each row of the result in one vector.

A complex row keeps two sums, for the real and the imaginary parts of its factors, as BLAS does.
"""

from __future__ import annotations

from dataclasses import replace

from vitrify.backends.native.elements import part_type
from vitrify.backends.native.llvm import Function, Value, const, target_cpu, vector
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Layout, constants

_LONGEST_SIDE, _MOST_VECTORS_IN_A_ROW = 16, 4
_MOST_UNROLLED = 64


def suits(left: Array, right: Array) -> bool:
    sizes, itemsize = constants((*left.shape[-2:], right.shape[-1])), left.dtype.itemsize
    if left.dtype.kind not in "fc" or sizes is None or right.strides[-1].constant != itemsize:
        return False
    fits = 1 < sizes[-1] <= _MOST_VECTORS_IN_A_ROW * target_cpu().vector_bytes // itemsize
    return fits and all(0 < size <= _LONGEST_SIDE for size in sizes)


def multiply(frame: Frame, left: Array, right: Array, target: Array) -> None:
    """The nest runs over the stack of matrices, and its streams point at their corners."""
    rows, depth, columns = constants((*left.shape[-2:], right.shape[-1])) or ()
    nest, type = Nest(frame, target.shape[:-2]), part_type(target.dtype)
    out, a, b = nest.write(_corners(target)), *map(nest.stream, map(_corners, (left, right)))
    part_offsets = range(0, target.dtype.itemsize, type.size)
    row_type = vector(type, columns * len(part_offsets))
    nest.cost = rows * depth * row_type.lanes * len(part_offsets)

    def body(k: Kernel) -> None:
        f, hint = k.f, k.f.module.loop_hint
        a_row, a_depth, b_depth, out_row = map(
            k.take, (*left.strides[-2:], right.strides[-2], target.strides[-2])
        )
        rolled = f.module.as_written()

        def multiply_row(row: Value) -> None:
            sums = [const(row_type, 0.0) for _ in part_offsets]
            for position in range(depth):
                line = f.load(row_type, k.address(b) + position * b_depth)
                factor = k.address(a) + (row * a_row + position * a_depth)
                for part, offset in enumerate(part_offsets):
                    spread = f.splat(f.load(type, factor + offset), row_type.lanes)
                    sums[part] = f.intrinsic("fmuladd", spread, line, sums[part])
            total = sums[0] if len(sums) == 1 else combine_parts(f, *sums)
            f.store(total, k.address(out) + row * out_row)

        is_unrolled = not k.loops and rows * depth * len(part_offsets) <= _MOST_UNROLLED
        k.is_inlined = is_unrolled
        hints = [hint("unroll.full")] if is_unrolled else rolled
        with k.over(range(len(k.loops)), rolled), f.loop(rows, hints=hints) as row:
            multiply_row(row)

    launch(nest, body, [], fallback=tuple(range(len(nest.shape))), parallel=True)


def _corners(stack: Array) -> Array:
    return replace(stack, shape=stack.shape[:-2], layout=Layout(stack.strides[:-2], None))


def combine_parts(f: Function, by_real: Value, by_imaginary: Value) -> Value:
    """`by_real + 1j * by_imaginary`, for vectors in which the parts alternate."""
    lanes = by_real.type.lanes
    swapped = f.shuffle(by_imaginary, by_imaginary, [lane ^ 1 for lane in range(lanes)])
    alternating = [lane + lanes * (lane & 1) for lane in range(lanes)]
    return f.shuffle(by_real - swapped, by_real + swapped, alternating)
