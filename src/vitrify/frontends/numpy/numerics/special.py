"""Functions of `scipy.special` that reduce. They go by name, so that SciPy need not be imported."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np

from vitrify.frontends.numpy.core.arguments import axis_indices, flag
from vitrify.frontends.numpy.core.conversion import is_array, operand
from vitrify.frontends.numpy.core.operand import check, equal, product
from vitrify.frontends.numpy.core.registry import Rule, need, xp


def _real_array(a: Any) -> Any:
    a = operand(a)
    need(is_array(a) and a.ndim and a.kind == "f")
    return a


def _takes_no_elements_on_several_axes() -> bool:
    """Some releases of SciPy fail there, and then the program must too."""
    try:
        sys.modules["scipy.special"].logsumexp(np.empty((0, 0)))
    except IndexError:
        return False
    return True


def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = _real_array(a)
    axes, keepdims = axis_indices(axis, a.ndim, lists=False), flag(keepdims)
    need(axes)
    if len(axes) > 1 and not _takes_no_elements_on_several_axes():
        check(product(a.shape) > 0, IndexError, "logsumexp of an empty array takes one axis")
    # The largest terms stay out of the sum, so that `log1p` keeps the digits of the others.
    peak = xp.max(a, axes, keepdims=True, initial=-np.inf)
    is_peak = equal(a, peak)
    peaks = xp.maximum(xp.sum(is_peak, axes, a.dtype, keepdims=keepdims), 1)
    others = xp.sum(xp.where(is_peak, 0, xp.exp(a - peak)), axes, keepdims=keepdims)
    if not keepdims:
        peak = peak[tuple(0 if n in axes else slice(None) for n in range(a.ndim))]
    return xp.log1p(others / peaks) + xp.log(peaks) + peak


def softmax(x: Any, axis: Any = None) -> Any:
    x = _real_array(x)
    weights = xp.exp(x - xp.max(x, axis, keepdims=True))
    return weights / xp.sum(weights, axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    x = _real_array(x)
    peak = xp.max(x, axis, keepdims=True)
    shifted = x - xp.where(xp.isfinite(peak), peak, 0)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


SPECIAL_RULES: dict[str, Rule] = {each.__name__: each for each in (log_softmax, logsumexp, softmax)}


def special_rule(function: Any) -> Rule | None:
    special = sys.modules.get("scipy.special")
    if special is None or type(function) is not types.FunctionType:
        return None
    found = (rule for name, rule in SPECIAL_RULES.items() if vars(special).get(name) is function)
    return next(found, None)
