"""Float ops whose rules are NumPy's own: division with floors, extremes, signs."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan

from vitrify.backends.native.elements import exponentials, logarithms
from vitrify.backends.native.elements.emitter import LN2, PI, Emitter, fraction_bits
from vitrify.backends.native.elements.rare import with_rare_libm
from vitrify.backends.native.llvm import I32, Value, const

FloatRule = Callable[..., Value]


def elementary(name: str, inline: FloatRule | None = None) -> FloatRule:
    """The C function `name`, or in a vector loop its `inline` form."""
    return lambda e, *xs: inline(e, *xs) if inline and e.inline else e.libm(name, *xs)


def product(e: Emitter, a: Value, b: Value) -> Value:
    """It fuses only with an addition that allows it too, as those inside a library's sum do."""
    with e.f.fast_math("contract"):
        return a * b


def _quick_fmod(e: Emitter, a: Value, b: Value) -> tuple[Value, Value]:
    size, step = e.abs(a), e.abs(b)
    # Rounding can make this one too many. Either way the remainder is exact.
    count = e.floor(size / step)
    rest = e.fma(-count, step, size)
    rest = e.select(rest < 0, rest + step, rest)
    return e.copysign(rest, a), (count > 2.0 ** fraction_bits(a.type)) | (step == inf)


fmod = elementary("fmod", lambda e, a, b: with_rare_libm(e, "fmod", _quick_fmod, a, b))
exp = elementary("exp", exponentials.exp)
exp2 = elementary("exp2", exponentials.exp2)
log1p = elementary("log1p", logarithms.log1p)


def _rounds_up(rest: Value, divisor: Value) -> Value:
    """Whether the division that left `rest` rounded a negative quotient towards zero."""
    return (rest != 0) & ((divisor < 0) ^ (rest < 0))


def remainder(e: Emitter, a: Value, b: Value) -> Value:
    rest = fmod(e, a, b)
    return e.choose((rest == 0, e.copysign(0, b)), (_rounds_up(rest, b), rest + b), otherwise=rest)


def floor_divide(e: Emitter, a: Value, b: Value) -> Value:
    rest, plain = fmod(e, a, b), a / b
    quotient = (a - rest) / b
    quotient = e.select(_rounds_up(rest, b), quotient - 1, quotient)
    whole = e.floor(quotient)
    whole = e.select(quotient - whole > 0.5, whole + 1, whole)
    return e.choose((b == 0, plain), (quotient == 0, e.copysign(0, plain)), otherwise=whole)


# The first five are NumPy's own shortcuts for a scalar exponent. With that of 0.5, the root of -inf
# is NaN and that of -0.0 is -0.0.
_CONSTANT_POWERS: dict[float | None, FloatRule] = {
    -1: lambda e, x: 1 / x,
    0: lambda e, x: const(x.type, 1),
    0.5: Emitter.sqrt,
    1: lambda e, x: x,
    2: lambda e, x: x * x,
    3: lambda e, x: x * x * x,
    4: lambda e, x: (square := x * x) * square,
    # Adding 0 makes -0.0 positive, as it is to `pow`.
    -1.5: lambda e, x: (inverse := 1 / (x + 0)) * e.sqrt(inverse),
    -0.5: lambda e, x: e.select(x == -inf, 0, 1 / e.sqrt(x + 0)),
    1.5: lambda e, x: e.select(x == -inf, inf, x * e.sqrt(x)),
}
_LARGEST_WHOLE_POWER = 64


def _whole_power(e: Emitter, x: Value, count: int) -> Value:
    """By squaring, for a count beyond 1 or -1. Plain products could each add an ulp of error.

    So a power is kept as a float and what that lacks, and only the last product is rounded.
    """
    if count > 0:
        base = x, const(x.type, 0)
    else:
        base = (inverse := 1 / x), e.fma(-inverse, x, 1) * inverse

    def factors(count: int) -> tuple[Value, Value, Value]:
        """`a`, `b` and a small `rest`, with `a * b + rest` as the power."""
        high, low = raised(count - 1 if count % 2 else count // 2)
        other, other_low = base if count % 2 else (high, low)
        if other_low.constant == 0:
            return high, other, low if low.constant == 0 else low * other
        return high, other, e.fma(high, other_low, low * other)

    def raised(count: int) -> tuple[Value, Value]:
        if count == 1:
            return base
        a, b, rest = factors(count)
        product, error = e.exact_product(a, b)
        return product, error if rest.constant == 0 else error + rest

    a, b, rest = factors(abs(count))
    # Adding -0.0 changes nothing, not even the sign of a zero.
    return e.fma(a, b, e.select(e.is_finite(rest) & (rest != 0), rest, -0.0))


def power(e: Emitter, x: Value, y: Value) -> Value:
    if y.constant in _CONSTANT_POWERS:
        return _CONSTANT_POWERS[y.constant](e, x)
    count = y.constant
    if e.has_fma and count is not None and abs(count) <= _LARGEST_WHOLE_POWER and count % 1 == 0:
        return _whole_power(e, x, int(count))
    return logarithms.power(e, x, y) if e.inline else e.libm("pow", x, y)


def _log_of_sum(e: Emitter, a: Value, b: Value, base_two: bool) -> Value:
    gap = -e.abs(a - b)
    gain = log1p(e, exp2(e, gap)) * float(1 / LN2) if base_two else log1p(e, exp(e, gap))
    # Equal infinities have no gap to speak of.
    return e.f.maximum(a, b) + e.select(a == b, 1 if base_two else float(LN2), gain)


def logaddexp(e: Emitter, a: Value, b: Value) -> Value:
    return _log_of_sum(e, a, b, base_two=False)


def logaddexp2(e: Emitter, a: Value, b: Value) -> Value:
    return _log_of_sum(e, a, b, base_two=True)


def maximum(e: Emitter, a: Value, b: Value) -> Value:
    return e.select(~(a <= b) if _is_number(b) else (a > b) | e.is_nan(a), a, b)


def minimum(e: Emitter, a: Value, b: Value) -> Value:
    return e.select(~(a >= b) if _is_number(b) else (a < b) | e.is_nan(a), a, b)


def _is_number(x: Value) -> bool:
    return x.constant is not None and x.constant == x.constant


def fmax(e: Emitter, a: Value, b: Value) -> Value:
    return e.select(e.is_nan(b), a, e.f.maximum(a, b))


def fmin(e: Emitter, a: Value, b: Value) -> Value:
    return e.select(e.is_nan(b), a, e.f.minimum(a, b))


def clip(e: Emitter, x: Value, low: Value, high: Value) -> Value:
    """A zero that equals a bound keeps its sign, as in NumPy when the bounds are scalars."""
    x = e.select(x < low, low, x)
    return e.select(e.is_nan(low) | e.is_nan(high), nan, e.select(x > high, high, x))


def sign(e: Emitter, x: Value) -> Value:
    return e.choose((x > 0, 1), (x < 0, -1), (x == 0, 0), otherwise=x)


def heaviside(e: Emitter, x: Value, at_zero: Value) -> Value:
    return e.choose((x > 0, 1), (x < 0, 0), (x == 0, at_zero), otherwise=x)


def ldexp(e: Emitter, x: Value, exponent: Value) -> Value:
    bounded = e.f.maximum(e.f.minimum(exponent, 2**31 - 1), -(2**31))
    return e.libm("ldexp", x, e.f.cast(bounded, I32))


def deg2rad(e: Emitter, x: Value) -> Value:
    return x * (const(x.type, float(PI)) / 180)


def rad2deg(e: Emitter, x: Value) -> Value:
    return x * (180 / const(x.type, float(PI)))
