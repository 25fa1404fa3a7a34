"""A tensor as an array, with what is known of eager's strides and of its place in autograd."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
import torch

from vitrify.ir import ArrayType, DType, ListType, Node, ScalarType, TensorType, Type, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten.decomposition.steps import Inexpressible
from vitrify.ops.rules import array

_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
DTYPES: dict[Any, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES}


class Unfused(Exception):
    """This node must stay PyTorch's or, if it `ends` one, be the last of its stretch."""

    def __init__(self, node: Node | None, ends: bool = False) -> None:
        self.node, self.ends = node, ends


class Misfit(Exception):
    """A run has met what only PyTorch can decide, such as which error to raise."""


class Layout(enum.IntEnum):
    """Each holds all that come before it."""

    DENSE = 0  # contiguous
    ORDERED = 1  # Strides fall from axis to axis, or are 0. What is computed from it is dense.
    MIRRORED = 2  # any strides, which ours equal
    UNKNOWN = 3


@lazy_dataclass(frozen=True)
class Tensor:
    """`sources` has a bit for each input that autograd would reach from here. None is no bits.

    `culprit` is the call that made the layout unknown.
    """

    value: Value
    layout: Layout = Layout.DENSE
    sources: Value | None = None
    culprit: Node | None = None

    @property
    def shape(self) -> tuple[int | None, ...]:
        return array(self.value).shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return array(self.value).dtype

    def axis(self, dim: Any, added: int = 0) -> int:
        require(type(dim) is int and -self.rank - added <= dim < self.rank + added)
        return int(dim % (self.rank + added))

    def require_known_layout(self) -> None:
        if self.layout is Layout.UNKNOWN:
            raise Unfused(self.culprit)


def require(condition: object) -> None:
    if not condition:
        raise Inexpressible


def has_primitive_type(kind: Type) -> bool:
    if isinstance(kind, ListType):
        return not isinstance(kind.item, ListType) and has_primitive_type(kind.item)
    if isinstance(kind, TensorType):
        return kind.device.type == "cpu" and kind.dtype in DTYPES
    return isinstance(kind, ScalarType)


def primitive_type(kind: Any) -> Any:
    require(has_primitive_type(kind))
    if isinstance(kind, ListType):
        return ListType(primitive_type(kind.item))
    return ArrayType(DTYPES[kind.dtype], kind.shape) if isinstance(kind, TensorType) else kind


def is_float(kind: Type) -> bool:
    return isinstance(kind, TensorType) and bool(kind.dtype.is_floating_point)
