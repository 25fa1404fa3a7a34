"""The floating-point operations that ops are written in.

Nothing here carries a fast-math flag, so every rounding written is a rounding made. Values may be
scalars or vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

from vitrify.backends.native.llvm import (
    Function,
    Operand,
    Type,
    Value,
    const,
    define_helper,
    integer,
    target_cpu,
)
from vitrify.lazy_dataclasses import lazy_dataclass

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603333")

# The C library's errno is never read, so its functions count as pure.
PURE = "nounwind willreturn memory(none)"


def fraction_bits(type: Type) -> int:
    return 23 if type.bits == 32 else 52


def exponent_bias(type: Type) -> int:
    return 127 if type.bits == 32 else 1023


def split(number: Fraction, type: Type, count: int = 2) -> list[float]:
    """Floats of `type`, largest first, whose sum is nearest to `number`."""
    pieces: list[float] = []
    for _ in range(count):
        pieces.append(float(const(type, float(number)).constant or 0))
        number -= Fraction(pieces[-1])
    return pieces


@lazy_dataclass(frozen=True, slots=True)
class Emitter:
    """`inline` says to write elementary functions out, which needs a fused multiply-add."""

    f: Function
    inline: bool

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        return self.f.select(condition, if_true, if_false)

    def choose(self, *cases: tuple[Value, Operand], otherwise: Value) -> Value:
        """The value of the first case whose condition holds."""
        for condition, value in reversed(cases):
            otherwise = self.select(condition, value, otherwise)
        return otherwise

    @property
    def has_fma(self) -> bool:
        return target_cpu().has_fma

    def fma(self, a: Value, b: Operand, c: Operand) -> Value:
        """`a * b + c`, rounded once on a CPU that can."""
        return self.f.intrinsic("fma" if self.has_fma else "fmuladd", a, b, c)

    def abs(self, x: Value) -> Value:
        return self.f.intrinsic("fabs", x)

    def sqrt(self, x: Value) -> Value:
        return self.f.intrinsic("sqrt", x)

    def floor(self, x: Value) -> Value:
        return self.f.intrinsic("floor", x)

    def copysign(self, magnitude: Operand, sign: Value) -> Value:
        if not isinstance(magnitude, Value):
            magnitude = const(sign.type, magnitude)
        return self.f.intrinsic("copysign", magnitude, sign)

    def is_nan(self, x: Value) -> Value:
        return x != x

    def is_infinite(self, x: Value) -> Value:
        return self.abs(x) == float("inf")

    def is_finite(self, x: Value) -> Value:
        return self.abs(x) < float("inf")

    def signbit(self, x: Value) -> Value:
        return self.bits(x).signed() < 0

    def at_most(self, x: Value, limit: float) -> Value:
        """Keeps NaN."""
        return self.select(x > limit, limit, x)

    def clamp(self, x: Value, low: float, high: float) -> Value:
        """Keeps NaN."""
        return self.at_most(self.select(x < low, low, x), high)

    def bits(self, x: Value) -> Value:
        return self.f.bitcast(x, x.type.of(integer(x.type.bits, False)))

    def from_bits(self, bits: Value, type: Type) -> Value:
        return self.f.bitcast(bits, type)

    def polynomial(self, x: Value, table: dict[int, tuple[float, ...]]) -> Value:
        """Estrin's scheme, for a short chain of dependent steps, with the constant added last."""
        first, *rest = (const(x.type, number) for number in table[x.type.bits])
        power = x
        while len(rest) > 1:
            pairs = [self.fma(power, rest[i + 1], rest[i]) for i in range(0, len(rest) - 1, 2)]
            rest = pairs + rest[2 * len(pairs) :]
            if len(rest) > 1:
                power = power * power
        return self.fma(x, rest[0], first)

    def ordered_sum(self, large: Value, small: Value) -> tuple[Value, Value]:
        """The rounded sum and its exact error. `large` is zero or has the greater exponent."""
        total = large + small
        return total, (large - total) + small

    def exact_product(self, a: Value, b: Value) -> tuple[Value, Value]:
        """The rounded product and its exact error."""
        product = a * b
        return product, self.fma(a, b, -product)

    def libm(self, name: str, *arguments: Value) -> Value:
        """Call the C library's function for the first argument's type."""
        type = arguments[0].type
        symbol = name + "f" * (type.bits == 32)
        # LLVM would turn pow(8, x) into exp2(3 * x), which is hundreds of ulps out.
        attributes = f"{PURE} nobuiltin" if name == "pow" else PURE
        self.f.mark_scalar()
        return self.f.call_external(symbol, type, *arguments, attributes=attributes)

    def outlined(
        self, name: str, arguments: Sequence[Value], result: Type, body: Callable[[Emitter], None]
    ) -> Value:
        """Call a helper function, which is where an op keeps its loops and branches."""
        types = [argument.type for argument in arguments]
        symbol = f"vitrify.{name}.{types[0].kind}{types[0].bits}"
        callee = define_helper(
            self.f.module, symbol, result, types, lambda g: body(Emitter(g, False))
        )
        self.f.mark_scalar()
        return self.f.call(callee, *arguments)
