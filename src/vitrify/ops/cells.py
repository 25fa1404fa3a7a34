"""Variables, for what no region can give as a result: a value as it was when an error came.

A cell holds a reference, as a list does. Its reference is a list of at most one item.
"""

from __future__ import annotations

from typing import Any

from vitrify.ir import CellType, Effect, ItemType, Value, covers
from vitrify.ops.rules import primitive, require

EMPTY_CELL = "a variable of the program is read before it is set"


def _item_type(cell: Value) -> ItemType:
    if not isinstance(cell.type, CellType):
        raise TypeError(f"expected a cell, not {cell.type}")
    return cell.type.item


@primitive("cell_new", lambda item: [])
def CELL_NEW(item: ItemType) -> CellType:
    return CellType(item)


def _set(cell: list[Any], item: Any) -> None:
    cell[:] = [item]


@primitive("cell_set", _set, Effect.WRITES)
def CELL_SET(cell: Value, item: Value) -> tuple[()]:
    require(covers(_item_type(cell), item.type), f"{item.type} does not fit {cell.type}")
    return ()


def _get(cell: list[Any]) -> Any:
    if not cell:
        raise UnboundLocalError(EMPTY_CELL)
    return cell[0]


@primitive("cell_get", _get, Effect.READS | Effect.ALIASES, raises=True)
def CELL_GET(cell: Value) -> ItemType:
    return _item_type(cell)
