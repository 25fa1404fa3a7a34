"""Kernels whose addresses depend on data. They run in C order, one element after another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from vitrify.backends.native.elements import emit_element, load_element, parts, store_element
from vitrify.backends.native.frame import Frame
from vitrify.backends.native.kernels import masks
from vitrify.backends.native.kernels.kernel import Kernel, launch
from vitrify.backends.native.kernels.nest import Nest
from vitrify.backends.native.llvm import Value
from vitrify.backends.native.tensors import (
    Array,
    Gathered,
    Layout,
    Operand,
    Tensor,
    with_trailing_axes,
)


def scatter(frame: Frame, target: Gathered, value: Operand, combine: str | None) -> None:
    nest = Nest(frame, target.shape)
    place, step = nest.write_at(target), nest.read(value)

    def body(k: Kernel) -> None:
        with k.over(range(len(k.loops))):
            (address,), element = parts(k.evaluate(place)), k.evaluate(step)
            if combine is not None:
                old = load_element(k.f, address, target.dtype)
                element = emit_element(k.f, combine, target.dtype, [old, element])
            store_element(k.f, element, address)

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

        masks.each_chosen(k, covered, flags, k.take(count), whole_row)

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
