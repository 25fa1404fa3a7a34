"""Integer ops. Each wraps as NumPy's does, and none can trap or give poison."""

from __future__ import annotations

from vitrify.backends.native.elements.casts import float_to_integer
from vitrify.backends.native.elements.emitter import Emitter
from vitrify.backends.native.llvm import F32, F64, U8, U64, Value, const, integer


def _divide(e: Emitter, a: Value, b: Value) -> tuple[Value, Value]:
    """C's quotient and remainder, but zero for a zero divisor and wrapping for MIN / -1."""
    traps = (b == 0) | (b == -1) if a.type.is_signed else b == 0
    divisor = e.select(traps, 1, b)
    if not e.inline or b.constant is not None:
        return e.select(traps, a * b, a // divisor), a % divisor
    quotient = (_quotient_by_inverse if a.type.bits == 64 else _quotient_in_floats)(e, a, divisor)
    return e.select(traps, a * b, quotient), a - quotient * divisor


def _quotient_in_floats(e: Emitter, a: Value, b: Value) -> Value:
    """CPUs divide only floats in vectors. One that holds `a` cannot round up to a whole number."""
    wide = F64 if a.type.bits == 32 else F32
    return e.f.cast(e.f.cast(a, wide) / e.f.cast(b, wide), a.type)


def _quotient_by_inverse(e: Emitter, a: Value, b: Value) -> Value:
    """The one division is of `b` alone, and so leaves a loop in which that is fixed."""
    f, size, divisor = e.f, absolute(e, a).unsigned(), absolute(e, b).unsigned()
    inverse, wide = const(U64, 2**64 - 1) // f.maximum(divisor, 1), integer(128, False)
    guess = f.cast(f.cast(size, wide) * f.cast(inverse, wide) >> 64, U64)  # at most 1 too small
    quotient = f.cast(guess + f.cast(size - guess * divisor >= divisor, U64), a.type)
    return e.select(a ^ b < 0, -quotient, quotient) if a.type.is_signed else quotient


def _rounds_up(rest: Value, divisor: Value) -> Value:
    if divisor.constant is not None and divisor.constant > 0:
        return rest < 0
    return (rest != 0) & (rest ^ divisor < 0)


def _is_power_of_two(x: Value) -> bool:
    return isinstance(x.constant, int) and x.constant > 0 and x.constant.bit_count() == 1


def floor_divide(e: Emitter, a: Value, b: Value) -> Value:
    if _is_power_of_two(b):
        return a >> e.f.intrinsic("ctpop", b - 1)
    quotient, rest = _divide(e, a, b)
    return quotient - e.f.cast(_rounds_up(rest, b), a.type)


def remainder(e: Emitter, a: Value, b: Value) -> Value:
    if _is_power_of_two(b):
        return a & (b - 1)
    rest = fmod(e, a, b)
    return e.select(_rounds_up(rest, b), rest + b, rest)


def fmod(e: Emitter, a: Value, b: Value) -> Value:
    return _divide(e, a, b)[1]


def reciprocal(e: Emitter, x: Value) -> Value:
    """NumPy divides in floats, so zero gives whatever infinity converts to."""
    return float_to_integer(e.f, 1 / e.f.cast(x, F64), x.type)


def power(e: Emitter, base: Value, exponent: Value) -> Value:
    """By repeated squaring. A negative exponent is taken as unsigned."""
    exponent = exponent.unsigned()
    if exponent.constant is None:
        return e.outlined("power", [base, exponent], base.type, _define_power)
    result = const(base.type, 1)
    for digit in f"{exponent.constant:b}":
        result = result * result * (base if digit == "1" else 1)
    return result


def _define_power(e: Emitter) -> None:
    f = e.f
    square, digits = (f.variable(argument.type, argument) for argument in f.arguments)
    result = f.variable(square.type, 1)
    with f.while_(lambda: digits.get() != 0):
        result.set(result.get() * f.select(digits.get() & 1 == 0, 1, square.get()))
        square.set(square.get() * square.get())
        digits.set(digits.get() >> 1)
    f.ret(result.get())


def absolute(e: Emitter, x: Value) -> Value:
    return e.select(x < 0, -x, x) if x.type.is_signed else x


def sign(e: Emitter, x: Value) -> Value:
    return e.f.cast(x > 0, x.type) - e.f.cast(x < 0, x.type)


def left_shift(e: Emitter, x: Value, count: Value) -> Value:
    return e.select(count.unsigned() < x.type.bits, x << (count & (x.type.bits - 1)), 0)


def right_shift(e: Emitter, x: Value, count: Value) -> Value:
    last = x.type.bits - 1
    if x.type.is_signed:
        return x >> e.f.minimum(count.unsigned(), last).signed()
    return e.select(count <= last, x >> (count & last), 0)


def bitwise_count(e: Emitter, x: Value) -> Value:
    return e.f.cast(e.f.intrinsic("ctpop", absolute(e, x)), U8)


def _unsigned_gcd(e: Emitter, a: Value, b: Value) -> Value:
    sizes = [absolute(e, a).unsigned(), absolute(e, b).unsigned()]
    return e.outlined("gcd", sizes, sizes[0].type, _define_gcd)


def _define_gcd(e: Emitter) -> None:
    f = e.f
    a, b = (f.variable(argument.type, argument) for argument in f.arguments)
    with f.while_(lambda: b.get() != 0):
        rest = a.get() % b.get()
        a.set(b.get())
        b.set(rest)
    f.ret(a.get())


def gcd(e: Emitter, a: Value, b: Value) -> Value:
    return e.f.cast(_unsigned_gcd(e, a, b), a.type)


def lcm(e: Emitter, a: Value, b: Value) -> Value:
    share = _divide(e, absolute(e, a).unsigned(), _unsigned_gcd(e, a, b))[0]
    return e.f.cast(share, a.type) * absolute(e, b)


def multiply_modulo(e: Emitter, a: Value, b: Value, modulus: Value) -> Value:
    return e.outlined("multiply_modulo", [a, b, modulus], a.type, _define_multiply_modulo)


def _define_multiply_modulo(e: Emitter) -> None:
    """Twice takes off a multiple that floats find, and that is never too large."""
    f, (a, b, modulus), wide = e.f, e.f.arguments, integer(128, False)
    product, overflowed = f.checked("mul", a, b)
    with f.if_(~overflowed, likely=True):
        f.ret(product)
    size = f.maximum(absolute(e, modulus).unsigned(), 1)
    factors = [f.variable(U64, absolute(e, each).unsigned()) for each in (a, b)]
    for factor in factors:
        with f.if_(factor.get() >= size):
            factor.set(factor.get() % size)
    rest = f.cast(factors[0].get(), wide) * f.cast(factors[1].get(), wide)
    inverse = (1 - 2.0**-49) / f.cast(size, F64)
    for _ in range(2):
        high, low = (f.cast(f.cast(part, U64), F64) for part in (rest >> 64, rest))
        times = f.cast(f.cast((high * 2.0**64 + low) * inverse, a.type), U64)
        rest = rest - f.cast(times, wide) * f.cast(size, wide)
    left = f.cast(rest, U64)
    left = e.select(left >= size, left - size, left)
    f.ret(e.select((a ^ b < 0) & (left != 0), size - left, left).signed())


def quotient(e: Emitter, a: Value, b: Value) -> Value:
    return e.outlined("quotient", [a, b], F64, _define_quotient)


def _define_quotient(e: Emitter) -> None:
    """Ints that floats do not hold are divided bit by bit, to 62 bits and one for the rest."""
    f, (a, b) = e.f, e.f.arguments
    top, bottom = absolute(e, a).unsigned(), absolute(e, b).unsigned()
    with f.if_((top | bottom <= 2**53) | (a == 0) | (b == 0), likely=True):
        f.ret(f.cast(a, F64) / f.cast(b, F64))
    digits, rest = f.variable(U64, top // bottom), f.variable(U64, top % bottom)
    scale = f.variable(F64, e.select(a ^ b < 0, const(F64, -1), 1))
    with f.while_(lambda: digits.get() < 2**62):
        doubled = rest.get() << 1
        digits.set(digits.get() << 1 | f.cast(doubled >= bottom, U64))
        rest.set(e.select(doubled >= bottom, doubled - bottom, doubled))
        scale.set(scale.get() * 0.5)
    f.ret(f.cast(digits.get() | f.cast(rest.get() != 0, U64), F64) * scale.get())
