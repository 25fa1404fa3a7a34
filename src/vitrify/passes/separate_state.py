"""In ONNX and C each part of the state has its own memory. That must never show.

Where two parts surely end a call in one memory that a later call writes, the export is refused.
Where the path decides, each array is followed by a number for its memory, and the run may fail.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

from vitrify import ops
from vitrify.analysis.aliasing import is_reference, shared_operand
from vitrify.analysis.kinds import LOOPS, carried
from vitrify.analysis.sharing import Sharing
from vitrify.errors import StagingError
from vitrify.ir import INT, Builder, Constant, Graph, Node, Value
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.ports import Ports, refusal_of_overlap

_WAY_OUT = "Store a .copy() in one of them."


def with_separate_state(graph: Graph, ports: Ports) -> Graph:
    if graph.body.results is None or all(port.is_argument for port in ports.inputs):
        return graph
    graph = Rewriter().run(graph) if ports.states else graph
    sharing, where = Sharing(graph), ports.returned_at or ports.defined_at
    numbers, builder = _Numbers(graph, sharing), Builder(graph.body)
    for first, second, names in list(_risky_pairs(graph, ports, sharing)):
        reason = f"This leaves {names} sharing memory that a later call writes, as no file can."
        pair = numbers.of(first), numbers.of(second)
        if numbers.is_lost or sharing.root(first) is sharing.root(second):
            raise StagingError(reason, _WAY_OUT, where)
        error = functools.partial(StagingError, way_out=_WAY_OUT, location=where)
        are_apart = builder.value(ops.ELEMENTWISE["not_equal"], *pair)
        builder.node(ops.CHECK, are_apart, error=error, message=reason)
    return graph


def _risky_pairs(
    graph: Graph, ports: Ports, sharing: Sharing
) -> Iterator[tuple[Value, Value, str]]:
    firsts, results = graph.body.parameters, graph.body.results or []
    lasts = {at: firsts[at] for at, port in enumerate(ports.inputs) if not port.is_argument}
    replaced = {x.position: results[x.result] for x in ports.states}
    lasts = {at: last for at, last in (lasts | replaced).items() if is_reference(last)}
    at_risk = {at for at in lasts if firsts[at] in sharing.written_inputs}
    for port in (ports.inputs[at] for at in sorted(at_risk)):
        if overlapped := ports.overlapping(port):
            raise StagingError(*refusal_of_overlap(port, overlapped), ports.defined_at)
    # What a part holds may be written by the next call, or by a later one under another name.
    while more := {
        at
        for at in lasts.keys() - at_risk
        if any(sharing.may_end_shared(firsts[at], lasts[each]) for each in at_risk)
    }:
        at_risk |= more
    for at in sorted(replaced.keys() & lasts.keys()):
        for other in (each for each in lasts if each > at or each not in replaced):
            if at_risk & {at, other} and sharing.may_end_shared(lasts[at], lasts[other]):
                names = f"`{ports.inputs[at].name}` and `{ports.inputs[other].name}`"
                yield lasts[at], lasts[other], names


class _Numbers:
    """Adds them to the branches and loops of a program. Arrays from one op have one number."""

    def __init__(self, graph: Graph, sharing: Sharing) -> None:
        self.sharing, self.known, self.is_lost = sharing, dict[Value, Value](), False
        loops = (node for node in graph.body.walk() if node.op in LOOPS)
        self.loops = {parameter: loop for loop in loops for _, parameter, _ in carried(loop)}

    def of(self, value: Value) -> Value:
        root = self.sharing.root(value)
        node = self.loops.get(root) or root.producer
        if root in self.known:
            return self.known[root]
        if node and node.op in LOOPS:
            self._carry(node, root)
        elif node and node.op is ops.IF:
            self._merge(node, root)
        elif node and node.op is not ops.LIST_GET and (source := shared_operand(root)):
            self.known[root] = self.of(source)
        else:
            self.is_lost |= bool(node and (node.regions or shared_operand(root)))
            self.known[root] = Constant(len(self.known))
        return self.known[root]

    def _merge(self, branch: Node, root: Value) -> None:
        at, place = branch.results.index(root), len(branch.results)
        branch.results.append(self.known.setdefault(root, Value(INT, branch)))
        endings = [region.results for region in branch.regions if region.results is not None]
        for results in endings:
            results.append(Constant(0))
        for results in endings:
            results[place] = self.of(results[at])

    def _carry(self, loop: Node, root: Value) -> None:
        (body,), triples = loop.regions, carried(loop)
        pairs = [(x[1], result) for x, result in zip(triples, loop.results, strict=True)]
        at = next(at for at, pair in enumerate(pairs) if root in pair)
        initial, parameter, update = triples[at]
        body.parameters.append(self.known.setdefault(parameter, Value(INT)))
        loop.results.append(self.known.setdefault(loop.results[at], Value(INT, loop)))
        places = []
        for values, source in ((loop.operands, initial), (body.results, update)):
            if values is not None and source is not None:
                places.append((values, len(values), source))
                values.append(Constant(0))
        for values, place, source in places:
            values[place] = self.of(source)
