"""Room for recursion. It takes a little of the thread's stack, and goes on in segments of the heap.

So it is as deep as Python's limit allows, and never overflows a stack, however small.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

from vitrify.backends.native.llvm import I8, I64, NULL, PTR, VOID, Function, Value, const
from vitrify.backends.native.runtime import blocks
from vitrify.backends.native.runtime.gil import SPARE_STACK, STACK_LIMIT

_OF_THE_THREAD, _SEGMENT = 1 << 14, 1 << 23
_FOR_LIBRARIES = 1 << 21  # what BLAS or Python may need below the deepest frame
# This one release takes a call on any other stack for an overflow of its own, and ends the process.
CAN_SWITCH = sys.version_info[:3] != (3, 14, 0)
_WITHOUT_SWITCHING = 1 << 21


def pointer(f: Function) -> Value:
    return f.call_external("llvm.stacksave.p0", PTR, attributes="")


def begin(f: Function, run: Value) -> None:
    f.store(pointer(f) + -(_OF_THE_THREAD if CAN_SWITCH else _WITHOUT_SWITCHING), run + STACK_LIMIT)
    f.store(NULL, run + SPARE_STACK)


def end(f: Function, run: Value) -> None:
    with f.if_((spare := f.load(PTR, run + SPARE_STACK)) != NULL, likely=False):
        blocks.free(f, spare)


def is_short(f: Function, run: Value) -> Value:
    return pointer(f) < f.load(PTR, run + STACK_LIMIT)


def on_a_segment(f: Function, run: Value, call: Callable[[], Value], failure: Value) -> None:
    """Ends a function of its own, which LLVM must leave as it is, with what `call` gives."""
    segment, limit = f.variable(PTR, f.load(PTR, run + SPARE_STACK)), f.load(PTR, run + STACK_LIMIT)
    f.store(NULL, run + SPARE_STACK)
    with f.if_(segment.get() == NULL):
        segment.set(blocks.resized(f, run, NULL, const(I64, _SEGMENT)))
    with f.if_(segment.get() == NULL):
        f.ret(failure)
    f.store(segment.get() + _FOR_LIBRARIES, run + STACK_LIMIT)
    # With space of an unknown size, the function reaches its variables by the frame pointer.
    f.store(const(I8, 0), f.emit(PTR, f"alloca i8, {f.cast(limit, I64) & 15 | 1}, align 16"))
    own, top = pointer(f), segment.get() + (_SEGMENT - 256)
    f.call_external("llvm.stackrestore.p0", VOID, top + -(f.cast(top, I64) & 63), attributes="")
    result = call()
    f.call_external("llvm.stackrestore.p0", VOID, own, attributes="")
    f.store(limit, run + STACK_LIMIT)
    end(f, run)
    f.store(segment.get(), run + SPARE_STACK)
    f.ret(result)
