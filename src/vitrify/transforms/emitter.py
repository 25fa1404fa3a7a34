"""A builder with the few idioms that transforms use. It notes its nodes, which cannot raise."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.ir import (
    ArrayType,
    Builder,
    Constant,
    DType,
    Node,
    NumericType,
    Op,
    Origin,
    Region,
    ScalarType,
    Type,
    Value,
    covers,
    numeric_type,
)
from vitrify.ops.rules import array, numeric

ALL = slice(None)


def rank(value: Value) -> int:
    return len(numeric(value).shape)


def number(value: Any, dtype: DType) -> Constant:
    return Constant(dtype.type(value))


def cotangent_type(kind: Type) -> NumericType:
    """That of a Python number, or of an array with no axis, is a scalar of NumPy's."""
    assert isinstance(kind, ScalarType | ArrayType)
    return numeric_type(kind.dtype, kind.shape)


def _operand(given: Any) -> Value:
    return given if isinstance(given, Value) else Constant(given)


class Emitter(Builder):
    keeps_zeros = True  # see `Span`

    def __init__(self, nodes: list[Node], made: set[Node], origin: Origin) -> None:
        super().__init__(Region(nodes=nodes))
        self.made, self.origin = made, origin

    def node(
        self, op: Op, *operands: Any, regions: Sequence[Region] = (), **attributes: Any
    ) -> Node:
        node = super().node(op, *map(_operand, operands), regions=regions, **attributes)
        self.made.add(node)
        return node

    def value(self, op: Op, *operands: Any, **attributes: Any) -> Value:
        return self.node(op, *operands, **attributes).result

    def compute(self, name: str, *operands: Any) -> Value:
        """Python's numbers take the dtype of the last value, and constants fold."""
        model = numeric(
            _operand(next(x for x in (*operands[::-1], 0) if not _is_plain(x, operands)))
        )
        kind = ScalarType(model.dtype, getattr(model, "python", False))
        given = [x if isinstance(x, Value) else Constant(kind.python_class(x)) for x in operands]
        node = self.node(ops.ELEMENTWISE[name], *given)
        known = [each.value for each in given if isinstance(each, Constant)]
        if len(known) < len(given):
            return node.result
        return Constant(ops.evaluate(node, known)[0], node.result.type)

    def fold(self, name: str, operands: Iterable[Value], initial: Value) -> Value:
        return functools.reduce(functools.partial(self.compute, name), operands, initial)

    def size(self, source: Value, axis: int) -> Value:
        known = array(source).shape[axis]
        axis %= rank(source)
        return self.value(ops.SIZE, source, axis=axis) if known is None else Constant(known)

    def sizes(self, source: Value) -> list[Value]:
        return [self.size(source, axis) for axis in range(rank(source))]

    def index(self, source: Value, *key: Any) -> Value:
        """`source[key]`, as a view."""
        key += (ALL,) * (rank(source) - sum(entry is not None for entry in key))
        pattern: list[Any] = []
        operands = []
        for entry in key:
            parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry,)
            operands += [part for part in parts if part is not None]
            if isinstance(entry, slice):
                pattern.append(ops.Slice(*(part is not None for part in parts)))
            else:
                pattern.append("new" if entry is None else "int")
        return self.value(ops.INDEX, source, *operands, pattern=tuple(pattern))

    def item(self, source: Value, *indices: Any) -> Value:
        """`source[indices]`: a scalar where no axis is left, and else a view."""
        if len(indices) == rank(source) and is_array(source):
            return self.value(ops.LOAD, source, *indices)
        return self.index(source, *indices) if indices else source

    def put(self, target: Value, value: Value, *indices: Any) -> None:
        """`target[indices] = value`."""
        if len(indices) == rank(target) and not is_array(value):
            self.node(ops.STORE, target, value, *indices)
        else:
            self.node(ops.ASSIGN, self.index(target, *indices) if indices else target, value)

    def add_to(self, target: Value, value: Value, *indices: Any) -> None:
        if len(indices) < rank(target):
            target, indices = self.item(target, *indices), ()
        self.put(target, self.compute("add", self.item(target, *indices), value), *indices)

    def contents(self, source: Value) -> Value:
        """A value that later writes leave as it is."""
        return self.value(ops.COPY, source, order="K") if rank(source) else self.item(source)

    def zeros(self, dtype: DType, sizes: Sequence[Any]) -> Value:
        return self.value(ops.FULL, number(0, dtype), *sizes)

    def sum(self, source: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
        if not axes:
            return source
        return self.value(ops.REDUCE, source, ufunc="add", axes=tuple(axes), keepdims=keepdims)

    def reshape(self, source: Value, sizes: Sequence[Any]) -> Value:
        """From and to scalars too."""
        source = source if is_array(source) else self.value(ops.FULL, source)
        return self.item(self.value(ops.RESHAPE, source, *sizes))

    def broadcast(self, source: Value, sizes: Sequence[Any]) -> Value:
        op = ops.BROADCAST_TO if is_array(source) else ops.FULL
        return self.value(op, source, *sizes) if sizes else source

    def conjugate(self, value: Value) -> Value:
        return self.compute("conjugate", value) if numeric(value).dtype.kind == "c" else value

    def cast(self, value: Value, model: Value) -> Value:
        """To the model's dtype. A complex value loses its imaginary part."""
        dtype = numeric(model).dtype
        return value if numeric(value).dtype == dtype else self.value(ops.CAST, value, dtype=dtype)

    def conform(self, value: Value, kind: Type) -> Value:
        """A value that has this type at run time, as one that is known to."""
        if isinstance(kind, ScalarType):
            value = self.item(value) if is_array(value) else value
            is_same = value.type == kind
            return (
                value
                if is_same
                else self.value(ops.CAST, value, dtype=kind.dtype, python=kind.python)
            )
        assert isinstance(kind, ArrayType)
        if not is_array(value):
            return self.value(ops.FULL, value)
        if covers(ArrayType(kind.dtype, kind.shape), value.type):
            return value
        sizes = [self.size(value, a) if n is None else n for a, n in enumerate(kind.shape)]
        return self.value(ops.RESHAPE, value, *sizes)

    def choose(self, condition: Value, *arms: Callable[[], Sequence[Value]]) -> list[Value]:
        regions = []
        for arm in arms:
            with self.nested() as region:
                region.results = list(arm())
            regions.append(region)
        return self.node(ops.IF, condition, regions=regions).results

    def trip_count(self, start: Value, stop: Value, step: Value) -> Value:
        start, stop, step = (self.conform(each, Constant(0).type) for each in (start, stop, step))
        if getattr(step, "value", None) == 1:
            return self.compute("maximum", self.compute("subtract", stop, start), 0)
        short = self.compute("floor_divide", self.compute("subtract", start, stop), step)
        return self.compute("maximum", self.compute("negative", short), 0)


def _is_plain(operand: Any, others: Sequence[Any]) -> bool:
    return not isinstance(operand, Value) and any(isinstance(each, Value) for each in others)
