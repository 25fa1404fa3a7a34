"""Learns the type of a pure call by making it on small, well-conditioned stand-ins.

The call is tried with several sizes and values. Whatever differs between the outcomes is opaque,
and no size is trusted.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vitrify.frontends.numpy.core.conversion import item_type, leaves
from vitrify.ir import OBJECT, ArrayType, NumericType, ScalarType, type_of
from vitrify.staging.containers.item_shapes import ItemShape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.values import Staged

KEPT_SIZE = 8  # A known size up to this is the same in every stand-in.
_MOST_ELEMENTS = 2**18
_LONGEST_RESULT = 32


@dataclass
class Setting:
    """What stands in for each thing that is unknown, in one trial."""

    open_size: int
    large_size: int | None  # None keeps the real one.
    integer: int
    truth: bool = True
    sign: int = 1
    integers_given: Iterator[int] = field(default_factory=itertools.count)
    is_rising: bool = False

    def size(self, size: int | None) -> int:
        if size is None:
            return self.open_size
        return size if size <= KEPT_SIZE or self.large_size is None else self.large_size

    def scalar(self, kind: ScalarType) -> Any:
        if kind.dtype.kind == "b":
            return kind.python_class(self.truth)
        if kind.dtype.kind in "fc":
            return kind.python_class(self.sign * 0.5)
        number = self.integer + self.is_rising * next(self.integers_given)
        limits = np.iinfo(kind.dtype)
        return kind.python_class(min(max(number, limits.min), limits.max))

    def array(self, kind: ArrayType) -> Any:
        """Vectors rise and sum to one; matrices are symmetric and close to the identity."""
        if not kind.shape:  # It may be a count or a flag, as a scalar may.
            return np.array(self.scalar(ScalarType(kind.dtype)))
        shape = tuple(map(self.size, kind.shape))
        if math.prod(shape) > _MOST_ELEMENTS:
            shape = tuple(min(size, 2) for size in shape)
        is_exact = kind.dtype.kind in "biu"
        if len(shape) > 1:
            rows, columns = np.indices(shape[-2:])
            values = (rows == columns) + (0 if is_exact else 0.1 / (1 + rows + columns))
        else:
            values = np.arange(math.prod(shape)).reshape(shape)
            values = values if is_exact else (values + 1) / np.sum(values + 1)
        values = values * (1 + 0.25j if kind.dtype.kind == "c" else 1)
        return np.broadcast_to(values if is_exact else values * self.sign, shape).astype(kind.dtype)

    def numeric(self, kind: NumericType) -> Any:
        return self.array(kind) if isinstance(kind, ArrayType) else self.scalar(kind)

    def stand_in(self, data: Any) -> Any:
        if isinstance(data, Staged):
            if isinstance(data.type, ScalarType | ArrayType):
                return self.numeric(data.type)
            data = StagedList([data], ItemShape(None, (item_type(data),)))
        if isinstance(data, StagedList):
            rows = [
                tuple(self.numeric(item_type(column)) for column in data.columns)
                for _ in range(self.open_size)
            ]
            return rows if data.has_fields else [row[0] for row in rows]
        if isinstance(data, tuple | list):
            return (list if isinstance(data, list) else tuple)(map(self.stand_in, data))
        if isinstance(data, dict):
            return {key: self.stand_in(item) for key, item in data.items()}
        if isinstance(data, slice):
            return slice(*map(self.stand_in, (data.start, data.stop, data.step)))
        return data


def _settings(arguments: list[Any]) -> tuple[list[Setting], list[Setting]]:
    """The trials to make, and further ones for a call that rejects them all."""
    arrays = [a.type for a in arguments if isinstance(a, Staged) and isinstance(a.type, ArrayType)]
    sizes = sorted({size for kind in arrays for size in kind.shape if size})
    largest = max((abs(n) for n in arguments if type(n) is int), default=0)
    usual = [
        Setting(6, 6, 2),
        Setting(3, 3, 1, truth=False, sign=-1),
        Setting(4, 4, 0, truth=False),
        Setting(1, 5, 1),
        Setting(2, 2, -1),
    ]
    further = [Setting(5, 5, 1, is_rising=True), Setting(5, 5, min(largest + 2, 10**6))]
    for size in (*sizes, largest + 2, 64):
        further += [Setting(size, None, 1), Setting(size, None, 0, truth=False)]
    return usual, further


def _describe(outcome: Any) -> Any:
    if outcome is None:
        return None
    is_named = isinstance(outcome, tuple) and type(outcome).__bases__ == (tuple,)
    is_named = is_named and hasattr(outcome, "_make")
    if (type(outcome) in (tuple, list) or is_named) and len(outcome) <= _LONGEST_RESULT:
        return _rebuilt(outcome, map(_describe, outcome))
    kind = type_of(outcome)
    if isinstance(kind, ArrayType):
        return ArrayType(kind.dtype, (None,) * len(kind.shape))
    return kind


def _rebuilt(model: Any, items: Any) -> Any:
    return model._make(items) if hasattr(model, "_make") else type(model)(items)


def _agreed(results: list[Any]) -> Any:
    first = results[0]
    if any(type(result) is not type(first) for result in results):
        return OBJECT
    if not isinstance(first, tuple | list):
        return first if all(result == first for result in results) else OBJECT
    if any(len(result) != len(first) for result in results):
        return OBJECT
    return _rebuilt(first, (_agreed(list(items)) for items in zip(*results, strict=True)))


def opaque_leaves(result: Any) -> Any:
    """The same containers, with nothing known about what they hold."""
    if isinstance(result, tuple | list):
        return _rebuilt(result, map(opaque_leaves, result))
    return OBJECT


def _extent(result: Any) -> int | None:
    """How many axes or items a result has."""
    if isinstance(result, ArrayType):
        return len(result.shape)
    return len(result) if isinstance(result, tuple | list) else None


def _may_be_open_shape(data: Any) -> bool:
    """Whether this is a list or vector of integers whose length is not known."""
    if isinstance(data, StagedList):
        kinds = [getattr(column.type, "item", None) for column in data.columns]
        return any(isinstance(kind, ScalarType) and kind.dtype.kind in "iu" for kind in kinds)
    kind = data.type if isinstance(data, Staged) else None
    return isinstance(kind, ArrayType) and kind.shape == (None,) and kind.dtype.kind in "iu"


def trial(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Forecast, bool]:
    """The forecast of a call, and whether every attempt ended in a TypeError."""
    outcomes: list[Any] = []
    errors: list[Exception] = []
    arguments, accepted_sizes = list(leaves((args, kwargs))), set()
    with warnings.catch_warnings(record=True), np.errstate(all="ignore"):
        for settings in _settings(arguments):
            for setting in settings:
                try:
                    outcomes.append(function(*setting.stand_in(args), **setting.stand_in(kwargs)))
                    accepted_sizes.add(setting.open_size)
                except Exception as error:
                    errors.append(error)
            if outcomes:
                break
    if not outcomes:
        return Forecast(), all(isinstance(error, TypeError) for error in errors)
    result = _agreed([_describe(outcome) for outcome in outcomes])
    if accepted_sizes in ({1}, {_extent(result)}) and any(map(_may_be_open_shape, arguments)):
        result = OBJECT  # Only one length was seen, and the result may have followed it.
    classes = {type(outcome) for outcome in outcomes}
    is_known = result == OBJECT and len(classes) == 1
    return Forecast(result, result_class=classes.pop() if is_known else None), False
