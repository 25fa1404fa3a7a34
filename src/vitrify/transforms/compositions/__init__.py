"""Library calls written in plain NumPy, for the formats and gradients that cannot use the library.

An export stages one in the place of its host call, so ONNX and C both get it from primitives. A
live or saved program goes on calling the library, which is quicker and has eager's bits.

Each takes the required arguments by position and the optional ones by name. It may compute in a
wider dtype, and raises `NotImplementedError` for arguments that it leaves to the library.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from vitrify.transforms.compositions import (
    bulk_filters,
    filters,
    fourier,
    matrices,
    ordering,
    windows,
)

Table = dict[str, Callable[..., Any]]
_TRANSFORMS = ("fft", "ifft", "rfft", "irfft", "fftfreq", "rfftfreq", "fftshift", "ifftshift")
_BY_SAMPLES: Table = {
    "scipy.signal.lfilter": partial(filters.lfilter, filters.by_samples),
    "scipy.signal.sosfilt": partial(filters.sosfilt, filters.sections_by_samples),
}
_SHARED: Table = {
    **{
        f"{module}.fft.{name}": getattr(fourier, name)
        for module in ("numpy", "scipy")
        for name in _TRANSFORMS
    },
    "numpy.hanning": windows.hann,
    "numpy.hamming": windows.hamming,
    "numpy.blackman": windows.blackman,
    "numpy.bartlett": windows.bartlett,
    "scipy.signal.windows.hann": windows.hann,
    "scipy.signal.windows.hamming": windows.hamming,
    "scipy.signal.windows.blackman": windows.blackman,
    "scipy.signal.windows.bartlett": windows.bartlett,
    "numpy.lib.stride_tricks.sliding_window_view": windows.sliding,
    "numpy.quantile": ordering.quantile,
    "numpy.percentile": ordering.percentile,
    "scipy.signal.convolve": filters.convolve,
    "scipy.signal.fftconvolve": filters.fftconvolve,
    "numpy.linalg.solve": matrices.solve,
    "numpy.linalg.inv": matrices.inv,
    "numpy.linalg.det": matrices.det,
    "numpy.linalg.cholesky": matrices.cholesky,
}
FOR_ONNX: Table = _SHARED | {
    "scipy.signal.lfilter": partial(filters.lfilter, bulk_filters.in_bulk),
    "scipy.signal.sosfilt": partial(filters.sosfilt, bulk_filters.sections_in_bulk),
}
FOR_C: Table = _SHARED | {
    **_BY_SAMPLES,
    "numpy.sort": ordering.sort,
    "numpy.ndarray.sort": ordering.sort_in_place,
    "numpy.argsort": ordering.argsort,
    "numpy.ndarray.argsort": ordering.argsort,
    "numpy.median": ordering.median,
}
# The others have rules of their own.
FOR_GRADIENTS: Table = _BY_SAMPLES | {
    "scipy.signal.convolve": filters.convolve,
    "scipy.signal.fftconvolve": filters.fftconvolve_by_numpy,
}
