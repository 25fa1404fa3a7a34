"""Counted memory from `malloc`, which needs no GIL. Python never sees a block.

A block begins as a Python object does, with a count and a null in place of the type. So one slot
holds either, and `retain` and `release` tell them apart. Only one thread ever counts a block.
"""

from __future__ import annotations

from vitrify.backends.native.llvm import I64, NULL, PTR, VOID, Function, Value, const
from vitrify.backends.native.runtime import cpython, gil
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper

# Byte offsets. `MEMORY` is null, or a second allocation that ends with the block. It begins with
# `CHILDREN` references, which are released then. What follows `FIELDS` is up to the block's maker.
_COUNT, MEMORY, CHILDREN, FIELDS = 0, 16, 24, 32


def free(f: Function, memory: Value) -> None:
    f.call_external("free", VOID, memory)


def is_block(f: Function, reference: Value) -> Value:
    return cpython.field(f, PTR, reference, cpython.OBJECT_TYPE) == NULL


@helper(PTR, PTR, attributes=f"cold {QUICKLY_COMPILED}")
def _out_of_memory(f: Function, run: Value) -> Value:
    gil.take_when_needed(f, run)
    with f.if_(~gil.is_worker(f, run)):
        f.call_external("PyErr_NoMemory", PTR)
    return NULL


def resized(f: Function, run: Value, memory: Value, size: Value) -> Value:
    """`realloc`. Null comes with a MemoryError, except in a worker."""
    with f.if_((moved := f.call_external("realloc", PTR, memory, size)) == NULL, likely=False):
        _out_of_memory(f, run)
    return moved


@helper(PTR, PTR, I64, I64, attributes="noinline optsize")
def new(f: Function, run: Value, size: Value, cleared: Value) -> Value:
    """So many bytes, with zeros in the first few. It fails as `resized` does."""
    with f.if_((block := f.call_external("malloc", PTR, size)) == NULL, likely=False):
        f.ret(_out_of_memory(f, run))
    f.memset(block, 0, cleared)
    f.store(const(I64, 1), block + _COUNT)
    return block


@helper(VOID, PTR, PTR, attributes="noinline optsize")
def retain(f: Function, run: Value, reference: Value) -> None:
    """Of a block, an object or null."""
    gil.take_when_needed(f, run)
    with f.if_(reference != NULL):
        native, python = f.if_else(is_block(f, reference))
        with native:
            f.store(f.load(I64, reference + _COUNT) + 1, reference + _COUNT)
        with python:
            cpython.retain(f, reference)


@helper(VOID, PTR, PTR, I64, attributes="noinline optsize")
def release(f: Function, run: Value, slots: Value, count: Value) -> None:
    """Empties so many slots."""
    gil.take_when_needed(f, run)
    with f.loop(count) as position:
        slot = f.element(PTR, slots, position)
        with f.if_((reference := f.load(PTR, slot)) != NULL):
            f.store(NULL, slot)
            native, python = f.if_else(is_block(f, reference))
            with native:
                _drop(f, run, reference)
            with python:
                cpython.drop(f, reference)


def _drop(f: Function, run: Value, block: Value) -> None:
    f.store(left := f.load(I64, block + _COUNT) - 1, block + _COUNT)
    with f.if_(left == 0):
        with f.if_((memory := f.load(PTR, block + MEMORY)) != NULL):
            release(f, run, memory, f.load(I64, block + CHILDREN))
            free(f, memory)
        free(f, block)
