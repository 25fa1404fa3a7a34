"""Values that depend on which way control came."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vitrify.analysis.layout import Contiguity
from vitrify.backends.native import llvm
from vitrify.backends.native.elements import constant, from_parts, parts
from vitrify.backends.native.llvm import I64, NULL, PTR, Function, Value, Variable, const
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import ZERO, Array, Layout, Sizes, Tensor
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import INT_MAX, ArrayType, ScalarType, Type
from vitrify.lazy_dataclasses import lazy_dataclass


def placeholder(type: Type) -> Native:
    """What stands for an undefined value. It owns nothing."""
    if isinstance(type, ScalarType):
        return constant(0, type.dtype)
    if not isinstance(type, ArrayType):
        return NULL
    shape = tuple(const(I64, size or 0) for size in type.shape)
    return Array(type.dtype, shape, layouts.dense(shape, type.dtype.itemsize), NULL, flags=ZERO)


@lazy_dataclass(frozen=True)
class Registers:
    """How a value that may be any of its type is held. A reference comes first."""

    type: Type
    contiguity: Contiguity
    shape: Sizes | None = None  # that every such array has

    @property
    def types(self) -> list[llvm.Type]:
        if not isinstance(self.type, ArrayType):
            return [word.type for word in parts(placeholder(self.type))]  # type: ignore[arg-type]
        sizes = len(self.type.shape) * (1 if self.contiguity is Contiguity.DENSE else 2)
        return [PTR, PTR, *[I64] * (1 + sizes)]

    def words(self, f: Function, value: Native) -> Sequence[Value]:
        if not isinstance(value, Tensor):
            return parts(value)
        assert isinstance(value, Array)
        strides = () if self.contiguity is Contiguity.DENSE else value.strides
        return [value.owner, value.data(f), value.flags, *value.shape, *strides]

    def native(self, frame: Frame, remaining: Iterator[Value]) -> Native:
        words = [next(remaining) for _ in self.types]
        if not isinstance(self.type, ArrayType):
            return from_parts(words)
        owner, data, flags, *sizes = words
        dtype, rank = self.type.dtype, len(self.type.shape)
        shape = self.shape or tuple(
            frame.ranges.note(size, 0, INT_MAX // dtype.itemsize)
            if known is None
            else const(I64, known)
            for size, known in zip(sizes, self.type.shape, strict=False)
        )
        if self.contiguity is Contiguity.DENSE:
            return Array(dtype, shape, layouts.dense(shape, dtype.itemsize), data, 0, owner, flags)
        order = tuple(range(rank)) if self.contiguity is Contiguity.ORDERED else None
        layout = Layout(tuple(sizes[rank:]), order)
        return Array(dtype, shape, layout, data, 0, owner, flags, distinct=False)


class Carrier:
    """A variable for a region's result or a loop's carried value. It owns what it holds."""

    def __init__(
        self, frame: Frame, type: Type, contiguity: Contiguity, shape: Sizes | None = None
    ) -> None:
        self.frame, self.registers = frame, Registers(type, contiguity, shape)
        self.slot = None if isinstance(type, ScalarType) else frame.new_slot()
        self.variables = list(map(frame.f.variable, self.registers.types))

    def words(self, value: Native) -> Sequence[Value]:
        return self.registers.words(self.frame.f, value)

    def get(self) -> Native:
        return self.registers.native(self.frame, (variable.get() for variable in self.variables))


def hand_over(frame: Frame, carriers: Sequence[Carrier], values: Sequence[Native]) -> None:
    """Sets all the carriers at once: one may be about to get what only another still owns."""
    owned = []
    for carrier, value in zip(carriers, values, strict=True):
        words = carrier.words(value)
        for variable, word in zip(carrier.variables, words, strict=True):
            variable.set(word)
        if carrier.slot is not None:
            owned.append((carrier.slot, frame.retain(words[0])))
    for slot, reference in owned:
        frame.release([slot])
        frame.f.store(reference, frame.slot_address(slot))


def either(
    frame: Frame, condition: Value, then: Callable[[], Array], otherwise: Callable[[], Array]
) -> Array:
    """One of two arrays of the same shape. Whatever owns them must outlive the result."""
    if condition.constant is not None:
        return then() if condition.constant else otherwise()
    f = frame.f
    data, owner, flags = f.variable(PTR), f.variable(PTR), f.variable(I64)
    strides: list[Variable] = []
    arrays = []
    for arm, make in zip(f.if_else(condition), (then, otherwise), strict=True):
        with arm:
            arrays.append(array := make())
            strides = strides or [f.variable(I64) for _ in array.shape]
            words = [array.data(f), array.owner, array.flags, *array.strides]
            for variable, word in zip([data, owner, flags, *strides], words, strict=True):
                variable.set(word)
    return replace(
        arrays[0],
        layout=Layout(tuple(stride.get() for stride in strides), None),
        base=data.get(),
        offset=0,
        owner=owner.get(),
        flags=flags.get(),
        distinct=all(array.distinct for array in arrays),
    )
