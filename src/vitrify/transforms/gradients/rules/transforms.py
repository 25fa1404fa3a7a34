"""Fourier transforms. The adjoint of each is the opposite one with the opposite norm."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.gradients.rules.library_table import rule

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _along(name: str, g: Any, length: Any, n: Any, axis: int, norm: Any) -> Any:
    """For an input of this length, which was cut or padded to `n`."""
    g, norm = np.moveaxis(g, axis, -1), _OPPOSITE[norm]
    if name == "irfft":
        full = np.fft.rfft(g, norm=norm)
        full[..., 1 : (g.shape[-1] + 1) // 2] *= 2
    elif name == "rfft":
        full = np.fft.ifft(g, length if n is None else n, norm=norm)
    else:
        full = np.fft.ifft(g, norm=norm) if name == "fft" else np.fft.fft(g, norm=norm)
    if n is None and name != "irfft":
        return np.moveaxis(full, -1, axis)
    fitted = np.zeros((*g.shape[:-1], length), full.dtype)
    fitted[..., : full.shape[-1]] = full[..., :length]
    return np.moveaxis(fitted, -1, axis)


def _define(name: str) -> None:
    def in_one(
        a: Any, *, n: Any = None, axis: Any = -1, norm: Any = None, g: Any = None, y: Any = None
    ) -> Any:
        return {"a": _along(name, g, a.shape[axis], n, axis, norm)}

    def in_many(
        a: Any, *, s: Any = None, axes: Any = None, norm: Any = None, g: Any = None, y: Any = None
    ) -> Any:
        axes = tuple(range(-(a.ndim if s is None else len(s)), 0)) if axes is None else axes
        sizes = (None,) * len(axes) if s is None else s
        steps = [(name.replace("r", ""), axis, n) for axis, n in zip(axes[:-1], sizes[:-1])]  # noqa: B905
        last = [(name, axes[-1], sizes[-1])]
        for step, axis, n in last + steps if name == "irfft" else steps + last:
            g = _along(step, g, a.shape[axis], n, axis, norm)
        return {"a": g}

    for module in ("numpy.fft", "scipy.fft"):
        rule(f"{module}.{name}")(in_one)
        rule(f"{module}.{name}2", f"{module}.{name}n")(in_many)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _define(_name)
