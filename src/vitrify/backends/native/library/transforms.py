"""FFTs along the last axis of a vector or a matrix, by the loops of NumPy's own `pocketfft`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify.backends.native.elements import store_element
from vitrify.backends.native.library.forms import (
    Call,
    Emit,
    dtype_of,
    form,
    is_c_ordered,
    is_number,
    need,
    rank,
)
from vitrify.backends.native.library.inner_loops import find_loop, run_loop
from vitrify.backends.native.llvm import F64, I64, const
from vitrify.backends.native.values.arrays import ONE, ZERO, Array, product

_LOOPS = getattr(np.fft, "_pocketfft_umath", None)
# Above this Python's share is nothing, and a want of memory would end the process from here.
_MOST_ELEMENTS = 1 << 18
_WORK_IN_AN_ELEMENT = 30


def _transform(name: str, a: Any, *, n: Any = None, axis: Any = -1, norm: Any = None) -> Emit:
    need(is_c_ordered(a) and rank(a) <= 2 and type(axis) is int and axis in (-1, rank(a) - 1))
    need(dtype_of(a).char in "dDl" and (name != "rfft" or dtype_of(a).kind != "c"))
    need((n is None or is_number(n, "i")) and norm in (None, "backward", "ortho", "forward"))
    types = {"rfft": "dd->D", "irfft": "Dd->d"}.get(name, "Dd->D")
    names = ("rfft_n_even", "rfft_n_odd") if name == "rfft" else (name,)
    loops = [find_loop(getattr(_LOOPS, each, None), types) for each in names]
    is_scaled = name.startswith("i") is (norm != "forward")

    def emit(call: Call) -> list[Array]:
        f, source = call.f, call.array(a)
        *rows, length = source.shape
        usual = (length - 1) * 2 if name == "irfft" else length
        points = usual if n is None else call.integer(n)
        is_moderate = (points <= _MOST_ELEMENTS) & (product(source.shape) <= _MOST_ELEMENTS)
        call.give_up_unless((points > 0) & (product(source.shape) > 0) & is_moderate)
        source = call.as_dtype(source, np.dtype(types[0]))
        result = call.result(0, [*rows, points // 2 + 1 if name == "rfft" else points])
        divisor = f.cast(points, F64) if is_scaled else const(F64, 1)
        divisor = f.intrinsic("sqrt", f.cast(points, F64)) if norm == "ortho" else divisor
        store_element(f, 1.0 / divisor, factor := f.alloca(I64))
        data = source.data(f), factor, result.data(f)
        sizes = rows[0] if rows else ONE, length, result.shape[-1]
        steps = source.strides[0], ZERO, result.strides[0], source.strides[-1], result.strides[-1]
        call.frame.charge(product(result.shape) * _WORK_IN_AN_ELEMENT)
        runs = [partial(run_loop, call, loop, data, sizes, steps) for loop in loops]
        call.frame.choose(points & 1 == 0, *runs) if runs[1:] else runs[0]()
        return [result]

    return emit


for _name in ("fft", "ifft", "rfft", "irfft"):
    form(f"numpy.fft.{_name}")(partial(_transform, _name))
