"""The part of the prelude for NumPy: the counts of times, the bits of halves, mapped functions."""

from __future__ import annotations

from typing import Any

import numpy as np

_NOT_A_TIME = -(2**63)
_SAFE = 9.2e18  # a little less than 2^63


def _are_times(a: Any, b: Any) -> Any:
    return (a != _NOT_A_TIME) & (b != _NOT_A_TIME)


def can_scale(ticks: Any, factor: Any) -> Any:
    return (abs(np.float64(ticks) * factor) < _SAFE) | (ticks == _NOT_A_TIME)


def scaled_ticks(ticks: Any, factor: Any) -> Any:
    return ticks if ticks == _NOT_A_TIME else ticks * factor


def can_combine(combine: Any, a: Any, b: Any) -> Any:
    return (abs(combine(a >> 2, b >> 2)) < 2**61 - 2) | ~_are_times(a, b)


def combined_ticks(combine: Any, a: Any, b: Any) -> Any:
    return combine(a, b) if _are_times(a, b) else np.int64(_NOT_A_TIME)


def compared_ticks(compare: Any, a: Any, b: Any, is_unequal: bool) -> Any:
    return compare(a, b) | ~_are_times(a, b) if is_unequal else compare(a, b) & _are_times(a, b)


def ratio_of_ticks(a: Any, b: Any) -> Any:
    return a / b if _are_times(a, b) else np.float64(np.nan)


def from_halves(bits: Any) -> Any:
    """As float32. Each product is exact."""
    words = bits.astype(np.int32)
    exponent, fraction = words >> 10 & 31, words & 1023
    digits = np.where(exponent > 0, fraction + 1024, 2 * fraction).astype(np.float32)
    finite = digits * (1 << exponent).astype(np.float32) * np.float32(2.0**-25)
    beyond = np.where(fraction > 0, np.float32(np.nan), np.float32(np.inf))
    size = np.where(exponent < 31, finite, beyond)
    return np.where(words >= 32768, -size, size)


def vectorized(function: Any, dtype: Any, check: Any, args: tuple[Any, ...]) -> Any:
    """As in NumPy, a first call on its own scalars finds the dtype. Then arrays give Python's."""
    arrays = [np.asarray(each) for each in args]
    if dtype is None:
        for array in arrays:
            if array.size == 0:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(check(function(*[array[(0,) * array.ndim] for array in arrays]))).dtype
    common = arrays[0]
    for array in arrays[1:]:
        common = np.logical_or(common, array)
    columns = [np.broadcast_to(array, common.shape).flatten() for array in arrays]
    result = np.empty(common.shape, dtype)
    flat = result.reshape(-1)
    for position in range(len(flat)):
        pairs = zip(args, columns, strict=True)
        items = [x if isinstance(x, np.generic) else column[position].item() for x, column in pairs]
        flat[position] = check(function(*items))
    return result


def along_axis(function: Any, axis: int, matrix: Any, check: Any, args: Any, keywords: Any) -> Any:
    lines = matrix if axis else matrix.T
    if len(lines) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(check(function(lines[0], *args, **dict(keywords))))
    result = np.zeros((len(lines), *first.shape), first.dtype)
    result[0] = first
    for position in range(1, len(lines)):
        result[position] = np.asarray(check(function(lines[position], *args, **dict(keywords))))
    return result.transpose((0, *range(1, result.ndim)) if axis else (*range(1, result.ndim), 0))
