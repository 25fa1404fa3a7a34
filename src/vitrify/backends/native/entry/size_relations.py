"""Guesses, from one call, how a program's open sizes go together in all of them.

    f(a: [68, 60], b: [64, 60], n: 64)    ->    a: [p + 4, q], b: [p, q], n: p    with p, q >= 8

Code that may assume this needs no test for broadcasting, and its slices have known lengths. The
entry point checks the guess, and passes a call that breaks it to a version that assumes less.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from vitrify.backends.native.llvm import TRUE, Value
from vitrify.backends.native.lowering.checked_integers import shifted
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import Array
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import INT, INT_MAX, ArrayType, Graph

# Small sizes are often equal by chance.
_LEAST_SEEN, _LEAST_ASSUMED, _WIDEST_MARGIN = 16, 8, 4


class Place(NamedTuple):
    """A size of an input or, with no axis, an input that is an int."""

    position: int
    axis: int | None


# Each size is that of a root, plus a constant. A root is its own.
Relations: TypeAlias = Mapping[Place, tuple[Place, int]]


def _sizes(graph: Graph, inputs: Sequence[Any]) -> Iterator[tuple[Place, int]]:
    for position, (parameter, given) in enumerate(zip(graph.body.parameters, inputs, strict=False)):
        kind = parameter.type
        if kind == INT and kind.accepts(given):
            yield Place(position, None), given
        elif isinstance(kind, ArrayType) and kind.accepts(given):
            axes = (axis for axis, size in enumerate(kind.shape) if size is None)
            yield from ((Place(position, axis), given.shape[axis]) for axis in axes)


def guess(graph: Graph, inputs: Sequence[Any]) -> Relations:
    sizes = {place: size for place, size in _sizes(graph, inputs) if size >= _LEAST_SEEN}
    relations: dict[Place, tuple[Place, int]] = {}
    for place in sorted(sizes, key=lambda place: (place.axis is None, sizes[place])):
        roots = dict.fromkeys(root for root, _ in relations.values())
        near = [root for root in roots if abs(sizes[place] - sizes[root]) <= _WIDEST_MARGIN]
        # Two axes of one array are alike if it is square, and otherwise by chance.
        rivals = {root for other, (root, _) in relations.items() if other[0] == place[0]}
        near = [root for root in near if root not in rivals or sizes[root] == sizes[place]]
        if near:
            root = min(near, key=lambda root: abs(sizes[place] - sizes[root]))
            relations[place] = root, sizes[place] - sizes[root]
        elif place.axis is not None:
            relations[place] = place, 0
    return relations


def kept_by(relations: Relations, graph: Graph, inputs: Sequence[Any]) -> Relations:
    sizes = dict(_sizes(graph, inputs))
    return {
        place: (root, plus)
        for place, (root, plus) in relations.items()
        if sizes[place] == sizes[root] + plus and sizes[root] >= _LEAST_ASSUMED
    }


def _size_at(place: Place, inputs: Sequence[Native]) -> Value:
    given = inputs[place.position]
    size = given.shape[place.axis or 0] if isinstance(given, Array) else given
    assert isinstance(size, Value)
    return size


def hold(relations: Relations, inputs: Sequence[Native]) -> Value:
    holds = TRUE
    for place, (root, plus) in relations.items():
        size = _size_at(place, inputs)
        holds &= size >= _LEAST_ASSUMED if place == root else size == _size_at(root, inputs) + plus
    return holds


def assume(frame: Frame, relations: Relations, inputs: Sequence[Native]) -> list[Native]:
    """The same inputs, with their sizes written in terms of the roots."""
    sizes = {}
    for place, (root, plus) in relations.items():
        base = frame.ranges.note(_size_at(root, inputs), _LEAST_ASSUMED, INT_MAX)
        sizes[place] = shifted(frame, base, plus)

    def rewritten(position: int, given: Native) -> Native:
        if not isinstance(given, Array):
            return sizes.get(Place(position, None), given)
        shape = tuple(sizes.get(Place(position, a), size) for a, size in enumerate(given.shape))
        is_dense = given.layout.dense
        layout = layouts.dense(shape, given.dtype.itemsize) if is_dense else given.layout
        return replace(given, shape=shape, layout=layout)

    return [rewritten(*each) for each in enumerate(inputs)] if relations else list(inputs)
