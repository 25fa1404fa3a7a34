"""One array element in registers: how it is typed, made, loaded and stored.

A bool is an i1 in a register and a byte in memory, where any nonzero byte is true. A complex number
is a pair of floats.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vitrify.backends.native.llvm import BOOL, F32, F64, U8, Function, Type, Value, const, integer


class Complex(NamedTuple):
    real: Value
    imag: Value


Element: TypeAlias = Value | Complex
DType: TypeAlias = np.dtype[Any]


def part_type(dtype: DType) -> Type:
    """The register type of an element, or of each half of a complex one."""
    if dtype.kind == "b":
        return BOOL
    if dtype.kind in "iu":
        return integer(8 * dtype.itemsize, dtype.kind == "i")
    if dtype.char in "fFdD":
        return F32 if dtype.char in "fF" else F64
    raise TypeError(f"native code has no {dtype} elements")


def parts(element: Element) -> tuple[Value, ...]:
    """The one or two registers of an element."""
    return element if isinstance(element, Complex) else (element,)


def from_parts(values: Sequence[Value]) -> Element:
    return Complex(*values) if len(values) == 2 else values[0]


def constant(value: Any, dtype: DType) -> Element:
    """A Python or NumPy scalar, converted as `astype` converts it."""
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype).item()
    type = part_type(dtype)
    if dtype.kind == "c":
        return Complex(const(type, number.real), const(type, number.imag))
    return const(type, number)


def load_element(
    f: Function, pointer: Value, dtype: DType, *, align: int | None = None, metadata: str = ""
) -> Element:
    """`align` defaults to the size of one part; pass 1 for memory that may be unaligned."""
    type = part_type(dtype)
    if type is BOOL:
        return f.load(U8, pointer, metadata=metadata) != 0
    offsets = range(0, dtype.itemsize, type.size)
    addresses = [f.offset(pointer, offset, inbounds=True) for offset in offsets]
    return from_parts([f.load(type, at, align=align, metadata=metadata) for at in addresses])


def store_element(
    f: Function, element: Element, pointer: Value, *, align: int | None = None, metadata: str = ""
) -> None:
    for index, part in enumerate(parts(element)):
        address = f.offset(pointer, index * part.type.size, inbounds=True)
        stored = f.cast(part, U8) if part.type is BOOL else part
        f.store(stored, address, align=align, metadata=metadata)
