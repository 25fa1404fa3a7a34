"""One stretch as a program of primitives, with its branches, loops and lists.

Every way of raising becomes one plain failure, and handlers that only pass errors on are left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from vitrify import ops
from vitrify.analysis.aliasing import written_operands
from vitrify.analysis.kinds import ELEMENTWISE, LOOPS, carried
from vitrify.ir import (
    BOOL,
    Constant,
    Graph,
    ListType,
    Node,
    Origin,
    Region,
    ScalarType,
    TensorType,
    Type,
    Undefined,
    Value,
)
from vitrify.ops.aten.decomposition.lists import how_joined
from vitrify.ops.aten.decomposition.recording import Recipes
from vitrify.ops.aten.decomposition.steps import Inexpressible
from vitrify.ops.derivatives import STOP
from vitrify.ops.rules import INDEX
from vitrify.transforms.emitter import Emitter, number
from vitrify.transforms.fusion.calls import Context, lower_call
from vitrify.transforms.fusion.sources import MOST_SOURCES, Sources
from vitrify.transforms.fusion.tensors import (
    Layout,
    Misfit,
    Tensor,
    Unfused,
    has_primitive_type,
    is_float,
    primitive_type,
    require,
)

LIST_OPS = (
    ops.LIST_NEW,
    ops.LIST_APPEND,
    ops.LIST_LENGTH,
    ops.LIST_GET,
    ops.LIST_SET,
    ops.LIST_POP,
)


class Lowered(NamedTuple):
    """The graph gives the stretch's results and then, if any input is active, the sources of each.

    It still has the marks that gradients need.
    """

    graph: Graph
    taken: list[int]  # which of the stretch's inputs it takes
    active: list[int]  # which of its own inputs each bit of the sources stands for
    layouts: list[Layout | None]  # of each result that is a tensor


class _Items(NamedTuple):
    """A list of tensors, and one of their sources."""

    value: Value
    sources: Value | None


def lower(
    stretch: Region, recipes: Recipes, layouts: Sequence[Layout], active: Sequence[bool]
) -> Lowered:
    """There is a layout and a flag for each input that `takes_tensor`. Raises `Unfused`."""
    return _Lowering(stretch, recipes, any(active)).run(iter(zip(layouts, active, strict=True)))


def takes_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) and has_primitive_type(value.type)


def live_regions(node: Node) -> list[Region]:
    """Those that are lowered."""
    regions = node.regions[:1] if node.op is ops.TRY else node.regions
    return [region for region in regions if region.results is not None]


def has_writes(nodes: Sequence[Node]) -> bool:
    return any(
        node.op is ops.ATEN and written_operands(node) for node in Region(nodes=[*nodes]).walk()
    )


class _Lowering:
    def __init__(self, stretch: Region, recipes: Recipes, is_training: bool) -> None:
        self.stretch, self.depth = stretch, len(stretch.nodes[0].origin.modes)
        self.build = Emitter([], set(), Origin(None))
        writes = has_writes(stretch.nodes)
        self.sources = Sources(self.build, writes) if is_training else None
        self.context = Context(self.build, recipes, writes, self.sources)
        self.held: dict[Value, Any] = {}

    def run(self, tensors: Iterator[tuple[Layout, bool]]) -> Lowered:
        build, taken, active = self.build, list[int](), list[int]()
        for position, given in enumerate(self.stretch.parameters):
            if isinstance(given.type, ScalarType):
                self.held[given] = build.parameter(given.type)
            elif takes_tensor(given):
                layout, is_active = next(tensors)
                kind = replace(primitive_type(given.type), contiguous=layout is Layout.DENSE)
                self.held[given] = Tensor(build.parameter(kind), layout)
                if self.sources and is_float(given.type):
                    bit = number(is_active << min(len(active), MOST_SOURCES), INDEX)
                    self.held[given] = replace(self.held[given], sources=self.sources.hold(bit))
                    active += [len(taken)] * is_active
            else:
                continue
            taken.append(position)
        if len(active) > MOST_SOURCES:
            raise Unfused(self.stretch.nodes[len(self.stretch.nodes) // 2])
        results = self.inline(self.stretch)
        for result in results:
            if isinstance(result, Tensor):
                result.require_known_layout()
        build.region.results = [x.value if isinstance(x, Tensor) else x for x in results]
        if self.sources:
            build.region.results += [
                self.sources.bits([getattr(x, "sources", None)]) for x in results
            ]
        self.context.accesses.check(graph := Graph("fused", build.region))
        return Lowered(graph, taken, active, [getattr(each, "layout", None) for each in results])

    def get(self, value: Value) -> Any:
        if isinstance(value, Undefined) and isinstance(value.type, TensorType):
            return Tensor(Undefined(primitive_type(value.type)))
        if isinstance(value, Constant | Undefined) and isinstance(value.type, ScalarType):
            return value
        require(value in self.held)
        return self.held[value]

    def inline(self, region: Region) -> list[Any]:
        for node in region.nodes:
            self.build.origin = Origin(node.location)
            try:
                self.held |= zip(node.results, self.node(node), strict=True)
            except (Inexpressible, TypeError):  # The latter: no primitive takes these types.
                raise Unfused(node) from None
        return list(map(self.get, region.results or ()))

    def node(self, node: Node) -> Sequence[Any]:
        if node.op is ops.TRY:
            require(node.regions[0].results is not None and node.regions[1].results is None)
            return self.inline(node.regions[0])
        if node.op is ops.IF:
            return self.branches(node)
        if node.op in LOOPS:
            return self.loop(node)
        operands = list(map(self.get, node.operands))
        require(not any(isinstance(each, Undefined) for each in node.operands))
        if node.op is ops.ATEN:
            return self.call(node, operands)
        if node.op in LIST_OPS:
            return self.on_list(node, *operands)
        if node.op is ops.SIZE:
            return [self.build.size(operands[0].value, node.attributes["axis"])]
        if node.op is ops.CHECK:
            return self.check(operands[0])
        require(node.op in ELEMENTWISE)
        return self.build.node(node.op, *operands, **node.attributes).results

    def check(self, condition: Value) -> list[Value]:
        return self.build.node(ops.CHECK, condition, error=Misfit, message="").results

    def call(self, node: Node, operands: list[Any]) -> list[Any]:
        if modes := node.origin.modes[self.depth :]:
            require(all(mode.manager is torch.no_grad for mode in modes))
            operands = [self.stopped(node, each) for each in operands]
        if any(isinstance(operand.type, ListType) for operand in node.operands):
            made = [self.joined(node, operands[0])]
        else:
            made = lower_call(self.context, node, operands)
        return [
            self.typed(each, result.type) for each, result in zip(made, node.results, strict=True)
        ]

    def stopped(self, node: Node, operand: Any) -> Any:
        if not getattr(operand, "sources", None):
            return operand
        outcome = node.attributes["call"].outcome
        require(isinstance(operand, Tensor) and not outcome.writes)
        require(all(each.shares is None for each in outcome.results))
        return replace(operand, value=self.build.value(STOP, operand.value), sources=None)

    def typed(self, made: Any, kind: Type) -> Any:
        if not isinstance(made, Tensor):
            return made
        wanted = primitive_type(kind)
        require(made.dtype == wanted.dtype and made.rank == len(wanted.shape))
        return replace(made, value=self.build.conform(made.value, wanted))

    def joined(self, node: Node, items: Any) -> Tensor:
        require(isinstance(items, _Items) and "tensor" not in node.attributes["call"].outcome.name)
        axis, stack = how_joined(node)
        value = self.build.value(ops.LIST_JOIN, items.value, axis=axis, stack=stack)
        value = self.build.value(ops.CONTIGUOUS, value) if self.context.has_writes else value
        if not (self.sources and items.sources):
            return self.context.made_from(Tensor(value), ())
        return Tensor(value, sources=self.sources.hold(self.sources.of_all(items.sources)))

    def on_list(self, node: Node, items: Any = None, *rest: Any) -> list[Any]:
        build, sources = self.build, self.sources
        if node.op is ops.LIST_NEW:
            made = build.value(node.op, item=primitive_type(item := node.attributes["item"]))
            if not isinstance(item, TensorType):
                return [made]
            return [
                _Items(
                    made,
                    build.value(node.op, item=sources.type) if sources and is_float(item) else None,
                )
            ]
        if not isinstance(items, _Items) or node.op is ops.LIST_LENGTH:
            return build.node(
                node.op, items.value if isinstance(items, _Items) else items, *rest
            ).results
        if node.results:
            held = items.sources and build.value(node.op, items.sources, *rest)
            return [Tensor(build.value(node.op, items.value, *rest), Layout.ORDERED, held)]
        *index, item = rest
        require(item.layout <= Layout.ORDERED)
        if sources and items.sources:
            build.node(node.op, items.sources, *index, sources.passed_on(item.sources))
        return build.node(node.op, items.value, *index, item.value).results

    def flattened(self, held: Sequence[Any], like: Sequence[Value]) -> list[Value]:
        """What a region passes on: each value, with its sources after it."""
        values = []
        for each, model in zip(held, like, strict=True):
            require(not isinstance(model.type, ListType))
            values.append(each.value if isinstance(each, Tensor) else each)
            if self.sources and is_float(model.type):
                values.append(self.sources.passed_on(each.sources))
        return values

    def gathered(
        self, values: Sequence[Value], like: Sequence[Value], worst: Sequence[Any]
    ) -> list[Any]:
        """The reverse of `flattened`. Layouts are those of `worst`."""
        found, remaining = [], iter(values)
        for model, known in zip(like, worst, strict=True):
            value = next(remaining)
            sources = next(remaining) if self.sources and is_float(model.type) else None
            found.append(
                replace(known, value=value, sources=sources) if isinstance(known, Tensor) else value
            )
        return found

    def branches(self, node: Node) -> list[Any]:
        condition, live = self.get(node.operands[0]), live_regions(node)
        require(live)
        if len(live) == 1:
            self.check(
                condition
                if live[0] is node.regions[0]
                else self.build.compute("logical_not", condition)
            )
            return self.inline(live[0])
        regions, arms = [], []
        for old in live:
            with self.build.nested() as region:
                arms.append(self.inline(old))
                region.results = self.flattened(arms[-1], node.results)
            regions.append(region)
        results = self.build.node(ops.IF, condition, regions=regions).results
        return self.gathered(results, node.results, list(map(_worse, *arms)))

    def loop(self, node: Node) -> list[Any]:
        """The body is lowered again if it passes on a worse layout than it was given."""
        build, (old,) = self.build, node.regions
        require(old.results is not None)
        rows = carried(node)
        bounds = list(map(self.get, node.operands[: len(node.operands) - len(rows)]))
        like, worst = [row[1] for row in rows], [self.get(row[0]) for row in rows]
        initial = self.flattened(worst, like)
        while True:
            with build.nested() as body:
                if bounds:
                    self.held[old.parameters[0]] = build.parameter(old.parameters[0].type)
                self.held |= zip(
                    like, self.gathered(self.parameters(like), like, worst), strict=True
                )
                go_on, *updated = self.inline(old)
                body.results = [build.conform(go_on, BOOL), *self.flattened(updated, like)]
            before, worst = worst, list(map(_worse, worst, updated))
            if all(one is other for one, other in zip(before, worst, strict=True)):
                break
        results = build.node(node.op, *bounds, *initial, regions=[body]).results
        return self.gathered(results, like, worst)

    def parameters(self, like: Sequence[Value]) -> list[Value]:
        made = []
        for model in like:
            made.append(self.build.parameter(primitive_type(model.type)))
            if self.sources and is_float(model.type):
                made.append(self.build.parameter(self.sources.type))
        return made


def _worse(one: Any, other: Any) -> Any:
    return other if isinstance(one, Tensor) and other.layout > one.layout else one
