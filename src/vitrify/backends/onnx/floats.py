"""Elementary functions from the few that ONNX Runtime has for float64.

Each is written so that it stays accurate near zero, where the textbook formula cancels.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from vitrify.backends.onnx.writer import F32, Tensor


def where(condition: Tensor, chosen: object, otherwise: object) -> Tensor:
    return condition.writer.where(condition, chosen, otherwise)


def is_nan(x: Tensor) -> Tensor:
    return x.op("IsNaN")


def is_finite(x: Tensor) -> Tensor:
    return ~(is_nan(x) | x.op("IsInf"))


def sign_bit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


def copy_sign(magnitude: Tensor, sign: Tensor) -> Tensor:
    return abs(magnitude) * where(sign_bit(sign), sign.writer.like(-1, sign), 1)


def truncate(x: Tensor) -> Tensor:
    return copy_sign(abs(x).op("Floor"), x)


def expm1(x: Tensor) -> Tensor:
    # The rounding error of exp(x) cancels against that of its logarithm.
    grown = x.op("Exp")
    corrected = where(grown.equals(1), x, (grown - 1) * x / grown.op("Log"))
    return where(abs(x) < 1, corrected, grown - 1)


def log1p(x: Tensor) -> Tensor:
    total = x + 1
    corrected = where(total.equals(1), x, total.op("Log") * x / (total - 1))
    return where(abs(x) < 1, corrected, total.op("Log"))


def _half_exp(size: Tensor) -> Tensor:
    root = (size / 2).op("Exp")  # so that it overflows no sooner than the result
    return where(size < 80, size.op("Exp") / 2, root / 2 * root)


def sinh(x: Tensor) -> Tensor:
    grown = expm1(abs(x))
    return copy_sign(where(abs(x) < 20, (grown + grown / (grown + 1)) / 2, _half_exp(abs(x))), x)


def cosh(x: Tensor) -> Tensor:
    return _half_exp(abs(x)) + (-abs(x)).op("Exp") / 2


def arcsinh(x: Tensor) -> Tensor:
    size = abs(x)
    near = log1p(size + size * size / (1 + (1 + size * size).op("Sqrt")))
    return copy_sign(where(size < 1e9, near, size.op("Log") + math.log(2)), x)


def arccosh(x: Tensor) -> Tensor:
    excess = x - 1
    near = log1p(excess + (excess * (x + 1)).op("Sqrt"))
    return where((x >= 1) & (x < 1e9), near, where(x < 1, math.nan, x.op("Log") + math.log(2)))


def arctanh(x: Tensor) -> Tensor:
    return copy_sign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


def _arctan_to_one(x: Tensor) -> Tensor:
    # What float32 misses is the arctangent of a number so small that it is its own.
    rough = x.cast(F32).op("Atan").cast(x.dtype)
    sine, cosine = rough.op("Sin"), rough.op("Cos")
    return rough + (x * cosine - sine) / (cosine + x * sine)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    is_steep = abs(y) > abs(x)
    ratio = where(is_steep, abs(x / y), abs(y / x))
    ratio = where(abs(y).equals(abs(x)), (abs(y) > 0).cast(x.dtype), ratio)
    angle = _arctan_to_one(ratio)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return copy_sign(where(sign_bit(x), math.pi - angle, angle), y)


def other_side(x: Tensor) -> Tensor:
    """sqrt(1 - x**2)."""
    return ((1 - x) * (1 + x)).op("Sqrt")


def hypot(x: Tensor, y: Tensor) -> Tensor:
    large = where(abs(x) > abs(y), abs(x), abs(y))
    ratio = where(abs(x) > abs(y), y, x) / where(large.equals(0), 1, large)
    return where(x.op("IsInf") | y.op("IsInf"), math.inf, large * (1 + ratio * ratio).op("Sqrt"))


def cbrt(x: Tensor) -> Tensor:
    size = abs(x)
    rough = size.op("Pow", x.writer.like(1 / 3, x))
    refined = rough + (size / (rough * rough) - rough) / 3
    return copy_sign(where(is_finite(refined), refined, rough), x)


def log_add_exp(x: Tensor, y: Tensor, scale: float = 1.0) -> Tensor:
    """In the base whose natural logarithm is `scale`."""
    gap = where(x.equals(y), 0, abs(x - y))
    return where(x > y, x, y) + log1p((-gap * scale).op("Exp")) / scale


def remainder(x: Tensor, y: Tensor) -> Tensor:
    left = x.op("Mod", y, fmod=1)
    adjusted = where((left < 0) ^ (y < 0), left + y, left)
    return where(left.equals(0), copy_sign(left, y), adjusted)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    left = x.op("Mod", y, fmod=1)
    borrows = ~left.equals(0) & ((left < 0) ^ (y < 0))
    quotient = ((x - left) / y - borrows.cast(x.dtype)).op("Round")
    return where(y.equals(0), x / y, copy_sign(quotient, x / y))


@functools.cache
def _erfc_coefficients() -> list[float]:
    """Chebyshev coefficients of log(erfc(x) / t) + x**2, where t = 2 / (2 + x)."""

    def smooth(t: float) -> float:
        x = 2 / t - 2
        if x < 3:
            return math.log(math.erfc(x) * math.exp(x * x) / t)
        fraction = x  # Laplace's continued fraction, which has no exponential to lose digits in
        for k in range(200, 0, -1):
            fraction = x + k / 2 / fraction
        return -math.log(math.sqrt(math.pi) * fraction * t)

    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(smooth), 27, [0, 1])
    return [float(coefficient) for coefficient in fitted.coef]


def _chebyshev(coefficients: Sequence[float], u: Tensor) -> Tensor:
    twice, later, latest = u * 2, u * 0, u * 0
    for coefficient in coefficients[:0:-1]:
        later, latest = twice * later - latest + coefficient, later
    return u * later - latest + coefficients[0]


def _tail(size: Tensor) -> Tensor:
    t = 2 / (2 + size)
    return t * _chebyshev(_erfc_coefficients(), 2 * t - 1).op("Exp") * (-size * size).op("Exp")


def erfc(x: Tensor) -> Tensor:
    tail = _tail(abs(x))
    return where(x < 0, 2 - tail, tail)


def erf(x: Tensor) -> Tensor:
    if x.dtype == F32:
        return x.op("Erf")
    square, series = x * x, x * 0
    for n in range(19, -1, -1):
        series = series * square + (-1) ** n / (math.factorial(n) * (2 * n + 1))
    return where(abs(x) < 1, series * x * (2 / math.sqrt(math.pi)), copy_sign(1 - _tail(abs(x)), x))


def _own(op_type: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.op(op_type)


def _power_of_two(x: Tensor) -> Tensor:
    return x.writer.like(2, x).op("Pow", x)


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    third = exponent.op("Clip", -3000, 3000) / 3  # in three steps, none of which overflows alone
    rest = exponent.op("Clip", -3000, 3000) - 2 * third
    if x.dtype == F32:
        return ldexp(x.cast(np.dtype(np.float64)), exponent).cast(F32)
    step = _power_of_two(third.cast(x.dtype))
    return x * step * step * _power_of_two(rest.cast(x.dtype))


RULES: dict[str, Callable[..., Tensor]] = {
    **{name: _own(name.title()) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
    **{"floor": _own("Floor"), "ceil": _own("Ceil"), "rint": _own("Round"), "trunc": truncate},
    **{"isnan": is_nan, "isinf": _own("IsInf"), "isfinite": is_finite, "signbit": sign_bit},
    **{"expm1": expm1, "log1p": log1p, "sinh": sinh, "cosh": cosh, "cbrt": cbrt, "hypot": hypot},
    **{"arcsinh": arcsinh, "arccosh": arccosh, "arctanh": arctanh, "arctan2": arctan2},
    **{"erf": erf, "erfc": erfc, "copysign": copy_sign, "exp2": _power_of_two, "ldexp": ldexp},
    **{"remainder": remainder, "floor_divide": floor_divide, "logaddexp": log_add_exp},
    "logaddexp2": functools.partial(log_add_exp, scale=math.log(2)),
    "divide": lambda x, y: x / y,
    "reciprocal": lambda x: 1 / x,
    "fabs": abs,
    "fmod": lambda x, y: x.op("Mod", y, fmod=1),
    "power": lambda x, y: x.op("Pow", y),
    "sign": lambda x: where(is_nan(x), x, x.op("Sign")),
    "log2": lambda x: x.op("Log") / math.log(2),
    "log10": lambda x: x.op("Log") / math.log(10),
    "tan": lambda x: x.op("Sin") / x.op("Cos"),
    "arctan": lambda x: arctan2(x, x.writer.like(1, x)),
    "arcsin": lambda x: arctan2(x, other_side(x)),
    "arccos": lambda x: arctan2(other_side(x), x),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "heaviside": lambda x, h: where(is_nan(x), x, where(x.equals(0), h, (x > 0).cast(x.dtype))),
    "maximum": lambda x, y: where((x >= y) | is_nan(x), x, y),
    "minimum": lambda x, y: where((x <= y) | is_nan(x), x, y),
    "fmax": lambda x, y: where((x >= y) | is_nan(y), x, y),
    "fmin": lambda x, y: where((x <= y) | is_nan(y), x, y),
}
