"""Elementwise ops with NumPy's meaning, where ONNX's own differs or is left open."""

from __future__ import annotations

import operator
from collections.abc import Callable

from vitrify.backends.onnx import floats
from vitrify.backends.onnx.floats import where
from vitrify.backends.onnx.writer import BOOL, F64, I64, U64, Tensor

Rules = dict[str, Callable[..., Tensor]]


def _divisor(y: Tensor) -> Tensor:
    """Runtimes trap on dividing by 0, and on dividing the lowest integer by -1."""
    return where(y.equals(0) | _is_minus_one(y), 1, y)


def _is_minus_one(y: Tensor) -> Tensor:
    return y.equals(-1) if y.dtype.kind == "i" else y < 0


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    return x.op("Mod", _divisor(y))


def _borrows(x: Tensor, y: Tensor) -> Tensor:
    """1 where rounding the quotient down differs from truncating it, else 0."""
    return (~_remainder(x, y).equals(0) & ((x < 0) ^ (y < 0))).cast(x.dtype)


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    # Not `x - x / y * y`, which ONNX Runtime's optimiser rearranges as if it were on floats.
    return _remainder(x, y) - _borrows(x, y) * y


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    quotient = x / _divisor(y) - _borrows(x, y)
    return where(y.equals(0), 0, where(_is_minus_one(y), -x, quotient))


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, since ONNX Runtime's `Pow` goes through floats."""

    def step(_: Tensor, result: Tensor, square: Tensor, rest: Tensor) -> list[Tensor]:
        half = rest / 2
        result = where(rest.equals(half * 2), result, result * square)
        return [(half > 0).any(), result, square * square, half]

    initial = [base * 0 + exponent * 0 + 1, base, exponent]
    return base.writer.loop(None, (exponent > 0).any(), initial, step)[0]


def _shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    """ONNX shifts only unsigned integers, and by less than their width."""
    fits = (count >= 0) & (count < 8 * x.dtype.itemsize)
    bits = (
        x.cast(I64).cast(U64).op("BitShift", where(fits, count, 0).cast(U64), direction=direction)
    )
    return where(fits, bits.cast(x.dtype), 0)


def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    signs = -(x < 0).cast(x.dtype)
    return _shift(x.op("BitwiseXor", signs), count, "RIGHT").op("BitwiseXor", signs)


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    def step(_: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        left = _fmod(a, b)
        return [(~left.equals(0)).any(), where(b.equals(0), a, b), left]

    always = x.writer.constant(True, BOOL)
    return abs(x.writer.loop(None, always, [x + y * 0, y + x * 0], step)[0])


def _bit_count(x: Tensor) -> Tensor:
    bits = abs(x).cast(U64)
    positions = x.writer.constant(range(8 * x.dtype.itemsize), U64)
    each = bits.op("Unsqueeze", [-1]).op("BitShift", positions, direction="RIGHT")
    ones = each.op("BitwiseAnd", x.writer.constant(1, U64)).cast(I64)
    return ones.op("MatMul", x.writer.constant([1] * 8 * x.dtype.itemsize))


def truth(x: Tensor) -> Tensor:
    return x if x.dtype == BOOL else ~x.equals(0)


def _same(x: Tensor) -> Tensor:
    return x


def _never(x: Tensor) -> Tensor:
    return ~x.equals(x)


_FOR_ANY_NUMBER: Rules = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"negative": operator.neg, "absolute": abs, "positive": _same, "conjugate": _same},
    **{"less": operator.lt, "less_equal": operator.le},
    **{"greater": operator.gt, "greater_equal": operator.ge},
    "square": lambda x: x * x,
    "equal": lambda x, y: x.equals(y),
    "not_equal": lambda x, y: ~x.equals(y),
    "logical_and": lambda x, y: truth(x) & truth(y),
    "logical_or": lambda x, y: truth(x) | truth(y),
    "logical_xor": lambda x, y: truth(x) ^ truth(y),
    "logical_not": lambda x: ~truth(x),
    "clip": lambda x, low, high: compute("minimum", compute("maximum", x, low), high),
}

_FOR_INTEGERS: Rules = {
    **{"floor_divide": _floor_divide, "remainder": _remainder, "fmod": _fmod, "power": _power},
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    **dict.fromkeys(("maximum", "fmax"), lambda x, y: where(x > y, x, y)),
    **dict.fromkeys(("minimum", "fmin"), lambda x, y: where(x < y, x, y)),
    **{"isnan": _never, "isinf": _never, "isfinite": lambda x: x.equals(x)},
    **{"right_shift": _right_shift, "gcd": _gcd, "bitwise_count": _bit_count},
    "left_shift": lambda x, count: _shift(x, count, "LEFT"),
    "lcm": lambda x, y: abs(x) / _divisor(_gcd(x, y)) * abs(y),
    "sign": lambda x: x.op("Sign"),
    "reciprocal": lambda x: (1 / x.cast(F64)).cast(x.dtype),
    "bitwise_and": lambda x, y: x.op("BitwiseAnd", y),
    "bitwise_or": lambda x, y: x.op("BitwiseOr", y),
    "bitwise_xor": lambda x, y: x.op("BitwiseXor", y),
    "invert": lambda x: x.op("BitwiseNot"),
}

_FOR_BOOLS: Rules = {
    **dict.fromkeys(("add", "bitwise_or", "maximum", "fmax"), lambda x, y: x | y),
    **dict.fromkeys(("multiply", "bitwise_and", "minimum", "fmin"), lambda x, y: x & y),
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "absolute": _same,
    **{"less": lambda x, y: ~x & y, "less_equal": lambda x, y: ~x | y},
    **{"greater": lambda x, y: x & ~y, "greater_equal": lambda x, y: x | ~y},
}

_BY_KIND: dict[str, Rules] = {
    "b": _FOR_ANY_NUMBER | _FOR_INTEGERS | _FOR_BOOLS,
    "i": _FOR_ANY_NUMBER | _FOR_INTEGERS,
    "u": _FOR_ANY_NUMBER | _FOR_INTEGERS,
    "f": _FOR_ANY_NUMBER | floats.RULES,
}


def compute(name: str, *operands: Tensor) -> Tensor:
    if name == "where":
        return where(*operands)
    rule = _BY_KIND[operands[0].dtype.kind].get(name)
    if rule is None:
        operands[0].writer.refuse(f"ONNX cannot express {name}.", "Compute it outside the model.")
    return rule(*operands)


def overflows(name: str, *operands: Tensor) -> Tensor:
    """Whether arithmetic on Python ints leaves 64 bits, or comes within rounding of doing so."""
    rough = [operand.cast(F64) for operand in operands]
    if name == "left_shift":
        name, rough[1] = "ldexp", operands[1]
    return abs(compute(name, *rough)) >= 2.0**63
