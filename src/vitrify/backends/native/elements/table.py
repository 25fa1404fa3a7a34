"""One row for each elementwise op: its cost, and its rule for each kind of dtype."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from vitrify.backends.native.elements import (
    complexes,
    exponentials,
    floats,
    integers,
    logarithms,
    trigonometry,
)
from vitrify.backends.native.elements.emitter import Emitter
from vitrify.backends.native.elements.floats import elementary
from vitrify.backends.native.elements.registers import Complex, DType, Element, from_parts, parts
from vitrify.backends.native.llvm import FALSE, TRUE, Function, Value, const, target_cpu
from vitrify.lazy_dataclasses import lazy_dataclass

# Takes an emitter and the operands.
Rule = Callable[..., Element]

# The cost of a call to the C library, which takes one element at a time.
_CALL = 100


@lazy_dataclass(frozen=True, slots=True)
class Row:
    cost: int
    boolean: Rule | None = None
    integer: Rule | None = None
    real: Rule | None = None
    complex: Rule | None = None

    def rule(self, dtype: DType) -> Rule | None:
        if dtype.kind in "iu":
            return self.integer
        return {"b": self.boolean, "f": self.real, "c": self.complex}.get(dtype.kind)


def _plain(function: Callable[..., Element]) -> Rule:
    """A rule that needs only operators."""
    return lambda e, *operands: function(*operands)


def _each_part(rule: Callable[..., Value]) -> Rule:
    def on_parts(e: Emitter, *operands: Element) -> Element:
        return from_parts([rule(e, *group) for group in zip(*map(parts, operands), strict=True)])

    return on_parts


def _any_dtype(rule: Rule) -> Row:
    return Row(1, rule, rule, rule, rule)


def _bitwise(function: Callable[..., Value]) -> Row:
    return Row(1, _plain(function), _plain(function))


def _logical(function: Callable[..., Value]) -> Row:
    def truth(x: Element) -> Value:
        return ~complexes.is_zero(x) if isinstance(x, Complex) else x != 0

    return _any_dtype(lambda e, *operands: function(*map(truth, operands)))


def _comparison(relation: Callable[..., Value], complex: Rule) -> Row:
    def of_integers(e: Emitter, a: Value, b: Value) -> Value:
        if a.type is b.type:
            return relation(a, b)
        # NumPy has loops that compare int64 with uint64. A negative is below every unsigned.
        negative = (a if a.type.is_signed else b) < 0
        if_negative = relation(FALSE, TRUE) if a.type.is_signed else relation(TRUE, FALSE)
        return e.select(negative, if_negative, relation(a.unsigned(), b.unsigned()))

    return Row(1, _plain(relation), of_integers, _plain(relation), complex)


def _extreme(real: Rule, *, largest: bool, keep_nan: bool) -> Row:
    rule = _larger if largest else _smaller
    return Row(2, rule, rule, real, complexes.extreme(largest=largest, keep_nan=keep_nan))


def _rounding(name: str) -> Row:
    return Row(1, _same, _same, lambda e, x: e.f.intrinsic(name, x))


def _test(of_whole: Value, real: Callable[..., Value], join: Callable[..., Value]) -> Row:
    """A property that is `of_whole` for every integer, and `join`s over a complex's parts."""
    fixed: Rule = _plain(lambda x: of_whole)
    return Row(1, fixed, fixed, real, lambda e, z: join(real(e, z.real), real(e, z.imag)))


def _function(cost: int, name: str, inline: floats.FloatRule | None = None) -> Row:
    """An elementary function that the C library has for complex numbers too."""
    return Row(cost, real=elementary(name, inline), complex=complexes.libm(f"c{name}"))


def _same(e: Emitter, x: Element) -> Element:
    return x


def _larger(e: Emitter, a: Value, b: Value) -> Value:
    return e.f.maximum(a, b)


