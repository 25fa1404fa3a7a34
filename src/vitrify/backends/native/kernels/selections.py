"""Kernels whose addresses depend on data. They run in C order, one element after another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from vitrify.backends.native.elements import (
    Element,
    emit_element,
    load_element,
    parts,
    store_element,
)
from vitrify.backends.native.llvm import Function, Value
from vitrify.backends.native.nests import bitmasks
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import (
    ZERO,
    Array,
    Gathered,
    Layout,
    Operand,
    Tensor,
    with_trailing_axes,
)

T = TypeVar("T")

_GROUP, _CHEAP = 4, 12


def in_groups(
    f: Function,
    first: Value,
    last: Value,
    fetch: Callable[[Value], list[T]],
    put: Callable[..., None],
) -> None:
    """A load may wait for the addresses of earlier stores, so several are fetched at once."""
    rest = last - (last - first & _GROUP - 1)
    for start, stop, count in ((first, rest, _GROUP), (rest, last, 1)):
        with f.loop(stop, start=start, step=count, hints=f.module.as_written()) as at:
            for fetched in [fetch(at + lane) for lane in range(count)]:
                put(*fetched)


def scatter(frame: Frame, target: Gathered, value: Operand, combine: str | None) -> None:
    nest = Nest(frame, target.shape)
    place, step = nest.write_at(target), nest.read(value)

    def put(k: Kernel, place: Element, element: Element) -> None:
        (address,) = parts(place)
        if combine is not None:
            old = load_element(k.f, address, target.dtype)
            element = emit_element(k.f, combine, target.dtype, [old, element])
        store_element(k.f, element, address)

    def body(k: Kernel) -> None:
        def fetch(index: Value) -> list[Element]:
            k.index[0] = index
            return list(k.evaluate_all([place, step]))

        if len(k.loops) == 1 and k.cost <= _CHEAP and not k.is_tiny:
            return in_groups(k.f, ZERO, k.extent(0), fetch, partial(put, k))
        with k.over(range(len(k.loops))):
            put(k, *k.evaluate_all([place, step]))

    launch(nest, body, [], fallback=tuple(range(target.rank)))


def _first_row(rows: Array) -> Array:
    return replace(rows, shape=rows.shape[1:], layout=Layout(rows.strides[1:], None))


def _for_chosen_rows(
    nest: Nest, mask: Array, count: Value, visit: Callable[[Kernel, Value], None]
) -> None:
    """Calls `visit` for each element under a true one of the mask, with the number of its row.

    The mask is C-contiguous.
    """
    trailing = range(mask.rank, len(nest.shape))
    spread = with_trailing_axes(nest.frame.f, mask, len(trailing))
    assert isinstance(spread, Array)
    flags = nest.stream(spread)

    def body(k: Kernel) -> None:
        levels = range(len(k.loops))
        covered = [level for level in levels if not k.loops[level].marked]

        def whole_row(row: Value) -> None:
            with k.over(levels[len(covered) :]):
                visit(k, row)

        bitmasks.each_chosen(k, covered, flags, k.take(count), whole_row)

    launch(nest, body, [tuple(range(len(nest.shape)))], trailing)


def compress(frame: Frame, source: Tensor, mask: Array, rows: Array) -> None:
    """`rows[...] = source[mask]`."""
    nest = Nest(frame, source.shape)
    stream, step = nest.write(_first_row(rows)), nest.read(source)

    def visit(k: Kernel, row: Value) -> None:
        store_element(k.f, k.evaluate(step), k.address(stream) + row * k.take(rows.strides[0]))

    _for_chosen_rows(nest, mask, rows.shape[0], visit)


def expand(frame: Frame, target: Array, mask: Array, rows: Array) -> None:
    """`target[mask] = rows`, where `rows` has exactly the shape of `target[mask]`."""
    nest = Nest(frame, target.shape)
    stream, first = nest.write(target), nest.stream(_first_row(rows))

    def visit(k: Kernel, row: Value) -> None:
        address = k.address(first) + row * k.take(rows.strides[0])
        store_element(k.f, load_element(k.f, address, rows.dtype), k.address(stream))

    _for_chosen_rows(nest, mask, rows.shape[0], visit)
