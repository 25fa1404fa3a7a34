"""Matrix products: a fused sum of products when small or lazy, and otherwise BLAS."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from vitrify import ops
from vitrify.backends.native.elements import Element, element_cost, emit_element
from vitrify.backends.native.kernels import reductions, short_folds
from vitrify.backends.native.linalg import (
    blas,
    few_rows,
    long_products,
    matrix_vector,
    small_products,
    thin_products,
)
from vitrify.backends.native.llvm import F64, FALSE, Function, Value, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.elementwise import apply_to_elements
from vitrify.backends.native.lowering.reductions import allocate_collapsed
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.passes.product_pairs import BOTH_WAYS, Formula
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import (
    ONE,
    Array,
    Computed,
    Layout,
    Operand,
    Sizes,
    Tensor,
    array_view,
    magnitude,
    placed,
    product,
    view,
)
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Node

# Multiplications in one product, up to which calling BLAS costs more than it saves.
_INLINE_MATRIX, _INLINE_VECTOR = 512, 4096
_SHORTEST_LINE, _SHORTEST_DOT = 8, 32
# From this many lines on, adding them to the result four at a time is less accurate than BLAS.
_MANY_LINES = 128


@lowers(ops.MATMUL)
def matmul(lowering: Lowering, node: Node, left: Tensor, right: Tensor) -> Native:
    frame, f, ranks = lowering.frame, lowering.f, (left.rank, right.rank)
    inner = left.shape[-1], right.shape[-min(right.rank, 2)]
    message = "matmul: shapes {} and {} do not match in their core dimension"
    checks.require_shapes(frame, inner[0] == inner[1], ValueError, message, left.shape, right.shape)
    depth = inner[inner[0].constant is None]
    left = replace(left, shape=(*left.shape[:-1], depth))
    right = replace(right, shape=(*right.shape[:-2], depth, *right.shape[1:][-1:]))
    if ranks == (1, 1):
        terms = _products(left, right, (depth,), left.layout)
        is_real = terms.dtype.kind == "f"
        return (
            short_folds.dot(frame, terms) if is_real else reductions.reduce_all(frame, "add", terms)
        )
    if 1 in ranks and _suits_lines(matrix := right if left.rank == 1 else left):
        summed = ranks.index(1)
        length = (matrix.shape[1 - summed],)
        result = lowering.allocate(node.result, length, layouts.dense(length, left.dtype.itemsize))
        _multiply_vector(frame, matrix, (left, right)[summed], result, summed)
        return result
    if left.rank == 1:
        left = view(f, left, (ONE, depth), placed([1]))
    if right.rank == 1:
        right = view(f, right, (depth, ONE), placed([0]))
    batch = checks.broadcast(frame, [left.shape[:-2], right.shape[:-2]])
    shape = (*batch, left.shape[-2], right.shape[-1])
    dropped = tuple(len(batch) + side for side in (0, 1) if ranks[side] == 1)
    layout = _result_layout(frame, shape, left.dtype.itemsize, lowering.models(node.operands))
    result, target = allocate_collapsed(lowering, node, shape, layout, dropped)
    _multiply(frame, left, right, target)
    return result


@lowers(BOTH_WAYS)
def both_ways(
    lowering: Lowering, node: Node, matrix: Array, right: Array, *inputs: Operand
) -> list[Native]:
    first, second = (
        lowering.allocate(result, (size,), layouts.dense((size,), matrix.dtype.itemsize))
        for result, size in zip(node.results, matrix.shape, strict=True)
    )

    def weigh(f: Function, elements: list[Element]) -> Element:
        formula: Formula = node.attributes["left"]
        return formula.evaluate(partial(apply_to_elements, f), elements)

    left = Computed(first.dtype, first.shape, first.layout, weigh, (first, *inputs))
    also = replace(right, shape=matrix.shape[1:]), first
    with lowering.frame.scope():
        matrix_vector.multiply_in_bands(lowering.frame, left, matrix, second, also)
    return [first, second]


def _suits_lines(matrix: Tensor) -> bool:
    """Whether taking several lines at a time beats a plain sum of products."""
    if matrix.rank != 2 or matrix.dtype.kind != "f" or matrix.long_axes is None:
        return False
    return all(size.constant is None or size.constant >= _SHORTEST_LINE for size in matrix.shape)


def _multiply_vector(
    frame: Frame, matrix: Tensor, vector: Tensor, target: Array, axis: int
) -> None:
    if _is_by_columns(matrix):
        matrix, axis = view(frame.f, matrix, matrix.shape[::-1], placed([1, 0])), 1 - axis
    f, shape, depth = frame.f, matrix.shape, matrix.shape[axis]
    weights = view(f, vector, (ONE, depth) if axis else (depth, ONE), placed([axis]))
    kept = (shape[0], ONE) if axis else (ONE, shape[1])
    sums = array_view(f, target, kept, placed([1 - axis]))

    def as_dot() -> None:
        layout = layouts.dense(shape, target.dtype.itemsize, (1 - axis, axis))
        terms = _products(matrix, weights, shape, layout)
        reductions.reduce(frame, "add", terms, [axis], sums, pairwise=False)

    by_lines = partial(matrix_vector.multiply, frame, matrix, vector, target, axis)
    if axis == 0:
        in_blocks = partial(long_products.multiply, frame, weights, matrix, sums, shape, (0, 1))
        by_lines = partial(frame.choose, _reaches(frame, depth, _MANY_LINES), in_blocks, by_lines)
    if axis == 0 and isinstance(matrix, Array) and isinstance(vector, Array):
        in_bands = partial(matrix_vector.multiply_in_bands, frame, vector, matrix, target)
        suits_bands = matrix_vector.suits_bands(frame, matrix)
        by_lines = partial(frame.choose, suits_bands, in_bands, by_lines)
    frame.choose((shape[1 - axis] == 1) & _reaches(frame, depth, _SHORTEST_DOT), as_dot, by_lines)


def _reaches(frame: Frame, size: Value, least: int) -> Value:
    return frame.ranges.less(least - 1, size)


def _result_layout(frame: Frame, shape: Sizes, itemsize: int, models: list[Tensor]) -> Layout:
    """Each matrix is in C order, and the stack follows the operands' stacks."""
    matrix, stacks = layouts.dense(shape[-2:], itemsize), []
    for operand in models:
        order = operand.layout.order and tuple(
            a for a in operand.layout.order if a < operand.rank - 2
        )
        layout = Layout(operand.strides[:-2], order, allocated=operand.layout.allocated)
        stacks.append(Tensor(operand.dtype, operand.shape[:-2], layout))
    if not all(stack.is_c_ordered for stack in stacks):
        stacks = [layouts.as_numpy_has_it(frame.f, stack) for stack in stacks]
    stack = layouts.like_ufunc(frame, shape[:-2], matrix.strides[0] * shape[-2], stacks)
    order = None if stack.order is None else (*stack.order, len(shape) - 2, len(shape) - 1)
    return Layout(stack.strides + matrix.strides, order, True, shape)


