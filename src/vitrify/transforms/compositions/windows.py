"""Tapers, and sliding windows."""

from __future__ import annotations

from typing import Any

import numpy as np


def _phases(count: Any, sym: bool) -> Any:
    """From -1 at one end to 1 at the other. A single point is the middle."""
    if not isinstance(count, int | np.integer):
        raise NotImplementedError
    if count < 0:
        raise ValueError("the length of a window is negative")
    span = count - 1 if sym or count == 1 else count
    return (2 * np.arange(count) - span) / max(span, 1)


def hann(count: Any, sym: bool = True) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _phases(count, sym))


def hamming(count: Any, sym: bool = True) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _phases(count, sym))


def blackman(count: Any, sym: bool = True) -> Any:
    angles = np.pi * _phases(count, sym)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


def bartlett(count: Any, sym: bool = True) -> Any:
    return 1 - np.abs(_phases(count, sym))


def sliding(x: Any, window_shape: Any, axis: Any = None) -> Any:
    """A copy, where NumPy gives a view."""
    lengths = window_shape if isinstance(window_shape, tuple) else (window_shape,)
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    rank = x.ndim
    for length, given in zip(lengths, axes, strict=True):
        along = range(rank)[given]
        if not 0 <= length <= x.shape[along]:
            raise ValueError("the window does not fit the array")
        places = np.arange(x.shape[along] - length + 1)[:, None] + np.arange(length)
        x = np.moveaxis(np.take(x, places, axis=along), along + 1, -1)
    return x
