"""Library calls that pick or move elements, and draws that only shift and scale."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.gradients.rules.library_table import need, rule


def _unsorted(g: Any, a: Any, axis: Any) -> Any:
    """From the cotangent of `np.sort(a, axis)`."""
    if axis is None:
        return _unsorted(g, a.ravel(), 0).reshape(a.shape)
    found = np.empty(a.shape, g.dtype)
    np.put_along_axis(found, np.argsort(a, axis=axis, kind="stable"), g, axis)
    return found


@rule("numpy.sort", "numpy.ndarray.sort")
def sort(a: Any, *, axis: Any = -1, g: Any = None, y: Any = None) -> Any:
    return {"a": _unsorted(g, a, axis)}


@rule("numpy.partition")
def partition(a: Any, kth: Any, *, axis: Any = -1, g: Any = None, y: Any = None) -> Any:
    along = 0 if axis is None else axis
    return {
        "a": _unsorted(
            np.take_along_axis(g, np.argsort(y, axis=along, kind="stable"), along), a, axis
        )
    }


@rule("numpy.quantile")
def quantile(
    a: Any, q: Any, *, axis: Any = None, keepdims: Any = False, g: Any = None, y: Any = None
) -> Any:
    """Each interpolates between two neighbours in the sorted order."""
    need(not isinstance(axis, tuple))
    rows = a.ravel() if axis is None else np.moveaxis(a, axis, -1)
    places = np.ravel(np.asarray(q, float)) * (rows.shape[-1] - 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(rows.shape[-1])), 0)
    by_rank = (np.reshape(g, (len(places), -1)).T @ weights).reshape(rows.shape)
    found = _unsorted(by_rank, rows, -1)
    return {"a": found.reshape(a.shape) if axis is None else np.moveaxis(found, -1, axis)}


@rule("numpy.percentile")
def percentile(
    a: Any, q: Any, *, axis: Any = None, keepdims: Any = False, g: Any = None, y: Any = None
) -> Any:
    return quantile(a, np.asarray(q) / 100, axis=axis, g=g)


@rule("numpy.median")
def median(a: Any, *, axis: Any = None, keepdims: Any = False, g: Any = None, y: Any = None) -> Any:
    return quantile(a, 0.5, axis=axis, g=g)


@rule("numpy.unique")
def unique(
    ar: Any,
    *,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    g: Any = None,
    y: Any = None,
) -> Any:
    """Equal elements share the cotangent."""
    g, y = (g[0], y[0]) if isinstance(g, tuple) else (g, y)
    places = np.searchsorted(y, ar)
    return {"ar": g[places] / np.bincount(places.ravel())[places]}


def by_numbering(move: Any, g: Any, *arrays: Any) -> list[Any]:
    """For a function that only copies elements, or gives zeros: it is asked where they go."""
    numbered, count = [], 1
    for each in arrays:
        numbered.append(np.arange(count, count + each.size, dtype=float).reshape(each.shape))
        count += each.size
    total = np.zeros(count, g.dtype)
    np.add.at(total, move(*numbered).astype(np.int64), g)
    return [total[each.astype(np.int64)] for each in numbered]


@rule("numpy.pad")
def pad(array: Any, pad_width: Any, *, mode: Any = "constant", g: Any = None, y: Any = None) -> Any:
    need(mode in ("constant", "edge", "wrap", "reflect", "symmetric"))
    return {"array": by_numbering(lambda x: np.pad(x, pad_width, mode), g, array)[0]}


@rule("numpy.lib.stride_tricks.sliding_window_view")
def windows(x: Any, window_shape: Any, *, axis: Any = None, g: Any = None, y: Any = None) -> Any:
    view = np.lib.stride_tricks.sliding_window_view
    return {"x": by_numbering(lambda each: view(each, window_shape, axis), g, x)[0]}


@rule("numpy.fft.fftshift", "scipy.fft.fftshift")
def fftshift(x: Any, *, axes: Any = None, g: Any = None, y: Any = None) -> Any:
    return {"x": np.fft.ifftshift(g, axes)}


@rule("numpy.fft.ifftshift", "scipy.fft.ifftshift")
def ifftshift(x: Any, *, axes: Any = None, g: Any = None, y: Any = None) -> Any:
    return {"x": np.fft.fftshift(g, axes)}


@rule("numpy.vander")
def vander(x: Any, *, N: Any = None, increasing: Any = False, g: Any = None, y: Any = None) -> Any:
    g, y = (g, y) if increasing else (g[:, ::-1], y[:, ::-1])
    return {"x": (g[:, 1:] * np.arange(1, g.shape[1]) * y[:, :-1].conj()).sum(axis=1)}


@rule("numpy.random.Generator.normal", "numpy.random.RandomState.normal")
def normal(stream: Any, *, loc: Any = 0.0, scale: Any = 1.0, g: Any = None, y: Any = None) -> Any:
    """With the stream's own numbers fixed."""
    return {"loc": g, "scale": g * (y - loc) / scale}


@rule("numpy.random.Generator.uniform", "numpy.random.RandomState.uniform")
def uniform(stream: Any, *, low: Any = 0.0, high: Any = 1.0, g: Any = None, y: Any = None) -> Any:
    share = (y - low) / (high - low)
    return {"low": g * (1 - share), "high": g * share}
