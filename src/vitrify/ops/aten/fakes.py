"""Operands for one call that have types but no data.

An open size is an *unbacked* symbol, which PyTorch never takes to be any particular number, 0 and 1
included. Symbols last for one call, so what PyTorch assumes of them there cannot spread.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from vitrify.ir import ArrayType, ListType, ScalarType, TensorType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.tensors import Sketch
from vitrify.quiet import no_own_logs, own_warnings


@lazy_dataclass(frozen=True)
class Example:
    """Numbers for what is open, for the operators that cannot take symbols."""

    size: int
    fraction: float
    step: int = 0  # between sizes that need not be equal


_LOGGERS = (
    *("torch._subclasses.fake_tensor", "torch.fx.experimental.symbolic_shapes"),
    *("torch.fx.experimental.recording", "torch.fx.experimental.sym_node"),
    *("torch.fx.experimental.proxy_tensor", "torch.export._trace", "torch.export"),
)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """A trial is invisible: to the user's dispatch modes, in warnings, and in the log."""
    with internals._disable_current_modes(), unlogged():
        yield


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    with own_warnings("ignore"), no_own_logs(*_LOGGERS):
        yield


class Fakes:
    def __init__(self, example: Example | None = None, list_length: int = 2) -> None:
        self.example, self.list_length = example, list_length
        self.shapes = internals.ShapeEnv()
        self.mode = internals.FakeTensorMode(shape_env=self.shapes, allow_non_fake_inputs=True)
        self.sizes: dict[int, Any] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with unobserved(), self.mode:
            yield

    def size(self, symbol: int | None) -> Any:
        if self.example:
            return self.example.size + self.example.step * (symbol or 0)
        if symbol in self.sizes:
            return self.sizes[symbol]
        size = self._unknown(self.shapes.create_unbacked_symint)
        internals.check(size >= 0)
        if symbol is not None:
            self.sizes[symbol] = size
        return size

    def _unknown(self, create: Any) -> Any:
        with self.shapes.ignore_fresh_unbacked_symbols():
            return create()

    def shape(self, sketch: Sketch) -> list[Any]:
        assert isinstance(sketch.type, TensorType | ArrayType)
        known = sketch.type.shape
        pairs = zip(known, sketch.symbols or (None,) * len(known), strict=True)
        return [self.size(symbol) if size is None else size for size, symbol in pairs]

    def operand(self, sketch: Sketch) -> Any:
        kind = sketch.type
        if isinstance(kind, TensorType):
            return torch.empty(self.shape(sketch), dtype=kind.dtype, device=kind.device)
        if isinstance(kind, ListType):
            return [self.operand(Sketch(kind.item)) for _ in range(self.list_length)]
        if isinstance(kind, ArrayType):
            return np.empty([int(size) for size in self.shape(sketch)], kind.dtype)
        if not isinstance(kind, ScalarType):
            raise TypeError("an object has no stand-in")
        number = self._number(kind, sketch.symbols)
        return number if kind.python else kind.python_class(number)

    def _number(self, kind: ScalarType, symbols: tuple[int | None, ...]) -> Any:
        if kind.dtype.kind in "iu":
            if symbols or self.example:
                return self.size(symbols[0] if symbols else None)
            return self._unknown(self.shapes.create_unbacked_symint)
        if self.example:
            return kind.python_class(self.example.fraction)
        create = {"f": self.shapes.create_unbacked_symfloat}.get(kind.dtype.kind)
        return self._unknown(create) if create else kind.python_class(1)

    def is_sized_by_data(self, result: Any) -> bool:
        sizes = (size for size in getattr(result, "shape", ()) if not isinstance(size, int))
        learned = set(self.shapes.pending_fresh_unbacked_symbols)
        return any(size.node.expr.free_symbols & learned for size in sizes)

    def symbol_of(self, size: Any) -> int | None:
        """The operands' size that this one is, unless PyTorch took that to equal another."""
        replaced = self.shapes.replacements
        asserted = (
            a.expr for found in self.shapes.deferred_runtime_asserts.values() for a in found
        )
        equated = [*replaced, *replaced.values(), *(e for e in asserted if e.is_Equality)]
        expression = size.node.expr
        if not expression.is_Symbol or any(e.has(expression) for e in equated):
            return None
        return next((n for n, own in self.sizes.items() if own.node.expr == expression), None)
