"""Hash tables, from a key to its position in the lists that hold a dict's or a set's entries.

A key is some words: integers, floats that are not NaN, or objects. The reference is a `dict`.
"""

from __future__ import annotations

from typing import Any

from vitrify.ir import INT, OBJECT, Effect, ItemType, Node, ScalarType, TableType, Value
from vitrify.ops.rules import known_integer, primitive, require

_WORDS = ("int64", "uint64", "float64")


def table_type(table: Value) -> TableType:
    if not isinstance(table.type, TableType):
        raise TypeError(f"expected a table, not {table.type}")
    return table.type


def _hashes_objects(node: Node) -> bool:
    return OBJECT in table_type(node.operands[0]).key


@primitive("table_new", lambda key: {})
def TABLE_NEW(key: tuple[ItemType, ...]) -> TableType:
    for word in key:
        is_number = isinstance(word, ScalarType) and not word.python and word.dtype.name in _WORDS
        require(is_number or word == OBJECT, f"{word} is no word of a key")
    require(key, "a key has a word")
    return TableType(key)


@primitive("table_length", len, Effect.READS)
def TABLE_LENGTH(table: Value) -> ScalarType:
    table_type(table)
    return INT


@primitive("table_find", lambda table, *key: table.get(key, -1), Effect.READS, _hashes_objects)
def TABLE_FIND(table: Value, *key: Value) -> ScalarType:
    """The key's position, or -1."""
    require(tuple(word.type for word in key) == table_type(table).key, "the key does not fit")
    return INT


def _put(table: dict[Any, int], position: int, *key: Any) -> None:
    if position < 0:
        table.pop(key, None)
    else:
        table[key] = int(position)


@primitive("table_put", _put, Effect.WRITES, _hashes_objects)
def TABLE_PUT(table: Value, position: Value, *key: Value) -> tuple[()]:
    """A negative position removes the key."""
    known_integer(position)
    TABLE_FIND.infer(table, *key)
    return ()
