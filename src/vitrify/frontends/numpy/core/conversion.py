"""Turns arguments into staged scalars and arrays, and changes their dtypes as NumPy would.

NumPy converts in two ways. A cast never raises. Storing a Python number, as assignment and weak
promotion do, raises where the number does not fit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.errors import IntOverflow
from vitrify.frontends.numpy.core.operand import (
    Operand,
    branch,
    check,
    check_or_refuse,
    elementwise,
    emit,
    known,
)
from vitrify.frontends.numpy.core.provenance import may_repeat
from vitrify.frontends.numpy.core.registry import need
from vitrify.ir import (
    INT,
    INT_MAX,
    INT_MIN,
    ArrayType,
    DType,
    ListType,
    ScalarType,
    is_supported,
    type_of,
)
from vitrify.quiet import own_warnings
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged

BOOLEAN, INT64, FLOAT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float64)


def supported(dtype: DType) -> DType:
    need(is_supported(dtype))
    return dtype


def attempt(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run NumPy on constants. What would raise or warn is left for the run to do."""
    with own_warnings("error"), np.errstate(all="ignore"):
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise Unsupported from error


def leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, tuple | list):
        for item in data:
            yield from leaves(item)
    elif isinstance(data, dict):
        yield from leaves(list(data.values()))
    elif isinstance(data, slice):
        yield from leaves((data.start, data.stop, data.step))
    else:
        yield data


def is_plain(data: Any) -> bool:
    return not any(isinstance(leaf, Staged | StagedList) for leaf in leaves(data))


def is_big_int(value: Any) -> bool:
    return type(value) is int and not INT_MIN <= value <= INT_MAX


def is_python_number(value: Any) -> bool:
    if isinstance(value, Operand):
        return value.is_python
    return type(value) in (bool, int, float, complex)


def is_scalar(value: Any) -> bool:
    kind = value.type if isinstance(value, Staged) else type_of(value)
    return isinstance(kind, ScalarType) or is_big_int(value)


def is_array(value: Any) -> bool:
    return isinstance(value, Operand) and value.is_array


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range | StagedList)


def operand(value: Any, dtype: DType | None = None) -> Any:
    """A staged scalar or array for anything array-like. A sequence is built in `dtype`."""
    if isinstance(value, Operand):
        need(isinstance(value.type, ScalarType | ArrayType))
        return value
    if isinstance(value, StagedList):
        return _from_staged_list(value, dtype)
    if isinstance(value, np.ndarray):
        return literal(value)
    if is_sequence(value):
        return _from_sequence(value, dtype)
    need(isinstance(type_of(value), ScalarType))
    return staging.stage(value)


def element(value: Any) -> Any:
    """An operand for an elementwise op: a scalar, or an array with an axis."""
    value = operand(value)
    return emit(ops.LOAD, value) if value.is_array and not value.ndim else value


def weak_element(value: Any) -> Any:
    """As `element`, but an int beyond 64 bits stays as it is, since a dtype may yet hold it."""
    return value if is_big_int(value) else element(value)


def array(value: Any) -> Any:
    """What `np.asarray` gives."""
    value = operand(value)
    return value if value.is_array else emit(ops.FULL, value)


def strong(value: Any) -> Any:
    """An element whose dtype counts in promotion, as that of an array does."""
    value = element(value)
    return emit(ops.CAST, value, dtype=value.dtype) if value.is_python else value


def literal(contents: np.ndarray[Any, Any]) -> Any:
    need(type(contents) is np.ndarray)
    return emit(ops.LITERAL, contents=np.array(contents, supported(contents.dtype), order="C"))


def cast(value: Any, dtype: DType, *, implicit: bool = False) -> Any:
    """The value in this dtype, and the value itself if it has it already.

    An `implicit` cast is for an op to read, and leaves the layout of that op's result as it is.
    """
    value = operand(value)
    if value.dtype == dtype:
        return value
    need(value.kind != "c" or dtype.kind in "cb")  # NumPy warns that it drops the imaginary part.
    flags = {"implicit": True} if implicit and may_repeat(value.value) else {}
    result = emit(ops.CAST, element(value), dtype=supported(dtype), **flags)
    return array(result) if value.is_array else result


def loop_operand(value: Any, dtype: DType) -> Any:
    """An element in the dtype that a ufunc's loop takes."""
    return cast(value, dtype, implicit=True) if is_array(value) else stored(value, dtype)


def python_scalar(value: Any, kind: ScalarType) -> Any:
    value = element(value)
    return value if value.type == kind else emit(ops.CAST, value, dtype=kind.dtype, python=True)


def to_int(value: Any, is_stored: bool = False) -> Any:
    """Python's `int` of a real scalar. One that `is_stored` in an array must fit in eager too."""
    value = operand(value)
    need(value.kind != "c")
    outgrown = partial(IntOverflow, way_out="Keep it smaller.", location=current().place.location)
    too_large = OverflowError if is_stored else outgrown
    if value.kind == "f":
        check(elementwise("equal", value, value), ValueError, "cannot convert float NaN to integer")
        if not is_stored:
            check(
                elementwise("isfinite", value), OverflowError, "cannot convert infinity to integer"
            )
        message = "cannot convert float {} to a 64-bit integer"
        check((value >= -(2.0**63)) & (value < 2.0**63), too_large, message, value)
    elif value.dtype == np.uint64:
        check(value <= INT_MAX, too_large, "A Python int outgrew 64 bits in compiled code.")
    return python_scalar(value, INT)


