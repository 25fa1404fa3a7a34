"""Circular functions and their inverses, in a form that vectorises."""

from __future__ import annotations

from math import inf

from vitrify.backends.native.elements import coefficients
from vitrify.backends.native.elements.emitter import PI, Emitter, exponent_bias, split
from vitrify.backends.native.elements.exponentials import rounder
from vitrify.backends.native.elements.rare import with_rare_libm
from vitrify.backends.native.llvm import Value, const


def _quarter_turns(e: Emitter, size: Value) -> tuple[Value, Value, Value]:
    """For `size = k * pi / 2 + r`: `k` in an integer's low bits, `sin(r)` and `cos(r)`."""
    shift = rounder(size.type)
    shifted = e.fma(size, float(2 / PI), shift)
    k, r = shifted - shift, size
    for piece in split(PI / 2, size.type, 3):
        r = e.fma(k, -piece, r)
    square = r * r
    sine = e.fma(r * square, e.polynomial(square, coefficients.SIN), r)
    cosine = e.fma(square, e.fma(square, e.polynomial(square, coefficients.COS), -0.5), 1)
    return e.bits(shifted), sine, cosine


def _too_large(size: Value) -> Value:
    """Whether three floats hold too few digits of pi to reduce `size`."""
    return size > (2.0**17 if size.type.bits == 32 else 2.0**44)


def _negated_by(e: Emitter, x: Value, top_bit: Value) -> Value:
    return e.from_bits(e.bits(x) ^ (top_bit & (1 << (x.type.bits - 1))), x.type)


def _sin(e: Emitter, x: Value) -> tuple[Value, Value]:
    size = e.abs(x)
    k, sine, cosine = _quarter_turns(e, size)
    sign = (k << (x.type.bits - 2)) ^ e.bits(x)
    return _negated_by(e, e.select(k & 1 == 0, sine, cosine), sign), _too_large(size)


def _cos(e: Emitter, x: Value) -> tuple[Value, Value]:
    size = e.abs(x)
    k, sine, cosine = _quarter_turns(e, size)
    sign = (k + 1) << (x.type.bits - 2)
    return _negated_by(e, e.select(k & 1 == 0, cosine, sine), sign), _too_large(size)


def _tan(e: Emitter, x: Value) -> tuple[Value, Value]:
    size = e.abs(x)
    k, sine, cosine = _quarter_turns(e, size)
    even = k & 1 == 0
    ratio = e.select(even, sine, -cosine) / e.select(even, cosine, sine)
    return _negated_by(e, ratio, e.bits(x)), _too_large(size)


def sin(e: Emitter, x: Value) -> Value:
    return with_rare_libm(e, "sin", _sin, x)


def cos(e: Emitter, x: Value) -> Value:
    return with_rare_libm(e, "cos", _cos, x)


def tan(e: Emitter, x: Value) -> Value:
    return with_rare_libm(e, "tan", _tan, x)


def _plus_eighth_turns(e: Emitter, angle: Value, count: Value) -> Value:
    high, low = split(PI / 4, angle.type)
    return e.fma(count, high, e.fma(count, low, angle))


def arctan2(e: Emitter, y: Value, x: Value) -> Value:
    """Measures the angle from the nearest axis or diagonal."""
    rise, run = e.abs(y), e.abs(x)
    steep = rise > run
    short, long = e.select(steep, run, rise), e.select(steep, rise, run)
    diagonal = (short + short > long) | (short == inf)
    # Halving keeps the sum finite, and is exact where it is needed.
    scale = e.select(long > 1, const(x.type, 0.5), 1)
    above = e.select(diagonal, (short - long) * scale, short)
    below = e.select(diagonal, e.fma(short, scale, long * scale), long)
    t = e.select(short == long, 0, above / below)
    square = t * t
    angle = e.fma(t * square, e.polynomial(square, coefficients.ARCTAN), t)

    eighths = e.select(diagonal, const(x.type, 1), 0)
    eighths = e.select(steep, 2 - eighths, eighths)
    behind = e.signbit(x)
    eighths = e.select(behind, 4 - eighths, eighths)
    angle = e.select(steep ^ behind, -angle, angle)
    return e.copysign(_plus_eighth_turns(e, angle, eighths), y)


def arctan(e: Emitter, x: Value) -> Value:
    return arctan2(e, x, const(x.type, 1))


def _folded_arcsin(e: Emitter, x: Value) -> tuple[Value, Value]:
    """Whether `abs(x)` is over a half; if so `arccos(abs(x))`, and if not `arcsin(abs(x))`."""
    size = e.abs(x)
    large = size > 0.5
    square = e.select(large, e.fma(size, -0.5, 0.5), size * size)
    s = e.select(large, e.sqrt(square) * 2, size)
    return large, e.fma(s * square, e.polynomial(square, coefficients.ARCSIN), s)


def arcsin(e: Emitter, x: Value) -> Value:
    large, angle = _folded_arcsin(e, x)
    high, low = split(PI / 2, x.type)
    return e.copysign(e.select(large, (high - angle) + low, angle), x)


def arccos(e: Emitter, x: Value) -> Value:
    large, angle = _folded_arcsin(e, x)
    eighths = e.choose((~large, 2), (x < 0, 4), otherwise=const(x.type, 0))
    angle = e.copysign(angle, x)
    return _plus_eighth_turns(e, e.select(large, angle, -angle), eighths)


def hypot(e: Emitter, x: Value, y: Value) -> Value:
    x, y = e.abs(x), e.abs(y)
    long, short = e.f.maximum(x, y), e.select(x > y, y, x)
    # Scaling by a power of two keeps the larger square normal and finite.
    bias = exponent_bias(x.type)
    edge, factor = 2.0 ** (bias // 3), 2.0 ** (bias * 7 // 10)
    huge, tiny, one = long > edge, long < 1 / edge, const(x.type, 1)
    scale = e.choose((huge, 1 / factor), (tiny, factor), otherwise=one)
    unscale = e.choose((huge, factor), (tiny, 1 / factor), otherwise=one)
    long, short = long * scale, short * scale
    length = e.sqrt(e.fma(long, long, short * short)) * unscale
    return e.select((x == inf) | (y == inf), inf, length)
