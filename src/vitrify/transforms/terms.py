"""Lets a rule write elementwise ops as a formula."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partialmethod
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import Value
from vitrify.ops.rules import numeric
from vitrify.transforms.emitter import Emitter


class Term:
    """A value that is made when first used. Its methods are the elementwise ops."""

    def __init__(self, build: Emitter, make: Callable[[], Value]) -> None:
        self.build, self.make = build, make

    @cached_property
    def value(self) -> Value:
        return self.make()

    @property
    def is_complex(self) -> bool:
        return numeric(self.value).dtype.kind == "c"

    def _apply(self, name: str, *others: Any, swapped: bool = False) -> Term:
        operands = [x.value if isinstance(x, Term) else x for x in (self, *others)]
        found = self.build.compute(name, *operands[:: -1 if swapped else 1])
        return Term(self.build, lambda: found)

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *others: self._apply(name, *others)

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "multiply")
    __sub__, __rsub__ = (
        partialmethod(_apply, "subtract", swapped=False),
        partialmethod(_apply, "subtract", swapped=True),
    )
    __truediv__, __rtruediv__ = (
        partialmethod(_apply, "divide", swapped=False),
        partialmethod(_apply, "divide", swapped=True),
    )
    __neg__, __pow__ = partialmethod(_apply, "negative"), partialmethod(_apply, "power")

    def conj(self) -> Term:
        return self.conjugate() if self.is_complex else self

    def to_complex(self) -> Term:
        return self._apply("complex", 0)

    def times(self, derivative: Term) -> Term:
        return self._keeping_zeros(self * derivative.conj(), derivative)

    def over(self, inverse: Term) -> Term:
        return self._keeping_zeros(self / inverse.conj(), inverse)

    def _keeping_zeros(self, product: Term, factor: Term) -> Term:
        """Only a NaN is replaced, so that the derivative in `self` stays right at zero."""
        if not self.build.keeps_zeros:
            return product
        if self._is_ordinary_constant(factor.value) or self._is_ordinary_constant(self.value):
            return product
        return product.isnan().logical_and(self.equal(0)).where(0, product)

    def _is_ordinary_constant(self, value: Value) -> bool:
        """The user's own array of ones may have been written since it was made."""
        node = value.producer
        if node and node in self.build.made and node.op in (ops.FULL, ops.BROADCAST_TO):
            return self._is_ordinary_constant(node.operands[0])
        known = getattr(value, "value", 0)
        return bool(np.all(np.isfinite(known) & (known != 0)))

    def only(self, mask: Term) -> Term:
        return mask.where(self, 0)
