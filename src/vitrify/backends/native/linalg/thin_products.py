"""A tiny matrix times a long one, written out as elementwise work.

    a[2, 2] @ b[2, n]    ->    a[:, 0, None] * b[0] + a[:, 1, None] * b[1]

BLAS would spend longer on packing the long matrix and clearing the result than on the product.
"""

from __future__ import annotations

from vitrify.backends.native.elements import Element, constant, element_cost, emit_element
from vitrify.backends.native.kernels.stores import fill
from vitrify.backends.native.llvm import I64, Function, const
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Axis, Computed, Tensor, view

_LONGEST_SIDE = 4


def suits(left: Array, right: Array) -> bool:
    if left.rank != 2 or right.rank != 2 or left.dtype.kind not in "fc":
        return False
    rows, depth, columns = (size.constant or 0 for size in (*left.shape, right.shape[1]))
    return 1 < depth <= _LONGEST_SIDE and (
        1 < rows <= _LONGEST_SIDE or 1 < columns <= _LONGEST_SIDE
    )


def multiply(frame: Frame, left: Array, right: Array, target: Array) -> None:
    f, dtype = frame.f, target.dtype
    factors: list[Tensor] = []
    for place in range(int(left.shape[1].constant or 0)):
        fixed = Axis(const(I64, place))
        factors.append(view(f, left, target.shape, [Axis(follows=0), fixed]))
        factors.append(view(f, right, target.shape, [fixed, Axis(follows=1)]))

    def compute(f: Function, elements: list[Element]) -> Element:
        total = constant(0, dtype)
        for pair in zip(elements[::2], elements[1::2], strict=True):
            total = emit_element(f, "add", dtype, [total, emit_element(f, "multiply", dtype, pair)])
        return total

    cost = len(factors) * element_cost("multiply", dtype)
    fill(frame, target, Computed(dtype, target.shape, target.layout, compute, tuple(factors), cost))
