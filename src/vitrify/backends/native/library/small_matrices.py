"""Factorisations of real matrices so small that a call of LAPACK would be most of the time.

They work in place on dense doubles. Where a matrix is nearly singular, or its elements are extreme,
they leave it to LAPACK, so that the same matrices fail.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    I64,
    Function,
    Operand,
    Type,
    Value,
    define_helper,
)

LONGEST_SIDE, LONGEST_SYMMETRIC_SIDE = 8, 3
_UNROLLED = 3
_LEAST, _MOST, _LEAST_PIVOT = 1e-30, 1e30, 1e-9
_MOST_SWEEPS, _NEGLIGIBLE = 12, 2.0**-56


def _call(f: Function, define: Callable[..., None], result: Type, *arguments: Value) -> Value:
    """A small size that is known gets a version of its own, whose loops LLVM unrolls."""
    known = [each if (each.constant or _UNROLLED + 1) <= _UNROLLED else None for each in arguments]

    def body(inner: Function) -> None:
        pairs = zip(known, inner.arguments, strict=True)
        define(inner, *(given if own is None else own for own, given in pairs))

    name = ".".join([define.__name__, *(each.ref if each is not None else "" for each in known)])
    kinds = [each.type for each in arguments]
    return f.call(define_helper(f.module, name, result, kinds, body), *arguments)


class _Matrix:
    def __init__(self, f: Function, data: Value, columns: Value) -> None:
        self.f, self.data, self.columns = f, data, columns

    def __getitem__(self, at: tuple[Operand, Operand]) -> Value:
        return self.f.load(F64, self.data + (self.columns * at[0] + at[1]) * 8)

    def __setitem__(self, at: tuple[Operand, Operand], value: Value) -> None:
        self.f.store(value, self.data + (self.columns * at[0] + at[1]) * 8)


def _size(f: Function, x: Value) -> Value:
    return f.intrinsic("fabs", x)


def eliminate(f: Function, matrix: Value, side: Value, given: Value, columns: Value) -> Value:
    """Solves for the `given` columns, and gives the determinant. 0 means: ask LAPACK."""
    return _call(f, _eliminate, F64, matrix, side, given, columns)


def _eliminate(f: Function, matrix: Value, side: Value, given: Value, columns: Value) -> None:
    a, b = _Matrix(f, matrix, side), _Matrix(f, given, columns)
    loop = partial(f.loop, hints=f.module.as_written() if side.constant is None else ())
    total, determinant = f.variable(F64, 0.0), f.variable(F64, 1.0)
    with loop(side * side) as at:
        total.set(total.get() + _size(f, a[0, at]))
    with f.if_(~((total.get() > _LEAST) & (total.get() < _MOST)), likely=False):
        f.ret(0.0)
    with loop(side) as k:
        best = f.variable(I64, k)
        with loop(side, start=k + 1) as i:
            best.set(f.select(_size(f, a[i, k]) > _size(f, a[best.get(), k]), i, best.get()))
        with f.if_((other := best.get()) != k):
            determinant.set(-determinant.get())
            for each in (a, b):
                with loop(each.columns) as j:
                    each[k, j], each[other, j] = each[other, j], each[k, j]
        with f.if_(_size(f, pivot := a[k, k]) <= total.get() * _LEAST_PIVOT, likely=False):
            f.ret(0.0)
        determinant.set(determinant.get() * pivot)
        with loop(side, start=k + 1) as i:
            factor = a[i, k] / pivot
            with loop(side, start=k + 1) as j:
                a[i, j] -= factor * a[k, j]
            with loop(columns) as j:
                b[i, j] -= factor * b[k, j]
    with loop(-1, start=side - 1, step=-1) as i, loop(columns) as j:
        with loop(side, start=i + 1) as k:
            b[i, j] -= a[i, k] * b[k, j]
        b[i, j] /= a[i, i]
    f.ret(determinant.get())


def symmetric_eigenvalues(f: Function, matrix: Value, side: Value, values: Value) -> Value:
    """From the lower triangle, in rising order, by Jacobi's rotations. False: ask LAPACK."""
    return _call(f, _rotate, BOOL, matrix, side, values)


def _rotate(f: Function, matrix: Value, side: Value, values: Value) -> None:
    """A smaller matrix is padded, with diagonal elements that sort last."""
    source, places = _Matrix(f, matrix, side), range(LONGEST_SYMMETRIC_SIDE)
    pairs = [(q, p) for q in places for p in range(q)]
    a = {(i, j): f.variable(F64, _MOST * (i == j)) for i in places for j in range(i + 1)}
    total = f.variable(F64, 0.0)
    for (i, j), element in a.items():
        with f.if_(side > i):
            element.set(source[i, j])
            total.set(total.get() + _size(f, element.get()))
    with f.if_(~((total.get() > _LEAST) & (total.get() < _MOST)), likely=False):
        f.ret(0)
    with f.loop(_MOST_SWEEPS, hints=f.module.as_written()):
        is_done = f.variable(BOOL, 1)
        for q, p in pairs:
            off, first, second = a[q, p].get(), a[p, p].get(), a[q, q].get()
            with f.if_(off * off > _size(f, first * second) * _NEGLIGIBLE**2):
                is_done.set(0)
                gap, twice = second - first, off + off
                radius = f.intrinsic("sqrt", gap * gap + twice * twice)
                with f.if_(radius < _LEAST**4, likely=False):
                    f.ret(0)
                far = f.intrinsic("copysign", _size(f, gap) + radius, gap)
                tangent, cosine = twice / far, f.intrinsic("sqrt", _size(f, far) / (radius * 2))
                a[p, p].set(first - tangent * off)
                a[q, q].set(second + tangent * off)
                a[q, p].set(0.0)
                (r,) = set(places) - {p, q}
                x, y = a[max(r, p), min(r, p)], a[max(r, q), min(r, q)]
                for element, value in (
                    (x, x.get() - tangent * y.get()),
                    (y, y.get() + tangent * x.get()),
                ):
                    element.set(value * cosine)
        with f.if_(is_done.get()):
            found = [a[i, i].get() for i in places]
            for i, j in ((0, 1), (1, 2), (0, 1)):
                found[i], found[j] = f.minimum(found[i], found[j]), f.maximum(found[j], found[i])
            for i, value in enumerate(found):
                with f.if_(side > i):
                    f.store(value, values + 8 * i)
            f.ret(1)
    f.ret(0)
