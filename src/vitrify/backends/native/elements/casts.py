"""`astype` for one element. No input gives poison."""

from __future__ import annotations

from vitrify.backends.native.elements.registers import Complex, DType, Element, part_type
from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    U32,
    Function,
    Type,
    Value,
    const,
    target_cpu,
)


def emit_cast(f: Function, value: Element, source: DType, target: DType) -> Element:
    """`value`, of dtype `source`, as `target`. A real target drops the imaginary part."""
    if source == target:
        return value
    type = part_type(target)
    if isinstance(value, Complex):
        if target.kind == "c":
            return Complex(f.cast(value.real, type), f.cast(value.imag, type))
        if type is BOOL:
            return (value.real != 0) | (value.imag != 0)
        value = value.real
    if target.kind == "c":
        return Complex(f.cast(value, type), const(type, 0))
    if value.type.is_float and target.kind in "iu":
        return float_to_integer(f, value, type)
    return f.cast(value, type)


def float_to_integer(f: Function, x: Value, target: Type) -> Value:
    """C leaves a float that does not fit undefined, so NumPy gives what the CPU gives."""
    if target.bits < 32:
        return f.cast(float_to_integer(f, x, I32), target)
    if not target_cpu().is_x86:
        name = "fptosi.sat" if target.is_signed else "fptoui.sat"
        return f.intrinsic(name, x, result=target, overloads=(target, x.type))
    top_bit = 1 << (target.bits - 1)
    if target.is_signed:
        fits = f.intrinsic("fabs", x) < top_bit
        return f.select(fits, f.cast(x, target), top_bit)
    if target is U32:
        return f.cast(float_to_integer(f, x, I64), U32)
    large = x >= top_bit
    low_bits = float_to_integer(f, f.select(large, x - top_bit, x), I64).unsigned()
    return f.select(large, low_bits ^ top_bit, low_bits)
