"""Complex ops. Each uses the formula NumPy uses, since that decides infinities and NaNs."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan

from vitrify.backends.native.elements import exponentials, trigonometry
from vitrify.backends.native.elements.emitter import LN2, LN10, PURE, Emitter
from vitrify.backends.native.elements.registers import Complex
from vitrify.backends.native.llvm import (
    F32,
    I32,
    Operand,
    Type,
    Value,
    const,
    poison,
    struct,
    target_cpu,
    vector,
)
from vitrify.ops.releases import numpy_since

ComplexRule = Callable[..., Complex]

# NumPy multiplies out whole powers below this.
_MULTIPLIED_POWERS = 100


def select(e: Emitter, condition: Value, a: Complex, b: Complex) -> Complex:
    return Complex(e.select(condition, a.real, b.real), e.select(condition, a.imag, b.imag))


def _constant(type: Type, real: float, imag: float = 0) -> Complex:
    return Complex(const(type, real), const(type, imag))


def _scaled(z: Complex, factor: Operand) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def is_nan(e: Emitter, z: Complex) -> Value:
    return e.is_nan(z.real) | e.is_nan(z.imag)


def is_zero(z: Complex) -> Value:
    return (z.real == 0) & (z.imag == 0)


def equal(e: Emitter, a: Complex, b: Complex) -> Value:
    return (a.real == b.real) & (a.imag == b.imag)


def _ordered(e: Emitter, a: Complex, b: Complex, imag_in_order: Value) -> Value:
    """Real parts decide first, unless an imaginary part is NaN."""
    comparable = ~(e.is_nan(a.imag) | e.is_nan(b.imag))
    return ((a.real < b.real) & comparable) | ((a.real == b.real) & imag_in_order)


def less(e: Emitter, a: Complex, b: Complex) -> Value:
    return _ordered(e, a, b, a.imag < b.imag)


def less_equal(e: Emitter, a: Complex, b: Complex) -> Value:
    return _ordered(e, a, b, a.imag <= b.imag)


def extreme(*, largest: bool, keep_nan: bool) -> ComplexRule:
    def rule(e: Emitter, a: Complex, b: Complex) -> Complex:
        wins = less_equal(e, b, a) if largest else less_equal(e, a, b)
        return select(e, wins | is_nan(e, a if keep_nan else b), a, b)

    return rule


def clip(e: Emitter, z: Complex, low: Complex, high: Complex) -> Complex:
    def before(a: Complex, b: Complex) -> Value:
        return e.select(a.real == b.real, a.imag < b.imag, a.real < b.real)

    z = select(e, is_nan(e, z) | before(low, z), z, low)
    return select(e, is_nan(e, z) | before(z, high), z, high)


def multiply(e: Emitter, a: Complex, b: Complex) -> Complex:
    real = e.fma(a.real, b.real, -(a.imag * b.imag))
    return Complex(real, e.fma(a.real, b.imag, a.imag * b.real))


def _unfused_multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _slope(e: Emitter, z: Complex) -> tuple[Value, Value, Value]:
    """For Smith's division: whether `z` is wide, `short / long`, and `abs(z)**2 / long`."""
    wide = e.abs(z.real) >= e.abs(z.imag)
    long, short = select(e, wide, z, Complex(z.imag, z.real))
    ratio = short / long
    return wide, ratio, long + short * ratio


def divide(e: Emitter, a: Complex, b: Complex) -> Complex:
    wide, ratio, size = _slope(e, b)
    turned = _scaled(a, ratio)
    if_wide = Complex(a.real + turned.imag, a.imag - turned.real)
    if_tall = Complex(turned.real + a.imag, turned.imag - a.real)
    quotient = _scaled(select(e, wide, if_wide, if_tall), 1 / size)
    return select(e, is_zero(b), _scaled(a, inf), quotient)


def reciprocal(e: Emitter, z: Complex) -> Complex:
    wide, ratio, size = _slope(e, z)
    real, imag = e.select(wide, 1, ratio) / size, -e.select(wide, ratio, 1) / size
    if numpy_since("2.6"):
        real = e.select((z.real == 0) & (z.imag == 0), inf, real)
    return Complex(real, imag)


def absolute(e: Emitter, z: Complex) -> Value:
    return trigonometry.hypot(e, *z)


