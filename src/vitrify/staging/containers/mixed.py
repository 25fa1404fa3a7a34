"""Walks over nested sequences whose numbers have other types on other paths.

A library finds one dtype for such a sequence and converts each number to it. Both take code in
proportion to the sequence, where staging each combination of types would be exponential.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from vitrify.ir import ScalarType
from vitrify.signature.builders import RecordClass
from vitrify.signature.objects import is_tuple, make_tuple
from vitrify.staging.containers.item_shapes import ItemShape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import operand
from vitrify.staging.core.values import Choice, is_number, options_in
from vitrify.staging.regions.branches import for_each_combination, for_each_option
from vitrify.staging.regions.loops import fold

_MOST_SPLIT = 2  # Up to this many such numbers, each combination of their types is staged.


def is_mixed(data: Any) -> bool:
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


def types_in(data: Any) -> Iterator[ScalarType]:
    for leaf in options_in(kinds.leaves(data)):
        for field in leaf.shape.fields if type(leaf) is StagedList else [operand(leaf).type]:
            yield from getattr(field, "options", [field])


def promoted(data: Any, promote: Callable[[Any, Any], Any], if_empty: Any) -> Any:
    """The dtype that `promote(last, number)` arrives at, from None. It may be a `Choice`."""

    def after(last: Any, part: Any) -> Any:
        if type(part) is StagedList:
            return fold(0, part.length(), lambda at, last: after(last, part.get_item(at)), last)
        if kinds.is_sequence(part):
            return functools.reduce(after, part, last)
        return for_each_combination(
            [last, part], lambda a, b: (promote if is_number(b) else after)(a, b)
        )

    return for_each_combination(
        [after(None, data)], lambda last: if_empty if last is None else last
    )


def converted(data: Any, kind: ScalarType, convert: Callable[[Any], Any]) -> Any:
    """A copy with `convert(number)`, which has this type, for each number."""

    def copy(part: Any) -> Any:
        if type(part := narrow(part)) is StagedList:
            return part.copy_as(ItemShape(part.item_class, (kind,) * len(part.shape.fields)), copy)
        if kinds.is_sequence(part):
            return like(part, list(map(copy, part)))
        return for_each_option(part, copy) if type(part) is Choice else convert(part)

    return copy(data)


def like(model: Any, items: list[Any]) -> Any:
    return make_tuple(type(model), *items) if is_tuple(model) else heap.register(items)
