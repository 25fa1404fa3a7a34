"""Checks a program's inputs against their types.

Reading a tensor's dtype, sizes and device from Python takes longer than a small op. So PyTorch's
own guards compare the tensors with the last ones that fitted, and only a difference is looked into.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vitrify.ir import TensorType
from vitrify.ops.aten import internals


class TensorCheck:
    __slots__ = ("are_as_before", "kinds")

    def __init__(self, kinds: Sequence[TensorType]) -> None:
        self.kinds = kinds
        self.are_as_before: Any = lambda *values: False

    def fit(self, *values: Any) -> bool:
        if not all(kind.accepts(value) for kind, value in zip(self.kinds, values, strict=True)):
            return False
        self.are_as_before = internals.TensorGuards(
            *values,
            dynamic_dims_sizes=[list(kind.shape) for kind in self.kinds],
            dynamic_dims_strides=[[None] * len(kind.shape) for kind in self.kinds],
        ).check
        return True
