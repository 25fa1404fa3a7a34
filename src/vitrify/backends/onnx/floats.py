"""Elementary functions from the few that ONNX Runtime has for float64.

Each is within 4 ulp, also near zero, where the textbook formula cancels. Each is exact where the
answer is a short number, as for `log10(1000)`, and keeps the sign of a zero. For float32 they are
computed in float64 and rounded once.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from vitrify.backends.onnx.error_function import erf, erfc
from vitrify.backends.onnx.writer import F64, I64, Tensor

_LINEAR_BELOW = 1e-8  # An odd function with a slope of 1 rounds to its argument there.
# In parts so short that small multiples of the first two are exact.
_HALF_PI = (1.57079632673412561417, 6.07710050630396597660e-11, 2.02226624879595063154e-21)
_HALF_PI_ERROR = 6.123233995736766e-17  # what `math.pi / 2` lacks


def _in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def widened(x: Tensor, /, *others: Tensor) -> Tensor:
        rest = (other.cast(F64) if other.dtype.kind == "f" else other for other in others)
        return function(x.cast(F64), *rest).cast(x.dtype)

    return widened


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


def _odd(x: Tensor, usually: Tensor) -> Tensor:
    return where(abs(x) < _LINEAR_BELOW, x, usually)


def _clip(x: Tensor, size: float) -> Tensor:
    return x.op("Clip", x.writer.like(-size, x), x.writer.like(size, x))


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """With no constant term."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = (total + coefficient) * x
    return total


def expm1(x: Tensor) -> Tensor:
    # The rounding error of exp(x) cancels against that of its logarithm.
    grown = x.op("Exp")
    corrected = where(grown.equals(1), x, (grown - 1) * x / grown.op("Log"))
    return where(abs(x) < 1, corrected, grown - 1)


def log1p(x: Tensor) -> Tensor:
    total = x + 1
    logarithm = total.op("Log")
    corrected = where(total.equals(1), x, logarithm + (x - (total - 1)) / total)
    return where(abs(x) < 1, corrected, logarithm)


def _logarithm(x: Tensor, base: int, highest: int) -> Tensor:
    """The nearest whole power, and a rest that is 0 for the power itself."""
    whole = _clip((x.op("Log") / math.log(base)).op("Round"), highest)
    return whole + (x / x.writer.like(base, x).op("Pow", whole)).op("Log") / math.log(base)


