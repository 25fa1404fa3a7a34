"""Linear filters, in the transposed direct form that SciPy's `zi` belongs to."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.compositions.finite import finite


def _column(coefficients: Any, length: Any, rank: int) -> Any:
    padded = np.concatenate([coefficients, np.zeros(length - len(coefficients))])
    return padded.reshape(length, *(1,) * (rank - 1))


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a = np.atleast_1d(np.asarray(b)), np.atleast_1d(np.asarray(a))
    x = np.moveaxis(x, axis, 0)
    if a[0] == 0 or (len(a) == 1 and x.size == 0):
        raise ValueError("a[0] is zero, or there is nothing to convolve")
    length, is_recursive = max(len(a), len(b)), len(a) > 1
    b, a = _column(b / a[0], length, x.ndim), _column(a / a[0], length, x.ndim)
    dtype = np.result_type(b, a, x, 0.0 if zi is None else np.asarray(zi))
    y, state = np.empty(x.shape, dtype), np.zeros((length, *x.shape[1:]), dtype)
    if zi is not None:
        zi = np.moveaxis(np.asarray(zi), axis, 0)
        if len(zi) != length - 1 or zi.ndim != x.ndim:
            raise ValueError("zi does not fit the filter")
        state[:-1] = zi
    nothing = np.zeros((1, *x.shape[1:]), dtype)
    for i in range(len(x)):
        sums = state + b * x[i]
        y[i] = sums[0]
        state = np.concatenate([(sums - a * sums[0] if is_recursive else sums)[1:], nothing])
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(state[:-1].copy(), 0, axis))


def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, along = np.atleast_2d(np.asarray(sos)), range(x.ndim)[axis]
    if sos.shape[1] != 6 or (sos[:, 3] != 1).any():
        raise ValueError("sos has six columns, and the fourth is all ones")
    dtype = np.result_type(sos, x, np.float64, 0.0 if zi is None else np.asarray(zi))
    x = np.moveaxis(x, along, 0).astype(dtype)
    states = np.zeros((len(sos), 2, *x.shape[1:]), dtype)
    if zi is not None:
        zi = np.moveaxis(np.asarray(zi), along + 1, 1)
        if zi.shape != states.shape:
            raise ValueError("zi does not fit the filter")
        states[...] = zi
    for at in range(len(sos)):
        b0, b1, b2, _, a1, a2 = sos[at]
        y, near, far = np.empty(x.shape, dtype), states[at, 0].copy(), states[at, 1].copy()
        for i in range(len(x)):
            y[i] = level = b0 * x[i] + near
            near, far = b1 * x[i] - a1 * level + far, b2 * x[i] - a2 * level
        x, states[at, 0], states[at, 1] = y, near, far
    x = np.moveaxis(x, 0, along)
    return x if zi is None else (x, np.moveaxis(states, 1, along + 1))


def convolve(first: Any, second: Any, mode: str = "full") -> Any:
    if mode != "same":
        return np.convolve(first, second, mode)  # type: ignore[call-overload]
    start = (len(second) - 1) // 2
    return np.convolve(first, second)[start : start + len(first)].copy()


def fftconvolve(first: Any, second: Any, mode: str = "full") -> Any:
    return convolve(finite(first), finite(second), mode)
