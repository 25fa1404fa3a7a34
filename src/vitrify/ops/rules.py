"""What the type rules share, and the table of all primitives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from vitrify.ir import (
    ArrayType,
    Constant,
    DType,
    Effect,
    Node,
    NumericType,
    Op,
    ScalarType,
    Shape,
    Value,
)

ALL: dict[str, Op] = {}
INDEX = np.dtype(np.int64)


def primitive(
    name: str,
    reference: Callable[..., Any],
    effects: Effect = Effect.NONE,
    raises: bool | Callable[[Node], bool] = False,
) -> Callable[[Callable[..., Any]], Op]:
    """Turn a type rule into the record of an op."""

    def register(infer: Callable[..., Any]) -> Op:
        may_raise = raises if callable(raises) else lambda node: raises
        ALL[name] = Op(name, infer, reference, effects, may_raise)
        return ALL[name]

    return register


def require(condition: object, message: str) -> None:
    if not condition:
        raise TypeError(message)


def numeric(value: Value) -> NumericType:
    if not isinstance(value.type, ScalarType | ArrayType):
        raise TypeError(f"expected a scalar or an array, not {value.type}")
    return value.type


def array(value: Value) -> ArrayType:
    if not isinstance(value.type, ArrayType):
        raise TypeError(f"expected an array, not {value.type}")
    return value.type


def scalar(value: Value, dtype: DType | None = None) -> ScalarType:
    if not isinstance(value.type, ScalarType) or (dtype is not None and value.type.dtype != dtype):
        raise TypeError(f"expected a scalar of dtype {dtype}, not {value.type}")
    return value.type


def common_dtype(values: Iterable[Value]) -> DType:
    dtypes = {numeric(value).dtype for value in values}
    if len(dtypes) != 1:
        raise TypeError(f"operands must share one dtype, not {dtypes}")
    return dtypes.pop()


def known_integer(value: Value) -> int | None:
    """Check that this is an int64 scalar, and give its value if it is a constant."""
    scalar(value, INDEX)
    return int(value.value) if isinstance(value, Constant) else None


def known_shape(sizes: Iterable[Value]) -> Shape:
    known = map(known_integer, sizes)
    return tuple(None if size is None or size < 0 else size for size in known)


def _aligned_axes(shapes: Sequence[Shape]) -> list[list[int | None]]:
    rank = max(map(len, shapes), default=0)
    return [[shape[axis] for shape in shapes if len(shape) >= -axis] for axis in range(-rank, 0)]


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that broadcasting gives if it succeeds."""
    result: list[int | None] = []
    for sizes in _aligned_axes(shapes):
        stretching = [size for size in sizes if size not in (None, 1)]
        result.append(stretching[0] if stretching else None if None in sizes else 1)
    return tuple(result)


def may_not_broadcast(shapes: Sequence[Shape]) -> bool:
    for sizes in _aligned_axes(shapes):
        others = [size for size in sizes if size != 1]
        if len(others) > 1 and (None in others or len(set(others)) > 1):
            return True
    return False


def agreed_size(sizes: Iterable[int | None]) -> int | None:
    """The size of axes that must be equal for the op to succeed."""
    return next((size for size in sizes if size is not None), None)
