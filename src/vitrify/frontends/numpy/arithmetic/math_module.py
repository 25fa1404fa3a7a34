"""The `math` module: NumPy's functions on Python floats, raising where Python does."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from vitrify.frontends.numpy.arithmetic import numbers
from vitrify.frontends.numpy.arithmetic.numbers import check_no_overflow, negation
from vitrify.frontends.numpy.arithmetic.scalars import float_, index, scalar
from vitrify.frontends.numpy.arithmetic.ufuncs import real_power
from vitrify.frontends.numpy.core.arguments import select
from vitrify.frontends.numpy.core.conversion import is_scalar, to_int
from vitrify.frontends.numpy.core.operand import check, elementwise, equal, unequal
from vitrify.frontends.numpy.core.registry import RULES, need, rule

_DOMAIN_ERROR = "math domain error"

# For each function: its op, and the arguments that it rejects. None of them rejects NaN.
_UNARY: dict[str, tuple[str, Callable[[Any], Any] | None]] = {
    **{name: (name, None) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "cbrt")},
    **{name: (name, None) for name in ("erf", "erfc", "fabs", "isnan", "isinf", "isfinite")},
    **{name: (name, partial(elementwise, "isinf")) for name in ("sin", "cos", "tan")},
    **{name: (name, lambda x: x <= 0.0) for name in ("log", "log2", "log10")},
    "log1p": ("log1p", lambda x: x <= -1.0),
    "sqrt": ("sqrt", lambda x: x < 0.0),
    "asin": ("arcsin", lambda x: abs(x) > 1.0),
    "acos": ("arccos", lambda x: abs(x) > 1.0),
    "atan": ("arctan", None),
    "asinh": ("arcsinh", None),
    "acosh": ("arccosh", lambda x: x < 1.0),
    "atanh": ("arctanh", lambda x: abs(x) >= 1.0),
    "degrees": ("rad2deg", None),
    "radians": ("deg2rad", None),
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh")


def _unary(name: str, x: Any, /) -> Any:
    op, is_rejected = _UNARY[name]
    x = float_(x)
    if is_rejected:
        check(negation(is_rejected(x)), ValueError, _DOMAIN_ERROR)
    result = elementwise(op, x)
    if name in _OVERFLOWING:
        check_no_overflow(result, x)
    return result


def _binary(op: str, x: Any, y: Any, /) -> Any:
    return elementwise(op, float_(x), float_(y))


def _to_whole(op: str, x: Any, /) -> Any:
    x = scalar(x) if is_scalar(x) else float_(x)
    if x.is_python and x.kind in "bi":
        return to_int(x)
    return to_int(elementwise(op, float_(x)))


RULES.update({getattr(math, name): partial(_unary, name) for name in _UNARY})
RULES[math.atan2] = partial(_binary, "arctan2")
RULES[math.copysign] = partial(_binary, "copysign")
RULES[math.nextafter] = partial(_binary, "nextafter")
RULES[math.floor] = partial(_to_whole, "floor")
RULES[math.ceil] = partial(_to_whole, "ceil")


@rule(math.trunc)
def trunc(x: Any, /) -> Any:
    need(is_scalar(x) and hasattr(scalar(x).python_class, "__trunc__"))
    return to_int(scalar(x))


@rule(math.log)
def log(x: Any, /, *base: Any) -> Any:
    need(len(base) <= 1)
    return _unary("log", x) / _unary("log", *base) if base else _unary("log", x)


@rule(math.pow)
def power(x: Any, y: Any, /) -> Any:
    x, y = float_(x), float_(y)
    check(numbers.has_finite_pole(x, y), ValueError, _DOMAIN_ERROR)
    check(numbers.has_real_power(x, y), ValueError, _DOMAIN_ERROR)
    result = real_power(x, y)
    check_no_overflow(result, x, y)
    return result


@rule(math.fmod)
def fmod(x: Any, y: Any, /) -> Any:
    x, y = float_(x), float_(y)
    result = elementwise("fmod", x, y)
    check(equal(result, result) | unequal(x, x) | unequal(y, y), ValueError, _DOMAIN_ERROR)
    return result


@rule(math.hypot)
def hypot(*coordinates: Any) -> Any:
    need(2 <= len(coordinates) <= 4)
    return reduce(partial(_binary, "hypot"), coordinates)


@rule(math.gcd)
def gcd(*values: Any) -> Any:
    need(len(values) > 1)
    # Only the magnitude of the lowest int is out of range, and `abs` raises for it.
    return abs(reduce(partial(elementwise, "gcd"), map(index, values)))


@rule(math.lcm)
def lcm(a: Any, b: Any, /) -> Any:
    a, b = index(a), index(b)
    return abs(elementwise("floor_divide", a, elementwise("gcd", a, b)) * b)


@rule(math.isqrt)
def isqrt(n: Any, /) -> Any:
    n = index(n)
    check(n >= 0, ValueError, "isqrt() argument must be nonnegative")
    root = to_int(elementwise("sqrt", float_(n)))
    return select(root * root > n, root - 1, root)


@rule(math.prod)
def prod(factors: Any, /, *, start: Any = 1) -> Any:
    need(isinstance(factors, tuple | list) and all(map(is_scalar, (start, *factors))))
    return math.prod(factors, start=start)


@rule(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b, rel_tol, abs_tol = map(float_, (a, b, rel_tol, abs_tol))
    is_negative = (rel_tol < 0.0) | (abs_tol < 0.0)
    check(negation(is_negative), ValueError, "tolerances must be non-negative")
    gap = abs(b - a)
    is_near = (gap <= abs(rel_tol * b)) | (gap <= abs(rel_tol * a)) | (gap <= abs_tol)
    return equal(a, b) | (is_near & elementwise("isfinite", a) & elementwise("isfinite", b))
