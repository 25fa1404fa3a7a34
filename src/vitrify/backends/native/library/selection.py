"""Gives each host call that has a native form the op for that. Python then needs no operand of it.

y = host(x, function=sort)     ->     y = library(x, function=sort, emit=...)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import LOOPS
from vitrify.backends.native.library import ufuncs
from vitrify.backends.native.library.forms import (
    FORMS,
    LIBRARY,
    LIBRARY_WRITE,
    Emit,
    Unusual,
    is_array,
    need,
)
from vitrify.ir import OBJECT, Graph, Node, Value
from vitrify.library_calls import Does, Mismatch
from vitrify.passes.rewriter import Rewriter
from vitrify.signature import templates
from vitrify.signature.host_kinds import Library, Opaque, kind_of


def select_forms(graph: Graph, may_assume: bool) -> tuple[Graph, list[Callable[[], bool]]]:
    """Also gives the questions that each run must ask first, if it `may_assume` their answers."""
    hosts = [node for node in graph.body.walk() if node.op is ops.HOST]
    runs_anything = any(isinstance(kind_of(n), Opaque) and not n.attributes["pure"] for n in hosts)
    selector = _Selector(may_assume and not runs_anything)
    return selector.run(graph), list(selector.questions)


def _argument(template: templates.Template, operands: Sequence[Value]) -> Any:
    match template:
        case templates.Hole(index):
            return operands[index]
        case templates.Fixed(value):
            return value
        case templates.Sequence(_, items):
            return tuple(_argument(item, operands) for item in items)
    raise Unusual


class _Selector(Rewriter):
    def __init__(self, may_assume: bool) -> None:
        super().__init__()
        self.may_assume, self.loops = may_assume, 0
        self.questions: dict[Callable[[], bool], None] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.HOST and isinstance(asked := kind_of(node), Library):
            try:
                return self.native_call(node, asked)
            except (Unusual, Mismatch):
                pass
        self.loops += node.op in LOOPS
        try:
            return super().rewrite(node)
        finally:
            self.loops -= node.op in LOOPS

    def native_call(self, node: Node, asked: Library) -> Sequence[Value]:
        operands, row = [self.defined(each) for each in self.lookup_all(node.operands)], asked.row
        args = [_argument(each, operands) for each in asked.args]
        kwargs = {name: _argument(each, operands) for name, each in asked.kwargs.items()}
        written = row.written(args, kwargs)
        need(all(result.type != OBJECT for result in node.results))
        need(not written or (Does.WRITE in row.does and len(written) == 1 and is_array(written[0])))
        # One draw of one number is as quick from Python, and takes less compiling.
        need(
            self.loops or Does.DRAW not in row.does or any(map(is_array, [*node.results, *written]))
        )
        if isinstance(row.function, np.ufunc):
            emit = self.ufunc_call(row.function, args, kwargs, node)
        else:
            need(row.module.startswith(("numpy", "random")) and row.name in FORMS)
            emit = row.apply(FORMS[row.name], args, kwargs)
        op = LIBRARY_WRITE if written else LIBRARY
        given = (*written, *operands)
        added: dict[str, Any] = {"emit": emit, "known_as": given, "order": "C"}
        return self.builder.node(op, *given, **node.attributes, **added).results

    def ufunc_call(
        self, ufunc: np.ufunc, args: list[Any], kwargs: dict[str, Any], node: Node
    ) -> Emit:
        question = ufuncs.question_for(ufunc)
        need(self.loops and not kwargs and (self.may_assume or question is None))
        emit = ufuncs.elementwise(ufunc, args, node.results)
        if question:
            self.questions[question] = None
        return emit
