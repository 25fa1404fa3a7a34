"""Finds the longest runs of nodes that can be lowered and are worth it, and makes each one call.

    a = x * y; b = a.tanh(); c = b + 1; v = c[0]      ->      c = host(x, y); v = c[0]

A view that is needed later is taken again outside, so that it is PyTorch's own.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from vitrify import ops
from vitrify.analysis.aliasing import shared_operand, written_operands
from vitrify.analysis.kinds import ELEMENTWISE, LOOPS
from vitrify.analysis.uses import Uses, regions_in, used_by
from vitrify.ir import (
    Constant,
    Graph,
    ListType,
    Node,
    Origin,
    Region,
    Undefined,
    Value,
    always_raises,
)
from vitrify.ops.aten.decomposition.recording import Recipes
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.fusion import worth
from vitrify.transforms.fusion.lowering import (
    LIST_OPS,
    has_writes,
    live_regions,
    lower,
    takes_tensor,
)
from vitrify.transforms.fusion.tensors import Layout, Unfused, has_primitive_type, is_float

_PLAIN = {*ELEMENTWISE, *LIST_OPS, ops.SIZE, ops.CHECK}
_CONTROL = {*LOOPS, ops.IF, ops.TRY}
_MOST_NODES = 160  # Compiling takes time for each. Only a loop may have more.
_MOST_NODES_IN_A_LOOP = 1000
_FACTORIES = {
    f"aten.{form.format(fill)}"
    for form in ("{}", "new_{}", "{}_like")
    for fill in ("zeros", "ones", "empty", "full")
}


class Stretch(NamedTuple):
    """The region has the program's own nodes and values. `views` are taken after it."""

    region: Region
    views: list[Node]
    copied: list[Value]  # the inputs that may change before the backward pass


def partition(
    graph: Graph, recipes: Recipes, is_training: bool, make_call: Callable[[Stretch], Any]
) -> Graph:
    """`make_call` gives the function that stands for a stretch."""
    return _Partitioner(graph.body, recipes, is_training, make_call).run(graph)


class _Partitioner(Rewriter):
    def __init__(
        self, body: Region, recipes: Recipes, is_training: bool, make_call: Callable[[Stretch], Any]
    ) -> None:
        super().__init__()
        self.cutter = functools.partial(
            _Cutter, Uses(body), worth.multiplications_in(body), recipes, is_training
        )
        self.make_call = make_call

    def inline(self, old: Region) -> None:
        is_cold = old.results is None
        for part in old.nodes if is_cold else self.cutter(old).parts():
            if isinstance(part, Node):
                super().inline(Region(nodes=[part]))
                continue
            region, results = part.region, part.region.results or []
            self.builder.origin = Origin(None, modes=region.nodes[0].origin.modes)
            call = self.builder.node(
                ops.HOST,
                *self.lookup_all(region.parameters),
                function=self.make_call(part),
                types=tuple(each.type for each in results),
                pure=True,
            )
            self.replacements |= zip(results, call.results, strict=True)
            super().inline(Region(nodes=part.views))


def _may_lower(node: Node) -> bool:
    """A first look, which costs little."""
    if any(mode.manager is torch.autocast for mode in node.origin.modes):
        return False
    if node.op in _CONTROL:
        inside = (each for region in live_regions(node) for each in region.nodes)
        return (
            not always_raises(node)
            and _size(node) <= _MOST_NODES_IN_A_LOOP
            and all(map(_may_lower, inside))
        )
    if not all(has_primitive_type(value.type) for value in (*node.operands, *node.results)):
        return False
    if node.op is not ops.ATEN:
        return node.op in _PLAIN
    call = node.attributes["call"]
    outcome, options = call.outcome, call.form.kwargs
    is_plain = not options.get("requires_grad") and "requires_grad" not in outcome.name
    is_plain &= options.get("memory_format") in (None, torch.preserve_format)
    is_known = outcome.is_proven and not outcome.is_random
    return _is_builtin(node) and is_plain and is_known and not worth.is_pytorchs(node)


def _only_reads(node: Node) -> bool:
    if node.op is not ops.ATEN:
        return node.op is ops.SIZE
    return _is_builtin(node) and not written_operands(node)


def _is_builtin(node: Node) -> bool:
    """A custom `autograd.Function`, which has its own gradient, is named after `apply`."""
    name: str = node.attributes["call"].outcome.name
    return name.startswith("aten.") and name != "aten.apply"


def _size(node: Node) -> int:
    return sum(1 for _ in Region(nodes=[node]).walk())


def _only_allocates(node: Node) -> bool:
    if node.op is not ops.ATEN:
        return node.op is ops.LIST_NEW
    outcome = node.attributes["call"].outcome
    return outcome.name in _FACTORIES and not outcome.writes


