"""What is known beforehand about a host call: the type of its result, and what it may change.

The library table has the answers. This puts staged arguments in its terms.
"""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy import constants
from vitrify.frontends.numpy.arithmetic.operators import IN_PLACE
from vitrify.frontends.numpy.arrays.attributes import refuse_ownership
from vitrify.frontends.numpy.core.conversion import is_array, is_scalar, leaves, operand
from vitrify.frontends.numpy.core.operand import known
from vitrify.frontends.numpy.core.registry import RULES, bind
from vitrify.ir import OBJECT, ArrayType, ListType
from vitrify.library_calls import Does, Doomed, LibraryCall, Mismatch, find, module_of, unbound
from vitrify.library_calls.type_rules import Untyped, array
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.values import Staged

# The parameters that NumPy takes no array of floats for, and those that it takes no float for.
_INDICES: dict[Any, str] = {
    **dict.fromkeys((np.take, np.ndarray.take, np.take_along_axis), "indices"),
    **dict.fromkeys((np.repeat, np.ndarray.repeat), "repeats"),
    **{np.delete: "obj", np.insert: "obj", np.bincount: "x"},
}
_SIZES: dict[Any, str] = {
    **dict.fromkeys((np.zeros, np.ones, np.empty, np.full, np.reshape), "shape"),
    **{np.eye: "N", np.identity: "n", np.linspace: "num"},
}


def _is_opaque(item: Any) -> bool:
    if isinstance(item, StagedList):
        return any(map(_is_opaque, item.columns))
    return isinstance(item, Staged) and item.type in (OBJECT, ListType(OBJECT))


def _is_data(item: Any) -> bool:
    """Whether the library would look at this argument without calling the user's code."""
    if isinstance(item, Staged) and item.is_opaque:
        return "__call__" not in dir(item.python_class or object)
    return isinstance(item, Staged | StagedList) or constants.is_value(item)


def _are_flags(item: Any) -> bool:
    return getattr(item, "known_class", None) is type(np.empty(0).flags)


def _refuse_reinterpretation(function: Any, args: tuple[Any, ...]) -> None:
    receiver = args[0] if args else None
    changes_flags = _are_flags(receiver) and function in (setattr, operator.setitem)
    changes_array = function in (np.ndarray.resize, np.ndarray.setflags) or (
        function is setattr and args[1] in ("dtype", "strides", "shape")
    )
    if changes_flags or (changes_array and is_array(receiver)):
        staging.refuse(
            "Compiled code cannot change the size, dtype, strides or flags of an existing array.",
            "Make a new array, as np.resize, reshape and view do, or do this outside the function.",
        )


def _check_ownership_question(function: Any, args: tuple[Any, ...]) -> None:
    """`flags.owndata` is right only for an array that the program was given."""
    if function not in (getattr, operator.getitem) or not _are_flags(args[0]):
        return
    asks = isinstance(args[1], str) and args[1] in ("owndata", "OWNDATA", "O")
    read = args[0].value.producer
    if asks and read is not None and read.operands[0].producer is not None:
        refuse_ownership()


