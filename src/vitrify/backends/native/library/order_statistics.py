"""Finds two neighbours of the sorted order in linear time. NumPy gives no such routine to C.

Each round parts the range that holds them at a pivot, with no branch on the data. What is short in
the end, or has resisted too many rounds, is sorted.
"""

from __future__ import annotations

from functools import partial

from vitrify.backends.native.elements import part_type
from vitrify.backends.native.llvm import I32, I64, NULL, PTR, VOID, Function, Value, define_helper
from vitrify.ir import DType

SORTED_BELOW = 256
_MOST_ROUNDS = 64


def select(f: Function, dtype: DType, data: Value, count: Value, place: Value, sort: Value) -> None:
    """Afterwards the element at `place`, and the next, are as if sorted. None may be NaN."""
    kinds, define = [PTR, I64, I64, PTR], partial(_define, dtype)
    callee = define_helper(
        f.module, f"select.{dtype.name}", VOID, kinds, define, attributes="noinline optsize"
    )
    f.call(callee, data, count, place, sort)


def _define(dtype: DType, f: Function) -> None:
    (data, count, place, sort), kind = f.arguments, part_type(dtype)
    start, stop = f.variable(I64, 0), f.variable(I64, count)

    def get(position: Value) -> Value:
        return f.load(kind, f.element(kind, data, position))

    def swap(first: Value, second: Value) -> None:
        for position, value in ((first, get(second)), (second, get(first))):
            f.store(value, f.element(kind, data, position))

    def gather(pivot: Value, with_equals: bool) -> Value:
        """Moves the smaller elements to the front, and gives where they end."""
        end = f.variable(I64, start.get())
        with f.loop(stop.get(), start=start.get()) as position:
            is_small = get(position) <= pivot if with_equals else get(position) < pivot
            swap(position, end.get())
            end.set(end.get() + f.cast(is_small, I64))
        return end.get()

    with f.loop(_MOST_ROUNDS):
        with f.if_((length := stop.get() - start.get()) <= SORTED_BELOW):
            f.break_()
        a, b, c = (get(start.get() + length // 4 * quarter) for quarter in (1, 2, 3))
        pivot = f.maximum(f.minimum(a, b), f.minimum(f.maximum(a, b), c))
        cut = f.variable(I64, gather(pivot, with_equals=False))
        with f.if_(cut.get() == start.get()):
            cut.set(gather(pivot, with_equals=True))
            with f.if_(place < cut.get()):  # It lies among equal elements.
                start.set(cut.get() - 1)
        is_before = place < cut.get()
        stop.set(f.select(is_before, cut.get(), stop.get()))
        start.set(f.select(is_before, start.get(), cut.get()))
    f.call_pointer(sort, I32, f.element(kind, data, start.get()), stop.get() - start.get(), NULL)
    with (
        f.if_(place + 1 == stop.get()),
        f.loop(count, start=stop.get() + 1) as position,
        f.if_(get(position) < get(stop.get()), likely=False),
    ):
        swap(position, stop.get())
    f.ret()
