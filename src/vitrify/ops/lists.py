"""Lists whose length is decided at run time.

A list holds references: an array in it is the same memory as the array that was put in. Indices
work as in Python, and raise IndexError.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from vitrify.ir import INT, ArrayType, Effect, ItemType, ListType, ScalarType, Type, Value, covers
from vitrify.ops.rules import known_integer, primitive, require


def _item_type(items: Value) -> ItemType | ListType:
    if not isinstance(items.type, ListType):
        raise TypeError(f"expected a list, not {items.type}")
    return items.type.item


@primitive("list_new", lambda item: [])
def LIST_NEW(item: ItemType | ListType) -> ListType:
    return ListType(item)


@primitive("list_append", list.append, Effect.WRITES)
def LIST_APPEND(items: Value, item: Value) -> tuple[()]:
    require(covers(_item_type(items), item.type), f"{item.type} does not fit {items.type}")
    return ()


@primitive("list_length", len, Effect.READS)
def LIST_LENGTH(items: Value) -> ScalarType:
    _item_type(items)
    return INT


@primitive("list_get", operator.getitem, Effect.READS | Effect.ALIASES, raises=True)
def LIST_GET(items: Value, index: Value) -> Type:
    known_integer(index)
    return _item_type(items)


@primitive("list_set", operator.setitem, Effect.WRITES, raises=True)
def LIST_SET(items: Value, index: Value, item: Value) -> tuple[()]:
    known_integer(index)
    LIST_APPEND.infer(items, item)
    return ()


@primitive("list_pop", list.pop, Effect.READS | Effect.WRITES | Effect.ALIASES, raises=True)
def LIST_POP(items: Value, index: Value) -> Type:
    known_integer(index)
    return _item_type(items)


def _list_join(items: list[Any], axis: int, stack: bool) -> Any:
    return np.stack(items, axis) if stack else np.concatenate(items, axis)


@primitive("list_join", _list_join, Effect.READS, raises=True)
def LIST_JOIN(items: Value, axis: int, stack: bool) -> ArrayType:
    """`np.stack` (of scalars too) or `np.concatenate`. No items, or unfit sizes: ValueError."""
    item = _item_type(items)
    if not isinstance(item, ScalarType | ArrayType):
        raise TypeError(f"items of {item} cannot be joined")
    require(0 <= axis < len(item.shape) + stack, "no such axis")
    return ArrayType(item.dtype, (*item.shape[:axis], None, *item.shape[axis + (not stack) :]))
