"""Arrays from sequences whose numbers have other types on other paths.

    np.mean([0, x[0], 0.5])    ->    find the dtype that NumPy would; convert to it; np.mean

The call is staged once for each dtype that may be found, however many numbers there are.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from vitrify.frontends.numpy.core.arguments import dtype_argument
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    INT64,
    assigned,
    is_array,
    operand,
    strong,
)
from vitrify.frontends.numpy.core.registry import Rule, need
from vitrify.ir import DType, ScalarType, usual_dtype
from vitrify.signature.builders import RecordClass
from vitrify.signature.objects import is_tuple, make_tuple
from vitrify.staging.containers import lists
from vitrify.staging.containers.item_shapes import ItemShape, Mixed
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import kinds, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import Choice, is_number, options_in
from vitrify.staging.regions.branches import for_each_combination, for_each_option
from vitrify.staging.regions.loops import fold

_MOST_SPLIT = 2  # Up to this many such numbers, each combination of their types is staged.
_MAKE_ARRAYS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
# These begin by making an array of each sequence that they are given by position.
_READ_ARRAYS = (
    *(np.sum, np.prod, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax, np.ptp, np.any),
    *(np.all, np.argmin, np.argmax, np.cumsum, np.cumprod, np.diff, np.dot, np.outer, np.stack),
    *(np.hstack, np.median, np.percentile, np.quantile, np.sort, np.argsort, np.unique, np.interp),
    *(np.polyval, np.polyfit, np.convolve, np.average, np.clip, np.round, np.linalg.norm),
)
_TAKERS = frozenset(map(id, (*_MAKE_ARRAYS, *_READ_ARRAYS)))


def rule_for(function: Any) -> Rule | None:
    is_taker = id(function) in _TAKERS or isinstance(function, np.ufunc)
    return functools.partial(_call, function) if is_taker else None


def _is_mixed(data: Any) -> bool:
    if not (kinds.is_sequence(data) or type(data) is StagedList):
        return False
    leaves = options_in(kinds.leaves(data))
    staged = [leaf.shape for leaf in leaves if type(leaf) is StagedList]
    choices = sum(type(narrow(leaf)) is Choice for leaf in kinds.leaves(data))
    if choices <= _MOST_SPLIT and not any(shape.is_mixed for shape in staged):
        return False
    is_plain = all(
        shape.holds_numbers and type(shape.item_class) is not RecordClass for shape in staged
    )
    return is_plain and all(is_number(leaf) or type(leaf) is StagedList for leaf in leaves)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    at = next((at for at, arg in enumerate(args) if _is_mixed(arg)), None)
    if at is None:
        raise Unsupported

    sequence = lists.without_gaps(args[at])

    def call_with(dtype: DType | None) -> Any:
        uniform = _converted(sequence, FLOAT64 if dtype is None else dtype)
        return seams.call(function, (*args[:at], uniform, *args[at + 1 :]), kwargs)

    asked = (args[1] if args[1:] else kwargs.get("dtype")) if function in _MAKE_ARRAYS else None
    if asked is not None:
        need(kinds.is_constant(asked))
        dtype = dtype_argument(asked)
        need(dtype.kind == "c" or all(each.kind != "c" for each in _dtypes_in(sequence)))
        return call_with(dtype)
    return for_each_combination([_found_dtype(None, sequence)], call_with)


def _found_dtype(before: Any, data: Any) -> Any:
    """NumPy promotes as it goes through the numbers. None stands for no number so far."""
    if type(data) is StagedList:
        return fold(
            0, data.length(), lambda at, last: _found_dtype(last, data.get_item(at)), before
        )
    if kinds.is_sequence(data):
        return functools.reduce(_found_dtype, data, before)

    def promoted(last: DType | None, number: Any) -> Any:
        if not is_number(number):
            return _found_dtype(last, number)
        own = operand(number).dtype
        return usual_dtype(own if last is None else np.promote_types(last, own))

    return for_each_combination([before, data], promoted)


def _converted(data: Any, dtype: DType) -> Any:
    if type(data) is StagedList:
        shape = ItemShape(data.item_class, (ScalarType(dtype),) * len(data.shape.fields))
        return data.copy_as(shape, lambda item: _converted(item, dtype))
    if kinds.is_sequence(data):
        kind = type(data) if is_tuple(data) else tuple
        return make_tuple(kind, *(_converted(item, dtype) for item in data))
    if type(data := narrow(data)) is Choice:
        return for_each_option(data, lambda option: _converted(option, dtype))
    return _as_element(data, dtype)


def _as_element(number: Any, dtype: DType) -> Any:
    """A number of a wider dtype is on a path that has found another one, so any value will do."""
    if operand(number).kind == "c" and dtype.kind != "c":
        return dtype.type()
    try:
        return strong(assigned(number, dtype))
    except Unsupported:  # A constant that does not fit.
        return apply(dtype.type, number)


def _dtypes_in(data: Any) -> Iterator[DType]:
    for leaf in options_in(kinds.leaves(data)):
        columns = leaf.shape.columns if type(leaf) is StagedList else [operand(leaf).type]
        yield from (kind.dtype for kind in columns if isinstance(kind, ScalarType))


def get_items(*args: Any, **kwargs: Any) -> Any:
    """For a list of Python's and NumPy's integers as a subscript."""
    need(len(args) == 2 and not kwargs and is_array(args[0]) and type(args[1]) is StagedList)
    field, is_flat = args[1].shape.fields[0], args[1].item_class is None
    need(
        is_flat
        and isinstance(field, Mixed)
        and {kind.dtype.kind for kind in field.options} == {"i"}
    )
    return apply(operator.getitem, args[0], _converted(args[1], INT64))
