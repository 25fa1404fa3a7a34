"""Leaves out what installed packages warn of or log, for formats that cannot call Python.

A library's advice, such as that a keyword is deprecated, is for whoever runs the Python code, and
its user cannot move it out of the function. Messages of the user's own are still refused.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.uses import Uses
from vitrify.ir import Graph, Node, Undefined, Value
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.builders import f_string
from vitrify.signature.host_kinds import Message, call_in, kind_of


def without_advice(graph: Graph) -> Graph:
    nodes = graph.body.walk()
    pending = [n for n in nodes if kind_of(n) == Message(is_advice=True)]
    if not pending:
        return graph
    uses = Uses(graph.body)
    dropped: set[Node] = set()
    while pending:
        dropped.add(node := pending.pop())
        makers = {value.producer for value in node.operands if value.producer}
        pending += [
            maker
            for maker in makers - dropped
            if maker.op is ops.HOST and (maker.attributes["pure"] or _only_formats(maker))
            if not any(map(uses.is_yielded, maker.results))
            if all(dropped.issuperset(uses.users(result)) for result in maker.results)
        ]
    return _Dropper(dropped).run(graph)


def _only_formats(node: Node) -> bool:
    call = call_in(node)
    return getattr(getattr(call, "function", None), "value", None) is f_string


class _Dropper(Rewriter):
    def __init__(self, dropped: set[Node]) -> None:
        super().__init__()
        self.dropped = dropped

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self.dropped:
            return [Undefined(result.type) for result in node.results]
        return super().rewrite(node)
