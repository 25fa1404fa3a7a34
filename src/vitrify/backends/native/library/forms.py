"""What a native form is, and the ops that stand for a call which has one.

A form takes a call's arguments as a type rule does: constants, values of the program, and tuples of
them. It raises `Unusual`, or gives the function that emits the call.

    @form("numpy.flipud")
    def flipud(m):
        need(rank(m) == 1)
        return lambda call: [...]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vitrify import ir
from vitrify.analysis.layout import contiguity_of
from vitrify.backends.native.elements import Element, constant, emit_cast, parts
from vitrify.backends.native.kernels import stores
from vitrify.backends.native.llvm import Block, Function, Value
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import Reach, allocate
from vitrify.backends.native.values.arrays import Array, Computed, Sizes, Tensor
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import ArrayType, DType, Effect, Node, Op, ScalarType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.loading import Registry
from vitrify.ops.rules import INDEX, array

DOUBLE = np.dtype(np.float64)


class Unusual(Exception):
    """This call stays a host call."""


@lazy_dataclass(frozen=True)
class Call:
    """One call, while its code is emitted. Results are new arrays in C order, or scalars."""

    frame: Frame
    node: Node
    natives: dict[ir.Value, Native]
    reach: Callable[[ir.Value], Reach]
    given_up: Block

    @property
    def f(self) -> Function:
        return self.frame.f

    def array(self, argument: ir.Value) -> Array:
        native = self.natives[argument]
        assert isinstance(native, Array)
        return native

    def element(self, argument: Any, dtype: DType) -> Element:
        if not isinstance(argument, ir.Value):
            return constant(argument, dtype)
        native = self.natives[argument]
        assert not isinstance(native, Tensor)
        return emit_cast(self.f, native, dtype_of(argument), dtype)

    def real(self, argument: Any) -> Value:
        return parts(self.element(argument, DOUBLE))[0]

    def integer(self, argument: Any) -> Value:
        return parts(self.element(argument, INDEX))[0]

    def give_up_unless(self, condition: Value) -> None:
        """Nothing that can be seen may have happened yet."""
        if condition.constant != 1:
            with self.f.if_(~condition, likely=False):
                self.f.jump(self.given_up)

    def result(self, position: int, shape: Sequence[Value]) -> Array:
        value = self.node.results[position]
        return self.scratch(array(value).dtype, shape, self.reach(value))

    def scratch(self, dtype: DType, shape: Sequence[Value], reach: Reach = Reach.REGION) -> Array:
        sizes: Sizes = tuple(shape)
        return allocate(self.frame, dtype, sizes, layouts.dense(sizes, dtype.itemsize), reach)

    def copy(self, source: Tensor, dtype: DType | None = None) -> Array:
        """In C order."""
        return self.fill(self.scratch(dtype or source.dtype, source.shape), source)

    def fill(self, target: Array, source: Tensor) -> Array:
        def convert(f: Function, elements: list[Element]) -> Element:
            return emit_cast(f, elements[0], source.dtype, target.dtype)

        converted = Computed(target.dtype, source.shape, source.layout, convert, (source,))
        stores.fill(self.frame, target, source if source.dtype == target.dtype else converted)
        return target

    def as_dtype(self, source: Array, dtype: DType) -> Array:
        return source if source.dtype == dtype else self.copy(source, dtype)


Emit: TypeAlias = Callable[[Call], Sequence[Native]]
Form: TypeAlias = Callable[..., Emit]
_F = TypeVar("_F", bound=Form)

# By the name of the row.
FORMS: Registry[str, Form] = Registry(
    __package__, later="sorting linear_algebra transforms draws python_draws"
)


def form(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        FORMS.update(dict.fromkeys(names, function))
        return function

    return register


def need(condition: object) -> None:
    if not condition:
        raise Unusual


def rank(argument: Any) -> int:
    """Of an array. Anything else has 0."""
    return len(array(argument).shape) if is_array(argument) else 0


def is_array(argument: Any) -> bool:
    return isinstance(argument, ir.Value) and isinstance(argument.type, ArrayType)


def is_c_ordered(argument: Any) -> bool:
    """Whether what NumPy computes from this array is in C order."""
    return rank(argument) > 0 and bool(contiguity_of(argument))


def dtype_of(argument: Any) -> DType:
    kind = argument.type if isinstance(argument, ir.Value) else ir.type_of(argument)
    if not isinstance(kind, ScalarType | ArrayType):
        raise Unusual
    return kind.dtype


def is_number(argument: Any, kinds: str) -> bool:
    kind = argument.type if isinstance(argument, ir.Value) else ir.type_of(argument)
    return isinstance(kind, ScalarType) and kind.dtype.kind in kinds


def _types(*operands: ir.Value, types: tuple[ir.Type, ...], **others: Any) -> tuple[ir.Type, ...]:
    return types


def _no_reference(*operands: Any, **attributes: Any) -> None:
    raise NotImplementedError("only native code has this op")


# Beside a host call's attributes they have `emit`, the values that it knows the operands as
# (`known_as`), and the `order` of their results. One that changes an array has that as a further,
# first operand. No later pass reorders them, so a draw needs no effect of its own.
LIBRARY = Op("library", _types, _no_reference, Effect.READS, lambda node: True)
LIBRARY_WRITE = Op("library", _types, _no_reference, Effect.READS | Effect.WRITES, lambda _: True)
