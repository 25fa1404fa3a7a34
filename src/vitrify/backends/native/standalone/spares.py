"""Keeps a call's large temporaries for the next call, which then causes no page faults.

A block changes hands by one atomic exchange, so no two calls ever have the same one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vitrify.backends.native.llvm import (
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Value,
    atomics,
    define_function,
)
from vitrify.backends.native.runtime import blocks
from vitrify.backends.native.values.allocation import room_in

_SMALLEST, _LARGEST = 1 << 16, 1 << 23


def _shelves(f: Function, slots: Sequence[int]) -> Iterator[tuple[int, Value]]:
    return ((slot, f.module.zeroed(f"spare.{slot}", 8, align=8)) for slot in slots)


def _exchange(f: Function, shelf: Value, block: Value) -> Value:
    return f.cast(atomics.update(f, "xchg", shelf, f.cast(block, I64)), PTR)


def take(f: Function, base: Value, slots: Sequence[int]) -> None:
    for slot, shelf in _shelves(f, slots):
        with f.if_(atomics.load(f, shelf) != 0):
            f.store(_exchange(f, shelf, NULL), base + 8 * slot)


def put_back(f: Function, base: Value, slots: Sequence[int]) -> None:
    """A slot is left with what another call had put back."""
    for slot, shelf in _shelves(f, slots):
        with f.if_((block := f.load(PTR, base + 8 * slot)) != NULL):
            room = room_in(f, block)
            with f.if_((room > _SMALLEST) & (room <= _LARGEST)):
                f.store(_exchange(f, shelf, block), base + 8 * slot)
    if slots:
        end = define_function(f.module, "program.end", VOID, [], internal=True)
        for _, shelf in _shelves(end, slots):
            blocks.free(end, _exchange(end, shelf, NULL))
        end.ret()
        f.module.call_at_exit(end.callee)
