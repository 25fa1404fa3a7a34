"""Describes an array argument without giving one."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Shape, ShapedType, TensorType, is_supported, usual_dtype
from vitrify.pytorch import torch_problem
from vitrify.signature.markers import Abstract


@dataclass(frozen=True, init=False)
class InputSpec(Abstract):
    """An array's shape and dtype. With a dtype of PyTorch's it is a tensor on the default device.

    `None` or a string in `shape` leaves that size open, and equal strings mean equal sizes. `name`
    is what the program calls the input, in place of the parameter's name.
    """

    __module__ = "vitrify"

    shape: tuple[int | str | None, ...]
    dtype: Any
    name: str | None

    def __init__(
        self, shape: Iterable[int | str | None], dtype: Any, name: str | None = None
    ) -> None:
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise TypeError(f"an InputSpec's shape is a sequence of sizes, not {shape!r}")
        sizes = tuple(s if s is None or isinstance(s, str) else operator.index(s) for s in shape)
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise ValueError(f"the shape {sizes} has a negative size; None leaves a size open")
        if type(dtype).__module__ != "torch" and not is_supported(dtype := usual_dtype(dtype)):
            raise TypeError(f"programs do not compute on the dtype {dtype.type.__name__}")
        vars(self).update(shape=sizes, dtype=dtype, name=name)

    def type_with(self, shape: Shape) -> ShapedType:
        if isinstance(self.dtype, np.dtype):
            return ArrayType(self.dtype, shape)
        if problem := torch_problem():
            raise StagingError(problem, "Install vitrify's `torch` extra.")
        return TensorType(self.dtype, shape, sys.modules["torch"].get_default_device())
