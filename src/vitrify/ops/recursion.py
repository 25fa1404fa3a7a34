"""A region that runs itself again, as a recursive function does. It sees the values around it.

    r = recursion(n)                      def body(k):
      body(k):                                return 1 if k < 2 else k * body(k - 1)
        ... m = recurse(k - 1, level=0)   r = body(n)

A `recurse` names its region by `level`: 0 is the innermost `recursion` around it. It stands for so
many `frames` of Python's, and raises RecursionError beyond Python's limit. It has the effects of
its region.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from vitrify.ir import CellType, Node, Region, Type, Value, covers
from vitrify.ops.rules import primitive, require

TOO_DEEP = "maximum recursion depth exceeded"


def _only_in_a_program(*operands: Any, **attributes: Any) -> NoReturn:
    raise NotImplementedError("the interpreter runs a recursion itself")


@primitive("recurse", _only_in_a_program, raises=True)
def RECURSE(
    *arguments: Value, level: int, frames: int, types: tuple[Type, ...]
) -> tuple[Type, ...]:
    require(level >= 0 and frames > 0, "no such recursion")
    return types


@primitive("recursion", _only_in_a_program, raises=True)
def RECURSION(
    *arguments: Value, types: tuple[Type, ...], regions: list[Region]
) -> tuple[Type, ...]:
    (body,) = regions
    require(not any(isinstance(kind, CellType) for kind in types), "a cell is passed on")
    _require_fit([each.type for each in body.parameters], arguments)
    _require_fit(types, body.results if body.results is not None else ())
    for call in calls_in(body):
        _require_fit([each.type for each in body.parameters], call.operands)
        require(call.attributes["types"] == types, "a call has other results than its region")
    return types


def _require_fit(types: Any, values: Any) -> None:
    for kind, value in zip(types, values, strict=True):
        require(covers(kind, value.type), f"{value.type} is no {kind}")


def calls_in(body: Region, level: int = 0) -> Iterator[Node]:
    """The nodes that run this region of a `recursion` again."""
    for node in body.nodes:
        if node.op is RECURSE and node.attributes["level"] == level:
            yield node
        for region in node.regions:
            yield from calls_in(region, level + (node.op is RECURSION))
