"""Sequentially consistent operations on a 64-bit word that threads share."""

from __future__ import annotations

from vitrify.backends.native.llvm.cpu import target_cpu
from vitrify.backends.native.llvm.function import Function
from vitrify.backends.native.llvm.types import BOOL, I64, VOID, struct
from vitrify.backends.native.llvm.values import Operand, Value, coerce


def load(f: Function, address: Value) -> Value:
    return f.emit(I64, f"load atomic i64, {address} seq_cst, align 8")


def store(f: Function, address: Value, value: Operand) -> None:
    f.emit(VOID, f"store atomic {coerce(value, I64)}, {address} seq_cst, align 8")


def update(f: Function, operation: str, address: Value, value: Operand) -> Value:
    """Applies "add", "sub", "and", "or" or "xchg", and gives what the word was before."""
    return f.emit(I64, f"atomicrmw {operation} {address}, {coerce(value, I64)} seq_cst")


def replace(f: Function, address: Value, expected: Operand, new: Operand) -> Value:
    """Whether the word was `expected`, and so has become `new`."""
    words = f"{coerce(expected, I64)}, {coerce(new, I64)}"
    return f.extract(f.emit(struct(I64, BOOL), f"cmpxchg {address}, {words} seq_cst seq_cst"), 1)


def relax(f: Function) -> None:
    """Tells the CPU that this loop only waits."""
    if target_cpu().is_x86:
        f.call_external("llvm.x86.sse2.pause", VOID)
