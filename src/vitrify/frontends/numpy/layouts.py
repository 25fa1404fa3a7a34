"""The memory order of an array, as far as staging can tell, for rules whose result depends on it.

An input's order is that of the array at hand, held by a guard. A `Program` has no such guard, and
goes by its examples. Other orders follow from the ops that made the array. No value depends on the
answer: only the strides of a result do.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vitrify import ops
from vitrify.frontends.numpy.indexing import permuted
from vitrify.frontends.numpy.operand import Operand, emit
from vitrify.frontends.numpy.provenance import exceeds_one, is_in_c_order
from vitrify.ir import Node, Value
from vitrify.ops.rules import numeric
from vitrify.staging.trace import current

_KEEP_ORDER = (ops.CAST, ops.COPY, ops.EMPTY_LIKE, ops.FULL_LIKE, ops.ACCUMULATE)
_DEPTH = 8


class Layout(NamedTuple):
    axes: tuple[int, ...]  # From the longest stride to the shortest.
    is_dense: bool = True

    @property
    def runs_as_c(self) -> bool:
        return list(self.axes) == sorted(self.axes)


def _c_layout(rank: int) -> Layout:
    return Layout(tuple(range(rank)))


def axes_by_stride(example: Any) -> tuple[int, ...]:
    return tuple(sorted(range(example.ndim), key=lambda axis: -abs(example.strides[axis])))


def is_guarded() -> bool:
    """Whether what is found here holds on every run, and not just for the examples."""
    return not current().guards.history.any_layout


def _of_input(value: Value) -> Layout | None:
    guards = current().guards
    source = next((given.source for given in guards.inputs if given.value is value), None)
    if source is None:
        return None
    example, name = source.value, source.variable
    if not isinstance(example, np.ndarray):
        return None if is_guarded() else _c_layout(len(numeric(value).shape))

    def require(condition: str) -> None:
        if is_guarded():
            guards.require(source, condition)

    for flag in ("c_contiguous", "fnc"):
        is_set = getattr(example.flags, flag)
        require(f"{'' if is_set else 'not '}{name}.flags.{flag}")
        if is_set:
            return Layout(tuple(range(example.ndim))[:: -1 if flag == "fnc" else 1])
    axes = axes_by_stride(example)
    for outer, inner in itertools.pairwise(axes):
        # Squares compare as magnitudes do. Equal strides are in the order of their axes.
        relation = ">=" if outer < inner else ">"
        require(f"{name}.strides[{outer}]**2 {relation} {name}.strides[{inner}]**2")
    return Layout(axes, is_dense=False)


def _of_view(source: Layout, pattern: Sequence[Any]) -> Layout:
    entries = [entry for entry in pattern if entry != "new"]
    kept = [entry for entry in pattern if entry != "int"]
    places = iter(place for place, entry in enumerate(kept) if entry != "new")
    renamed = {axis: next(places) for axis, entry in enumerate(entries) if entry != "int"}
    moving = iter(renamed[axis] for axis in source.axes if axis in renamed)
    axes = tuple(place if entry == "new" else next(moving) for place, entry in enumerate(kept))
    # Only the outermost axis that is left may be cut, and without a step.
    cuts = list(itertools.dropwhile(lambda e: e == "int", (entries[n] for n in source.axes)))
    has_gaps = any(cut.step for cut in cuts[:1]) or any(cut != ops.Slice() for cut in cuts[1:])
    return Layout(axes, source.is_dense and not has_gaps)


def _long_axes(value: Value) -> int:
    return sum(size != 1 for size in numeric(value).shape)


def _of_computed(node: Node, depth: int) -> Layout | None:
    rank = len(numeric(node.result).shape)
    models = [source for source in node.operands if _long_axes(source) > 1]
    layouts = [_layout(source, depth) for source in models]
    if all(found and found.runs_as_c for found in layouts):
        return _c_layout(rank)
    orders = {found.axes if found else () for found in layouts}
    if len(orders) > 1 or len(axes := orders.pop()) != rank:
        return None
    # An axis that is broadcast has no say in the order.
    long = [axis for axis, size in enumerate(numeric(node.result).shape) if size != 1]
    is_whole = any(all(exceeds_one(Operand(model), axis) for axis in long) for model in models)
    return Layout(axes) if is_whole else None


def _layout(value: Value, depth: int) -> Layout | None:
    node, rank = value.producer, len(numeric(value).shape)
    if is_in_c_order(value):
        return _c_layout(rank)
    if node is None:
        return _of_input(value)
    if not depth:
        return None
    if node.op is ops.MATMUL and rank <= 2:
        return _c_layout(rank)
    if node.op in (ops.MATMUL, ops.REDUCE, ops.RESHAPE):
        sources = [_layout(source, depth - 1) for source in node.operands]
        if not all(found and found.runs_as_c for found in sources):
            return None
        is_dense = node.op is not ops.RESHAPE or all(found and found.is_dense for found in sources)
        return Layout(tuple(range(rank)), is_dense)
    if node.op in _KEEP_ORDER or node.op.name in ops.ELEMENTWISE:
        return _of_computed(node, depth - 1)
    if node.op not in (ops.TRANSPOSE, ops.INDEX):
        return None
    source = _layout(node.operands[0], depth - 1)
    if source is None:
        return None
    if node.op is ops.INDEX:
        return _of_view(source, node.attributes["pattern"])
    return Layout(tuple(map(node.attributes["axes"].index, source.axes)), source.is_dense)


def layout_of(a: Any) -> Layout | None:
    """None where staging cannot tell. Axes of size one may stand anywhere."""
    return _layout(a.value, _DEPTH) if a.ndim > 1 else Layout(tuple(range(a.ndim)), False)


def runs_as_c(a: Any) -> bool:
    """Whether what is computed from the array is found to be in C order."""
    layout = layout_of(a)
    return layout is not None and layout.runs_as_c


def is_permuted(a: Any) -> bool:
    """Whether the array is found to have its axes in another order than C's."""
    layout = layout_of(a)
    return layout is not None and not layout.runs_as_c


def is_fortran(a: Any) -> bool:
    """Whether the array is found to be F-contiguous."""
    layout = layout_of(a)
    if layout is None or not layout.is_dense:
        return False
    long = [axis for axis in layout.axes if a.known_shape[axis] != 1]
    return long == sorted(long, reverse=True)


def is_only_fortran(a: Any) -> bool:
    """Whether `a.flags.fnc` is found to hold: F-contiguous, and not C-contiguous too."""
    if not is_fortran(a) or 0 in a.known_shape:
        return False
    return sum(exceeds_one(a, axis) for axis in range(a.ndim)) > 1


def in_order(a: Any, axes: Sequence[int]) -> Any:
    """The array, copied unless it is dense with its axes in this order."""
    dense = emit(ops.CONTIGUOUS, permuted(a, axes))
    return permuted(dense, map(axes.index, range(a.ndim)))


def in_fortran_or_c_order(a: Any, is_fortran: bool) -> Any:
    return in_order(a, range(a.ndim)[:: -1 if is_fortran else 1])


def ordered_by_flags(computed: Any, model: Any) -> Any:
    """A result that follows its model's strides, where NumPy picks F or C by `model.flags.fnc`."""
    if is_permuted(model) and not is_only_fortran(model):
        return emit(ops.CONTIGUOUS, computed)
    return computed
