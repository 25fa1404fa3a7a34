"""Arrays from sequences whose numbers have other types on other paths.

    np.mean([0, x[0], 0.5])    ->    find the dtype that NumPy would; convert to it; np.mean

The call is staged once for each dtype that may be found, however many numbers there are.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from vitrify.frontends.numpy.core.arguments import dtype_argument
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    assigned,
    is_array,
    is_python_number,
    is_scalar,
    operand,
    strong,
)
from vitrify.frontends.numpy.core.registry import CREATORS, RULES, Rule, need
from vitrify.ir import DType, ScalarType, usual_dtype
from vitrify.library_calls import module_of
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import lists, mixed, plain
from vitrify.staging.core import kinds, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import SymbolicIterator
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import is_number, options_in
from vitrify.staging.outside.draining import taken_unseen
from vitrify.staging.prelude import sequences
from vitrify.staging.regions.branches import for_each_combination

# A function of NumPy's that has a rule begins by making an array of each sequence. These do not.
_SEE_ITEMS = (
    np.select,
    np.put_along_axis,
    np.putmask,
    np.ndarray.fill,
    np.result_type,
    np.ndindex,
    np.ndenumerate,
)
# These have no rule, and do.
_READ_ARRAYS = (
    *(np.median, np.percentile, np.quantile, np.sort, np.argsort, np.unique, np.isin, np.polyfit),
    *(np.linalg.solve, np.linalg.inv, np.linalg.det, np.fft.fft, np.fft.rfft, np.partition),
    np.ufunc.reduceat,
)
# These convert each number straight to a dtype: the one that they are given, or their array's.
_MAKE_ARRAYS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
_STORE_THIRD = (operator.setitem, np.insert, np.fill_diagonal)
# These make an array of each item of a sequence.
_JOIN = (np.concatenate, np.hstack)
_SUBSCRIPTS = (operator.getitem, operator.setitem)
_Path: TypeAlias = tuple[int | str, ...]


_TAKES = {id(each): each not in _SEE_ITEMS for each in (*_SEE_ITEMS, *_READ_ARRAYS, math.fsum)}


def rule_for(function: Any) -> Rule | None:
    is_taker = _TAKES.get(id(function))
    if is_taker is None:
        is_ours = (_is_operator(function) or _is_numpy(function)) and function in RULES
        is_taker = is_ours or isinstance(function, np.ufunc)
    return functools.partial(call, function) if is_taker else None


def _is_numpy(function: Any) -> bool:
    return module_of(function).partition(".")[0] == "numpy" and isinstance(function, Hashable)


def _is_operator(function: Any) -> bool:
    return module_of(function) == "_operator"


def _mixed_parts(function: Any, given: dict[int | str, Any]) -> Iterator[tuple[_Path, Any]]:
    """Each such sequence that the function makes an array of, and where it is."""
    for at, arg in given.items():
        arg = plain.without_deque(narrow(arg))
        is_key = function in _SUBSCRIPTS and at == 1 and is_tuple(arg)
        is_real = kinds.is_sequence(arg) and not kinds.is_outside(arg)
        is_joined = function in _JOIN and is_real and not all(map(is_number, options_in(arg)))
        if not (is_key or is_joined) and mixed.is_mixed(arg):
            yield (at,), arg
        elif is_real:
            yield from (((at, i), item) for i, item in enumerate(arg) if mixed.is_mixed(item))


def _is_for_numpy(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether an operator is left to an array or a NumPy scalar, and not to the sequence."""
    if function in (*_SUBSCRIPTS, operator.contains):
        return any(map(is_array, args[:1]))
    repeats = function in (operator.mul, operator.imul)
    return any(
        is_array(arg) or (is_scalar(arg) and not is_python_number(arg) and not repeats)
        for arg in args
    )


def _is_surely_data(function: Any, at: int | str) -> bool:
    if function in _MAKE_ARRAYS or _is_operator(function) or isinstance(function, np.ufunc):
        return True
    return at == 0 and function not in (*CREATORS, np.broadcast_shapes)


def _asked_dtype(function: Any, given: dict[int | str, Any], at: int | str) -> DType | None:
    if function in _STORE_THIRD and at in (2 - (function is np.fill_diagonal), "values", "val"):
        need(is_array(given.get(0)))
        return cast(DType, given[0].dtype)
    if function is math.fsum:
        return FLOAT64
    is_class = isinstance(function, type) and issubclass(function, np.generic)
    takes_dtype = function in (*_MAKE_ARRAYS, np.fromiter)
    asked = function if is_class else given.get(1, given.get("dtype")) if takes_dtype else None
    need(kinds.is_constant(asked))
    return None if asked is None else dtype_argument(asked)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is np.fromiter and args and isinstance(args[0], SymbolicIterator):
        count = args[2] if args[2:] else kwargs.get("count")
        taken = args[0] if count is None else apply(sequences.up_to, args[0], count)
        dtype = _asked_dtype(function, {**dict(enumerate(args)), **kwargs}, 0)  # type: ignore[dict-item]
        takes_any_number = dtype is not None and (dtype.kind in "fcb" or dtype == np.int64)
        make = partial(apply, list, taken)
        listed = make() if takes_any_number else taken_unseen(function, make)
        return seams.call(function, (listed, *args[1:]), kwargs)
    given: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    need(not _is_operator(function) or _is_for_numpy(function, args))
    if (found := next(_mixed_parts(function, given), None)) is None:
        raise Unsupported
    (at, *inner), sequence = found[0], lists.without_gaps(found[1])

    def call_with(dtype: DType) -> Any:
        uniform = mixed.converted(sequence, ScalarType(dtype), lambda x: _as_element(x, dtype))
        if inner:
            outer = narrow(given[at])
            uniform = mixed.like(
                outer, [uniform if [i] == inner else x for i, x in enumerate(outer)]
            )
        changed = given | {at: uniform}
        positional = tuple(changed[index] for index in range(len(args)))
        return seams.call(function, positional, {name: changed[name] for name in kwargs})

    dtypes = {kind.dtype for kind in mixed.types_in(sequence)}
    if (asked := _asked_dtype(function, given, at)) is not None:
        need(all(_converts(each, asked) for each in dtypes))
        return call_with(asked)
    if len(dtypes) == 1:
        return call_with(dtypes.pop())
    # Sizes, axes and split points are read one by one. These two would not stay what they are.
    are_integers = all(each.kind in "biu" for each in dtypes)
    if are_integers and not dtypes.isdisjoint(map(np.dtype, (np.bool_, np.uint64))):
        need(_is_surely_data(function, at))
    return for_each_combination([mixed.promoted(sequence, _promoted, FLOAT64)], call_with)


def _promoted(last: DType | None, number: Any) -> DType:
    own = operand(number).dtype
    return usual_dtype(own if last is None else np.promote_types(last, own))


def _converts(own: DType, wanted: DType) -> bool:
    if own.kind == "c":
        return wanted.kind == "c"
    return own.kind != "f" or wanted != np.uint64


def _as_element(number: Any, dtype: DType) -> Any:
    """A number of a wider dtype is on a path that has found another one, so any value will do."""
    if not _converts(operand(number).dtype, dtype):
        return dtype.type()
    try:
        return strong(assigned(number, dtype))
    except Unsupported:  # A constant that does not fit.
        return apply(dtype.type, number)
