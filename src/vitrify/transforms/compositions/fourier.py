"""Fourier transforms along one axis, of any length in n log n steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.compositions.finite import finite


def _turns(fractions: Any) -> Any:
    return np.exp(-2j * np.pi * fractions)


def _by_halves(rows: Any) -> Any:
    """For a length that is a power of two. The middle axis is what has been transformed."""
    count, length = rows.shape
    parts, done = rows.reshape(count, 1, length).copy(), 1
    while done < length:
        half = length // (2 * done)
        even, odd = parts[:, :, :half], parts[:, :, half:]
        odd = odd * _turns(np.arange(done) / (2 * done))[:, None]
        parts, done = np.concatenate([even + odd, even - odd], axis=1), 2 * done
    return parts.reshape(count, length).copy()


def power_of_two_from(least: Any) -> Any:
    size = 1
    while size < least:
        size *= 2
    return size


def _by_chirp(rows: Any) -> Any:
    """Bluestein's: a convolution, at a power of two."""
    count, length = rows.shape
    size = power_of_two_from(2 * length)
    steps = np.arange(length)
    chirp = _turns(steps * steps % (2 * length) / (2 * length))
    padded = np.zeros((count + 1, size), np.complex128)
    padded[:count, :length] = rows * chirp
    padded[count, :length] = chirp.conj()
    padded[count, size - length + 1 :] = chirp[:0:-1].conj()
    spectra = _by_halves(padded)
    return _by_halves((spectra[:count] * spectra[count]).conj())[:, :length].conj() * (chirp / size)


def _fitted(x: Any, length: Any) -> Any:
    """Cut or padded along the last axis."""
    if length < 1:
        raise ValueError("a transform needs at least one point")
    fitted = np.zeros((*x.shape[:-1], length), np.complex128)
    fitted[..., : x.shape[-1]] = x[..., :length]
    return fitted


def _transformed(x: Any, norm: Any, scaled_by: tuple[str | None, ...]) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise NotImplementedError
    length = x.shape[-1]
    rows = x.reshape(x.size // length, length)
    rows = _by_chirp(rows) if length & (length - 1) else _by_halves(rows)
    scale = length**-0.5 if norm == "ortho" else 1 / length if norm in scaled_by else 1.0
    return finite(rows * scale).reshape(x.shape)


def _forward(x: Any, n: Any, axis: int, norm: Any) -> Any:
    x = np.moveaxis(x, axis, -1)
    return _transformed(_fitted(x, x.shape[-1] if n is None else n), norm, ("forward",))


def fft(x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.moveaxis(_forward(x, n, axis, norm), -1, axis)


def rfft(x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if x.dtype.kind == "c":
        raise NotImplementedError
    whole = _forward(x, n, axis, norm)
    return np.moveaxis(whole[..., : whole.shape[-1] // 2 + 1].copy(), -1, axis)


def ifft(x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    x = np.moveaxis(x, axis, -1)
    x = _fitted(x, x.shape[-1] if n is None else n).conj()
    return np.moveaxis(_transformed(x, norm, (None, "backward")).conj(), -1, axis)


def irfft(x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """The real part of the transform of one half, in which each mirrored term counts twice."""
    x = np.moveaxis(x, axis, -1)
    length = 2 * (x.shape[-1] - 1) if n is None else n
    half = _fitted(x[..., : length // 2 + 1], length).conj()
    half[..., 1 : (length + 1) // 2] *= 2
    return np.moveaxis(_transformed(half, norm, (None, "backward")).real.copy(), -1, axis)


def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


def fftfreq(n: Any, d: Any = 1.0) -> Any:
    return ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


def _rolled(x: Any, axes: Any, direction: int) -> Any:
    for axis in range(x.ndim) if axes is None else axes if isinstance(axes, tuple) else (axes,):
        x = np.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


def fftshift(x: Any, axes: Any = None) -> Any:
    return _rolled(np.asarray(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Any:
    return _rolled(np.asarray(x), axes, -1)