def _smaller(e: Emitter, a: Value, b: Value) -> Value:
    return e.f.minimum(a, b)


def _clip(e: Emitter, x: Value, low: Value, high: Value) -> Value:
    return _smaller(e, _larger(e, x, low), high)


def _where(e: Emitter, condition: Value, a: Element, b: Element) -> Element:
    return _each_part(lambda e, x, y: e.select(condition, x, y))(e, a, b)


def _imag(x: Element) -> Value:
    return x.imag if isinstance(x, Complex) else const(x.type, 0)


_add, _subtract = _each_part(lambda e, a, b: a + b), _each_part(lambda e, a, b: a - b)
_negative = _each_part(lambda e, x: -x)
_rint = _each_part(lambda e, x: e.f.intrinsic("rint", x))

# Columns: cost, bool, integer, float, complex.
ROWS: dict[str, Row] = {
    "add": Row(1, _plain(operator.or_), _add, _add, _add),
    "subtract": Row(1, None, _subtract, _subtract, _subtract),
    "multiply": Row(
        1, _plain(operator.and_), _plain(operator.mul), floats.product, complexes.multiply
    ),
    "divide": Row(6, None, None, _plain(operator.truediv), complexes.divide),
    "floor_divide": Row(35, None, integers.floor_divide, floats.floor_divide),
    "remainder": Row(25, None, integers.remainder, floats.remainder),
    "fmod": Row(20, None, integers.fmod, floats.fmod),
    "power": Row(70, None, integers.power, floats.power, complexes.power),
    "negative": Row(1, None, _negative, _negative, _negative),
    "positive": Row(0, _same, _same, _same, _same),
    "absolute": Row(1, _same, integers.absolute, Emitter.abs, complexes.absolute),
    "fabs": Row(1, real=Emitter.abs),
    "sign": Row(3, None, integers.sign, floats.sign, complexes.sign),
    "square": Row(
        1,
        None,
        lambda e, x: x * x,
        lambda e, x: floats.product(e, x, x),
        lambda e, z: complexes.multiply(e, z, z),
    ),
    "reciprocal": Row(6, None, integers.reciprocal, lambda e, x: 1 / x, complexes.reciprocal),
    "sqrt": Row(10, real=Emitter.sqrt, complex=complexes.libm("csqrt")),
    "cbrt": Row(_CALL, real=elementary("cbrt")),
    "exp": Row(15, real=floats.exp, complex=complexes.exp),
    "exp2": Row(15, real=floats.exp2, complex=complexes.exp2),
    "expm1": Row(18, real=elementary("expm1", exponentials.expm1), complex=complexes.expm1),
    "log": _function(22, "log", logarithms.log),
    "log2": Row(22, real=elementary("log2", logarithms.log2), complex=complexes.log2),
    "log10": Row(22, real=elementary("log10", logarithms.log10), complex=complexes.log10),
    "log1p": Row(25, real=floats.log1p, complex=complexes.log1p),
    "logaddexp": Row(50, real=floats.logaddexp),
    "logaddexp2": Row(50, real=floats.logaddexp2),
    "sin": _function(22, "sin", trigonometry.sin),
    "cos": _function(22, "cos", trigonometry.cos),
    "tan": _function(26, "tan", trigonometry.tan),
    "arcsin": _function(22, "asin", trigonometry.arcsin),
    "arccos": _function(22, "acos", trigonometry.arccos),
    "arctan": _function(30, "atan", trigonometry.arctan),
    "arctan2": Row(32, real=elementary("atan2", trigonometry.arctan2)),
    "hypot": Row(15, real=trigonometry.hypot),
    "sinh": _function(25, "sinh", exponentials.sinh),
    "cosh": _function(22, "cosh", exponentials.cosh),
    "tanh": _function(22, "tanh", exponentials.tanh),
    "arcsinh": _function(_CALL, "asinh"),
    "arccosh": _function(_CALL, "acosh"),
    "arctanh": _function(_CALL, "atanh"),
    "erf": Row(45, real=elementary("erf", exponentials.erf)),
    "erfc": Row(_CALL, real=elementary("erfc")),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "rint": Row(1, real=_rint, complex=_rint),
    "copysign": Row(1, real=Emitter.copysign),
    "nextafter": Row(_CALL, real=elementary("nextafter")),
    "signbit": Row(1, real=Emitter.signbit),
    "heaviside": Row(3, real=floats.heaviside),
    "ldexp": Row(_CALL, real=floats.ldexp),
    "deg2rad": Row(1, real=floats.deg2rad),
    "rad2deg": Row(1, real=floats.rad2deg),
    "isnan": _test(FALSE, Emitter.is_nan, operator.or_),
    "isinf": _test(FALSE, Emitter.is_infinite, operator.or_),
    "isfinite": _test(TRUE, Emitter.is_finite, operator.and_),
    "maximum": _extreme(floats.maximum, largest=True, keep_nan=True),
    "minimum": _extreme(floats.minimum, largest=False, keep_nan=True),
    "fmax": _extreme(floats.fmax, largest=True, keep_nan=False),
    "fmin": _extreme(floats.fmin, largest=False, keep_nan=False),
    "clip": Row(3, _clip, _clip, floats.clip, complexes.clip),
    "equal": _comparison(operator.eq, complexes.equal),
    "not_equal": _comparison(operator.ne, lambda e, a, b: ~complexes.equal(e, a, b)),
    "less": _comparison(operator.lt, complexes.less),
    "less_equal": _comparison(operator.le, complexes.less_equal),
    "greater": _comparison(operator.gt, lambda e, a, b: complexes.less(e, b, a)),
    "greater_equal": _comparison(operator.ge, lambda e, a, b: complexes.less_equal(e, b, a)),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    "bitwise_and": _bitwise(operator.and_),
    "bitwise_or": _bitwise(operator.or_),
    "bitwise_xor": _bitwise(operator.xor),
    "invert": _bitwise(operator.invert),
    "left_shift": Row(2, integer=integers.left_shift),
    "right_shift": Row(2, integer=integers.right_shift),
    "bitwise_count": Row(6, integer=integers.bitwise_count),
    "gcd": Row(3 * _CALL, integer=integers.gcd),
    "lcm": Row(3 * _CALL, integer=integers.lcm),
    "multiply_modulo": Row(_CALL, integer=integers.multiply_modulo),
    "quotient": Row(20, integer=integers.quotient),
    "conjugate": Row(1, None, _same, _same, lambda e, z: Complex(z.real, -z.imag)),
    "where": _any_dtype(_where),
    "complex": Row(0, real=_plain(Complex)),
    "real": _any_dtype(lambda e, x: parts(x)[0]),
    "imag": _any_dtype(_plain(_imag)),
}


def emit_element(
    f: Function, name: str, dtype: DType, operands: Sequence[Element], *, vectorised: bool = True
) -> Element:
    """One element of the op `name`, whose loop takes `dtype`.

    Pass `vectorised=False` in code that no vector loop will hold.
    The fast-math flags in force in `f` are ignored.
    """
    rule = ROWS[name].rule(dtype) if name in ROWS else None
    if rule is None:
        raise NotImplementedError(f"native code has no {name} for {dtype}")
    with f.fast_math(""):
        return rule(Emitter(f, inline=vectorised and target_cpu().has_fma), *operands)


def element_cost(name: str, dtype: DType) -> int:
    """Roughly how many additions one element costs, in a vector loop where there can be one."""
    cost = ROWS[name].cost
    if dtype.kind != "c":
        return cost
    if name in ("absolute", "sign"):
        return ROWS["hypot"].cost + 4 * cost
    # From the square root up, complex functions are calls.
    return 4 * cost if cost < ROWS["sqrt"].cost or name in ("exp", "exp2") else 3 * _CALL