def _products(left: Tensor, right: Tensor, shape: Sizes, layout: Layout) -> Computed:
    def multiply(f: Function, elements: list[Element]) -> Element:
        return emit_element(f, "multiply", left.dtype, elements)

    cost = element_cost("multiply", left.dtype)
    return Computed(left.dtype, shape, layout, multiply, (left, right), cost)


def _multiply(frame: Frame, left: Tensor, right: Tensor, target: Array) -> None:
    if isinstance(left, Array) and isinstance(right, Array):
        if small_products.suits(left, right):
            return small_products.multiply(frame, left, right, target)
        rows, results = _stacked_rows(left, right, target)
        if thin_products.suits(rows, right):
            return thin_products.multiply(frame, rows, right, results)
    # NumPy takes a row times a column as a dot product, which is more accurate than its `gemv`.
    is_dot = (left.shape[-2] == 1) & (right.shape[-1] == 1)
    library = None if is_dot.constant else blas.for_dtype(target.dtype)
    is_large = FALSE
    if library and isinstance(left, Array) and isinstance(right, Array):
        left, target = _stacked_rows(left, right, target)
        is_large = _is_large(frame, library, (*left.shape[-2:], right.shape[-1])) & ~is_dot
    inline = partial(_multiply_inline, frame, left, right, target)
    if library is None or not (isinstance(left, Array) and isinstance(right, Array)):
        return inline()
    operands = left, right, target
    in_blas = partial(blas.multiply, frame, library, *operands)
    streamed = partial(few_rows.multiply, frame, *operands)
    large = partial(frame.choose, few_rows.suits(left, right), streamed, in_blas)
    frame.choose(is_large, large, inline)


