"""Linear filters, in the transposed direct form that SciPy's `zi` belongs to.

A filter's first argument runs the recurrence along the first axis, and gives the output and the
last state. Those here take SciPy's own steps.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.transforms.compositions import fourier
from vitrify.transforms.compositions.finite import finite

Recurrence = Callable[..., tuple[Any, Any]]
_LONGEST_DIRECT = 128


def by_samples(b: Any, a: Any, x: Any, first: Any) -> tuple[Any, Any]:
    y, state = np.empty(x.shape, x.dtype), np.concatenate([first, np.zeros((1, *x.shape[1:]))])
    for i in range(len(x)):
        y[i] = level = state[0] + b[0] * x[i]
        for at in range(1, len(b)):
            state[at - 1] = state[at] + b[at] * x[i] - a[at] * level
    return y, state[:-1].copy()


def sections_by_samples(sos: Any, x: Any, first: Any) -> tuple[Any, Any]:
    y, states = x.copy(), first.copy()
    for i in range(len(x)):
        for at in range(len(sos)):
            level = sos[at, 0] * y[i] + states[at, 0]
            states[at, 0] = sos[at, 1] * y[i] - sos[at, 4] * level + states[at, 1]
            states[at, 1] = sos[at, 2] * y[i] - sos[at, 5] * level
            y[i] = level
    return y, states


def _without_feedback(b: Any, x: Any, first: Any) -> tuple[Any, Any]:
    columns = x.reshape(len(x), x.size // len(x))
    sums = np.empty((columns.shape[1], len(x) + len(b) - 1), x.dtype)
    for at in range(len(sums)):
        sums[at] = np.convolve(b, columns[:, at])
    sums = sums.T.copy().reshape(sums.shape[1], *x.shape[1:])
    sums = np.concatenate([sums[: len(first)] + first, sums[len(first) :]])
    return sums[: len(x)].copy(), sums[len(x) :].copy()


def lfilter(run: Recurrence, b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a = np.atleast_1d(np.asarray(b)), np.atleast_1d(np.asarray(a))
    x = np.moveaxis(x, axis, 0)
    if a[0] == 0 or not len(b) or (len(a) == 1 and x.size == 0):
        raise ValueError("a[0] is zero, or there is nothing to convolve")
    length, is_recursive = max(len(a), len(b)), len(a) > 1
    b, a = _padded(b / a[0], length), _padded(a / a[0], length)
    dtype = np.result_type(b, a, x, 0.0 if zi is None else np.asarray(zi))
    x, state = x.astype(dtype, order="C"), np.zeros((length - 1, *x.shape[1:]), dtype)
    if zi is not None:
        zi = np.moveaxis(np.asarray(zi), axis, 0)
        if len(zi) != length - 1 or zi.ndim != x.ndim:
            raise ValueError("zi does not fit the filter")
        state[...] = zi
    y, state = run(b, a, x, state) if is_recursive else _without_feedback(b, x, state)
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(state, 0, axis))


def _padded(coefficients: Any, length: Any) -> Any:
    return np.concatenate([coefficients, np.zeros(length - len(coefficients))])


def sosfilt(run: Recurrence, sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, along = np.atleast_2d(np.asarray(sos)), range(x.ndim)[axis]
    if sos.shape[1] != 6 or (sos[:, 3] != 1).any():
        raise ValueError("sos has six columns, and the fourth is all ones")
    if not x.shape[along]:
        raise ValueError("there are no samples")
    dtype = np.result_type(sos, x, np.float64, 0.0 if zi is None else np.asarray(zi))
    x = np.moveaxis(x, along, 0).astype(dtype, order="C")
    states = np.zeros((len(sos), 2, *x.shape[1:]), dtype)
    if zi is not None:
        zi = np.moveaxis(np.asarray(zi), along + 1, 1)
        if zi.shape != states.shape:
            raise ValueError("zi does not fit the filter")
        states[...] = zi
    x, states = run(sos.astype(np.result_type(sos, np.float64)), x, states)
    x = np.moveaxis(x, 0, along)
    return x if zi is None else (x, np.moveaxis(states, 1, along + 1))


def convolve(first: Any, second: Any, mode: str = "full", method: str = "auto") -> Any:
    if method not in ("auto", "direct", "fft"):
        raise NotImplementedError
    if method != "direct" or (mode == "same" and len(first) < len(second)):
        # SciPy may then take transforms, or multiply by its padding.
        first, second = finite(first), finite(second)
    return _part(np.convolve(first, second), len(first), len(second), mode)


def _part(full: Any, first: Any, second: Any, mode: str) -> Any:
    if mode not in ("full", "same", "valid"):
        raise NotImplementedError
    count = {"full": len(full), "same": first, "valid": abs(first - second) + 1}[mode]
    start = (len(full) - count) // 2
    return full[start : start + count].copy()


def fftconvolve(first: Any, second: Any, mode: str = "full") -> Any:
    dtype = np.result_type(first, second, np.float64)
    first, second = finite(np.asarray(first, dtype)), finite(np.asarray(second, dtype))
    if min(len(first), len(second)) <= _LONGEST_DIRECT:
        return convolve(first, second, mode, "direct")
    return _by_transforms(fourier, first, second, mode)


def fftconvolve_by_numpy(first: Any, second: Any, mode: str = "full") -> Any:
    """NumPy's transforms have gradient rules, where composed ones take long to differentiate."""
    if np.ndim(first) != 1 or np.ndim(second) != 1:
        raise NotImplementedError
    return _by_transforms(np.fft, first, second, mode)


def _by_transforms(transforms: Any, first: Any, second: Any, mode: str) -> Any:
    count = len(first) + len(second) - 1
    size = fourier.power_of_two_from(count)
    full = transforms.ifft(transforms.fft(first, size) * transforms.fft(second, size))[:count]
    is_complex = np.result_type(first, second, np.float64).kind == "c"
    return _part(full if is_complex else full.real, len(first), len(second), mode)
