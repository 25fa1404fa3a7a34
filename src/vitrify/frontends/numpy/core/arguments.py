"""Reads the arguments that many functions share: dtypes, axes, sizes, flags and `out`.

Axes and flags decide types, so they are needed while staging. Sizes and indices stay staged.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.core.conversion import (
    element,
    is_array,
    is_plain,
    operand,
    python_scalar,
    supported,
    to_int,
)
from vitrify.frontends.numpy.core.operand import check, elementwise, emit, equal, known
from vitrify.frontends.numpy.core.registry import need
from vitrify.ir import INT, DType
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.library import Unsupported

MAX_RANK = 32

# The default of a parameter for which None is a value like any other.
ABSENT: Any = object()


def dtype_argument(dtype: Any, default: DType | None = None) -> Any:
    if dtype is None:
        return default
    need(isinstance(dtype, np.dtype | type | str))
    try:
        return supported(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        raise Unsupported from None


def flag(value: Any) -> bool:
    value = staging.concrete(value)
    need(type(value) in (bool, int))
    return bool(value)


def option(value: Any, *choices: Any) -> Any:
    """A string or None that selects one of the forms a rule has."""
    need((value is None or type(value) is str) and value in choices)
    return value


def fixed_integer(value: Any) -> int:
    value = staging.concrete(value)
    need(type(value) is int or isinstance(value, np.integer))
    return int(value)


def axis_index(axis: Any, rank: int) -> int:
    index = fixed_integer(axis)
    need(-rank <= index < rank)
    return index % rank


def axis_indices(axes: Any, rank: int, lists: bool = True) -> tuple[int, ...]:
    """Distinct axes, in the order given. None stands for all of them."""
    if axes is None:
        return tuple(range(rank))
    several = isinstance(axes, tuple) or (lists and isinstance(axes, list | range))
    indices = tuple(axis_index(axis, rank) for axis in (axes if several else [axes]))
    need(len(set(indices)) == len(indices))
    return indices


def integer(value: Any) -> Any:
    """A size, count or offset, as a Python int that is plain where it is known."""
    value = element(value)
    need(not value.ndim and value.kind in "iu")
    return to_int(value) if known(value) is None else int(known(to_int(value)))


def integers(values: Any) -> list[Any]:
    """The sizes of a shape, which may be one integer or a vector of a known length."""
    if isinstance(values, StagedList) or (is_array(values) and values.ndim == 1):
        values = items_of(values)
    values = values if isinstance(values, tuple | list | range) else [values]
    need(len(values) <= MAX_RANK)
    return [integer(value) for value in values]


def items_of(value: Any) -> list[Any]:
    """The items of a Python sequence, or of an array along its first axis."""
    if isinstance(value, StagedList):
        value = staging.concrete(value)
    if isinstance(value, tuple | list | range):
        return list(value)
    need(is_array(value) and value.ndim)
    count = fixed_integer(value.length(0))
    need(count <= MAX_RANK)
    return [value[index] for index in range(count)]


def larger(left: Any, right: Any) -> Any:
    """The larger of two Python ints."""
    return max(left, right) if is_plain((left, right)) else elementwise("maximum", left, right)


def smaller(left: Any, right: Any) -> Any:
    return min(left, right) if is_plain((left, right)) else elementwise("minimum", left, right)


def select(condition: Any, left: Any, right: Any) -> Any:
    """One of two scalars of the same dtype."""
    if known(condition) is not None:
        return operand(left if known(condition) else right)
    return emit(ops.WHERE, condition, left, right)


def broadcast_sizes(shapes: Sequence[Sequence[Any]], error: Any = ValueError) -> list[Any]:
    """The sizes that these shapes broadcast to, or an error at run time."""
    result: list[Any] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            old, new = result[axis], shape[axis]
            if known(old) == 1:
                result[axis] = new
            elif known(new) != 1:
                agree = equal(old, new) | equal(old, 1) | equal(new, 1)
                check(agree, error, "sizes {} and {} cannot be broadcast together", old, new)
                result[axis] = select(equal(old, 1), new, old)
    return result


def check_same_size(left: Any, right: Any, what: str, error: Any = ValueError) -> None:
    check(equal(left, right), error, f"{what}: sizes {{}} and {{}} differ", left, right)


def deliver(result: Any, out: Any, stretching: int = 0) -> Any:
    """Give a result, through `out` if there is one.

    That must have its very dtype and shape, but for leading axes along which it may broadcast.
    """
    if out is None:
        return result
    result = operand(result)
    need(is_array(out) and out.dtype == result.dtype and out.ndim == result.ndim)
    for wanted, given in zip(result.shape[stretching:], out.shape[stretching:], strict=True):
        check_same_size(wanted, given, "the output has the wrong shape")
    staging.emit_all(ops.ASSIGN, out, element(result))
    return out


def index_scalar(value: Any) -> Any:
    """An integer scalar as an int64 index. One beyond that range is out of bounds either way."""
    if value.dtype == np.uint64:
        value = elementwise("minimum", value, np.uint64(np.iinfo(np.int64).max))
    return value if value.dtype == INT.dtype else python_scalar(value, INT)