def _turned_sine(x: Tensor, quarters: int) -> Tensor:
    """sin(x + quarters * pi / 2). Below 16, ONNX Runtime's own has no digits near its zeros."""
    is_far = ~(abs(x) < 16)
    rest = where(is_far, 0, x)
    turns = (rest * (2 / math.pi)).op("Round")
    for part in _HALF_PI:
        rest = rest - turns * part
    square, taylor = rest * rest, [(-1) ** (n // 2) / math.factorial(n) for n in range(18)]
    sine, cosine = (
        rest + rest * _polynomial(square, taylor[3::2]),
        1 + _polynomial(square, taylor[2::2]),
    )
    sines, angle = x.writer.constant([0, 1, 0, -1] * 4, F64), turns.cast(I64) + quarters
    near = sine * sines.op("Gather", angle + 1) + cosine * sines.op("Gather", angle)
    return where(is_far, x.op("Cos" if quarters else "Sin"), near)


def sin(x: Tensor) -> Tensor:
    return _odd(x, _turned_sine(x, 0)) if x.dtype == F64 else x.op("Sin")


def cos(x: Tensor) -> Tensor:
    return _turned_sine(x, 1) if x.dtype == F64 else x.op("Cos")


def tanh(x: Tensor) -> Tensor:
    """ONNX Runtime's own is 7 ulp off near 1. For float32 it may even pass 1."""
    if x.dtype != F64:
        return x.cast(F64).op("Tanh").cast(x.dtype)
    far = (1 - 2 / ((2 * abs(x)).op("Exp") + 1)) * x.op("Sign")
    return _odd(x, where(abs(x) < 0.5, x.op("Tanh"), far))


def expit(x: Tensor) -> Tensor:
    """ONNX Runtime's `Sigmoid` is 0 from about -18 on."""
    return inverse((-x).op("Exp") + 1)


def _half_exp(size: Tensor) -> Tensor:
    root = (size / 2).op("Exp")  # so that it overflows no sooner than the result
    return where(size < 80, size.op("Exp") / 2, root / 2 * root)


def sinh(x: Tensor) -> Tensor:
    grown = expm1(abs(x))
    size = where(abs(x) < 20, (grown + grown / (grown + 1)) / 2, _half_exp(abs(x)))
    return _odd(x, copy_sign(size, x))


def cosh(x: Tensor) -> Tensor:
    return _half_exp(abs(x)) + (-abs(x)).op("Exp") / 2


def arcsinh(x: Tensor) -> Tensor:
    size = abs(x)
    near = log1p(size + size * size / (1 + (1 + size * size).op("Sqrt")))
    return _odd(x, copy_sign(where(size < 1e9, near, size.op("Log") + math.log(2)), x))


def arccosh(x: Tensor) -> Tensor:
    excess = x - 1
    near = log1p(excess + (excess * (x + 1)).op("Sqrt"))
    return where((x >= 1) & (x < 1e9), near, where(x < 1, math.nan, x.op("Log") + math.log(2)))


def arctanh(x: Tensor) -> Tensor:
    return _odd(x, copy_sign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x))


def _arctan_to_one(x: Tensor) -> Tensor:
    """That of the sixteenth below, from a table, and a series for the angle between the two."""
    sixteenths = where(is_nan(x), 0, (x * 16).op("Floor"))
    table = x.writer.constant([math.atan(n / 16) for n in range(17)], F64)
    rest = (x - sixteenths / 16) / (1 + x * sixteenths / 16)
    series = _polynomial(rest * rest, [(-1) ** n / (2 * n + 1) for n in range(1, 8)])
    return table.op("Gather", sixteenths.cast(I64)) + (rest + rest * series)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    is_steep = abs(y) > abs(x)
    ratio = where(is_steep, abs(x / y), abs(y / x))
    ratio = where(abs(y).equals(abs(x)), (abs(y) > 0).cast(x.dtype), ratio)
    angle = _arctan_to_one(ratio)
    angle = where(is_steep ^ sign_bit(x), -angle, angle)
    quarters = where(is_steep, 1, sign_bit(x).cast(x.dtype) * 2)
    return copy_sign(quarters * (math.pi / 2) + (quarters * _HALF_PI_ERROR + angle), y)


def other_side(x: Tensor) -> Tensor:
    """sqrt(1 - x**2)."""
    return ((1 - x) * (1 + x)).op("Sqrt")


def hypot(x: Tensor, y: Tensor) -> Tensor:
    large = where(abs(x) > abs(y), abs(x), abs(y))
    scale = where(large > 1e150, 2.0**-600, where(large < 1e-150, 2.0**600, x.writer.like(1, x)))
    first, second = x * scale, y * scale
    length = (first * first + second * second).op("Sqrt") / scale
    return where(x.op("IsInf") | y.op("IsInf"), math.inf, length)


def cbrt(x: Tensor) -> Tensor:
    size = abs(x)
    rough = size.op("Pow", x.writer.like(1 / 3, x))
    refined = rough + (size / (rough * rough) - rough) / 3
    return copy_sign(where(is_finite(refined), refined, rough), x)


def log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    return where(x > y, x, y) + log1p(where(x.equals(y), 1, (-abs(x - y)).op("Exp")))


def log_add_exp2(x: Tensor, y: Tensor) -> Tensor:
    rest = log1p(_power_of_two(-abs(x - y))) * math.log2(math.e)
    return where(x > y, x, y) + where(x.equals(y), 1, rest)


def logit(x: Tensor) -> Tensor:
    middle = log1p(2 * x - 1) - log1p(1 - 2 * x)
    return where((x < 0.3) | (x > 0.65), (x / (1 - x)).op("Log"), middle)


def inverse(x: Tensor) -> Tensor:
    """ONNX Runtime makes `z / x` of `1 / x * z`, which rounds otherwise, but not across a `Sum`."""
    return (1 / x).op("Sum")


def remainder(x: Tensor, y: Tensor) -> Tensor:
    left = x.op("Mod", y, fmod=1)
    adjusted = where((left < 0) ^ (y < 0), left + y, left)
    return where(left.equals(0), copy_sign(left, y), adjusted)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    left = x.op("Mod", y, fmod=1)
    borrows = ~left.equals(0) & ((left < 0) ^ (y < 0))
    quotient = (x - left) / y - borrows.cast(x.dtype)
    below = quotient.op("Floor")
    nearest = below + (quotient - below > 0.5).cast(x.dtype)
    return where(y.equals(0), x / y, copy_sign(nearest, x / y))


def _own(op_type: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.op(op_type)


def _power_of_two(x: Tensor) -> Tensor:
    return x.writer.like(2, x).op("Pow", x)


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """In steps that do not overflow alone. The longest goes last, so that only it rounds."""
    rest, steps = exponent.cast(F64), []
    for _ in range(3):
        steps.append(_clip(rest, 1022))
        rest = rest - steps[-1]
    for step in reversed(steps):
        x = x * _power_of_two(step)
    return x


_IN_FLOAT64: dict[str, Callable[..., Tensor]] = {
    **{"expm1": expm1, "log1p": log1p, "sinh": sinh, "cosh": cosh, "cbrt": cbrt, "erfc": erfc},
    **{"arcsinh": arcsinh, "arccosh": arccosh, "arctanh": arctanh},
    **{"hypot": hypot, "arctan2": arctan2, "logaddexp": log_add_exp, "logaddexp2": log_add_exp2},
    "ldexp": ldexp,
    "log2": lambda x: _logarithm(x, 2, 1022),
    "log10": lambda x: _logarithm(x, 10, 307),
    "tan": lambda x: sin(x) / cos(x),
    "arctan": lambda x: arctan2(x, x.writer.like(1, x)),
    "arcsin": lambda x: _odd(x, arctan2(x, other_side(x))),
    "arccos": lambda x: arctan2(other_side(x), x),
}

RULES: dict[str, Callable[..., Tensor]] = {
    **{name: _in_float64(function) for name, function in _IN_FLOAT64.items()},
    **{name: _own(name.title()) for name in ("sqrt", "exp", "log", "floor", "ceil")},
    **{"rint": _own("Round"), "trunc": truncate, "sin": sin, "cos": cos, "tanh": tanh},
    **{"isnan": is_nan, "isinf": _own("IsInf"), "isfinite": is_finite, "signbit": sign_bit},
    **{"copysign": copy_sign, "exp2": _power_of_two, "divide": operator.truediv},
    **{"remainder": remainder, "floor_divide": floor_divide},
    "erf": lambda x: erf(x) if x.dtype == F64 else x.op("Erf"),
    "reciprocal": inverse,
    "fabs": abs,
    "fmod": lambda x, y: x.op("Mod", y, fmod=1),
    "power": lambda x, y: x.op("Pow", y),
    "sign": lambda x: where(is_nan(x), x, x.op("Sign")),
    "deg2rad": lambda x: x * (x.dtype.type(math.pi) / 180),
    "rad2deg": lambda x: x * (180 / x.dtype.type(math.pi)),
    "heaviside": lambda x, h: where(is_nan(x), x, where(x.equals(0), h, (x > 0).cast(x.dtype))),
    "maximum": lambda x, y: where((x > y) | is_nan(x), x, y),
    "minimum": lambda x, y: where((x < y) | is_nan(x), x, y),
    "fmax": lambda x, y: where((x > y) | is_nan(y), x, y),
    "fmin": lambda x, y: where((x < y) | is_nan(y), x, y),
}
