"""Ops that combine elements along axes: matrix products, reductions and running totals."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import Value
from vitrify.transforms.emitter import ALL, Emitter, rank
from vitrify.transforms.gradients.rules.step import Step, rule_of_result


def _adjoint(build: Emitter, matrices: Value) -> Value:
    *stack, rows, columns = range(rank(matrices))
    return build.conjugate(build.value(ops.TRANSPOSE, matrices, axes=(*stack, columns, rows)))


def _with_axis(build: Emitter, value: Value, from_the_end: int) -> Value:
    return build.index(value, *[ALL] * (rank(value) - from_the_end), None) if rank(value) else value


def _of_shared_matrix(build: Emitter, cotangent: Value, stack: Value, is_left: bool) -> Value:
    """One product sums over the whole stack, and no matrix is made for each of its members."""

    def rows(matrices: Value) -> Value:
        matrices = _adjoint(build, matrices) if is_left else matrices
        *outer, width = build.sizes(matrices)
        count = functools.reduce(functools.partial(build.compute, "multiply"), outer)
        return build.reshape(matrices, [count, width])

    first, second = (cotangent, stack) if is_left else (stack, cotangent)
    return build.value(ops.MATMUL, _adjoint(build, rows(first)), rows(second))


@rule_of_result(ops.MATMUL)
def _matmul(step: Step, cotangent: Value, left: Value, right: Value) -> None:
    build = step.build
    for own, other, is_left in ((left, right, True), (right, left, False)):
        if not step.wants(own):
            continue
        factor = step.primal(other)
        if rank(other) == 1:
            outer = cotangent if rank(own) == 1 else _with_axis(build, cotangent, int(not is_left))
            factor = factor if is_left or rank(own) == 1 else _with_axis(build, factor, 0)
            term = build.compute("multiply", outer, build.conjugate(factor))
        elif rank(own) == 2 < rank(other):
            term = _of_shared_matrix(build, cotangent, factor, is_left)
        else:
            is_stacked = rank(own) == 1 and rank(other) > 2
            given = _with_axis(build, cotangent, int(is_left)) if is_stacked else cotangent
            pair = (given, _adjoint(build, factor))[:: 1 if is_left else -1]
            term = build.value(ops.MATMUL, *pair)
            term = build.sum(term, [rank(term) - 1 - is_left]) if is_stacked else term
        step.cotangents.add_summed(own, term, term if rank(own) > 2 else own)


@rule_of_result(ops.REDUCE)
def _reduce(
    step: Step, cotangent: Value, source: Value, ufunc: str, axes: tuple[int, ...], keepdims: bool
) -> None:
    build = step.build
    if ufunc != "add":
        rule = _of_product if ufunc == "multiply" else _of_extreme
        (term,) = step.call(rule, cotangent, step.node.result, source, axes, keepdims)
    elif keepdims or not rank(cotangent):
        term = build.broadcast(cotangent, step.past.sizes(source))
    else:
        kept = build.index(
            cotangent, *(None if axis in axes else ALL for axis in range(rank(source)))
        )
        term = build.broadcast(kept, step.past.sizes(source))
    step.add(source, term)


def _of_extreme(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Equal elements share the cotangent."""
    g, y = (g, y) if keepdims else (np.expand_dims(g, axes), np.expand_dims(y, axes))
    is_extreme = (x == y) | ((x != x) & (y != y))
    return np.where(is_extreme, g / is_extreme.sum(axes, x.dtype, keepdims=True), 0)


def _of_product(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Times the product of the others, with no division, since one may be zero."""
    front = tuple(range(len(axes)))
    moved = np.moveaxis(x, axes, front)
    count = 1
    for axis in axes:
        count *= x.shape[axis]
    rows = moved.reshape((count, *moved.shape[len(axes) :]))
    before, after = np.ones(rows.shape, x.dtype), np.ones(rows.shape, x.dtype)
    before[1:], after[:-1] = np.cumprod(rows[:-1], axis=0), np.cumprod(rows[:0:-1], axis=0)[::-1]
    others = np.moveaxis((before * after).reshape(moved.shape), front, axes)
    return (g if keepdims else np.expand_dims(g, axes)) * others.conj()


@rule_of_result(ops.ACCUMULATE)
def _accumulate(step: Step, cotangent: Value, source: Value, ufunc: str, axis: int) -> None:
    rule = {"add": _of_running_sum, "multiply": _of_running_product}.get(ufunc, _of_running_extreme)
    step.add(source, *step.call(_along, rule, axis, cotangent, step.node.result, source))


def _along(rule: Any, axis: int, *arrays: Any) -> Any:
    return np.moveaxis(rule(*[np.moveaxis(each, axis, 0) for each in arrays]), 0, axis)


def _of_running_sum(g: Any, y: Any, x: Any) -> Any:
    return np.cumsum(g[::-1], axis=0)[::-1]


def _of_running_product(g: Any, y: Any, x: Any) -> Any:
    total = g.copy()
    for i in range(len(x) - 1, 0, -1):
        total[i - 1] += total[i] * x[i].conjugate()
    total[1:] *= y[:-1].conj()
    return total


def _of_running_extreme(g: Any, y: Any, x: Any) -> Any:
    total, is_new = g.copy(), np.ones(x.shape, bool)
    is_new[1:] = y[1:] != y[:-1]
    for i in range(len(x) - 1, 0, -1):
        total[i - 1] += total[i] * ~is_new[i]
    return np.where(is_new, total, 0)