def fits(value: Any, dtype: DType) -> Any:
    """Whether an integer scalar is in the range of an integer dtype."""
    limits = np.iinfo(dtype)
    if known(value) is not None:
        return limits.min <= int(known(value)) <= limits.max
    own = np.iinfo(value.dtype)
    if own.max <= limits.max:
        return own.min >= limits.min or value >= limits.min
    return (value >= limits.min) & (value <= limits.max)


def stored(value: Any, dtype: DType) -> Any:
    """Convert as `np.asarray(value, dtype)` does: Python's numbers must fit, the rest is cast."""
    if is_python_number(value) and known(value) is not None:
        if not is_big_int(value) and operand(value).dtype == dtype:
            return operand(value)
        need(dtype.kind != "b" or not is_big_int(value))
        return operand(attempt(np.array, known(value), dtype)[()])
    value = operand(value, dtype)
    return _checked_cast(value, dtype) if value.is_python else cast(value, dtype)


def assigned(value: Any, dtype: DType) -> Any:
    """Convert as `x[i] = value` does, where signed integers check NumPy's scalars too."""
    if is_scalar(value) and not is_python_number(value) and dtype.kind == "i":
        return _checked_cast(operand(value), dtype)
    return stored(value, dtype)


def _checked_cast(value: Any, dtype: DType) -> Any:
    if dtype.kind in "iu" and value.kind != "b" and value.dtype != dtype:
        if value.kind in "fc":
            need(dtype != np.uint64)
            value = to_int(value, is_stored=True)
        message = f"Python integer {{}} out of bounds for {dtype}"
        check(fits(value, dtype), OverflowError, message, value)
    return cast(value, dtype)


def result_dtype(*values: Any) -> DType:
    """NEP 50 promotion of operands, with Python's numbers weak."""
    examples = [
        0 if is_big_int(value) else value.python_class() if value.is_python else value.dtype
        for value in values
    ]
    return supported(np.result_type(*examples))


def promoted(*values: Any) -> list[Any]:
    """The values in their common dtype, with Python's numbers as strong as arrays."""
    elements = [strong(value) for value in values]
    dtype = result_dtype(*elements)
    return [cast(value, dtype) for value in elements]


def _discovered_dtype(data: Any) -> DType:
    dtypes = [
        leaf.dtype
        if isinstance(leaf, Operand)
        else np.result_type(*(item_type(column).dtype for column in leaf.columns))
        if isinstance(leaf, StagedList)
        else supported(attempt(np.asarray, leaf).dtype)
        for leaf in leaves(data)
    ]
    return supported(np.result_type(*set(dtypes)))


def _from_sequence(items: Sequence[Any], dtype: DType | None) -> Any:
    if is_plain(items):
        need(all(is_scalar(leaf) or isinstance(leaf, range) for leaf in leaves(items)))
        return literal(attempt(np.array, items, dtype))
    dtype = _discovered_dtype(items) if dtype is None else dtype
    parts = [element(assigned(item, dtype)) for item in items]
    need(len({part.ndim for part in parts}) == 1)
    if not parts[0].ndim:
        return emit(ops.PACK, *parts)
    joined = emit(ops.CONCATENATE, *(part[None] for part in parts), axis=0)
    return joined if joined.ndim == 2 else emit(ops.CONTIGUOUS, joined)


def item_type(column: Staged) -> ScalarType | ArrayType:
    kind = column.type
    if not (isinstance(kind, ListType) and isinstance(kind.item, ScalarType | ArrayType)):
        raise Unsupported
    return kind.item


def has_items(items: StagedList) -> Any:
    return emit(ops.LIST_LENGTH, items.columns[0]) > 0


def stacked_items(items: StagedList, dtype: DType | None) -> Any:
    """The array of a staged list that is not empty."""
    need(items.columns)
    dtype = _discovered_dtype(items) if dtype is None else dtype
    columns = []
    for column in items.columns:
        item = item_type(column)
        # Narrowing a scalar to an integer is checked one by one, which a cast does not do.
        need(isinstance(item, ArrayType) or dtype.kind not in "iu" or item.dtype <= dtype)
        columns.append(cast(emit(ops.LIST_JOIN, column, axis=0, stack=True), dtype))
    if not items.has_fields:
        joined = columns[0]
    else:
        need(len({column.ndim for column in columns}) == 1)
        joined = emit(ops.CONCATENATE, *(column[:, None] for column in columns), axis=1)
    return joined if joined.ndim <= 2 else emit(ops.CONTIGUOUS, joined)


def array_of_staged_list(items: StagedList, dtype: DType | None) -> Any:
    """Eager's array, whose rank and dtype may differ when the list is empty."""
    need(items.columns)
    return branch(
        has_items(items), lambda: stacked_items(items, dtype), lambda: literal(np.array([], dtype))
    )


def _from_staged_list(items: StagedList, dtype: DType | None) -> Any:
    need(items.columns)
    item = item_type(items.columns[0])
    is_vector = not items.has_fields and not item.shape
    if is_vector and (dtype is not None or item.dtype == FLOAT64):
        return array_of_staged_list(items, dtype)
    return _stacked_unless_empty(items, dtype)


def _stacked_unless_empty(items: StagedList, dtype: DType | None) -> Any:
    check_or_refuse(
        has_items(items),
        "This list is empty, so NumPy would give it another dtype or rank than its items have.",
        "Test for the empty list first, or give np.array a dtype.",
    )
    return stacked_items(items, dtype)