def sign(e: Emitter, z: Complex) -> Complex:
    size, type = absolute(e, z), z.real.type
    zero = const(type, 0)
    along_real = Complex(e.copysign(1, z.real), zero)
    along_real = select(e, e.is_infinite(z.imag), _constant(type, nan, nan), along_real)
    along_imag = Complex(zero, e.select(z.imag > 0, const(type, 1), -1))
    infinite = select(e, e.is_infinite(z.real), along_real, along_imag)
    finite = select(e, size == 0, _constant(type, 0), Complex(z.real / size, z.imag / size))
    return select(e, size == inf, infinite, finite)


def libm(name: str) -> ComplexRule:
    """Call the C function, under the System V or the AArch64 calling convention."""

    def rule(e: Emitter, *operands: Complex) -> Complex:
        type = operands[0].real.type
        arguments = [part for operand in operands for part in operand]
        pair = struct(type, type)
        if type is F32 and target_cpu().is_x86:
            # Here both halves share one register. Elsewhere each has its own.
            pair = vector(type, 2)
            arguments = [_pack(e, operand, pair) for operand in operands]
        symbol = name + "f" * (type is F32)
        e.f.mark_scalar()
        return _unpack(e, e.f.call_external(symbol, pair, *arguments, attributes=PURE))

    return rule


def _pack(e: Emitter, z: Complex, pair: Type) -> Value:
    return e.f.insert(e.f.insert(poison(pair), z.real, 0), z.imag, 1)


def _unpack(e: Emitter, pair: Value) -> Complex:
    return Complex(e.f.extract(pair, 0), e.f.extract(pair, 1))


def exp(e: Emitter, z: Complex) -> Complex:
    if not e.inline:
        return libm("cexp")(e, z)
    turn = [trigonometry.cos(e, z.imag), trigonometry.sin(e, z.imag)]
    real, imag = exponentials.exp_times(e, z.real, turn)
    no_angle = ~e.is_finite(z.imag)
    vanishes = no_angle & (z.real == -inf)
    return Complex(
        e.choose((vanishes, 0), (no_angle & (z.real == inf), inf), otherwise=real),
        e.choose((vanishes, e.copysign(0, z.imag)), (z.imag == 0, z.imag), otherwise=imag),
    )


def exp2(e: Emitter, z: Complex) -> Complex:
    return exp(e, _scaled(z, float(LN2)))


def expm1(e: Emitter, z: Complex) -> Complex:
    half_sine = e.libm("sin", z.imag / 2)
    real = e.libm("expm1", z.real) * e.libm("cos", z.imag) - 2 * half_sine * half_sine
    return Complex(real, e.libm("exp", z.real) * e.libm("sin", z.imag))


def log2(e: Emitter, z: Complex) -> Complex:
    return _scaled(libm("clog")(e, z), float(1 / LN2))


def log10(e: Emitter, z: Complex) -> Complex:
    return _scaled(libm("clog")(e, z), float(1 / LN10))


def log1p(e: Emitter, z: Complex) -> Complex:
    real = z.real + 1
    return Complex(e.libm("log", e.libm("hypot", real, z.imag)), e.libm("atan2", z.imag, real))


def power(e: Emitter, base: Complex, exponent: Complex) -> Complex:
    type = base.real.type
    if exponent.imag.constant == 0 and exponent.real.constant in (1, 2, 3):
        result = _low_power(base, int(exponent.real.constant))
        return select(e, is_zero(base), _constant(type, 0), result)
    pair = e.outlined("complex_power", [*base, *exponent], struct(type, type), _define_power)
    return _unpack(e, pair)


def _low_power(base: Complex, count: int) -> Complex:
    return base if count == 1 else _unfused_multiply(base, _low_power(base, count - 1))


def _define_power(e: Emitter) -> None:
    f = e.f
    base, exponent = Complex(*f.arguments[:2]), Complex(*f.arguments[2:])
    type = base.real.type
    one = _constant(type, 1)

    def give(z: Complex) -> None:
        f.ret(_pack(e, z, f.callee.result))

    with f.if_(is_zero(exponent)):
        give(one)
    with f.if_(is_zero(base)):
        give(select(e, exponent.real > 0, _constant(type, 0), _constant(type, nan, nan)))
    size = e.abs(exponent.real)
    with f.if_((exponent.imag != 0) | (e.floor(size) != size) | (size >= _MULTIPLIED_POWERS)):
        give(libm("cpow")(e, base, exponent))
    for count in (1, 2, 3):
        with f.if_(exponent.real == count):
            give(_low_power(base, count))

    digits, result = f.cast(size, I32), one
    for place in range(_MULTIPLIED_POWERS.bit_length()):
        result = select(e, digits & (1 << place) != 0, _unfused_multiply(result, base), result)
        base = _unfused_multiply(base, base)
    give(select(e, exponent.real < 0, divide(e, one, result), result))
