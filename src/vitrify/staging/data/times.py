"""Scalars of `datetime64` and `timedelta64`, as counts of their unit. The least count is NaT.

A count that would overflow, in which NumPy's releases differ, is left to Python.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from vitrify.ir import INT_MIN, DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.templates import Fixed, Template, call_of
from vitrify.staging.core import kinds
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import Escape, Record
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import Encoded, Staged, is_integer
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude import numerics

TICKS = np.dtype(np.int64)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UFUNCS = {
    **{"add": np.add, "sub": np.subtract, "truediv": np.divide},
    **{"mod": np.remainder, **dict.fromkeys(_COMPARISONS, np.less)},
}
_NAMES = {
    getattr(operator, prefix + name, None): name
    for name in (*_UFUNCS, "mul")
    for prefix in ("", "i")
}


@lazy_dataclass(eq=False)
class Time(Encoded):
    dtype: DType
    ticks: Any

    @property
    def python_class(self) -> Any:
        return self.dtype.type

    def record(self) -> Record:
        return Record(Time, (self.dtype,), (self.ticks,))

    def template(self, escape: Escape) -> Template:
        return call_of(np.int64.view, escape.build(self.ticks), Fixed(self.dtype))

    def real(self) -> Staged:
        return host_calls.real(self)


def has_unit(dtype: DType) -> bool:
    """Years and months have no one length, so NumPy converts them by the calendar."""
    is_time = dtype.kind in "mM" and dtype.isnative
    return is_time and np.datetime_data(dtype)[0] not in ("generic", "Y", "M")


def is_time(thing: Any) -> bool:
    is_scalar = type(thing) in (Time, np.datetime64, np.timedelta64)
    return is_scalar and has_unit(thing.dtype)


def ticks_of(time: Any) -> Any:
    return time.ticks if type(time) is Time else time.view(TICKS)


def _ticks_in(time: Any, dtype: DType) -> Any:
    """For a unit that is no longer than its own."""
    own, wanted = (np.ones((), each.str.replace("M", "m", 1))[()] for each in (time.dtype, dtype))
    factor = int(own // wanted)
    return ticks_of(time) if factor == 1 else _scaled(ticks_of(time), factor)


def _scaled(ticks: Any, factor: Any) -> Any:
    _require(apply(numerics.can_scale, ticks, factor))
    return apply(numerics.scaled_ticks, ticks, factor)


def _require(condition: Any) -> None:
    check_or_refuse(condition, "This time is beyond what its unit holds.", "Use a longer unit.")


def call(function: Any, args: tuple[Any, ...]) -> Any:
    if Time not in map(type, args):
        raise Unsupported
    first, *others = args
    if not others:
        return _of_one(function, first)
    if function is getattr and others == ["dtype"]:
        return first.dtype
    if getattr(function, "__name__", "") == "astype" and len(others) == 1:
        if any(others[0] is each for each in (int, np.int64)):
            return first.ticks
        raise Unsupported
    name = _NAMES.get(function) if type(function) is type(operator.add) else None
    if name is None or len(others) != 1:
        raise Unsupported
    if name == "mul":
        span, count = args if type(first) is Time else args[::-1]
        if (
            span.dtype.kind != "m"
            or not is_integer(count)
            or kinds.class_of(count) not in (int, np.int64)
        ):
            raise Unsupported
        return Time(span.dtype, _scaled(span.ticks, count))
    return _of_two(name, first, others[0])


def _of_one(function: Any, time: Time) -> Any:
    if function is np.isnat:
        return apply(operator.eq, time.ticks, INT_MIN)
    if time.dtype.kind == "m" and (function is abs or function is operator.neg):
        return Time(time.dtype, apply(function, time.ticks))  # The least count stays as it is.
    raise Unsupported


def _of_two(name: str, left: Any, right: Any) -> Any:
    if not (is_time(left) and is_time(right)):
        raise Unsupported
    try:
        *common, result = _UFUNCS[name].resolve_dtypes((left.dtype, right.dtype, None))
    except (TypeError, OverflowError):
        raise Unsupported from None
    if name in _COMPARISONS and left.dtype.kind != right.dtype.kind:
        raise Unsupported
    a, b = map(_ticks_in, (left, right), common)
    if name in _COMPARISONS:
        return apply(numerics.compared_ticks, getattr(operator, name), a, b, name == "ne")
    if name == "truediv":
        return apply(numerics.ratio_of_ticks, a, b)
    if name == "mod":
        _require(apply(operator.ne, b, 0))
    else:
        _require(apply(numerics.can_combine, getattr(operator, name), a, b))
    return Time(result, apply(numerics.combined_ticks, getattr(operator, name), a, b))
