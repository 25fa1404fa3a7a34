"""Turns a `try` around a little arithmetic into a branch, which every back end can express.

    try: check(n != 0); yield t / n              q = t / n
    except(_): yield 0.0                  ->     if(n != 0): yield q, else: yield 0.0

The body runs on past a failed check, so it must have no effects, and no other way to fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from vitrify import ops
from vitrify.analysis.kinds import fails_only_by_checks
from vitrify.analysis.uses import Uses
from vitrify.ir import BOOL, Constant, Graph, Node, Region, Value
from vitrify.passes.rewriter import Rewriter


def branch_on_checks(graph: Graph) -> Graph:
    return _Converter().run(graph) if any(map(_is_convertible, graph.body.walk())) else graph


def _is_convertible(node: Node) -> bool:
    if node.op is not ops.TRY or not fails_only_by_checks(node.regions[0]):
        return False
    handler = node.regions[1]
    return not Uses(handler).count(handler.parameters[0])


class _Converter(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if not _is_convertible(node):
            return super().rewrite(node)
        body, handler = node.regions
        passed, *results = self.unchecked(body)
        with self.builder.nested() as then:
            then.results = results
        otherwise = self.region(handler, parameters=[])
        return self.builder.node(ops.IF, passed, regions=(then, otherwise)).results

    def unchecked(self, region: Region) -> list[Value]:
        """Whether all its checks passed, and then its results."""
        passed: Value = Constant(True)
        for node in region.nodes:
            self.builder.origin = node.origin
            if node.op is ops.CHECK:
                holds = self.lookup(node.operands[0])
            elif node.op is ops.IF:
                arms = (partial(self.unchecked, arm) for arm in node.regions)
                holds, *results = self.choose(self.lookup(node.operands[0]), *arms)
                self.replacements.update(zip(node.results, results, strict=True))
            else:
                self.replacements.update(zip(node.results, self.rewrite(node), strict=True))
                continue
            holds = self.builder.value(ops.CAST, holds, dtype=BOOL.dtype, python=True)
            passed = self.builder.value(ops.ELEMENTWISE["logical_and"], passed, holds)
        return [passed, *self.lookup_all(region.results or ())]
