"""Ops that read or write chosen elements.

Every index is bounds-checked and may count from the end. A write to a read-only array raises
ValueError, and a write that raises has changed nothing. A written value has the destination's
dtype, and is read in full before the first element is written, however the two overlap.
A write that NumPy would warn of is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import ArrayType, Effect, Node, NumericType, ScalarType, Shape, Value, numeric_type
from vitrify.ops.rules import (
    INDEX,
    array,
    broadcast_shape,
    common_dtype,
    known_shape,
    numeric,
    primitive,
    require,
    scalar,
)
from vitrify.ops.views import may_be_out_of_bounds

_UPDATES = Effect.READS | Effect.WRITES
COMBINERS = ("add", "subtract", "multiply", "maximum", "minimum")


# Two of the bits in `flags.num`. `np.broadcast_arrays` sets the second on a view that it stretches.
WRITEABLE, WARNS_ON_WRITE = 0x400, 1 << 31


def _load_may_raise(node: Node) -> bool:
    source, *indices = node.operands
    return any(map(may_be_out_of_bounds, indices, array(source).shape))


@primitive("load", lambda source, *indices: source[indices], Effect.READS, _load_may_raise)
def LOAD(source: Value, *indices: Value) -> ScalarType:
    require(len(known_shape(indices)) == len(array(source).shape), "one index for each axis")
    return ScalarType(array(source).dtype)


def _store(target: Any, value: Any, *indices: Any) -> None:
    target[indices] = value


@primitive("store", _store, Effect.WRITES, raises=True)
def STORE(target: Value, value: Value, *indices: Value) -> tuple[()]:
    scalar(value, array(target).dtype)
    LOAD.infer(target, *indices)
    return ()


def _assign(target: Any, value: Any) -> None:
    target[...] = value


@primitive("assign", _assign, _UPDATES, raises=True)
def ASSIGN(target: Value, value: Value) -> tuple[()]:
    """`target[...] = value`. The value broadcasts, and has no more axes than the target.

    As in NumPy, a vector is copied element by element to one with a stride of the same sign.
    """
    common_dtype([target, value])
    require(len(numeric(value).shape) <= len(array(target).shape), "the value has too many axes")
    return ()


def _selected_shape(source: Value, indices: tuple[Value, ...]) -> Shape:
    types = [numeric(index) for index in indices]
    require(all(t.dtype == INDEX for t in types), "indices must be int64")
    require(all(t.shape or isinstance(t, ScalarType) for t in types), "load 0-d arrays first")
    require(any(t.shape for t in types), "at least one index must be an array")
    require(len(indices) <= len(array(source).shape), "too many indices")
    return broadcast_shape([t.shape for t in types]) + array(source).shape[len(indices) :]


@primitive("gather", lambda source, *indices: source[indices], Effect.READS, raises=True)
def GATHER(source: Value, *indices: Value) -> ArrayType:
    """Integer-array indexing of the leading axes. Indices that do not broadcast: IndexError."""
    return ArrayType(array(source).dtype, _selected_shape(source, indices))


def _scatter(target: Any, value: Any, *indices: Any, combine: str | None) -> None:
    selection = target[indices]
    if not target.flags.writeable:
        raise ValueError("assignment destination is read-only")
    value = np.broadcast_to(np.array(value), selection.shape)
    indices = tuple(map(np.array, indices))
    if combine is None:
        target[indices] = value
    else:
        getattr(np, combine).at(target, indices, value)


@primitive("scatter", _scatter, _UPDATES, raises=True)
def SCATTER(target: Value, value: Value, *indices: Value, combine: str | None) -> tuple[()]:
    """Write what `gather` reads, in C order: the last repeat wins, or all combine as `ufunc.at`."""
    common_dtype([target, value])
    require(combine is None or combine in COMBINERS, "unknown way to combine")
    rank = len(_selected_shape(target, indices))
    require(len(numeric(value).shape) <= rank, "the value has too many axes")
    return ()


def _masked_shape(source: Value, mask: Value) -> Shape:
    rank = len(array(mask).shape)
    require(array(mask).dtype == np.bool_, "the mask must be boolean")
    require(1 <= rank <= len(array(source).shape), "the mask must cover leading axes")
    return (None, *array(source).shape[rank:])


@primitive("compress", lambda source, mask: source[mask], Effect.READS, raises=True)
def COMPRESS(source: Value, mask: Value) -> NumericType:
    """`source[mask]`. A mask whose shape is not that of the leading axes raises IndexError."""
    return numeric_type(array(source).dtype, _masked_shape(source, mask))


def _assign_masked(target: Any, value: Any, mask: Any) -> None:
    target[mask.copy()] = np.array(value)


@primitive("assign_masked", _assign_masked, _UPDATES, raises=True)
def ASSIGN_MASKED(target: Value, value: Value, mask: Value) -> tuple[()]:
    """`target[mask] = value`. The value broadcasts to the shape of `target[mask]`."""
    common_dtype([target, value])
    rank = len(_masked_shape(target, mask))
    require(len(numeric(value).shape) <= rank, "the value has too many axes")
    return ()


def _nonzero(mask: Any) -> tuple[Any, ...]:
    """Separate arrays, as every back end gives. NumPy's are the columns of one."""
    return tuple(indices.copy() for indices in np.nonzero(mask))


@primitive("nonzero", _nonzero, Effect.READS)
def NONZERO(mask: Value) -> tuple[ArrayType, ...]:
    _masked_shape(mask, mask)
    return (ArrayType(INDEX, (None,)),) * len(array(mask).shape)
