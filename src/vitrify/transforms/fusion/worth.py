"""Guesses at what is quicker fused. Calling a stretch costs as much as a few small ops."""

from __future__ import annotations

import math
from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.aliasing import shared_operand, written_operands
from vitrify.analysis.kinds import LOOPS
from vitrify.ir import Node, Region, TensorType, Value
from vitrify.transforms.fusion.tensors import Unfused

# Past this many multiplications, PyTorch's kernel and its threads are worth a call.
MOST_MULTIPLICATIONS = 2**19
_GUESSED_SIZE = 16
_LARGE = 2**15
_OPS_SAVED, _OPS_SAVED_IN_TRAINING, _LARGE_OPS_SAVED = 3, 6, 2
# A small op takes as long as this many elements do, and an element as 20 multiplications.
_CALL = 4000
_UNNOTICED = 20 * 200  # for half a percent of the time
_OWN_KERNELS = ("conv", "attention", "transformer", "aten.rnn_")
_WHOLE_SEQUENCES = ("aten.lstm", "aten.gru")
_QUICKER_IF_LARGE = ("aten.erfc", "aten.atanh", "aten.asinh", "aten.acosh", "aten.prod")
_PRODUCTS = ("aten.linear", "aten.matmul", "aten.mm", "aten.bmm")


def guessed_count(shape: Sequence[int | None]) -> int:
    return math.prod(_GUESSED_SIZE if size is None else size for size in shape)


def _elements(value: Value) -> int:
    return guessed_count(value.type.shape) if isinstance(value.type, TensorType) else 0


def _multiplications(node: Node) -> int:
    if node.op is not ops.ATEN or node.attributes["call"].outcome.name not in _PRODUCTS:
        return 0
    inner = getattr(node.operands[0].type, "shape", ())[-1:]
    return sum(map(_elements, node.results)) * guessed_count(inner)


def is_noticeable(run: list[Node], products: int) -> bool:
    """Whether it is worth compiling, beside products with this many multiplications in all."""
    nodes = list(Region(nodes=run).walk())
    elements = sum(_CALL + sum(map(_elements, node.results)) for node in filter(does_work, nodes))
    return any(node.op in LOOPS for node in nodes) or elements * _UNNOTICED >= products


def multiplications_in(body: Region) -> int:
    return sum(map(_multiplications, body.walk()))


def is_pytorchs(node: Node) -> bool:
    """Whether this call's own kernel is not to be beaten."""
    name = node.attributes["call"].outcome.name
    if name in _PRODUCTS:
        return _multiplications(node) > MOST_MULTIPLICATIONS
    if name in _QUICKER_IF_LARGE:
        return any(_elements(each) >= _LARGE for each in node.operands)
    return name in _WHOLE_SEQUENCES or any(word in name for word in _OWN_KERNELS)


def does_work(node: Node) -> bool:
    if node.op is not ops.ATEN:
        return any(does_work(each) for region in node.regions for each in region.nodes)
    return bool(written_operands(node)) or not any(map(shared_operand, node.results))


def is_large(shape: Sequence[int | None]) -> bool:
    return guessed_count(shape) >= _LARGE


def is_worthwhile(
    run: list[Node], is_training: bool, outputs: int = 0, copied: Sequence[Value] = ()
) -> bool:
    """`copied` are the inputs of which training would keep a copy."""
    working = [node for node in Region(nodes=run).walk() if does_work(node)]
    if any(node.op in LOOPS for node in working):
        return True
    calls = [node for node in working if node.op is ops.ATEN]
    large = sum(any(_elements(x) >= _LARGE for x in node.results) for node in calls)
    copies = sum(_elements(each) >= _LARGE for each in copied)
    needed = _OPS_SAVED_IN_TRAINING if is_training else _OPS_SAVED
    return len(calls) - outputs >= needed or large - outputs - copies // 2 >= _LARGE_OPS_SAVED


def refuse_small_parts(run: list[Node], inputs: Sequence[Value]) -> None:
    """Training keeps a copy of each input, so a small part of a large one is taken outside."""
    for node in run:
        if node.op is ops.ATEN and node.operands and node.results and node.operands[0] in inputs:
            whole, name = _elements(node.operands[0]), node.attributes["call"].outcome.name
            picks = any(
                word in name
                for word in ("select", "slice", "narrow", "index", "embedding", "gather")
            )
            is_open = None in getattr(node.operands[0].type, "shape", ())
            if picks and (is_open or whole >= _LARGE) and 4 * _elements(node.results[0]) <= whole:
                raise Unfused(node)
