"""Answers the questions about sizes that some ops ask, and that a symbol cannot answer.

Two sizes that meet are taken to be equal, and a size that matters only if it is 0 is taken not to
be. Each answer becomes a check, so a run for which it is wrong fails.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import sympy
import torch

from vitrify.backends.exported.parts import expression
from vitrify.ops.aten import internals

_T = TypeVar("_T")
_MOST_ANSWERS = 6


def answering(call: Callable[[list[Any]], _T], operands: list[Any], place: str) -> _T:
    """`call(operands)`, made again after each question that it fails on."""
    mode = internals.get_proxy_mode()
    nodes = mode.tracer.graph.nodes if mode else ()
    for _ in range(_MOST_ANSWERS):
        count = len(nodes)
        try:
            return call(operands)
        except internals.GuardOnDataDependentSymNode as error:
            for node in list(nodes)[count:][::-1]:
                if "val" not in node.meta:  # It was recorded before it failed.
                    node.graph.erase_node(node)
            answered = _answer(error.cond, operands, place)
            if answered is None:
                raise
            operands = answered
    return call(operands)


def _answer(question: Any, operands: list[Any], place: str) -> list[Any] | None:
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    sizes = {expression(size): size for tensor in tensors for size in tensor.shape}
    asked = question.free_symbols
    if asked <= sizes.keys():
        positive = {symbol: sympy.Dummy(integer=True, positive=True) for symbol in asked}
        if question.xreplace(positive) in (sympy.true, sympy.false):
            for symbol in asked:
                internals.assert_scalar(sizes[symbol] >= 1, f"a size is 0{place}")
            return operands
    is_meeting = isinstance(question, sympy.Eq | sympy.Ne) and set(question.args) <= sizes.keys()
    if not is_meeting or any(side.is_Integer for side in question.args):
        return None
    kept, dropped = (sizes[side] for side in sorted(question.args, key=sympy.count_ops))
    internals.assert_scalar(kept == dropped, f"two sizes differ{place}")

    def renamed(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        for axis, size in enumerate(x.shape):
            if expression(size) == expression(dropped):
                x = x.narrow(axis, 0, kept)
        return x

    return list(map(renamed, operands))
