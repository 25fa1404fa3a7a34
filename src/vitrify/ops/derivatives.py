"""The marks that staging leaves for `transforms/gradients`. No back end ever sees one.

    begin(span)
    x1 = active(x, span)
    y = sin(x1)
    end(y, span)
    g = pull(1.0, span)         # g = 1.0 * cos(x)

`begin`, `active` and `end` stand in one region. Any number of `pull`s may follow, at any depth.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from vitrify.ir import OBJECT, Effect, Op, Region, Value
from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(eq=False)
class Span:
    """What is differentiated: the nodes from its `begin` to its `end`."""

    may_checkpoint: bool = True
    keeps_zeros: bool = True  # A cotangent of zero times a derivative that is not finite is zero.


def _never_runs(*operands: Any, **attributes: Any) -> NoReturn:
    raise NotImplementedError("a mark is expanded before its program runs")


def _mark(name: str, infer: Callable[..., Any], effects: Effect = Effect.READS) -> Op:
    """Since it seems to raise, no pass drops or moves it."""
    return Op(name, infer, _never_runs, effects, lambda node: True)


def _as_given(*operands: Value, count: int, regions: list[Region]) -> Any:
    return tuple(each.type for each in operands[:count])


BEGIN = _mark("begin", lambda span: ())
ACTIVE = _mark("active", lambda value, span: value.type, Effect.ALIASES)
END = _mark("end", lambda *outputs, span: ())
# Takes a cotangent for each output that is `seeded`, and gives one for each active value.
PULL = _mark("pull", lambda *cotangents, span, seeded, types: types)
# Gives a Python function from a cotangent for each output to those of the active values.
SUSPEND = _mark("suspend", lambda span: OBJECT)
STOP = _mark("stop", lambda value: value.type, Effect.ALIASES)
# Takes `count` results and then arguments, and gives the results. Its region takes a cotangent for
# each result and then the results, and gives a cotangent for each argument.
CUSTOM = _mark("custom", _as_given)
