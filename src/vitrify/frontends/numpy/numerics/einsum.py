"""`np.einsum`, as a chain of pairwise contractions from left to right.

"bij,jk->bki"    ->    transpose(reshape(matmul(reshape(a, (b*i, j)), c), (b, i, k)))
"""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from functools import reduce
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.arrays.shapes import ALL, stretched
from vitrify.frontends.numpy.core.arguments import (
    MAX_RANK,
    broadcast_sizes,
    check_same_size,
    deliver,
)
from vitrify.frontends.numpy.core.conversion import array, attempt, element, operand, promoted
from vitrify.frontends.numpy.core.indexing import permuted
from vitrify.frontends.numpy.core.memory_order import following, in_order, runs_as_c
from vitrify.frontends.numpy.core.operand import branch, emit, known
from vitrify.frontends.numpy.core.provenance import exceeds_one
from vitrify.frontends.numpy.core.registry import need, rule, xp
from vitrify.frontends.numpy.numerics.products import grouped
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.creation import MOST_ORDERED_AXES

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_MOST_TRIED_ELEMENTS = 2**16


@lazy_dataclass
class Term:
    """An operand and a label for each axis. An ellipsis has labels that count from its end."""

    value: Any
    labels: list[Any]

    def axes(self, labels: list[Any]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def sizes(self, labels: list[Any]) -> list[Any]:
        return [self.value.length(axis) for axis in self.axes(labels)]

    def spread(self, labels: list[Any]) -> Any:
        """The value with an axis for each of these labels, of size one where it has none."""
        if not self.labels:
            return self.value
        value = permuted(self.value, self.axes([n for n in labels if n in self.labels]))
        if len(labels) == len(self.labels):
            return value
        return value[tuple(ALL if label in self.labels else None for label in labels)]

    def keeping(self, wanted: set[Any]) -> Term:
        summed = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        value = xp.sum(self.value, summed, self.value.dtype) if summed else self.value
        return Term(value, [label for label in self.labels if label in wanted])


def _labels(text: str, rank: int | None, unnamed: int = 0) -> list[Any]:
    need(_TERM.fullmatch(text))
    before, dots, after = text.partition("...")
    if rank is not None:
        unnamed = rank - len(before + after)
    need(unnamed >= 0 and (dots or not unnamed))
    return [*before, *range(-unnamed, 0), *after]


def _without_repeats(term: Term) -> Term:
    for label, count in Counter(term.labels).items():
        for _ in range(count - 1):
            first = term.labels.index(label)
            pair = first, term.labels.index(label, first + 1)
            rows, columns = map(term.value.length, pair)
            check_same_size(rows, columns, f"einsum label {label}")
            others = [n for axis, n in enumerate(term.labels) if axis not in pair]
            term = Term(xp.diagonal(term.value, 0, *pair), [*others, label])
    return term


def _broadcast(terms: list[Term]) -> list[Term]:
    """Stretch the axes of size one whose label is longer in another operand."""
    sizes: dict[Any, list[Any]] = {}
    for term in terms:
        for label, size in zip(term.labels, term.value.shape, strict=True):
            sizes.setdefault(label, []).append([size])
    common = {label: broadcast_sizes(shapes)[0] for label, shapes in sizes.items()}
    result = []
    for term in terms:
        wanted = [common[label] for label in term.labels]
        is_settled = all(
            len(sizes[label]) == 1 or (size is not None and size == known(common[label]))
            for label, size in zip(term.labels, term.value.known_shape, strict=True)
        )
        result.append(term if is_settled else Term(stretched(term.value, wanted), term.labels))
    return result


def _contract(left: Term, right: Term, wanted: set[Any]) -> Term:
    left, right = left.keeping(wanted | set(right.labels)), right.keeping(wanted | set(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch, summed = [n for n in shared if n in wanted], [n for n in shared if n not in wanted]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    labels = batch + rows + columns
    if not (summed and rows and columns):
        every = labels + summed
        return Term(left.spread(every) * right.spread(every), every).keeping(wanted)
    stack = [[label] for label in batch]
    a = grouped(left.value, [left.axes(group) for group in (*stack, rows, summed)])
    b = grouped(right.value, [right.axes(group) for group in (*stack, summed, columns)])
    result = a @ b
    if result.ndim != len(labels):
        result = emit(ops.RESHAPE, result, *left.sizes(batch + rows), *right.sizes(columns))
    return Term(result, labels)


def _chained(factors: list[Term], final: set[Any]) -> Term:
    result, *others = factors
    for position, term in enumerate(others):
        later = {label for other in others[position + 1 :] for label in other.labels}
        result = _contract(result, term, later | final)
    return result.keeping(final)


def _sums_early(factors: list[Term], final: set[Any]) -> bool:
    """Whether the chain multiplies a sum. With two operands, NumPy's loops may do so too."""
    earlier = {label for term in factors[:-1] for label in term.labels}
    return len(factors) > 2 and not (earlier ^ set(factors[-1].labels)) <= final


def _with_every_nan(result: Term, factors: list[Term]) -> Term:
    """`(0 + 1) * inf` hides the NaN of `0 * inf + 1 * inf`, so an infinity is summed again."""
    summed = [label for term in factors for label in term.labels if label not in result.labels]
    every = result.labels + list(dict.fromkeys(summed))
    need(len(every) <= MAX_RANK)

    def term_by_term() -> Any:
        products = reduce(operator.mul, (term.spread(every) for term in factors))
        return Term(products, every).keeping(set(result.labels)).value

    value = branch(xp.any(xp.isinf(result.value)), term_by_term, lambda: result.value)
    return Term(value, result.labels)


def _has_settled_sizes(value: Any) -> bool:
    """Whether it is known which of its sizes are one."""
    open_axes = [axis for axis, size in enumerate(value.known_shape) if size is None]
    return all(exceeds_one(value, axis) for axis in open_axes)


def _example(subscripts: str, given: list[Any], optimize: Any) -> Any:
    """NumPy's result for tiny operands in C order."""
    shapes = [value.known_shape for value in given]
    small: dict[Any, int] = {0: 0, 1: 1}
    if optimize and len(given) > 2:
        # Sizes pick the path, and order the axes of what is passed along it.
        need(not any(None in shape for shape in shapes))
        hollow = [np.broadcast_to(0.0, shape) for shape in shapes]
        optimize, _ = attempt(np.einsum_path, subscripts, *hollow, optimize=optimize)
        long = sorted({size for shape in shapes for size in shape if size > 1})
        small |= {size: place for place, size in enumerate(long, start=2)}
    tiny = [[small.get(size, 2) for size in shape] for shape in shapes]
    need(max(map(math.prod, tiny)) <= _MOST_TRIED_ELEMENTS)
    return attempt(np.einsum, subscripts, *map(np.zeros, tiny), optimize=optimize)


def _like_example(result: Term, final: list[Any], example: Any) -> Any:
    value = result.spread(final)
    axes = sorted(range(example.ndim), key=lambda axis: -abs(example.strides[axis]))
    wanted = [final[axis] for axis in axes if example.shape[axis] > 1]
    is_settled = wanted == [label for label in result.labels if label in wanted]
    return value if is_settled and runs_as_c(result.value) else in_order(value, axes)


def _like_iterator(result: Term, final: list[Any], given: list[Term]) -> Any:
    """NumPy iterates over the result's labels and then the rest, and allocates as for a ufunc."""
    every = final + sorted({label for term in given for label in term.labels} - set(final))
    models = [_without_repeats(term).spread(every) for term in given if term.labels]
    return following(result.spread(final), models, "K")


@rule(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    need(type(subscripts) is str and operands)
    need(type(optimize) in (bool, str) and optimize in (False, True, "greedy", "optimal"))
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    need(len(texts) == len(operands))
    values = promoted(*operands)
    terms = [Term(v, _labels(text, v.ndim)) for text, v in zip(texts, values, strict=True)]
    counts = Counter(label for term in terms for label in term.labels)
    unnamed = sum(isinstance(label, int) for label in counts)
    if not arrow:
        output = "..." + "".join(sorted(n for n in counts if isinstance(n, str) and counts[n] == 1))
    final = _labels(output, None, unnamed)
    need(len(set(final)) == len(final) and set(final) <= set(counts))
    # An optimised call promotes integers pair by pair.
    given = [operand(part) for part in operands]
    is_uniform = len({p.dtype for p in given}) == 1 or all(p.kind in "fc" for p in given)
    need(optimize is False or is_uniform)
    if len(terms) == 1 and set(final) == set(counts) and final:
        # NumPy gives a writable view here, which the diagonal primitive is not.
        need(len(final) == len(terms[0].labels))
        return deliver(xp.transpose(array(values[0]), terms[0].axes(final)), out)
    factors = _broadcast([_without_repeats(term) for term in terms])
    result = _chained(factors, set(final))
    if optimize is False and result.value.kind in "fc" and _sums_early(factors, set(final)):
        result = _with_every_nan(result, factors)
    if optimize is not False and not final and out is None:
        # Sizes decide if the last step goes through BLAS, which leaves an array with no axes.
        need(all(map(_has_settled_sizes, given)))
        if isinstance(_example(subscripts, given, optimize), np.ndarray):
            return array(element(result.spread(final)))
    if len(final) < 2 or out is not None:
        return deliver(element(result.spread(final)), out, len(final))
    need(len(counts) <= MOST_ORDERED_AXES)
    if all(is_dense(value.value) and _has_settled_sizes(value) for value in given):
        return _like_example(result, final, _example(subscripts, given, optimize))
    need(optimize is False)
    originals = [Term(value, term.labels) for value, term in zip(given, terms, strict=True)]
    return _like_iterator(result, final, originals)
