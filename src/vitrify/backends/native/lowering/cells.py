"""Cells, as variables of the function."""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.layout import Contiguity
from vitrify.backends.native.llvm import BOOL, NULL, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import Carrier, hand_over
from vitrify.ir import Node
from vitrify.ops.cells import EMPTY_CELL


@lowers(ops.CELL_NEW)
def cell_new(lowering: Lowering, node: Node) -> Native:
    is_set = lowering.f.variable(BOOL)
    is_set.set(const(BOOL, False))
    carrier = Carrier(lowering.frame, node.attributes["item"], Contiguity.UNKNOWN)
    lowering.cells[node.result] = carrier, is_set
    return NULL


@lowers(ops.CELL_SET)
def cell_set(lowering: Lowering, node: Node, cell: Native, item: Native) -> None:
    carrier, is_set = lowering.cells[node.operands[0]]
    hand_over(lowering.frame, [carrier], [item])
    is_set.set(const(BOOL, True))


@lowers(ops.CELL_GET)
def cell_get(lowering: Lowering, node: Node, cell: Native) -> Native:
    frame, (carrier, is_set) = lowering.frame, lowering.cells[node.operands[0]]
    frame.require(is_set.get(), checks.with_message(UnboundLocalError, EMPTY_CELL))
    item = carrier.get()
    if carrier.slot is not None:  # The cell may be set again while this is in use.
        frame.keep(frame.retain(carrier.words(item)[0]))
    return item
