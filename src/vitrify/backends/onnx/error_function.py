"""`erf` and `erfc` of float64, within 4 ulp also far out in the tail."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from vitrify.backends.onnx.writer import F32, Tensor

_PI = Decimal("3.141592653589793238462643383279502884")
_TAIL_START = 0.5
_LEVEL = 1.125  # Only the small rest is fitted, so the fit's own rounding does not show.


@functools.cache
def _coefficients() -> list[float]:
    """Chebyshev's, of (1 + 2x) exp(x**2) erfc(x) - `_LEVEL`, in u = (x - 4) / (x + 3)."""

    def rest(u: float) -> float:
        with decimal.localcontext(decimal.Context(prec=36)):
            x = fraction = (4 + 3 * Decimal(u)) / (1 - Decimal(u))
            for k in range(1500, 0, -1):  # Laplace's continued fraction
                fraction = x + k / (2 * fraction)
            return float((1 + 2 * x) / (_PI.sqrt() * fraction) - Decimal(_LEVEL))

    points = np.polynomial.chebyshev.chebpts1(64)
    fitted = np.polynomial.Chebyshev.fit(points, list(map(rest, points)), 23, [-1, 1])
    return [float(coefficient) for coefficient in fitted.coef]


def _chebyshev(coefficients: Sequence[float], u: Tensor) -> Tensor:
    twice, later, latest = u * 2, u * 0, u * 0
    for coefficient in coefficients[:0:-1]:
        later, latest = twice * later - latest + coefficient, later
    return u * later - latest + coefficients[0]


def _tail(size: Tensor) -> Tensor:
    """erfc, from `_TAIL_START` on."""
    x = size.writer.where(size > 30, 30, size)
    scaled = (_chebyshev(_coefficients(), (x - 4) / (x + 3)) + _LEVEL) / (1 + 2 * x)
    # The exponential would magnify the rounding of x * x. The square of a float32 has none.
    short = x.cast(F32).cast(x.dtype)
    rest = (x - short) * (x + short)
    scaled = scaled - scaled * rest * (1 - rest * (0.5 - rest / 6))
    return scaled * (-short * short).op("Exp")


def _near_zero(x: Tensor) -> Tensor:
    """erf, up to `_TAIL_START`."""
    factor, square, series = 2 / math.sqrt(math.pi), x * x, x * 0
    for n in range(13, 0, -1):
        series = (series + factor * (-1) ** n / (math.factorial(n) * (2 * n + 1))) * square
    return x * (series + factor)


def erfc(x: Tensor) -> Tensor:
    where, tail = x.writer.where, _tail(abs(x))
    return where(abs(x) < _TAIL_START, 1 - _near_zero(x), where(x < 0, 2 - tail, tail))


def erf(x: Tensor) -> Tensor:
    where, tail = x.writer.where, _tail(abs(x))
    return where(abs(x) < _TAIL_START, _near_zero(x), where(x < 0, tail - 1, 1 - tail))