class _Cutter:
    """Cuts the nodes of one region."""

    def __init__(
        self, uses: Uses, products: int, recipes: Recipes, is_training: bool, region: Region
    ) -> None:
        self.products = products
        self.all_uses, self.recipes, self.is_training = uses, recipes, is_training
        self.uses = {node: list(dict.fromkeys(used_by(node))) for node in region.nodes}
        self.nodes = self._allocating_late(region.nodes)
        self.places = {node: place for place, node in enumerate(self.nodes)}
        self.last_uses = {
            value: self.places[node] for node in self.nodes for value in self.uses[node]
        }
        self.last_uses |= dict.fromkeys(region.results or (), len(self.nodes))

    def _allocating_late(self, nodes: list[Node]) -> list[Node]:
        """A list or buffer that a loop fills must be made in the loop's stretch."""
        ordered: list[Node] = []
        waiting: dict[Value, Node] = {}
        for node in nodes:
            is_host_call = any(each.op is ops.HOST for each in Region(nodes=[node]).walk())
            due = list(waiting) if is_host_call and not _may_lower(node) else self.uses[node]
            ordered += [waiting.pop(value) for value in due if value in waiting]
            if _only_allocates(node):
                waiting[node.result] = node
            else:
                ordered.append(node)
        return [*ordered, *waiting.values()]

    def parts(self) -> Iterator[Node | Stretch]:
        runs = itertools.groupby(self.nodes, lambda node: (_may_lower(node), node.origin.modes))
        for (may_lower, _), run in runs:
            yield from self._cut(list(run)) if may_lower else run

    def _cut(self, nodes: list[Node]) -> Iterator[Node | Stretch]:
        while nodes:
            totals = itertools.accumulate(1 if node.regions else _size(node) for node in nodes)
            run = nodes[: sum(total <= _MOST_NODES for total in totals)]
            try:
                stretch = self._stretch(run)
            except Unfused as unfused:
                at = next(
                    n for n, x in enumerate(run) if unfused.node in [*Region(nodes=[x]).walk()]
                )
                yield from self._cut(run[: at + unfused.ends])
                yield from run[at : at + (not unfused.ends)]
                nodes = nodes[at + 1 :]
            else:
                yield from [stretch] if stretch else run
                nodes = nodes[len(run) :]

    def _stretch(self, run: list[Node]) -> Stretch | None:
        if not (
            worth.is_worthwhile(run, self.is_training) and worth.is_noticeable(run, self.products)
        ):
            return None
        outputs, views = self._needed_later(run)
        inside = {x for r in regions_in(Region(nodes=run)) for x in r.parameters}
        inside |= {x for node in Region(nodes=run).walk() for x in node.results}
        used = dict.fromkeys(value for node in run for value in self.uses[node])
        inputs = [x for x in used if x not in inside and not isinstance(x, Constant | Undefined)]
        if self.is_training:
            worth.refuse_small_parts(run, inputs)
            _end_where_an_output_is_read(run, outputs, self.uses)
        region, tensors = Region(inputs, run, outputs), list(filter(takes_tensor, inputs))
        active = [self.is_training and is_float(each.type) for each in tensors]
        lower(region, self.recipes, [Layout.DENSE] * len(tensors), active)
        copied = [x for x in tensors if self.is_training and not self._is_private(x)]
        if not worth.is_worthwhile(run, self.is_training, sum(map(takes_tensor, outputs)), copied):
            return None
        return Stretch(region, views, copied)

    def _is_private(self, tensor: Value) -> bool:
        """Whether the program made it, and only reads it."""
        base = _base(tensor)
        if (
            base.producer is None
            or base.producer.op is not ops.ATEN
            or not _only_reads(base.producer)
        ):
            return False
        if "memory_format" in base.producer.attributes["call"].form.kwargs:  # It may be no copy.
            return False
        aliases = [base]
        for alias in aliases:
            users = self.all_uses.users(alias)
            if self.all_uses.is_yielded(alias) or not all(map(_only_reads, users)):
                return False
            aliases += [x for node in users for x in node.results if shared_operand(x) is alias]
        return True

    def _needed_later(self, run: list[Node]) -> tuple[list[Value], list[Node]]:
        end = self.places[run[-1]]
        needed = {x for node in run for x in node.results if self.last_uses.get(x, 0) > end}
        outputs: list[Value] = []
        views: list[Node] = []
        for at, node in reversed(list(enumerate(run))):
            wanted = [each for each in node.results if each in needed]
            if any(isinstance(each.type, ListType) for each in wanted):
                raise Unfused(node)
            if node.op is not ops.ATEN or not any(map(shared_operand, wanted)):
                outputs += wanted
            elif written_operands(node):
                needed.update(written_operands(node))
                views.append(_same_tensor(node))
            elif has_writes(run[at:]):  # It may be a copy.
                raise Unfused(node, ends=True)
            else:
                needed.update(node.operands)
                views.append(node)
        return outputs[::-1], views[::-1]


def _same_tensor(write: Node) -> Node:
    """A node that gives what a call in place gives: its target."""
    if len(write.results) != 1:
        raise Unfused(write)
    target, result = shared_operand(write.result), write.result
    assert target is not None
    attributes = {"function": lambda tensor: (tensor,), "types": (result.type,), "pure": True}
    return Node(ops.HOST, [target], attributes, [], write.origin, [result])


def _base(value: Value) -> Value:
    while value.producer and value.producer.op is ops.ATEN and (source := shared_operand(value)):
        value = source
    return value


def _end_where_an_output_is_read(
    run: list[Node], outputs: Sequence[Value], uses: dict[Node, list[Value]]
) -> None:
    """Hooks and `retain_grad` on a result must see the gradient of all that is computed from it."""
    last_changes = {each: each.producer for each in outputs if is_float(each.type)}
    for node in run:
        written = (x for each in Region(nodes=[node]).walk() for x in written_operands(each))
        last_changes |= {base: node for base in map(_base, written) if base in last_changes}
    final: set[Value] = set()
    for node in run:
        if worth.does_work(node) and (read := [x for x in map(_base, uses[node]) if x in final]):
            raise Unfused(last_changes[read[0]], ends=True)
        final.update(each for each, last in last_changes.items() if last is node)
