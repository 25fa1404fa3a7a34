"""Ops whose result shares memory with their operand, exactly when NumPy's does.

A view of a read-only array is read-only. Indices and sizes are int64 scalars.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np

from vitrify.ir import BOOL, INT, ArrayType, Constant, Effect, Node, ScalarType, TensorType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import array, known_integer, known_shape, primitive, require


@lazy_dataclass(frozen=True, slots=True)
class Slice:
    """Which parts of a slice are given. Each given part takes one operand."""

    start: bool = False
    stop: bool = False
    step: bool = False

    @property
    def given(self) -> tuple[bool, bool, bool]:
        return self.start, self.stop, self.step

    def __str__(self) -> str:
        return ":".join("_" * part for part in self.given).removesuffix(":")


Pattern: TypeAlias = tuple[Slice | Literal["int", "new"], ...]


def index_key(pattern: Pattern, operands: Iterable[Any]) -> list[Any]:
    """Put operands in their places: each entry becomes an operand, a slice of them, or None."""
    remaining = iter(operands)
    key: list[Any] = []
    for entry in pattern:
        if isinstance(entry, Slice):
            key.append(slice(*(next(remaining) if part else None for part in entry.given)))
        else:
            key.append(next(remaining) if entry == "int" else None)
    return key


def may_be_out_of_bounds(index: Value, size: int | None) -> bool:
    known = known_integer(index)
    return known is None or size is None or not -size <= known < size


def _index_may_raise(node: Node) -> bool:
    source, *operands = node.operands
    key = [entry for entry in index_key(node.attributes["pattern"], operands) if entry is not None]
    for entry, size in zip(key, array(source).shape, strict=True):
        if not isinstance(entry, slice):
            if may_be_out_of_bounds(entry, size):
                return True
        elif entry.step is not None and not known_integer(entry.step):
            return True
    return False


def _sliced_size(entry: slice, size: int | None) -> int | None:
    parts = [entry.start, entry.stop, entry.step]
    if size is None or not all(part is None or isinstance(part, Constant) for part in parts):
        return None
    start, stop, step = (None if part is None else int(part.value) for part in parts)
    return None if step == 0 else len(range(size)[start:stop:step])


def _index(source: Any, *operands: Any, pattern: Pattern) -> Any:
    return source[(*index_key(pattern, operands), ...)]


@primitive("index", _index, Effect.ALIASES, _index_may_raise)
def INDEX(source: Value, *operands: Value, pattern: Pattern) -> ArrayType:
    """Basic indexing, with an entry for every axis. The result is a view even with no axis left."""
    sizes = list(array(source).shape)
    require(sum(entry != "new" for entry in pattern) == len(sizes), "one entry for each axis")
    wanted = sum(sum(e.given) if isinstance(e, Slice) else e == "int" for e in pattern)
    require(len(known_shape(operands)) == wanted, "one operand for each given part")
    shape: list[int | None] = []
    for entry in index_key(pattern, operands):
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            shape.append(_sliced_size(entry, sizes.pop(0)))
        else:
            sizes.pop(0)
    return ArrayType(array(source).dtype, tuple(shape))


@primitive("size", lambda source, axis: source.shape[axis])
def SIZE(source: Value, axis: int) -> ScalarType:
    kind = source.type if isinstance(source.type, TensorType) else array(source)
    require(0 <= axis < len(kind.shape), "no such axis")
    return INT


@primitive("has_flag", lambda source, flag: getattr(source.flags, flag))
def HAS_FLAG(source: Value, flag: Literal["writeable", "f_contiguous"]) -> ScalarType:
    array(source)
    require(flag in ("writeable", "f_contiguous"), "no such flag")
    return BOOL


@primitive("transpose", lambda source, axes: source.transpose(axes), Effect.ALIASES)
def TRANSPOSE(source: Value, axes: tuple[int, ...]) -> ArrayType:
    shape = array(source).shape
    require(sorted(axes) == list(range(len(shape))), "axes must be a permutation")
    return ArrayType(array(source).dtype, tuple(shape[axis] for axis in axes))


def _reshape(source: Any, *sizes: Any) -> Any:
    return source.reshape(sizes)


@primitive("reshape", _reshape, Effect.ALIASES | Effect.READS, raises=True)
def RESHAPE(source: Value, *sizes: Value) -> ArrayType:
    """In C order: a view where the strides allow one, or else a copy. One size may be negative."""
    old, new = array(source).shape, list(known_shape(sizes))
    if None not in old and new.count(None) == 1 and all(isinstance(s, Constant) for s in sizes):
        total = math.prod(size for size in old if size is not None)
        rest = math.prod(size for size in new if size is not None)
        new[new.index(None)] = total // rest if rest else None
    return ArrayType(array(source).dtype, tuple(new))


@primitive(
    "contiguous", lambda source: np.asarray(source, order="C"), Effect.ALIASES | Effect.READS
)
def CONTIGUOUS(source: Value) -> ArrayType:
    """The operand itself if it is C-contiguous, or else a copy that is."""
    return ArrayType(array(source).dtype, array(source).shape)


def _broadcast_to(source: Any, *sizes: Any) -> Any:
    return np.broadcast_to(source, sizes)


@primitive("broadcast_to", _broadcast_to, Effect.ALIASES, raises=True)
def BROADCAST_TO(source: Value, *sizes: Value) -> ArrayType:
    """A read-only view."""
    require(len(sizes) >= len(array(source).shape), "broadcasting drops no axis")
    return ArrayType(array(source).dtype, known_shape(sizes))


@primitive("diagonal", lambda source: source.diagonal(0, -2, -1), Effect.ALIASES)
def DIAGONAL(source: Value) -> ArrayType:
    """A read-only view of the main diagonal of the last two axes."""
    *leading, rows, columns = array(source).shape
    length = None if rows is None or columns is None else min(rows, columns)
    return ArrayType(array(source).dtype, (*leading, length))


@primitive("complex_part", lambda source, part: getattr(source, part), Effect.ALIASES)
def COMPLEX_PART(source: Value, part: Literal["real", "imag"]) -> ArrayType:
    require(array(source).dtype.kind == "c" and part in ("real", "imag"), "no such part")
    return ArrayType(np.finfo(array(source).dtype).dtype, array(source).shape)
