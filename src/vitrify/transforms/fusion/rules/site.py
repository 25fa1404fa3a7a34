"""What a rule has at hand, and the table of rules.

A rule takes a site and an argument for each parameter of its op's schema. Tensors come as `Tensor`,
and numbers as constants or scalar values. It raises `Inexpressible` to leave the call to PyTorch.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.ir import Constant, DType, Node, Value, fits_exactly
from vitrify.ops.derivatives import CUSTOM, STOP
from vitrify.ops.rules import numeric
from vitrify.transforms.emitter import ALL, Emitter, cotangent_type, number, rank
from vitrify.transforms.fusion.tensors import Layout, Misfit, Tensor, require
from vitrify.transforms.terms import Term


class Autograd(enum.Enum):
    """What autograd makes of an op."""

    SAVES = enum.auto()  # It may keep operands and results, and raises if they are then written.
    LINEAR = enum.auto()  # It keeps nothing.
    VIEW = enum.auto()  # Its result shares its history with its operand.
    CONSTANT = enum.auto()  # Its result has no history.
    OTHER = enum.auto()  # Its gradient is not that of our primitives.


class Rule(NamedTuple):
    lower: Callable[..., Any]
    autograd: Autograd


RULES: dict[Any, Rule] = {}


def overloads(names: str) -> list[Any]:
    parts = (name.partition(".") for name in names.split())
    return [
        getattr(getattr(torch.ops.aten, op), overload or "default") for op, _, overload in parts
    ]


def rule(names: str, autograd: Autograd = Autograd.SAVES) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(overloads(names), Rule(function, autograd)))
        return function

    return register


class Site(NamedTuple):
    build: Emitter
    node: Node
    dtype: DType  # of the first result
    is_active: bool  # Gradients may be asked for.
    has_writes: bool  # The stretch has, so it matters what is a view.

    def check(self, condition: Value) -> None:
        if rank(condition):
            axes = tuple(range(rank(condition)))
            condition = self.reduce("logical_and", condition, axes)
        if not getattr(condition, "value", False):
            self.build.node(ops.CHECK, condition, error=Misfit, message="")

    def read(self, given: Any, dtype: DType | None = None) -> Value:
        """An operand for elementwise ops."""
        dtype = dtype or self.dtype
        if not isinstance(given, Tensor):
            return self._number(given, dtype)
        value = self.build.item(given.value)
        return value if given.dtype == dtype else self.build.value(ops.CAST, value, dtype=dtype)

    def _number(self, given: Any, dtype: DType) -> Value:
        """PyTorch raises for some numbers that a dtype cannot hold, and wraps others."""
        if not isinstance(given, Value):
            require(type(given) in (bool, int, float))
            if dtype.kind == "f":
                require(abs(given) <= float(np.finfo(dtype).max) or not math.isfinite(given))
            else:
                require(dtype.kind == "b" or fits_exactly(given, dtype))
            return number(given, dtype)
        build, own = self.build, numeric(given).dtype
        require(own.kind != "f" or dtype.kind in "fb")
        converted = build.value(ops.CAST, given, dtype=dtype)
        if own.kind == dtype.kind == "f" and own != dtype:
            self.check(
                build.compute("equal", *(build.compute("isinf", x) for x in (given, converted)))
            )
        elif own.kind != "b" and dtype.kind in "iu" and own != dtype:
            self.check(build.compute("equal", build.cast(converted, given), given))
        return converted

    def term(self, given: Any, dtype: DType | None = None) -> Term:
        if isinstance(given, Value) and is_array(given):
            return Term(self.build, lambda: given)
        return Term(self.build, lambda: self.read(given, dtype))

    def stopped(self, term: Term) -> Term:
        return (
            Term(self.build, lambda: self.build.value(STOP, term.value)) if self.is_active else term
        )

    def with_slope(
        self, x: Term, formula: Callable[[Term], Term], slope: Callable[[Term], Term]
    ) -> Term:
        """`formula(x)`, whose derivative is `slope` of that result."""
        y, build = formula(self.stopped(x)), self.build
        if not self.is_active:
            return y
        operands, kind = (y.value, x.value), y.value.type
        with build.nested() as region:
            cotangent, result = build.parameter(cotangent_type(kind)), build.parameter(kind)
            region.results = [
                build.compute("multiply", cotangent, slope(Term(build, lambda: result)).value)
            ]
        made = build.value(CUSTOM, *operands, regions=[region], count=1)
        return Term(build, lambda: made)

    def reduce(self, ufunc: str, value: Value, axes: Sequence[int], keep: bool = False) -> Value:
        return self.build.value(ops.REDUCE, value, ufunc=ufunc, axes=tuple(axes), keepdims=keep)

    def elements(self, x: Tensor, axes: Sequence[int]) -> Value:
        return self.build.fold("multiply", (self.build.size(x.value, n) for n in axes), Constant(1))

    def along(self, value: Value, axis: int, entry: Any) -> Value:
        return self.build.index(value, *[ALL] * axis, entry)

    def transposed(self, value: Value, axes: Sequence[int]) -> Value:
        is_same = list(axes) == sorted(axes)
        return value if is_same else self.build.value(ops.TRANSPOSE, value, axes=tuple(axes))

    def dense(self, value: Value | Term, *operands: Any) -> Tensor:
        """A new tensor that PyTorch makes contiguous, whatever the strides of the operands."""
        value = value.value if isinstance(value, Term) else value
        tensors = [each for each in operands if isinstance(each, Tensor)]
        if not is_array(value):
            return Tensor(self.build.value(ops.FULL, value))
        if any(value is each.value for each in tensors):
            return Tensor(self.build.value(ops.COPY, value, order="C"))
        if self.has_writes and any(each.layout for each in tensors):
            return Tensor(self.build.value(ops.CONTIGUOUS, value))
        return Tensor(value)

    def like(self, value: Value | Term, *operands: Any) -> Tensor:
        """A new tensor that PyTorch lays out by the strides of the operands."""
        made = self.dense(value, *operands)
        tensors = [each for each in operands if isinstance(each, Tensor)]
        if made.rank < 2 or all(each.layout <= Layout.ORDERED or each.rank < 2 for each in tensors):
            return made
        culprit = next((each.culprit for each in tensors if each.culprit), self.node)
        return Tensor(made.value, Layout.UNKNOWN, culprit=culprit)


def is_plain(memory_format: Any = None, pin_memory: Any = None) -> bool:
    return not pin_memory and memory_format in (
        None,
        torch.preserve_format,
        torch.contiguous_format,
    )
