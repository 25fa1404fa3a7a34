"""Typed SSA values whose Python operators emit instructions.

Both operands of an operator have the same type; a Python number takes the other's. Operators mean
what LLVM's instructions mean: integers wrap, `//` and `%` round towards zero as in C, and it is the
caller who rules out a zero divisor or an oversized shift. Constants fold: `i * 1 + 0` is `i`.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from vitrify.backends.native.llvm.types import BOOL, PTR, Type, integer

Operand: TypeAlias = "Value | int | float"


class Builder(Protocol):
    """Where the operators of a value write their instructions."""

    math_flags: str

    def emit(self, type: Type, instruction: str) -> Value: ...

    def offset(self, pointer: Value, count: Operand) -> Value: ...


class Value:
    """`constant` is the Python number where one is known; `owner` is the defining function."""

    __slots__ = ("constant", "owner", "ref", "type")

    def __init__(
        self,
        type: Type,
        ref: str,
        owner: Builder | None = None,
        constant: int | float | None = None,
    ) -> None:
        self.type = type
        self.ref = ref
        self.owner = owner
        self.constant = constant

    def __repr__(self) -> str:
        return f"{self.type.text} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError(f"`{self}` has no truth value while compiling; use if_, select or same")

    __hash__ = object.__hash__

    def same(self, other: Operand) -> bool:
        """Whether the two are known, while compiling, to be one value."""
        return self.ref == coerce(other, self.type).ref

    def signed(self) -> Value:
        """The same bits as a signed integer."""
        return self._retyped(self.type.of(integer(self.type.bits, True)))

    def unsigned(self) -> Value:
        """The same bits as an unsigned integer."""
        return self._retyped(self.type.of(integer(self.type.bits, False)))

    def _retyped(self, type: Type) -> Value:
        if not self.type.is_integer:
            raise TypeError(f"`{self}` is not an integer")
        if self.constant is not None:
            return const(type, self.constant)
        return Value(type, self.ref, self.owner)

    def __add__(self, other: Operand) -> Value:
        return binary("+", self, other)

    def __radd__(self, other: Operand) -> Value:
        return binary("+", other, self)

    def __sub__(self, other: Operand) -> Value:
        return binary("-", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return binary("-", other, self)

    def __mul__(self, other: Operand) -> Value:
        return binary("*", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return binary("*", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return binary("/", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return binary("/", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return binary("//", self, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return binary("//", other, self)

    def __mod__(self, other: Operand) -> Value:
        return binary("%", self, other)

    def __rmod__(self, other: Operand) -> Value:
        return binary("%", other, self)

    def __and__(self, other: Operand) -> Value:
        return binary("&", self, other)

    def __or__(self, other: Operand) -> Value:
        return binary("|", self, other)

    def __xor__(self, other: Operand) -> Value:
        return binary("^", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, other: Operand) -> Value:
        return binary("<<", self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return binary("<<", other, self)

    def __rshift__(self, other: Operand) -> Value:
        return binary(">>", self, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if not self.type.is_float:
            return 0 - self
        if self.constant is not None:
            return const(self.type, -self.constant)
        return _owner(self).emit(self.type, f"fneg {self}")

    def __lt__(self, other: Operand) -> Value:
        return compare("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return compare("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return compare("gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return compare("ge", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return compare("eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return compare("ne", self, other)


class Callee(Value):
    """The address of a function, with its signature, and whether its caller must hold the GIL."""

    __slots__ = ("needs_gil", "parameters", "result", "variadic")

    def __init__(
        self, ref: str, result: Type, parameters: Sequence[Type], variadic: bool = False
    ) -> None:
        super().__init__(PTR, ref)
        self.result = result
        self.parameters = tuple(parameters)
        self.variadic = variadic
        self.needs_gil = False

    @property
    def parameter_text(self) -> str:
        return ", ".join([*map(str, self.parameters), *["..."] * self.variadic])


def const(type: Type, number: int | float) -> Value:
    """`number` in `type`: wrapped, rounded, taken as an address, or put in every lane."""
    if type.lanes:
        lane = const(type.scalar, number)
        return Value(type, f"splat ({lane})", constant=lane.constant)
    if type.is_float:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            number = float(np.float32(number) if type.bits == 32 else number)
        return Value(type, "0x" + struct.pack(">d", number).hex(), constant=number)
    return _whole_constant(type, operator.index(number))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _whole_constant(type: Type, number: int) -> Value:
    number = type.wrap(number)
    if type is PTR:
        return Value(type, f"inttoptr (i64 {number} to ptr)" if number else "null", None, number)
    return Value(type, str(number), constant=number)


def poison(type: Type) -> Value:
    """A value that must never be used, such as a lane about to be filled."""
    return Value(type, "poison")


NULL = const(PTR, 0)
TRUE = const(BOOL, 1)
FALSE = const(BOOL, 0)


def coerce(operand: Operand, type: Type) -> Value:
    """`operand` as a value of `type`; only Python numbers are converted."""
    if not isinstance(operand, Value):
        return const(type, operand)
    if operand.type is not type:
        raise TypeError(f"expected {type!r}, got {operand.type!r} {operand.ref}")
    return operand


def unify(left: Operand, right: Operand) -> tuple[Value, Value]:
    if isinstance(left, Value):
        return left, coerce(right, left.type)
    if isinstance(right, Value):
        return const(right.type, left), right
    raise TypeError(f"neither {left} nor {right} has a type; wrap one in const")


def _owner(*values: Value) -> Builder:
    for value in values:
        if value.owner is not None:
            return value.owner
    raise TypeError(f"no function to compute with {values} in; pass one through Function.own")


def _quotient(left: int, right: int) -> int:
    # Dividing by zero can only be asked for on a path that never runs.
    magnitude = abs(left) // abs(right) if right else 0
    return magnitude if (left < 0) == (right < 0) else -magnitude


# Operator: its signed, unsigned and floating instruction, and how constants fold.
_BINARY: dict[str, tuple[str, str, str, Callable[[Any, Any], Any]]] = {
    "+": ("add", "add", "fadd", operator.add),
    "-": ("sub", "sub", "fsub", operator.sub),
    "*": ("mul", "mul", "fmul", operator.mul),
    "/": ("", "", "fdiv", operator.truediv),
    "//": ("sdiv", "udiv", "", _quotient),
    "%": ("srem", "urem", "", lambda left, right: left - right * _quotient(left, right)),
    "&": ("and", "and", "", operator.and_),
    "|": ("or", "or", "", operator.or_),
    "^": ("xor", "xor", "", operator.xor),
    "<<": ("shl", "shl", "", lambda left, right: left << (right & 127)),
    ">>": ("ashr", "lshr", "", lambda left, right: left >> (right & 127)),
}
_RIGHT_IDENTITY = {"+": 0, "-": 0, "*": 1, "//": 1, "&": -1, "|": 0, "^": 0, "<<": 0, ">>": 0}
_ABSORBING = {"*": 0, "&": 0, "|": -1}
_COMMUTATIVE = frozenset("+*&|^")


class _Negated(Value):
    """A product that sums subtract the opposite of. `Instructions.step` has the reason."""

    __slots__ = ("opposite",)
    opposite: Value


_SMALL_BACKWARD_STEPS = (-2, -4, -8)


def binary(symbol: str, left: Operand, right: Operand, flags: str = "") -> Value:
    """`left symbol right`. `flags`, such as "nsw", are added to an integer instruction."""
    if symbol == "+" and isinstance(left, Value) and left.type is PTR:
        owner = _owner(left, right) if isinstance(right, Value) else _owner(left)
        return owner.offset(left, right)
    a, b = unify(left, right)
    type = a.type
    signed, unsigned, floating, fold = _BINARY[symbol]
    opcode = floating if type.is_float else signed if type.is_signed else unsigned
    if not opcode or not (type.is_float or type.is_integer):
        raise TypeError(f"{type!r} has no operator {symbol}")
    if a.constant is not None and b.constant is not None:
        if not type.is_float:
            return const(type, fold(a.constant, b.constant))
        # A double has over twice a float's digits, so rounding twice does no harm.
        with np.errstate(all="ignore"):
            return const(type, fold(np.float64(a.constant), np.float64(b.constant)))
    owner = _owner(a, b)
    if type.is_float:
        return owner.emit(type, f"{opcode} {owner.math_flags} {a}, {b.ref}")
    if a.constant is not None and symbol in _COMMUTATIVE:
        a, b = b, a
    if b.constant is not None:
        if symbol in _RIGHT_IDENTITY and b.constant == type.wrap(_RIGHT_IDENTITY[symbol]):
            return a
        if symbol in _ABSORBING and b.constant == type.wrap(_ABSORBING[symbol]):
            return b
    if isinstance(b, _Negated) and symbol == "+":
        return a - b.opposite
    if isinstance(a, _Negated) and symbol in ("+", "-"):
        return (b if symbol == "+" else 0 - b) - a.opposite
    result = owner.emit(type, f"{opcode} {flags} {a}, {b.ref}")
    if symbol == "*" and type.is_signed and type.bits == 64 and b.constant in _SMALL_BACKWARD_STEPS:
        result = _Negated(type, result.ref, owner)
        result.opposite = a * -b.constant
    return result


def compare(relation: str, left: Operand, right: Operand) -> Value:
    """One of lt, le, gt, ge, eq, ne. As in Python, only `ne` holds when an operand is NaN."""
    a, b = unify(left, right)
    result = a.type.of(BOOL)
    if a.constant is not None and b.constant is not None:
        return const(result, getattr(operator, relation)(a.constant, b.constant))
    if a.type.is_float:
        predicate = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
    elif a.ref == b.ref:
        return const(result, relation in ("eq", "le", "ge"))
    elif relation in ("eq", "ne"):
        predicate = f"icmp {relation}"
    else:
        predicate = f"icmp {'s' if a.type.is_signed else 'u'}{relation}"
    return _owner(a, b).emit(result, f"{predicate} {a}, {b.ref}")
