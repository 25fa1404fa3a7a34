"""Mends what `torch.export.export` gives and `torch.export.save` or `load` should not get."""

from __future__ import annotations

import operator
from typing import Any

import torch

from vitrify.ops.aten import internals

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def repair(program: torch.export.ExportedProgram) -> None:
    modules = [m for m in program.graph_module.modules() if isinstance(m, torch.fx.GraphModule)]
    used = set()
    for module in modules:
        for node in list(module.graph.nodes):
            used |= _symbols(node.meta.get("val"))
            node.meta.pop("stack_trace", None)  # It has folders and text, and not the user's.
            if node.target is torch.sym_sum:
                _add_in_pairs(node)
        module.recompile()
    # Loading warns of each symbol that only a probe or a trial run had.
    for symbol in [s for s in program.range_constraints if not s.free_symbols <= used]:
        del program.range_constraints[symbol]


def _symbols(value: Any) -> set[Any]:
    numbers = []
    for leaf in internals.tree_flatten(value)[0]:
        is_tensor = isinstance(leaf, torch.Tensor)
        numbers += [*leaf.shape, *leaf.stride()] if is_tensor else [leaf]
    return {s for x in numbers if isinstance(x, _SYMBOLIC) for s in x.node.expr.free_symbols}


def _add_in_pairs(node: Any) -> None:
    """The saved format has no `sym_sum`."""
    total, *others, last = node.args[0]
    for term in others:
        values = [getattr(x, "meta", {"val": x})["val"] for x in (total, term)]
        with node.graph.inserting_before(node):
            total = node.graph.call_function(operator.add, (total, term))
        total.meta = node.meta | {"val": values[0] + values[1]}
    node.target, node.args = operator.add, (total, last)
