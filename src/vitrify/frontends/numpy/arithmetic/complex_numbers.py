"""Python's complex arithmetic from 3.14 on, which follows C99 at zeros and infinities.

A real operand is no longer made complex first, and a product or quotient that should be infinite
or zero no longer ends as NaN in both parts.

    2.0 * complex(inf, 1)    ->    complex(inf, 2), where it was complex(inf, nan)
"""

from __future__ import annotations

import math
from typing import Any

from vitrify import ops
from vitrify.frontends.numpy.core.arguments import select
from vitrify.frontends.numpy.core.conversion import python_scalar
from vitrify.frontends.numpy.core.operand import branch, elementwise, emit
from vitrify.ir import COMPLEX, FLOAT

OPERATIONS = ("add", "subtract", "multiply", "divide")


def arithmetic(name: str, left: Any, right: Any) -> Any:
    """At least one operand is complex, and a divisor is not zero."""
    if left.kind == right.kind or (name == "divide" and right.kind == "c"):
        left = python_scalar(left, COMPLEX)
        result = elementwise(name, left, right)
        if name in ("add", "subtract"):
            return result
        real, imag = (elementwise("isnan", part) for part in _parts(result))
        return branch(real & imag, lambda: _recovered(name, left, right, result), lambda: result)
    (a, *b), (c, *d) = _parts(left), _parts(right)
    if name in ("add", "subtract"):
        imag = b[0] if b else d[0] if name == "add" else -d[0]
    else:
        imag = elementwise(name, b[0], c) if b else a * d[0]
    return emit(ops.MAKE_COMPLEX, elementwise(name, a, c), imag)


def _parts(number: Any) -> list[Any]:
    if number.kind != "c":
        return [python_scalar(number, FLOAT)]
    return [emit(ops.REAL, number), emit(ops.IMAG, number)]


def _direction(number: Any) -> list[Any]:
    """The parts, where an infinite number has only ones and zeros, and NaN counts as zero."""

    def tamed(part: Any) -> Any:
        is_kept = elementwise("isfinite", part) & elementwise("logical_not", is_infinite)
        unit = elementwise("copysign", python_scalar(elementwise("isinf", part), FLOAT), part)
        return select(is_kept, part, unit)

    is_infinite = elementwise("isinf", number)
    return list(map(tamed, _parts(number)))


def _recovered(name: str, left: Any, right: Any, lost: Any) -> Any:
    (a, b), (c, d) = _direction(left), _direction(right)
    grows, shrinks = elementwise("isinf", left), elementwise("isinf", right)
    if name == "multiply":
        applies, scale = grows | shrinks, math.inf
        for term in (x * y for x in _parts(left) for y in _parts(right)):
            applies = applies | elementwise("isinf", term)
    else:
        applies = grows & elementwise("isfinite", right) | shrinks & elementwise("isfinite", left)
        scale, d = select(grows, math.inf, 0.0), -d
    found = emit(ops.MAKE_COMPLEX, scale * (a * c - b * d), scale * (a * d + b * c))
    return select(applies, found, lost)
