"""Arrays from sequences whose numbers have other types on other paths.

    np.mean([0, x[0], 0.5])    ->    find the dtype that NumPy would; convert to it; np.mean

The call is staged once for each dtype that may be found, however many numbers there are.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from vitrify.frontends.numpy.arguments import dtype_argument
from vitrify.frontends.numpy.conversion import FLOAT64, assigned, operand, strong
from vitrify.frontends.numpy.registry import Rule, need
from vitrify.ir import DType, ScalarType, usual_dtype
from vitrify.staging.containers.item_shapes import ItemShape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import kinds, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import Choice, is_number, options_in
from vitrify.staging.regions.branches import for_each_combination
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


def _is_mixed(sequence: Any) -> bool:
    if type(sequence) is StagedList:
        is_plain = sequence.item_class in (None, tuple, list)
        return is_plain and sequence.shape.is_mixed and sequence.shape.holds_numbers
    if not kinds.is_sequence(sequence):
        return False
    leaves = list(kinds.leaves(sequence))
    is_mixed = sum(type(narrow(leaf)) is Choice for leaf in leaves) > _MOST_SPLIT
    return is_mixed and all(map(is_number, options_in(leaves)))


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    at = next((at for at, arg in enumerate(args) if _is_mixed(arg)), None)
    if at is None:
        raise Unsupported

    def call_with(dtype: DType | None) -> Any:
        uniform = _converted(args[at], FLOAT64 if dtype is None else dtype)
        return seams.call(function, (*args[:at], uniform, *args[at + 1 :]), kwargs)

    asked = (args[1] if args[1:] else kwargs.get("dtype")) if function in _MAKE_ARRAYS else None
    if asked is not None:
        need(kinds.is_constant(asked))
        dtype = dtype_argument(asked)
        need(dtype.kind == "c" or "c" not in _kinds_in(args[at]))
        return call_with(dtype)
    return for_each_combination([_found_dtype(None, args[at])], call_with)


def _kinds_in(sequence: Any) -> set[str]:
    if type(sequence) is StagedList:
        return {kind.dtype.kind for kind in sequence.shape.columns if isinstance(kind, ScalarType)}
    return {operand(number).kind for number in options_in(kinds.leaves(sequence))}


def _found_dtype(before: Any, data: Any) -> Any:
    """NumPy promotes as it goes through the numbers. None stands for no number so far."""
    if type(data) is StagedList:
        return fold(
            0, data.length(), lambda at, last: _found_dtype(last, data.get_item(at)), before
        )
    if kinds.is_sequence(data):
        return functools.reduce(_found_dtype, data, before)

    def promoted(last: DType | None, number: Any) -> DType:
        own = operand(number).dtype
        return usual_dtype(own if last is None else np.promote_types(last, own))

    return for_each_combination([before, data], promoted)


def _converted(data: Any, dtype: DType) -> Any:
    if type(data) is StagedList:
        shape = ItemShape(data.item_class, (ScalarType(dtype),) * len(data.shape.fields))
        return data.copy_as(shape, lambda item: _converted(item, dtype))
    if kinds.is_sequence(data):
        return tuple(_converted(item, dtype) for item in data)
    return for_each_combination([data], lambda number: _as_element(number, dtype))


def _as_element(number: Any, dtype: DType) -> Any:
    """A number of a wider dtype is on a path that has found another one, so any value will do."""
    if operand(number).kind == "c" and dtype.kind != "c":
        return dtype.type()
    try:
        return strong(assigned(number, dtype))
    except Unsupported:  # A constant that does not fit.
        return apply(dtype.type, number)
