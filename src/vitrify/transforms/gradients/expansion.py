"""Finds the next span, and takes it through the steps in order. They change a copy in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from vitrify.analysis.aliasing import Memory
from vitrify.analysis.uses import regions_in
from vitrify.errors import StagingError
from vitrify.ir import Graph, Node, Origin, Region, Value
from vitrify.ops.derivatives import BEGIN, CUSTOM, END, PULL, STOP, SUSPEND, Span
from vitrify.passes import optimize
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.composing import composed
from vitrify.transforms.compositions import FOR_GRADIENTS
from vitrify.transforms.gradients import checkpoints, checks, preparation
from vitrify.transforms.gradients.activity import Activity
from vitrify.transforms.gradients.cotangents import Cotangents
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.past import Past
from vitrify.transforms.gradients.shadows import Shadows
from vitrify.transforms.gradients.staged_rules import Tools
from vitrify.transforms.gradients.survey import BLOCK, Survey
from vitrify.transforms.gradients.suspension import suspend
from vitrify.transforms.gradients.sweep import Sweep
from vitrify.transforms.gradients.tapes import Tapes


def expand(graph: Graph, tools: Tools) -> Graph:
    """Raises a `StagingError` where there is no gradient."""
    try:
        return _expanded(graph, tools)
    except StagingError:  # A call that is not differentiated is best left to its library.
        if (plainer := composed(graph, FOR_GRADIENTS, tools.stage)) is graph:
            raise
    return _expanded(plainer, tools)


def _expanded(graph: Graph, tools: Tools) -> Graph:
    while any(node.op is BEGIN for node in graph.body.walk()):
        graph = optimize(graph)
        if (span := _next_span(graph)) is None:
            break
        expansion = _Expansion(graph, span, tools, ())
        if span.may_checkpoint and expansion.large_loops:
            expansion = _Expansion(graph, span, tools, expansion.large_loops)
        graph = _Unmarker(span).run(remove_dead_code(expansion.graph, harmless=expansion.made))
    return _Unmarker(None).run(graph)


def _next_span(graph: Graph) -> Span | None:
    """One that no other's marks stand in. Nodes are numbered in the order of the text."""
    marks = [node for node in graph.body.walk() if node.op in (BEGIN, END, PULL, SUSPEND)]
    ended = {node.attributes["span"] for node in marks if node.op is END}
    for node, following in zip(marks, [*marks[1:], None], strict=True):
        span: Span = node.attributes["span"]
        is_whole = following and following.op is END and following.attributes["span"] is span
        if node.op is BEGIN and (is_whole or span not in ended):
            return span
    assert not marks, "spans overlap"
    return None


class _Expansion:
    def __init__(
        self, graph: Graph, span: Span, tools: Tools, in_blocks: Collection[Origin]
    ) -> None:
        self.graph, self.span, self.tools = Rewriter().run(graph), span, tools
        self.made: set[Node] = set()
        self.large_loops: set[Origin] = set()
        self.parents = {
            node: region for region in regions_in(self.graph.body) for node in region.nodes
        }
        self.marks = [
            node for node in self.graph.body.walk() if node.attributes.get("span") is span
        ]
        if not any(node.op in (PULL, SUSPEND) for node in self.marks):
            return
        begin, end = (next(node for node in self.marks if node.op is op) for op in (BEGIN, END))
        self.memory, nodes = Memory(self.graph), self.parents[begin].nodes
        start, stop = nodes.index(begin), nodes.index(end) + 1
        self.body = Region(nodes=nodes[start:stop], results=list(end.operands))
        self.is_written_later = self._later_writes(nodes[stop:])
        self._differentiate(in_blocks)
        nodes[start:stop] = self.body.nodes

    def _survey(self) -> Survey:
        return Survey(self.span, self.body)

    def _later_writes(self, following: list[Node]) -> Callable[[Value], bool]:
        """Between the span and its last backward sweep."""
        pulls = [
            at for at, n in enumerate(following) if set(Region(nodes=[n]).walk()) & {*self.marks}
        ]
        written = {x for node in following[: pulls[-1] + 1] for x in self.memory.written_by(node)}
        return lambda value: self.memory.of(value) in written

    def _differentiate(self, in_blocks: Collection[Origin]) -> None:
        activity = Activity(self._survey())
        if mark := next((node for node in self.marks if node.op is SUSPEND), None):
            checks.add_checks(activity, self.memory, self.tools, self.made)
            suspend(
                activity.survey,
                mark,
                functools.partial(expand, tools=self.tools),
                self.tools.compile,
            )
            return
        checkpoints.cut_into_blocks(activity.survey, in_blocks, set())
        preparation.prepare(self._survey(), self.made)
        activity = Activity(self._survey())
        activity.refuse_what_has_no_gradient()
        checks.add_checks(activity, self.memory, self.tools, self.made)
        shadows = Shadows(Activity(self._survey()), self.made)
        preparation.count_trips(self._survey(), self.made)
        self._sweep(Activity(self._survey()), shadows)

    def _sweep(self, activity: Activity, shadows: Shadows) -> None:
        """A sweep meets a write before the read that needs it undone, so it may be built again."""
        pulls, survey = [node for node in self.marks if node.op is PULL], activity.survey
        runs_once = len(pulls) == 1 and self.parents[pulls[0]] is self.parents[self.marks[0]]
        undone: dict[Value, int] = {}
        while True:
            before, added = dict(undone), Insertions(survey, self.made)
            tapes, sweeps = Tapes(added, set(shadows.of.values())), []
            for pull in pulls:
                cotangents = Cotangents(
                    activity, shadows, Past(tapes, undone, self.is_written_later), runs_once
                )
                outputs = [(self.body.results or [])[at] for at in pull.attributes["seeded"]]
                seeds = zip(outputs, pull.operands, strict=True)
                sweeps.append(Sweep(cotangents, self.tools, self.made).run(seeds, pull.origin))
            if undone == before:
                break
        added.apply()
        self.large_loops = checkpoints.large_loops(tapes)
        for pull, sweep in zip(pulls, sweeps, strict=True):
            nodes, pull.operands = self.parents[pull].nodes, sweep.results or []
            nodes[nodes.index(pull) : nodes.index(pull)] = sweep.nodes


class _Unmarker(Rewriter):
    """Drops the marks of one span or, with None, those that belong to no span."""

    def __init__(self, span: Span | None) -> None:
        super().__init__()
        self.span = span

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is BLOCK:
            self.inline(node.regions[0])
            return self.lookup_all(node.regions[0].results or ())
        is_own = (
            node.attributes.get("span") is self.span if self.span else node.op in (STOP, CUSTOM)
        )
        if not is_own:
            return super().rewrite(node)
        return self.lookup_all(node.operands[: len(node.results)])
