"""Elementwise ops. Each row has, for each operand, its cotangent from `g`, `y` and the operands.

A cotangent of zero stays zero even where the derivative is not finite. So what `np.where` or a mask
leaves out gives no NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vitrify import ops
from vitrify.ir import Value
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.gradients.rules.step import Step, rule_of_result
from vitrify.transforms.terms import Term


def times(build: Emitter, cotangent: Value, derivative: Value) -> Value:
    return Term(build, lambda: cotangent).times(Term(build, lambda: derivative)).value


def _same(g: Term, *_: Term) -> Term:
    return g


def _extreme(beats: str, skips_nan: bool) -> tuple[Callable[..., Term], ...]:
    """Equal operands share the cotangent."""

    def share(g: Term, own: Term, other: Term) -> Any:
        wins = getattr(own, beats)(other).logical_or((other if skips_nan else own).isnan())
        return wins.where(g, (g * 0.5).only(own.equal(other)))

    return lambda g, y, a, b: share(g, a, b), lambda g, y, a, b: share(g, b, a)


def _absolute(g: Term, y: Term, a: Term) -> Any:
    if not a.is_complex:
        return g * a.sign()
    return g.to_complex().times((a.conj() / y.to_complex()).only(y.not_equal(0)))


def _sign(g: Term, y: Term, a: Term) -> Any:
    if not a.is_complex:
        return None
    return (g - y * (g * y.conj()).real().to_complex()).over(a.absolute().to_complex())


def _by_base(g: Term, y: Term, a: Term, b: Term) -> Term:
    if (known := getattr(b.value, "value", None)) is not None:
        return (
            g * 0
            if known == 0
            else g
            if known == 1
            else g.times(b * (a if known == 2 else a ** (known - 1)))
        )
    return g.times((b * a ** (b - 1)).only(b.not_equal(0)))


_BELL, _LN2, _LN10 = 2 / math.sqrt(math.pi), math.log(2), math.log(10)

PARTIALS: dict[str, Any] = {
    "add": (_same, _same),
    "subtract": (_same, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g.times(b), lambda g, y, a, b: g.times(a)),
    "divide": (lambda g, y, a, b: g.over(b), lambda g, y, a, b: g.times(-y / b)),
    "remainder": (_same, lambda g, y, a, b: g.times(-a.floor_divide(b))),
    "fmod": (_same, lambda g, y, a, b: g.times(-(a / b).trunc())),
    "power": (_by_base, lambda g, y, a, b: g.times((y * a.log()).only(a.not_equal(0)))),
    "negative": lambda g, y, a: -g,
    "positive": _same,
    "absolute": _absolute,
    "fabs": _absolute,
    "sign": _sign,
    "square": lambda g, y, a: g.times(2 * a),
    "reciprocal": lambda g, y, a: g.times(-y * y),
    "sqrt": lambda g, y, a: g.over(2 * y),
    "cbrt": lambda g, y, a: g.over(3 * y * y),
    "exp": lambda g, y, a: g.times(y),
    "exp2": lambda g, y, a: g.times(y * _LN2),
    "expm1": lambda g, y, a: g.times(a.exp()),
    "log": lambda g, y, a: g.over(a),
    "log2": lambda g, y, a: g.over(a * _LN2),
    "log10": lambda g, y, a: g.over(a * _LN10),
    "log1p": lambda g, y, a: g.over(1 + a),
    "logaddexp": (
        lambda g, y, a, b: g.times((a - y).exp()),
        lambda g, y, a, b: g.times((b - y).exp()),
    ),
    "logaddexp2": (
        lambda g, y, a, b: g.times((a - y).exp2()),
        lambda g, y, a, b: g.times((b - y).exp2()),
    ),
    "sin": lambda g, y, a: g.times(a.cos()),
    "cos": lambda g, y, a: g.times(-a.sin()),
    "tan": lambda g, y, a: g.times(1 + y * y),
    "arcsin": lambda g, y, a: g.over(((1 - a) * (1 + a)).sqrt()),
    "arccos": lambda g, y, a: g.over(-((1 - a) * (1 + a)).sqrt()),
    "arctan": lambda g, y, a: g.over(1 + a * a),
    "arctan2": (
        lambda g, y, a, b: g.times(b / (a * a + b * b)),
        lambda g, y, a, b: g.times(-a / (a * a + b * b)),
    ),
    "hypot": (
        lambda g, y, a, b: g.times((a / y).only(y.not_equal(0))),
        lambda g, y, a, b: g.times((b / y).only(y.not_equal(0))),
    ),
    "sinh": lambda g, y, a: g.times(a.cosh()),
    "cosh": lambda g, y, a: g.times(a.sinh()),
    "tanh": lambda g, y, a: g.times((1 - y) * (1 + y)),
    "arcsinh": lambda g, y, a: g.over((1 + a * a).sqrt()),
    "arccosh": lambda g, y, a: g.over((a - 1).sqrt() * (a + 1).sqrt()),
    "arctanh": lambda g, y, a: g.over((1 - a) * (1 + a)),
    "copysign": (lambda g, y, a, b: a.signbit().equal(b.signbit()).where(g, -g), None),
    "nextafter": (_same, None),
    "ldexp": (lambda g, y, a, b: g.ldexp(b), None),
    "deg2rad": lambda g, y, a: g.deg2rad(),
    "rad2deg": lambda g, y, a: g.rad2deg(),
    "maximum": _extreme("greater", skips_nan=False),
    "minimum": _extreme("less", skips_nan=False),
    "fmax": _extreme("greater", skips_nan=True),
    "fmin": _extreme("less", skips_nan=True),
    "clip": (
        lambda g, y, a, low, high: g.only(y.equal(a)),
        lambda g, y, a, low, high: g.only(a.less(low).logical_and(low.less(high))),
        lambda g, y, a, low, high: g.only(y.not_equal(a).logical_and(y.equal(high))),
    ),
    "where": (None, lambda g, y, c, a, b: g.only(c), lambda g, y, c, a, b: c.where(0, g)),
    "conjugate": lambda g, y, a: g.conj(),
    "complex": (lambda g, y, a, b: g.real(), lambda g, y, a, b: g.imag()),
    "real": lambda g, y, a: g.to_complex(),
    "imag": lambda g, y, a: g._apply("complex", 0, swapped=True),
    "erf": lambda g, y, a: g.times(_BELL * (-a * a).exp()),
    "erfc": lambda g, y, a: g.times(-_BELL * (-a * a).exp()),
}


@rule_of_result(*(ops.ELEMENTWISE[name] for name in PARTIALS))
def _by_partials(step: Step, cotangent: Value, *operands: Value) -> None:
    row, result = PARTIALS[step.node.op.name], step.node.result
    terms = [Term(step.build, lambda x=x: step.primal(x)) for x in (result, *operands)]  # type: ignore[misc]
    for operand, partial in zip(operands, row if type(row) is tuple else (row,), strict=True):
        if (
            partial
            and step.wants(operand)
            and (term := partial(Term(step.build, lambda: cotangent), *terms))
        ):
            step.cotangents.add_summed(operand, term.value, result)


@rule_of_result(ops.CAST)
def _cast(step: Step, cotangent: Value, operand: Value, **_: Any) -> None:
    step.add(operand, step.build.cast(cotangent, operand))
