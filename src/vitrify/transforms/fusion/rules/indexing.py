"""Ops that read chosen elements, or write in place."""

from __future__ import annotations

from typing import Any

from vitrify import ops
from vitrify.ir import Value
from vitrify.ops.derivatives import STOP
from vitrify.ops.rules import INDEX, array
from vitrify.transforms.emitter import ALL, rank
from vitrify.transforms.fusion.rules.creation import converted
from vitrify.transforms.fusion.rules.site import Autograd, Site, rule
from vitrify.transforms.fusion.tensors import Tensor, require
from vitrify.transforms.fusion.worth import is_large


def _indices(s: Site, index: Tensor, may_count_back: bool = False) -> Value:
    require(index.dtype.kind == "i" and index.dtype.itemsize >= 4)
    term = s.term(index, INDEX)
    if not may_count_back:
        s.check(term.greater_equal(0).value)
    return term.value


def _taken(s: Site, source: Value, first: int, indices: list[Value]) -> Value:
    """`source[:, ..., indices]`, with `first` axes before them, as a new array."""
    if not any(map(rank, indices)):
        return s.build.value(ops.COPY, s.build.index(source, *[ALL] * first, *indices), order="C")
    require(not (first and s.is_active and is_large(array(source).shape)))
    last = first + len(indices)
    moved = s.transposed(source, [*range(first, last), *range(first), *range(last, rank(source))])
    taken = s.build.value(ops.GATHER, moved, *indices)
    added = max(map(rank, indices))
    back = [*range(added, added + first), *range(added), *range(added + first, rank(taken))]
    return s.build.value(ops.COPY, s.transposed(taken, back), order="C") if first else taken


def _adjacent(indices: list[Tensor | None]) -> tuple[int, list[Tensor]]:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(given and max(given) - min(given) < len(given))
    return min(given), list(given.values())


@rule("index.Tensor")
def _index(s: Site, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    first, given = _adjacent(indices)
    return s.like(_taken(s, x.value, first, [_indices(s, each, True) for each in given]), x, *given)


@rule("index_select")
def _index_select(s: Site, x: Tensor, dim: int, index: Tensor) -> Tensor:
    require(index.rank == 1)
    return s.dense(_taken(s, x.value, x.axis(dim), [_indices(s, index)]), x)


@rule("embedding")
def _embedding(s: Site, table: Tensor, index: Tensor, padding: int, *options: bool) -> Tensor:
    require(not s.is_active or (padding == -1 and not any(options)))
    return s.dense(_taken(s, table.value, 0, [_indices(s, index)]), table, index)


def take_along(s: Site, source: Value, axis: int, index: Value) -> Value:
    build, count = s.build, rank(index)
    grid = [
        build.index(build.value(ops.IOTA, size), ALL, *[None] * (count - at - 1))
        for at, size in enumerate(build.sizes(index))
    ]
    return build.value(ops.GATHER, source, *grid[:axis], index, *grid[axis + 1 :])


@rule("gather")
def _gather(s: Site, x: Tensor, dim: int, index: Tensor, sparse: bool) -> Tensor:
    require(not sparse and index.rank == x.rank)
    return s.dense(take_along(s, x.value, x.axis(dim), _indices(s, index)), x, index)


@rule("_local_scalar_dense", Autograd.CONSTANT)
def element(s: Site, x: Tensor) -> Value:
    """As a Python number of the site's dtype."""
    single = Tensor(s.build.value(ops.RESHAPE, x.value) if x.rank else x.value)
    value = converted(s, single)
    value = s.build.value(STOP, value) if s.is_active and s.dtype.kind == "f" else value
    return s.build.value(ops.CAST, value, dtype=s.dtype, python=True)


@rule("copy_ fill_.Scalar fill_.Tensor zero_", Autograd.LINEAR)
def assign(s: Site, target: Tensor, value: Any = 0, *_: Any) -> None:
    require(getattr(value, "rank", 0) <= target.rank)
    s.build.put(target.value, converted(s, value) if isinstance(value, Tensor) else s.read(value))


@rule("index_put_", Autograd.OTHER)
def _index_put(
    s: Site, target: Tensor, indices: list[Any], value: Tensor, accumulate: bool
) -> None:
    first, given = _adjacent(indices)
    require(not first and value.dtype == target.dtype and not (accumulate and s.dtype.kind == "b"))
    if given[0].dtype.kind == "b":
        require(len(given) == 1 and given[0].rank and not value.rank and not accumulate)
        s.build.node(ops.ASSIGN_MASKED, target.value, s.read(value), given[0].value)
        return
    positions = [_indices(s, each, True) for each in given]
    selected = max(map(rank, positions))
    require(selected and value.rank <= selected + len(array(target.value).shape) - len(given))
    combine = "add" if accumulate else None
    s.build.node(ops.SCATTER, target.value, s.read(value), *positions, combine=combine)
