"""Branches, loops, errors and calls back into Python.

Ops with regions have the effects of the nodes inside them. Their reference gets each region as a
function from its parameters to its results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from vitrify.errors import StagingError
from vitrify.ir import (
    BOOL,
    INT,
    OBJECT,
    Effect,
    ObjectType,
    Region,
    TableType,
    Type,
    Value,
    covers,
    join,
)
from vitrify.ops.rules import known_integer, primitive, require, scalar

Bodies: TypeAlias = Sequence[Callable[..., Sequence[Any]]]


def _joined_results(regions: list[Region]) -> tuple[Type, ...]:
    yielded = [region.results for region in regions if region.results is not None]
    types = []
    for values in zip(*yielded, strict=True):
        joined = join(values[0].type, values[-1].type)
        if joined is None:
            raise TypeError(f"the regions give {values[0].type} and {values[-1].type}")
        types.append(joined)
    return tuple(types)


def _if(condition: Any, regions: Bodies) -> tuple[Any, ...]:
    return tuple(regions[0 if condition else 1]())


@primitive("if", _if)
def IF(condition: Value, regions: list[Region]) -> tuple[Type, ...]:
    scalar(condition, BOOL.dtype)
    require([len(region.parameters) for region in regions] == [0, 0], "two plain regions")
    return _joined_results(regions)


def _carried_types(
    initial: Sequence[Value], carried: list[Value], body: Region
) -> tuple[Type, ...]:
    sources = [list(initial)]
    if body.results is not None:
        go_on, *updated = body.results
        scalar(go_on, BOOL.dtype)
        sources.append(updated)
    for values in sources:
        for parameter, value in zip(carried, values, strict=True):
            require(covers(parameter.type, value.type), f"{value.type} is no {parameter.type}")
    return tuple(parameter.type for parameter in carried)


def _for(start: Any, stop: Any, step: Any, *carried: Any, regions: Bodies) -> tuple[Any, ...]:
    values: Sequence[Any] = carried
    for counter in range(start, stop, step):
        go_on, *values = regions[0](counter, *values)
        if not go_on:
            break
    return tuple(values)


@primitive("for", _for)
def FOR(
    start: Value, stop: Value, step: Value, *initial: Value, regions: list[Region]
) -> tuple[Type, ...]:
    """Runs `body(counter, *carried) -> (go_on, *carried)` over a range whose step is not zero."""
    for bound in (start, stop, step):
        known_integer(bound)
    (body,) = regions
    counter, *carried = body.parameters
    require(counter.type == INT, "the counter is a Python int")
    return _carried_types(initial, carried, body)


def _while(*carried: Any, regions: Bodies) -> tuple[Any, ...]:
    go_on, *values = regions[0](*carried)
    while go_on:
        go_on, *values = regions[0](*values)
    return tuple(values)


@primitive("while", _while)
def WHILE(*initial: Value, regions: list[Region]) -> tuple[Type, ...]:
    """Runs `body(*carried) -> (go_on, *carried)` once, and again for as long as it says so."""
    (body,) = regions
    types = _carried_types(initial, body.parameters, body)
    return () if body.results is None else types


def _try(regions: Bodies) -> tuple[Any, ...]:
    try:
        return tuple(regions[0]())
    except BaseException as error:
        try:
            return tuple(regions[1](error))
        finally:
            if isinstance(error, StagingError):
                raise error


@primitive("try", _try)
def TRY(regions: list[Region]) -> tuple[Type, ...]:
    """Runs the first region. If that raises anything, the second runs with the exception.

    A refusal is raised again however that region ends, as eager code has none to handle.
    """
    body, handler = regions
    require(not body.parameters, "the body takes nothing")
    require([value.type for value in handler.parameters] == [OBJECT], "the handler takes an object")
    return _joined_results(regions)


def _raise(error: BaseException) -> NoReturn:
    raise error


@primitive("raise", _raise, raises=True)
def RAISE(error: Value) -> tuple[()]:
    """Raises an exception object, keeping the traceback it has. It ends its region."""
    require(error.type == OBJECT, "only objects are raised")
    return ()


def _check(condition: Any, *shown: Any, error: Callable[[str], Exception], message: str) -> None:
    if not condition:
        raise error(message.format(*shown))


@primitive("check", _check, raises=True)
def CHECK(
    condition: Value, *shown: Value, error: Callable[[str], Exception], message: str
) -> tuple[()]:
    """Unless the condition holds, raises `error(message.format(*shown))`."""
    scalar(condition, BOOL.dtype)
    for value in shown:
        scalar(value)
    return ()


@primitive("box", lambda value: list(value) if type(value) is list else value, Effect.ALIASES)
def BOX(value: Value) -> ObjectType:
    """The Python object for a value. An array keeps its memory; a list is copied."""
    require(value.type != OBJECT, "already an object")
    require(not isinstance(value.type, TableType), "a table has no object")
    return OBJECT


def _host(
    *operands: Any, function: Callable[..., Sequence[Any]], types: tuple[Type, ...], pure: bool
) -> tuple[Any, ...]:
    results = tuple(function(*operands))
    if len(results) != len(types) or not all(t.accepts(r) for t, r in zip(types, results)):  # noqa: B905
        raise TypeError(f"{function} did not return {', '.join(map(str, types))}")
    return results


@primitive("host", _host, Effect.HOST, raises=True)
def HOST(
    *operands: Value, function: Callable[..., Sequence[Any]], types: tuple[Type, ...], pure: bool
) -> tuple[Type, ...]:
    """Calls `function` on the boxed operands. It returns a tuple with an item for each of `types`.

    The function may keep its operands, and its results may share memory with anything. If `pure`,
    it writes nothing and keeps nothing, though its results may still be views of its operands.
    """
    require(not any(isinstance(each.type, TableType) for each in operands), "a table has no object")
    return types
