"""Which inputs autograd would reach from each tensor, worked out beside the values.

That decides which results require a gradient and which gradients are None, and data may decide it.
A write changes it for every view too, so in a stretch with writes it is kept in a shared array.
"""

from __future__ import annotations

from collections.abc import Iterable

from vitrify import ops
from vitrify.ir import ArrayType, Constant, ScalarType, Value
from vitrify.ops.rules import INDEX
from vitrify.transforms.emitter import Emitter, number

MOST_SOURCES = 62


class Sources:
    def __init__(self, build: Emitter, has_writes: bool) -> None:
        self.build, self.has_writes = build, has_writes
        self.type = ArrayType(INDEX, ()) if has_writes else ScalarType(INDEX)

    def bits(self, held: Iterable[Value | None]) -> Value:
        found = [self.build.item(each) for each in dict.fromkeys(held) if each]
        return self.build.fold("bitwise_or", found[1:], found[0]) if found else number(0, INDEX)

    def hold(self, bits: Value) -> Value | None:
        if self.has_writes:
            return self.build.value(ops.FULL, bits)
        return None if isinstance(bits, Constant) and not bits.value else bits

    def passed_on(self, held: Value | None) -> Value:
        return held or self.hold(number(0, INDEX)) or number(0, INDEX)

    def add_to(self, target: Value, held: Iterable[Value | None]) -> None:
        self.build.put(target, self.bits([target, *held]))

    def of_all(self, items: Value) -> Value:
        build, length = self.build, self.build.value(ops.LIST_LENGTH, items)
        with build.nested() as body:
            at, bits = build.parameter(length.type), build.parameter(ScalarType(INDEX))
            body.results = [Constant(True), self.bits([bits, build.value(ops.LIST_GET, items, at)])]
        return build.value(ops.FOR, 0, length, 1, number(0, INDEX), regions=[body])
