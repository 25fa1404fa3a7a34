"""Elementwise ops. On scalars they compute at once; on arrays they give a lazy array."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE
from vitrify.backends.native.elements import Element, emit_cast, emit_element, parts
from vitrify.backends.native.kernels.reductions import reduce_all
from vitrify.backends.native.llvm import Function, Value
from vitrify.backends.native.lowering import checked_integers, checks
from vitrify.backends.native.lowering.walker import Lowering, cost_of, lowers
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import require_possible
from vitrify.backends.native.values.arrays import (
    Array,
    Computed,
    Operand,
    Sizes,
    Tensor,
    Viewed,
    constants,
    product,
    same,
    shape_of,
)
from vitrify.ir import DType, Node
from vitrify.ops.elementwise import NEGATIVE_POWER, is_checked, may_see_negative_power
from vitrify.ops.rules import numeric

# These are no ufuncs, and NumPy lays out their results as it does a copy.
_COPIES = ("cast", "real", "imag")
_BLIND_TO_CONSTANTS = ("add", "subtract", "multiply")
_MANY = 256


@lowers(*ELEMENTWISE)
def elementwise(lowering: Lowering, node: Node, *operands: Operand) -> Operand:
    frame, name, result = lowering.frame, node.op.name, numeric(node.result).dtype
    dtype = numeric(node.operands[-1 if node.op is ops.WHERE else 0]).dtype
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    shape = checks.broadcast(frame, [tensor.shape for tensor in tensors] or [()])
    vectorised = bool(tensors) and not _divides_by_many(name, dtype, operands[-1])

    def compute(f: Function, elements: list[Element]) -> Element:
        return apply_to_elements(f, node, elements, vectorised=vectorised)

    if tensors and _may_outgrow(tensors, shape):
        require_possible(frame, result, shape)
    if may_see_negative_power(node):
        _require_natural(frame, operands[1], shape)
    if tensors:
        arrange = layouts.like_copy if name in _COPIES else layouts.like_ufunc
        layout = arrange(frame, shape, result.itemsize, lowering.models(node.operands))
        if name in _BLIND_TO_CONSTANTS and dtype.kind == "f":
            operands = tuple(map(_as_argument, operands))
        lazy = Computed(result, shape, layout, compute, operands, cost_of(node), name)
        return _with_quick_powers(lazy) if name == "power" and dtype.kind == "f" else lazy
    elements = [operand for operand in operands if not isinstance(operand, Tensor)]
    if dtype == result == np.int64 and node.op is not ops.CAST:
        words = [parts(element)[0] for element in elements]
        found = checked_integers.compute(frame, name, words, checked=is_checked(node))
        if found is not None:
            return found
    elif len(elements) == 2 and all(numeric(v).dtype == np.int64 for v in node.operands):
        decided = checked_integers.compare(
            frame, name, parts(elements[0])[0], parts(elements[1])[0]
        )
        if decided is not None:
            return decided
    return compute(frame.f, elements)


def apply_to_elements(
    f: Function, node: Node, elements: list[Element], *, vectorised: bool = True
) -> Element:
    dtype = numeric(node.operands[-1 if node.op is ops.WHERE else 0]).dtype
    if node.op is ops.CAST:
        return emit_cast(f, elements[0], dtype, numeric(node.result).dtype)
    return emit_element(f, node.op.name, dtype, elements, vectorised=vectorised)


def _divides_by_many(name: str, dtype: DType, divisor: Operand) -> bool:
    """Wide integers are divided by an inverse only if the divisor may stay the same for a while."""
    is_wide = name in ("floor_divide", "remainder", "fmod") and dtype in (np.int64, np.uint64)
    return is_wide and any(size.constant != 1 for size in shape_of(divisor)[-1:])


def _with_quick_powers(power: Computed) -> Computed:
    """As NumPy does, looks whether a scalar exponent turns out to be 1 or 2."""
    (base, exponent), dtype, lazy = power.operands, power.dtype, power
    may_be_many = (constants([product(power.shape)]) or [_MANY])[0] >= _MANY
    if not (isinstance(exponent, Value) and exponent.constant is None and may_be_many):
        return power

    def named(name: str, *operands: Operand) -> Computed:
        def compute(f: Function, elements: list[Element]) -> Element:
            return emit_element(f, name, dtype, elements)

        return replace(power, compute=compute, operands=operands, cost=1, name=name)

    for number, quick in ((1, base), (2, named("square", base))):
        lazy = named("where", exponent == number, quick, lazy)
    return lazy


def _as_argument(operand: Operand) -> Operand:
    """Hides a constant, so that kernels which differ only in it are one kernel."""
    return (
        Value(operand.type, operand.ref, operand.owner) if isinstance(operand, Value) else operand
    )


def _may_outgrow(operands: list[Tensor], shape: Sizes) -> bool:
    """Whether the result may have more elements than any operand has, or was checked for."""
    solid = [t for t in operands if not _may_repeat(t)]
    if len(shape) == 1 and len(solid) == len(operands):
        return False
    return not any(same(tensor.shape, shape) for tensor in solid)


def _may_repeat(tensor: Tensor) -> bool:
    if isinstance(tensor, Array):
        return not tensor.distinct
    return isinstance(tensor, Viewed) and tensor.layout.order is None


def _require_natural(frame: Frame, exponent: Operand, shape: Sizes) -> None:
    lowest = reduce_all(frame, "minimum", exponent) if isinstance(exponent, Tensor) else exponent
    assert isinstance(lowest, Value)
    error = checks.with_message(ValueError, NEGATIVE_POWER)
    frame.require((lowest >= 0) | (product(shape) == 0), error)
