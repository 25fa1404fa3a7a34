"""The part of the prelude that computes on the counts of times, and on the bits of halves."""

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
