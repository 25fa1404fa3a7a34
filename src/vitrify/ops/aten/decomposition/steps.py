"""One call of PyTorch's as a list of steps, which hold no fake tensors and can be replayed.

y[:, i] += 1    ->    a = select(y, 1, i);  b = add(a, 1);  write(a, b)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import Any

import torch

from vitrify.ir import Shape
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals


class Inexpressible(Exception):
    """The message, if there is one, completes "... cannot express this call: "."""


@lazy_dataclass(frozen=True, eq=False)
class Place:
    """A tensor within one call, or a number that is taken out of one."""

    dtype: torch.dtype
    shape: Shape
    contents: Any = None  # a real tensor, if it is a literal


@lazy_dataclass(frozen=True)
class Number:
    """A SymPy expression in sizes and in the call's operands."""

    expression: Any
    dtype: torch.dtype


@lazy_dataclass(frozen=True, eq=False)
class Step:
    """An ATen op whose arguments are places, numbers and constants.

    It writes nothing, unless the target has asked for that op in its in-place form.
    """

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[Place | None, ...]
    is_view: bool = False  # of its first argument


@lazy_dataclass(frozen=True)
class Write:
    target: Place
    value: Place
    may_stretch: bool  # The pure form lets another operand broadcast the target.


@lazy_dataclass(frozen=True)
class Assume:
    """What the steps after this are right for. The run fails if it does not hold."""

    condition: Any


@lazy_dataclass
class Recipe:
    operands: list[Place] = field(default_factory=list)
    symbols: dict[Any, tuple[Place, int | None]] = field(default_factory=dict)  # a size or a value
    steps: list[Step | Write | Assume] = field(default_factory=list)
    results: list[Place] = field(default_factory=list)
    is_narrowed: bool = False  # It assumes what held for examples.


def map_leaves(nest: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(nest, list | tuple):
        items = [map_leaves(item, function) for item in nest]
        return items if isinstance(nest, list) else tuple(items)
    if isinstance(nest, dict):
        return {key: map_leaves(item, function) for key, item in nest.items()}
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(nest, found.append)
    return found


def positional(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """An argument for each parameter of the op's schema."""
    rest = internals.schema_of(op).arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]