def _is_large(frame: Frame, library: blas.Blas, sizes: Sizes) -> Value:
    has_vector = sizes[0].constant == 1 or sizes[2].constant == 1
    work = const(F64, 1)
    for size in sizes:
        work *= frame.f.cast(size, F64)
    is_large = work > (_INLINE_VECTOR if has_vector else _INLINE_MATRIX)
    for size in sizes:
        is_large &= size <= library.largest
    return is_large


def _stacked_rows(left: Array, right: Array, target: Array) -> tuple[Array, Array]:
    """A contiguous stack times one matrix is a single product."""
    if right.rank > 2 or not (left.is_c_contiguous and target.is_c_contiguous):
        return left, target
    rows = product(left.shape[:-1])

    def flattened(array: Array) -> Array:
        shape = (rows, array.shape[-1])
        return replace(array, shape=shape, layout=layouts.dense(shape, array.dtype.itemsize))

    return flattened(left), flattened(target)


def _multiply_inline(frame: Frame, left: Tensor, right: Tensor, target: Array) -> None:
    """Sums over the middle of the axes (..., rows, depth, columns)."""
    f, batch = frame.f, target.rank - 2
    rows, depth, columns = batch, batch + 1, batch + 2
    shape = (*target.shape[:-1], left.shape[-1], target.shape[-1])
    # The innermost loop runs along the rows of the matrix that has both of the last two loops.
    if shape[columns].constant == 1:
        order = (columns, depth, rows) if _is_by_columns(left) else (columns, rows, depth)
    else:
        order = (rows, columns, depth) if _is_by_columns(right) else (rows, depth, columns)
    is_long = is_dotted = FALSE
    if order[-1] != depth and target.dtype.kind in "fc":
        is_long = _reaches(frame, shape[depth], _SHORTEST_DOT)
        is_dotted = is_long & ((shape[order[-1]] == 1) | _turns_out_by_columns(f, left, right))
    left = view(f, left, (*left.shape, ONE), placed(range(left.rank)))
    axes = [*range(right.rank - 2), right.rank - 1, right.rank]
    right = view(f, right, (*right.shape[:-2], ONE, *right.shape[-2:]), placed(axes))
    spread = placed([*range(depth), columns])
    target = array_view(f, target, (*target.shape[:-1], ONE, target.shape[-1]), spread)

    def add_up(*order: int) -> None:
        layout = layouts.dense(shape, target.dtype.itemsize, (*range(batch), *order))
        terms = _products(left, right, shape, layout)
        reductions.reduce(frame, "add", terms, [depth], target, pairwise=False)

    factors = (left, right) if order[-1] == columns else (right, left)
    loops = (*range(batch), *order)
    in_blocks = partial(long_products.multiply, frame, *factors, target, shape, loops)
    by_lines = partial(frame.choose, is_long, in_blocks, partial(add_up, *order))
    frame.choose(is_dotted, partial(add_up, rows, columns, depth), by_lines)


def _turns_out_by_columns(f: Function, left: Tensor, right: Tensor) -> Value:
    """For a row times a matrix of open layout. BLAS sums along columns much more accurately."""
    if left.shape[-2].constant != 1 or right.long_axes is not None:
        return FALSE
    down, across = (magnitude(f, stride) for stride in right.strides[-2:])
    return down < across


def _is_by_columns(matrices: Tensor) -> bool:
    return (matrices.long_axes or [])[-2:] == [matrices.rank - 1, matrices.rank - 2]