def forecast(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
    if type(function).__hash__ is None:
        return None
    _refuse_reinterpretation(function, args)
    _check_ownership_question(function, args)
    function, args = unbound(function, args)
    row = find(function)
    has_stream = row is not None and Does.DRAW in row.does and row.is_method and bool(args)
    arguments = list(leaves((args[has_stream:], kwargs)))
    if not all(map(_is_data, arguments)) or not (_is_numeric(function) or (row and row.rule)):
        return None
    has_opaque = any(map(_is_opaque, arguments))
    if row is None:
        is_pure = constants.is_pure(function) or not constants.owns(function)
        return Forecast(pure=not has_opaque) if is_pure else None
    if Does.ANYTHING in row.does or (has_stream and _class_of(args[0]) is not row.owner):
        return None
    is_update = Does.WRITE in row.does and not (function in IN_PLACE and is_scalar(args[0]))
    if is_update and not _writes_an_array(row, args):
        return None
    if has_opaque and row.can_be_folded:  # The object may take the call over.
        return Forecast(pure=False)
    if not has_opaque and _takes_floats_for_integers(row, args, kwargs):
        return Forecast(pure=False, always_raises=True)
    is_pure = not (is_update or has_opaque)
    if Does.WRITE not in row.does:
        is_pure = is_pure and row.is_pure and not row.may_write(args, kwargs)
    try:
        described = _described(args), _described(kwargs)
        found = Forecast.of(row.result_type(*described), is_pure)
    except Doomed:
        return Forecast(pure=is_pure, always_raises=True)
    if not is_pure or found.result is OBJECT:
        return found
    holds_if_empty = row.result_type(*_emptied(described)) is not OBJECT
    is_certain = holds_if_empty and row.function is not np.lib.stride_tricks.as_strided
    return dataclasses.replace(found, is_certain=is_certain)


def _emptied(described: Any) -> Any:
    """With 0 for each size that is open."""
    if isinstance(described, ArrayType):
        return ArrayType(described.dtype, tuple(size or 0 for size in described.shape))
    if isinstance(described, dict):
        return {key: _emptied(item) for key, item in described.items()}
    return (
        type(described)(map(_emptied, described)) if type(described) in (tuple, list) else described
    )


def _takes_floats_for_integers(row: LibraryCall, args: Any, kwargs: dict[str, Any]) -> bool:
    """As with `np.array(indices)`, which is of floats on the path where the list is empty."""
    if row.function in (operator.getitem, operator.setitem) and is_array(args[0]):
        parts = args[1] if type(args[1]) is tuple else args[1:2]
        bounds = (b for p in parts if type(p) is slice for b in (p.start, p.stop, p.step))
        return any(is_scalar(bound) and operand(bound).kind == "f" for bound in bounds)
    parameter = _INDICES.get(row.function) or _SIZES.get(row.function)
    if parameter is None:
        return False
    try:  # Before NumPy 2.4, only the rule has a signature if the function is written in C.
        named = row.bind(args, kwargs) if row.signature else bind(RULES[row.function], args, kwargs)
    except (Mismatch, Unsupported):
        return False
    given = named.get(parameter)
    if row.function in _INDICES:
        return isinstance(given, Staged) and is_array(given) and operand(given).kind == "f"
    return any(is_scalar(size) and operand(size).kind == "f" for size in leaves(given))


def _class_of(item: Any) -> Any:
    return item.python_class if isinstance(item, Staged) else type(item)


def _is_numeric(function: Any) -> bool:
    """Whether it is the array library's, or Python's and about numbers."""
    is_method = getattr(function, "__objclass__", None) in (int, float, complex)
    is_pythons = is_method or function in RULES or module_of(function) == "math"
    return is_pythons or constants.owns(function)


def _writes_an_array(row: LibraryCall, args: tuple[Any, ...]) -> bool:
    target = next(iter(row.written(args, {})), None)
    if not isinstance(target, Staged) or (row.function is setattr and target.is_opaque):
        return False
    return target.python_class in (np.ndarray, np.flatiter)


def _described(data: Any) -> Any:
    if isinstance(data, Staged):
        return data.type if data.is_opaque or known(data) is None else known(data)
    if isinstance(data, StagedList):
        return _described_list(data)
    if isinstance(data, dict):
        return {key: _described(item) for key, item in data.items()}
    if isinstance(data, tuple | list):
        return (list if isinstance(data, list) else tuple)(map(_described, data))
    return data


def _described_list(items: StagedList) -> Any:
    """The columns of a list of tuples are as one more axis."""
    kinds = [column.type for column in items.columns]
    fields = [kind.item if isinstance(kind, ListType) else kind for kind in kinds]
    if not (items.has_fields or isinstance(kinds[0], ListType)):
        return kinds[0] if len(kinds) == 1 else OBJECT  # a row of a table
    try:
        item = array(fields if items.has_fields else fields[0])
    except Untyped:
        return OBJECT
    return ListType(item)
