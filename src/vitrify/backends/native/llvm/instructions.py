"""Straight-line instructions. Each method appends text to the current block."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field

from vitrify.backends.native.llvm.module import Module
from vitrify.backends.native.llvm.types import BOOL, I8, I32, I64, PTR, VOID, Type, struct, vector
from vitrify.backends.native.llvm.values import (
    FALSE,
    Callee,
    Operand,
    Value,
    binary,
    coerce,
    const,
    poison,
    unify,
)
from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(eq=False, slots=True)
class Block:
    label: str
    phis: list[Phi] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    terminator: str | None = None


class Phi(Value):
    """A value that depends on which block control came from."""

    __slots__ = ("incoming",)
    incoming: list[str]

    def add(self, value: Operand, source: Block) -> None:
        self.incoming.append(f"[{coerce(value, self.type).ref}, %{source.label}]")


class Instructions:
    """The part of `Function` that needs no control flow."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = Block("entry")
        self.blocks = [self.block]
        self.math_flags = ""
        self._names = 0

    @property
    def length(self) -> int:
        """About how many instructions have been written."""
        return self._names

    def fresh_name(self, stem: str = "v") -> str:
        self._names += 1
        return f"{stem}.{self._names}"

    def new_block(self, name: str = "block") -> Block:
        """A block that nothing branches to yet. Assign it to `self.block` to write there."""
        self.blocks.append(Block(self.fresh_name(name)))
        return self.blocks[-1]

    def open_block(self) -> Block:
        """The current block; code that follows a jump or return goes to an unreachable one."""
        if self.block.terminator is not None:
            self.block = self.new_block("dead")
        return self.block

    def emit(self, type: Type, instruction: str) -> Value:
        """Append any instruction. An f-string spells a value as its type and name."""
        lines = self.open_block().lines
        if type is VOID:
            lines.append(instruction)
            return poison(VOID)
        ref = "%" + self.fresh_name()
        lines.append(f"{ref} = {instruction}")
        return Value(type, ref, self)

    def own(self, value: Value) -> Value:
        """A global's address as a value whose operators emit into this function."""
        return Value(value.type, value.ref, self, value.constant)

    @contextmanager
    def fast_math(self, flags: str) -> Iterator[None]:
        """Inside, floating operators carry exactly these flags, such as "contract", or none."""
        outer, self.math_flags = self.math_flags, flags
        try:
            yield
        finally:
            self.math_flags = outer

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """If both choices are Python numbers, they are I64."""
        if not isinstance(if_true, Value) and not isinstance(if_false, Value):
            if_true = const(condition.type.of(I64), if_true)
        a, b = unify(if_true, if_false)
        if condition.constant is not None or a.ref == b.ref:
            return a if condition.constant else b
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def minimum(self, left: Operand, right: Operand) -> Value:
        a, b = unify(left, right)
        return self.select(a < b, a, b)

    def maximum(self, left: Operand, right: Operand) -> Value:
        a, b = unify(left, right)
        return self.select(a > b, a, b)

    def checked(self, operation: str, left: Operand, right: Operand) -> tuple[Value, Value]:
        """The wrapped result of "add", "sub" or "mul", and whether it overflowed."""
        a, b = unify(left, right)
        if a.constant is not None and b.constant is not None:
            exact = getattr(operator, operation)(a.constant, b.constant)
            return const(a.type, exact), const(a.type.of(BOOL), a.type.wrap(exact) != exact)
        name = f"{'s' if a.type.is_signed else 'u'}{operation}.with.overflow"
        pair = self.intrinsic(name, a, b, result=struct(a.type, a.type.of(BOOL)))
        return self.extract(pair, 0), self.extract(pair, 1)

    def cast(self, value: Value, target: Type) -> Value:
        """C's conversion: to bool is `!= 0`, and a float that does not fit an integer is poison."""
        source = value.type
        if source is target:
            return value
        if target.kind == "bool":
            return value != 0
        if isinstance(value.constant, int) and (not target.is_float or abs(value.constant) < 2**53):
            return const(target, value.constant)
        if source.text == target.text:
            return Value(target, value.ref, self)
        return self.emit(target, f"{_conversion(source, target)} {value} to {target}")

    def bitcast(self, value: Value, target: Type) -> Value:
        return self.emit(target, f"bitcast {value} to {target}")

    def offset(self, pointer: Value, count: Operand, *, inbounds: bool = False) -> Value:
        """`pointer` moved by `count` bytes, which is also what `pointer + count` gives."""
        if not isinstance(count, Value):
            count = const(I64, count)
        if count.constant == 0:
            return self.own(pointer)
        flag = "inbounds" if inbounds else ""
        return self.emit(count.type.of(PTR), f"getelementptr {flag} i8, {pointer}, {count}")

    def step(self, pointer: Value, index: Value, stride: Value, *, inbounds: bool = False) -> Value:
        """`pointer` moved by `index` strides, where their product is known not to overflow."""
        if stride.constant is None or stride.constant >= 0 or index.constant is not None:
            return self.offset(pointer, binary("*", index, stride, "nsw"), inbounds=inbounds)
        # The two cost models of LLVM 22's vectoriser disagree over a product with -2, -4 and so on.
        # Where that changes the best width, an assertion ends the process.
        flag, back = "inbounds" if inbounds else "", binary("-", 0, index, "nsw")
        return self.emit(PTR, f"getelementptr {flag} [{-stride.constant} x i8], {pointer}, {back}")

    def element(self, type: Type, pointer: Value, index: Operand) -> Value:
        """The address of item `index`, which must exist, in an array of `type`."""
        index = index if isinstance(index, Value) else const(I64, index)
        return self.emit(PTR, f"getelementptr inbounds {type}, {pointer}, {index}")

    def load(
        self, type: Type, pointer: Value, *, align: int | None = None, metadata: str = ""
    ) -> Value:
        """`align` defaults to the size of one lane; `metadata` is from `Module.family_metadata`."""
        return self.emit(type, f"load {type}, {pointer}, align {align or _align(type)}{metadata}")

    def store(
        self, value: Value, pointer: Value, *, align: int | None = None, metadata: str = ""
    ) -> None:
        self.emit(VOID, f"store {value}, {pointer}, align {align or _align(value.type)}{metadata}")

    def memmove(self, target: Value, source: Value, size: Operand) -> None:
        arguments = (target, source, coerce(size, I64), FALSE)
        self.intrinsic("memmove", *arguments, result=VOID, overloads=(PTR, PTR, I64))

    def memset(self, target: Value, byte: Operand, size: Operand) -> None:
        arguments = (target, coerce(byte, I8), coerce(size, I64), FALSE)
        self.intrinsic("memset", *arguments, result=VOID, overloads=(PTR, I64))

    def call(self, callee: Callee, *arguments: Operand, attributes: str = "") -> Value:
        """Python numbers take their parameter's type."""
        count = len(callee.parameters)
        fixed = arguments[:count] if callee.variadic else arguments
        typed = [coerce(*pair) for pair in zip(fixed, callee.parameters, strict=True)]
        text = ", ".join(map(str, [*typed, *arguments[count:]]))
        signature = f"{callee.result} ({callee.parameter_text})"
        return self.emit(callee.result, f"call {signature} {callee.ref}({text}) {attributes}")

    def call_pointer(self, pointer: Value, result: Type, *arguments: Value) -> Value:
        parameters = [argument.type for argument in arguments]
        return self.call(Callee(pointer.ref, result, parameters), *arguments)

    def call_external(
        self, name: str, result: Type, *arguments: Value, attributes: str = "nounwind"
    ) -> Value:
        """Call a C function, declaring it from the arguments' types."""
        parameters = [argument.type for argument in arguments]
        callee = self.module.declare(name, result, parameters, attributes=attributes)
        return self.call(callee, *arguments)

    def intrinsic(
        self,
        name: str,
        first: Value,
        *rest: Operand,
        result: Type | None = None,
        overloads: Sequence[Type] | None = None,
    ) -> Value:
        """Call `llvm.<name>`. Numbers, `result` and `overloads` default to `first`'s type."""
        others = [item if isinstance(item, Value) else const(first.type, item) for item in rest]
        types = (first.type,) if overloads is None else overloads
        full_name = ".".join(["llvm", name, *(type.suffix for type in types)])
        arguments = [first, *others]
        callee = self.module.declare(full_name, result or first.type, [a.type for a in arguments])
        return self.call(callee, *arguments)

    def extract(self, whole: Value, index: Operand) -> Value:
        """A member of a struct or a lane of a vector."""
        if whole.type.lanes:
            lane = index if isinstance(index, Value) else const(I32, index)
            return self.emit(whole.type.scalar, f"extractelement {whole}, {lane}")
        assert isinstance(index, int)
        return self.emit(whole.type.members[index], f"extractvalue {whole}, {index}")

    def insert(self, whole: Value, part: Value, index: Operand) -> Value:
        if whole.type.lanes:
            lane = index if isinstance(index, Value) else const(I32, index)
            return self.emit(whole.type, f"insertelement {whole}, {part}, {lane}")
        return self.emit(whole.type, f"insertvalue {whole}, {part}, {index}")

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        """The given lanes of the two vectors laid end to end."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        result = vector(first.type.scalar, len(lanes))
        return self.emit(result, f"shufflevector {first}, {second}, {mask}")

    def splat(self, value: Value, lanes: int) -> Value:
        type = vector(value.type, lanes)
        if value.constant is not None:
            return const(type, value.constant)
        return self.shuffle(self.insert(poison(type), value, 0), poison(type), [0] * lanes)


def _align(type: Type) -> int:
    return type.size or max(map(_align, type.members))


def _conversion(source: Type, target: Type) -> str:
    if source.kind == "pointer":
        return "ptrtoint"
    if target.kind == "pointer":
        return "inttoptr"
    if source.is_float and target.is_float:
        return "fpext" if target.bits > source.bits else "fptrunc"
    if source.is_float:
        return "fptosi" if target.is_signed else "fptoui"
    if target.is_float:
        return "sitofp" if source.is_signed else "uitofp"
    if target.bits < source.bits:
        return "trunc"
    return "sext" if source.is_signed else "zext"
