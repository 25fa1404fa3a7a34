"""LLVM's types, plus the one thing they leave out: whether an integer is signed."""

from __future__ import annotations

from functools import cache
from typing import Literal

from vitrify.lazy_dataclasses import lazy_dataclass

Kind = Literal["bool", "signed", "unsigned", "float", "pointer", "struct", "void"]


@lazy_dataclass(frozen=True, slots=True, eq=False)
class Type:
    """Types are interned, so compare them with `is`. A vector has its lanes' kind and bits."""

    text: str
    kind: Kind
    bits: int = 0
    lanes: int = 0
    members: tuple[Type, ...] = ()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"unsigned {self.text}" if self.kind == "unsigned" else self.text

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        """True for bool too."""
        return self.kind in ("signed", "unsigned", "bool")

    @property
    def is_signed(self) -> bool:
        return self.kind == "signed"

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.lanes else self

    @property
    def size(self) -> int:
        """Bytes in one scalar, or in one lane of a vector."""
        return (self.bits + 7) // 8

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        if self.lanes:
            return f"v{self.lanes}{self.scalar.suffix}"
        if self.kind == "pointer":
            return "p0"
        return f"f{self.bits}" if self.is_float else self.text

    def of(self, scalar: Type) -> Type:
        """`scalar`, with as many lanes as this type has."""
        return vector(scalar, self.lanes) if self.lanes else scalar

    def wrap(self, number: int) -> int:
        """The value that `number` has in this integer type."""
        number &= (1 << self.bits) - 1
        if self.is_signed and number >> (self.bits - 1):
            return number - (1 << self.bits)
        return number


@cache
def integer(bits: int, signed: bool, /) -> Type:
    return Type(f"i{bits}", "signed" if signed else "unsigned", bits)


@cache
def vector(scalar: Type, lanes: int, /) -> Type:
    return Type(f"<{lanes} x {scalar}>", scalar.kind, scalar.bits, lanes, (scalar,))


@cache
def struct(*members: Type) -> Type:
    return Type("{" + ", ".join(map(str, members)) + "}", "struct", members=members)


VOID = Type("void", "void")
PTR = Type("ptr", "pointer", 64)
BOOL = Type("i1", "bool", 1)
I8, I16, I32, I64 = (integer(bits, True) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (integer(bits, False) for bits in (8, 16, 32, 64))
F32 = Type("float", "float", 32)
F64 = Type("double", "float", 64)
