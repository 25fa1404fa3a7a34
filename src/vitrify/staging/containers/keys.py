"""Turns a key into the words of a hash table, so that equal keys of any types have equal words."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.ir import OBJECT, ItemType, ScalarType, Value
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers.item_shapes import TEXT, Field, ItemShape, Mixed
from vitrify.staging.core import kinds
from vitrify.staging.core.emission import check_or_refuse, compute, converted, operand, stage
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged, is_opaque, options_in
from vitrify.staging.regions.branches import for_each_combination

SIGNED, _UNSIGNED, _REAL = (ScalarType(np.dtype(name)) for name in ("int64", "uint64", "float64"))
_EXACT = 2.0**53


def word_types(shape: ItemShape | None) -> tuple[ItemType, ...] | None:
    """None if keys of this shape have no words."""
    words = [_word_type(field) for field in shape.fields] if shape else []
    return tuple(filter(None, words)) if words and None not in words else None


def _word_type(field: Field) -> ItemType | None:
    if not isinstance(field, ScalarType | Mixed):
        return OBJECT if field in (OBJECT, TEXT) else None
    dtypes = [each.dtype for each in (field.options if isinstance(field, Mixed) else [field])]
    if any(dtype.kind in "fc" for dtype in dtypes):
        return None if any(dtype.kind == "c" for dtype in dtypes) else _REAL
    return _UNSIGNED if _UNSIGNED.dtype in dtypes else SIGNED


def runs_no_code(key: Any) -> bool:
    """Whether hashing and comparing it is Python's own work."""
    classes = {kinds.class_of(leaf) for leaf in options_in(kinds.leaves(key)) if is_opaque(leaf)}
    return classes <= ({str, bytes} if current().effects.may_meet_objects else {str, bytes, None})


def words_of(key: Any, types: Sequence[ItemType]) -> list[Value]:
    fields = zip(key if is_tuple(key) else [key], types, strict=True)
    return [
        operand(for_each_combination([field], functools.partial(_word, kind)))
        for field, kind in fields
    ]


def _word(kind: ItemType, value: Any) -> Staged:
    word = stage(converted(value, kind))
    if kind == OBJECT or not isinstance(own := operand(value).type, ScalarType):
        return word
    if kind == _UNSIGNED and own.dtype.kind == "i":
        _require(compute("less_equal", own.dtype.type(0), value), "is negative, beside larger ones")
    elif kind == _REAL and own.dtype.kind == "f":
        _require(compute("equal", word, word), "is a NaN, which matches only the very same object")
    elif kind == _REAL:
        _require(compute("less", compute("absolute", word), _EXACT), "is a large int among floats")
    return word


def _require(condition: Staged, problem: str) -> None:
    check_or_refuse(condition, f"This key {problem}.", "Give all keys one type, and no NaN.")
