"""Recursive filters in a few steps on whole arrays, for a runtime whose loops are slow.

The states solve a linear recurrence, which doubling does in log n steps. Those can round worse than
a loop does, so what the states still miss is solved for again. They are taken only once each is as
near to its equation as a loop's would be. Otherwise, as for a NaN, the loop runs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_FEWEST_SAMPLES, _MOST_ROUNDS = 32, 4
_ROUNDING, _TINY = 4 * 2.0**-52, 2.0**-1022  # Finding what is missing rounds too.


def _accumulated(inputs: Any, step: Any, channels: Any) -> Any:
    """Each row, plus the one that is `channels` before it in the result, times `step`."""
    span = channels
    while span < len(inputs):
        inputs = np.concatenate([inputs[:span], inputs[span:] + inputs[:-span] @ step])
        step, span = step @ step, 2 * span
    return inputs


def _by_doubling(b: Any, a: Any, x: Any, first: Any) -> tuple[Any, Any, Any]:
    """There is a row for each sample of each channel. Also says whether it has succeeded."""
    shift = np.eye(len(b) - 1, k=-1, dtype=x.dtype)
    step = shift - np.eye(len(shift), 1) * a[1:]
    direct, fed = b[0] * x, b[1:] * x
    states, y, is_solved = np.zeros(fed.shape, x.dtype), direct, False
    for _ in range(_MOST_ROUNDS):
        before = np.concatenate([first, states])[: len(x)]
        y, shifted = before[:, :1] + direct, before @ shift
        missing = shifted + fed - a[1:] * y - states
        terms = abs(shifted) + abs(fed) + abs(a[1:]) * (abs(before[:, :1]) + abs(direct))
        # A difference, so that two infinities do not pass.
        if (abs(missing) - _ROUNDING * terms.sum(1, keepdims=True) <= _TINY).all():
            is_solved = True
            break
        states = states + _accumulated(missing, step, len(first))
    return y, states[len(x) - len(first) :], is_solved


def _by_loop(b: Any, a: Any, x: Any, first: Any) -> tuple[Any, Any]:
    b, a = (each.reshape(len(each), *(1,) * (x.ndim - 1)) for each in (b, a))
    y, state, nothing = np.empty(x.shape, x.dtype), first, np.zeros((1, *x.shape[1:]), x.dtype)
    for i in range(len(x)):
        sums = np.concatenate([state, nothing]) + b * x[i]
        y[i] = sums[0]
        state = (sums - a * sums[0])[1:].copy()
    return y, state


def in_bulk(b: Any, a: Any, x: Any, first: Any) -> tuple[Any, Any]:
    if len(x) >= _FEWEST_SAMPLES and x.size:
        rows = first.reshape(len(first), x.size // len(x)).T
        y, last, is_solved = _by_doubling(b, a, x.reshape(x.size, 1), rows)
        if is_solved:
            return y.copy().reshape(x.shape), last.T.copy().reshape(first.shape)
    return _by_loop(b, a, x, first)


def sections_in_bulk(sos: Any, x: Any, first: Any) -> tuple[Any, Any]:
    states = np.empty(first.shape, first.dtype)
    for at in range(len(sos)):
        x, states[at] = in_bulk(sos[at, :3], sos[at, 3:], x, first[at])
    return x, states
