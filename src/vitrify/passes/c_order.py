"""Specialises a program to inputs in C order, which most are, and which allow faster code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vitrify.analysis.kinds import is_array
from vitrify.ir import Graph
from vitrify.ops.rules import array
from vitrify.passes.rewriter import Rewriter


def promising_c_order(graph: Graph, promised: Sequence[bool]) -> Graph:
    """A copy of the program in which each chosen input, if it is an array, is C-contiguous."""
    copy = Rewriter().run(graph)
    for parameter, is_promised in zip(copy.body.parameters, promised, strict=True):
        if is_promised and is_array(parameter):
            parameter.type = replace(array(parameter), contiguous=True)
    return copy
