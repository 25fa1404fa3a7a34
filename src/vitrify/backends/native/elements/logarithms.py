"""Logarithms and powers, without branches or tables.

Each writes its argument as `2**k * (1 + u)`, with `1 + u` between the roots of a half and of two.
Then `log(1 + u)` is `2 * atanh(s)` for `s = u / (2 + u)`. Enough digits are carried that
`log10(1000)` and `3.0**4` come out exact.
"""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan

from vitrify.backends.native.elements import coefficients
from vitrify.backends.native.elements.emitter import (
    LN2,
    LN10,
    Emitter,
    exponent_bias,
    fraction_bits,
    split,
)
from vitrify.backends.native.elements.exponentials import long_exp
from vitrify.backends.native.llvm import Value, const


def _decompose(e: Emitter, x: Value, *, subnormals: bool = True) -> tuple[Value, Value]:
    """`k` and `u`, for a positive finite `x`."""
    type, digits, bias = x.type, fraction_bits(x.type), exponent_bias(x.type)
    offset = const(type, 2**digits + bias)
    if subnormals:
        tiny = x < 2.0 ** (1 - bias)
        x = e.select(tiny, x * 2.0**digits, x)
        offset = e.select(tiny, offset + digits, offset)
    root_half = ((bias - 1) << digits) + int((2**0.5 - 1) * 2**digits)
    moved = e.bits(x) + ((bias << digits) - root_half)
    # Putting the exponent under the bits of 2**digits converts it without a 64-bit conversion.
    k = e.from_bits((moved >> digits) | ((bias + digits) << digits), type) - offset
    return k, e.from_bits((moved & ((1 << digits) - 1)) + root_half, type) - 1


def _shortfall(e: Emitter, u: Value) -> tuple[Value, Value]:
    """Two factors whose product is `u - log(1 + u)`."""
    s = u / (u + 2)
    square = s * s
    return s, e.fma(-square, e.polynomial(square, coefficients.LOG), u)


def _on_domain(e: Emitter, x: Value, result: Value) -> Value:
    outside = e.choose((x == 0, -inf), (x < 0, nan), otherwise=x)
    return e.select((x > 0) & (x < inf), result, outside)


def _natural(e: Emitter, k: Value, u: Value, extra: Value | None = None) -> Value:
    """`k * log(2) + log(1 + u) + extra`, for a very small `extra`."""
    high, low = split(LN2, u.type)
    tail = k * -low if extra is None else e.fma(k, -low, -extra)
    return e.fma(k, high, u - e.fma(*_shortfall(e, u), tail))


def log(e: Emitter, x: Value) -> Value:
    return _on_domain(e, x, _natural(e, *_decompose(e, x)))


def log1p(e: Emitter, x: Value) -> Value:
    whole = x + 1
    lost = (x - (whole - 1)) / whole
    result = _natural(e, *_decompose(e, whole, subnormals=False), lost)
    return e.select(x == 0, x, _on_domain(e, whole, result))


def _log_to_base(e: Emitter, x: Value, log_of_base: Fraction) -> Value:
    k, u = _decompose(e, x)
    s, factor = _shortfall(e, u)
    high, low = split(1 / log_of_base, x.type)
    high_per_k, low_per_k = split(LN2 / log_of_base, x.type)
    tail = e.fma(s * factor, -high, u * low)
    if low_per_k:
        tail = e.fma(k, low_per_k, tail)
    return _on_domain(e, x, e.fma(k, high_per_k, e.fma(u, high, tail)))


def log2(e: Emitter, x: Value) -> Value:
    return _log_to_base(e, x, LN2)


def log10(e: Emitter, x: Value) -> Value:
    return _log_to_base(e, x, LN10)


def _long_log(e: Emitter, x: Value) -> tuple[Value, Value]:
    """`log(x)` as a sum of two floats, good to about eleven more bits than one."""
    k, u = _decompose(e, x)
    inverse = 1 / (u + 2)
    s = u * inverse
    s_low = e.fma(-s, u, e.fma(s, -2, u)) * inverse
    square, square_low = e.exact_product(s, s)
    cube, cube_low = e.exact_product(square, s)
    cube_low = e.fma(square_low, s, cube_low)

    two_thirds, two_thirds_low = split(Fraction(2, 3), x.type)
    series = e.polynomial(square, coefficients.LONG_LOG)
    factor = e.fma(square, series, two_thirds)
    factor_low = e.fma(square, series, two_thirds - factor) + two_thirds_low
    term, low = e.exact_product(cube, factor)
    low = e.fma(cube, factor_low, e.fma(cube_low, factor, low))
    # The slope of 2 * atanh(s) is 2 / (1 - s**2).
    low = e.fma(s_low + s_low, e.fma(square, square, square + 1), low)

    # A short first piece makes its product with k exact.
    short_ln2 = Fraction(round(LN2 * 2 ** (x.type.bits // 2)), 2 ** (x.type.bits // 2))
    low = e.fma(k, float(LN2 - short_ln2), low)
    high, first_error = e.ordered_sum(k * float(short_ln2), s + s)
    high, second_error = e.ordered_sum(high, term)
    return e.ordered_sum(high, low + first_error + second_error)


def power(e: Emitter, x: Value, y: Value) -> Value:
    size = e.abs(x)
    high, low = _long_log(e, size)
    product, error = e.exact_product(_on_domain(e, size, high), y)
    result = long_exp(e, product, e.fma(low, y, error))
    result = e.select((size == 1) | (y == 0), 1, result)

    whole = e.floor(y) == y
    odd = whole & (e.floor(y * 0.5) != y * 0.5)
    undefined = (x < 0) & (x > -inf) & ~whole
    return e.choose((undefined, nan), (odd, e.copysign(result, x)), otherwise=result)
