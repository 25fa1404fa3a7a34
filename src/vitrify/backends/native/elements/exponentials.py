"""Exponentials, and the functions made from them, without branches or tables.

Each writes its argument as `k * log(2) + r`, takes a polynomial in `r` and scales by `2**k`.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify.backends.native.elements import coefficients
from vitrify.backends.native.elements.emitter import (
    LN2,
    Emitter,
    exponent_bias,
    fraction_bits,
    split,
)
from vitrify.backends.native.llvm import Type, Value, const

_LN2 = float(LN2)


def rounder(type: Type, offset: int = 0) -> float:
    """Adding this rounds to an integer, and leaves it plus `offset` in the sum's low bits."""
    return 1.5 * 2.0 ** fraction_bits(type) + offset


def _reduce(e: Emitter, x: Value, offset: int) -> tuple[Value, Value, Value]:
    """`k + offset` in an integer's low bits, `k` as a float, and `r` but for log(2)'s tail."""
    shift = rounder(x.type, offset)
    shifted = e.fma(x, 1 / _LN2, shift)
    k = shifted - shift
    return e.bits(shifted), k, e.fma(k, -_LN2, x)


def _remainder(e: Emitter, x: Value, offset: int) -> tuple[Value, Value]:
    """`k + offset` in an integer's low bits, and `r`."""
    exponent, k, rough = _reduce(e, x, offset)
    return exponent, e.fma(k, -split(LN2, x.type)[1], rough)


def _power_of_two(e: Emitter, biased: Value, type: Type) -> Value:
    return e.from_bits(biased << fraction_bits(type), type)


def _scaled(e: Emitter, x: Value, twice_biased: Value) -> Value:
    """`x * 2**k`, in two steps so that it overflows and underflows as it should."""
    half = twice_biased >> 1
    return x * _power_of_two(e, half, x.type) * _power_of_two(e, twice_biased - half, x.type)


def _saturation(type: Type) -> int:
    """Two to this power is infinite, and its inverse is zero."""
    return exponent_bias(type) + fraction_bits(type) + 4


def _small_exp(e: Emitter, r: Value) -> Value:
    return e.fma(r, e.fma(r, e.polynomial(r, coefficients.EXP), 1), 1)


def exp(e: Emitter, x: Value, doublings: int = 0) -> Value:
    """`exp(x) * 2**doublings`."""
    limit = _saturation(x.type) * _LN2
    exponent, r = _remainder(e, e.clamp(x, -limit, limit), 2 * exponent_bias(x.type) + doublings)
    return _scaled(e, _small_exp(e, r), exponent)


def exp2(e: Emitter, x: Value) -> Value:
    x = e.clamp(x, -_saturation(x.type), _saturation(x.type))
    shift = rounder(x.type, 2 * exponent_bias(x.type))
    shifted = x + shift
    r = x - (shifted - shift)
    return _scaled(e, e.fma(r, e.polynomial(r, coefficients.EXP2), 1), e.bits(shifted))


def long_exp(e: Emitter, high: Value, low: Value) -> Value:
    """`exp(high + low)`, with little more error than the last rounding's."""
    type = high.type
    limit = _saturation(type) * _LN2
    low = e.select(e.abs(high) < limit, low, 0)
    exponent, k, rough = _reduce(e, e.clamp(high, -limit, limit), 2 * exponent_bias(type))
    low = e.fma(k, -split(LN2, type)[1], low)
    r = rough + low
    head, error = e.ordered_sum(const(type, 1), rough)
    tail = e.fma(r * r, e.polynomial(r, coefficients.EXP), error + low)
    return _scaled(e, head + tail, exponent)


def exp_times(e: Emitter, x: Value, factors: Sequence[Value]) -> list[Value]:
    """`exp(x)` times each factor of at most 1, overflowing only where the product does."""
    type, bias = x.type, exponent_bias(x.type)
    # Lifting a subnormal factor first keeps its digits, and brings its overflow within reach.
    lift = fraction_bits(type) + 8
    x = e.clamp(x, -_saturation(type) * _LN2, (2 * bias + lift - 1) * _LN2)
    exponent, r = _remainder(e, x, 2 * bias - lift)
    lifted = _small_exp(e, r) * 2.0**lift
    return [_scaled(e, factor * lifted, exponent) for factor in factors]


def _shrunk_expm1(e: Emitter, x: Value, halvings: int) -> Value:
    """`expm1(x) / 2**halvings`, for an `x` whose `2**(k - halvings)` is a normal float."""
    exponent, r = _remainder(e, x, exponent_bias(x.type) - halvings)
    scale = _power_of_two(e, exponent, x.type)
    small = e.fma(r * r, e.polynomial(r, coefficients.EXP), r)
    return e.fma(small, scale, scale - 0.5**halvings)


def _quarter_expm1(e: Emitter, x: Value) -> Value:
    """Finite for every number, yet large enough that twice it can overflow."""
    return _shrunk_expm1(e, e.clamp(x, -64, (exponent_bias(x.type) + 2.2) * _LN2), 2)


def _unless_tiny(e: Emitter, x: Value, result: Value) -> Value:
    """Keep the sign of zero and the last bits of a subnormal, where the function is `x`."""
    return e.select(e.abs(x) < 2.0**-60, x, result)


def expm1(e: Emitter, x: Value) -> Value:
    return _unless_tiny(e, x, _quarter_expm1(e, x) * 4)


def sinh(e: Emitter, x: Value) -> Value:
    quarter = _quarter_expm1(e, e.abs(x))
    half = e.fma(quarter / (quarter + 0.25), 0.25, quarter)
    return _unless_tiny(e, x, e.copysign(half * 2, x))


def cosh(e: Emitter, x: Value) -> Value:
    half = exp(e, e.abs(x), doublings=-1)
    return half + 0.25 / half


def tanh(e: Emitter, x: Value) -> Value:
    grown = _shrunk_expm1(e, e.at_most(e.abs(x), 20) * 2, 0)
    return e.copysign(grown / (grown + 2), x)


def erf(e: Emitter, x: Value) -> Value:
    size = e.at_most(e.abs(x), 4 if x.type.bits == 32 else 6)
    near = e.fma(size, e.polynomial(size * size, coefficients.ERF), size)
    log_tail = e.fma(-size, size, e.polynomial(size - 1, coefficients.ERF_TAIL))
    exponent, r = _remainder(e, log_tail, exponent_bias(x.type))
    far = e.fma(-_small_exp(e, r), _power_of_two(e, exponent, x.type), 1)
    return e.copysign(e.select(size < 1, near, far), x)
