"""The layout NumPy gives a new array, which decides whether a later reshape is a view.

NumPy sorts the axes by its operands' strides. That is done here while compiling when the outcome
is certain, and otherwise at run time.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify.backends.native.llvm import (
    BOOL,
    I64,
    PTR,
    TRUE,
    VOID,
    Function,
    Operand,
    Value,
    coerce,
)
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values.arrays import (
    ZERO,
    Layout,
    Order,
    Sizes,
    Tensor,
    constants,
    magnitude,
    product,
    same,
)


def dense(shape: Sizes, itemsize: Operand, order: Order | None = None) -> Layout:
    """Elements side by side, in C order unless another is given."""
    order = tuple(range(len(shape))) if order is None else order
    strides, stride = [ZERO] * len(shape), coerce(itemsize, I64)
    for axis in reversed(order):
        strides[axis] = stride
        if axis != order[0]:
            stride *= shape[axis]
    return Layout(tuple(strides), order, dense=True, allocated=shape)


def is_contiguous(tensor: Tensor, *, fortran: bool = False) -> Value:
    """NumPy's flag, for which the strides of an empty array or a single row do not count."""
    order = tuple(range(tensor.rank))[:: -1 if fortran else 1]
    wanted, holds = dense(tensor.shape, tensor.dtype.itemsize, order).strides, TRUE
    for length, stride, expected in zip(tensor.shape, tensor.strides, wanted, strict=True):
        holds &= (length == 1) | (stride == expected)
    return holds | (product(tensor.shape) == 0)


def by_flags(f: Function, shape: Sizes, itemsize: Operand, model: Tensor) -> Layout:
    """NumPy's order "A": Fortran's if the model is F-contiguous and not C-contiguous."""
    as_c, as_fortran = (dense(shape, itemsize, tuple(range(len(shape)))[::s]) for s in (1, -1))
    if model.is_c_ordered:
        return as_c
    is_fortran = is_contiguous(model, fortran=True) & ~is_contiguous(model)
    if is_fortran.constant is not None:
        return as_fortran if is_fortran.constant else as_c
    pairs = zip(as_fortran.strides, as_c.strides, strict=True)
    return Layout(tuple(f.select(is_fortran, *pair) for pair in pairs), None, True, shape)


def like_ufunc(frame: Frame, shape: Sizes, itemsize: Operand, models: Sequence[Tensor]) -> Layout:
    """As NumPy's iterator allocates: for elementwise ops and reductions."""
    return _following(frame, shape, itemsize, models, inner_first=True)


def like_copy(frame: Frame, shape: Sizes, itemsize: Operand, models: Sequence[Tensor]) -> Layout:
    """As `copy("K")`, `empty_like` and `concatenate` do. Axes of stride 0 go innermost."""
    return _following(frame, shape, itemsize, models, inner_first=False)


def _following(
    frame: Frame, shape: Sizes, itemsize: Operand, models: Sequence[Tensor], inner_first: bool
) -> Layout:
    rank, f = len(shape), frame.f
    voters = [model for model in models if len(model.long_axes or model.shape) > 1]
    voters = [model for model in voters if model.long_axes != []]
    if all(m.is_c_ordered for m in voters) or sum(size.constant != 1 for size in shape) < 2:
        return dense(shape, itemsize)
    voters = [m if same(m.shape, shape) else as_numpy_has_it(f, m) for m in voters]
    first = voters[0]
    if first.long_axes is not None and all(
        same(model.shape, shape if len(models) > 1 else first.shape)
        and model.long_axes == first.long_axes
        for model in voters
    ):
        return dense(shape, itemsize, first.layout.order)
    axes = list(range(rank))[:: -1 if inner_first else 1]
    keys = [_sort_key(f, model, axis - rank, inner_first) for model in voters for axis in axes]
    if (known := constants(keys)) is not None:
        rows = [known[start : start + rank] for start in range(0, len(known), rank)]
        order = [axes[position] for position in _sorted_positions(rows)]
        return dense(shape, itemsize, tuple(order[::-1] if inner_first else order))
    sizes = frame.spill([*(shape[axis] for axis in axes), *keys], room=rank)
    sort_axes(f, sizes, rank, len(voters), itemsize, inner_first)
    strides = tuple(f.load(I64, sizes + 8 * axes.index(a)) for a in range(rank))
    return Layout(strides, None, dense=True, allocated=shape)


def as_numpy_has_it(f: Function, model: Tensor) -> Tensor:
    """NumPy gives an empty array strides of 0. They can order a sum or a join that is not."""
    is_empty = product(model.layout.allocated) == 0
    if is_empty.constant == 0:
        return model
    strides = tuple(f.select(is_empty, 0, stride) for stride in model.strides)
    return Tensor(model.dtype, model.shape, Layout(strides, None))


def _sort_key(f: Function, model: Tensor, axis: int, inner_first: bool) -> Value:
    """Axes are put in rising order of key. A key of 0 has no say."""
    if -axis > model.rank:
        return ZERO
    stride = magnitude(f, model.strides[axis])
    return f.select(model.shape[axis] == 1, ZERO, stride if inner_first else -1 - stride)


def _sorted_positions(rows: list[tuple[int, ...]]) -> list[int]:
    """An insertion sort, where an axis moves ahead only if all operands with a say agree."""
    order: list[int] = []
    for moving in range(len(rows[0])):
        place = len(order)
        for position in reversed(range(len(order))):
            other = order[position]
            votes = [row[moving] < row[other] for row in rows if row[moving] and row[other]]
            if not all(votes):
                break
            if votes:
                place = position
        order.insert(place, moving)
    return order


@helper(VOID, PTR, I64, I64, I64, BOOL, attributes="noinline optsize")
def sort_axes(
    f: Function, sizes: Value, rank: Value, rows: Value, itemsize: Value, inner_first: Value
) -> None:
    """`_sorted_positions` at run time. Keys follow the sizes, which are replaced by strides."""
    keys = sizes + 8 * rank
    order = keys + 8 * rank * rows

    def item(table: Value, position: Value) -> Value:
        return f.load(I64, table + 8 * position)

    with f.loop(rank) as moving:
        place = f.variable(I64, moving)
        with f.loop(-1, start=moving - 1, step=-1) as position:
            heard, vetoed = f.variable(BOOL, 0), f.variable(BOOL, 0)
            with f.loop(rows) as row:
                mine, other = (item(keys, row * rank + a) for a in (moving, item(order, position)))
                has_say = (mine != 0) & (other != 0)
                heard.set(heard.get() | has_say)
                vetoed.set(vetoed.get() | (has_say & (mine >= other)))
            with f.if_(vetoed.get()):
                f.break_()
            place.set(f.select(heard.get(), position, place.get()))
        gap = order + 8 * place.get()
        f.memmove(gap + 8, gap, 8 * (moving - place.get()))
        f.store(moving, gap)
    stride = f.variable(I64, itemsize)
    with f.loop(rank) as step:
        axis = item(order, f.select(inner_first, step, rank - 1 - step))
        size = item(sizes, axis)
        f.store(stride.get(), sizes + 8 * axis)
        stride.set(stride.get() * size)
