"""A program as one functional expression.

    %0 = tanh(%x); %1 = add(%0, 1.0); return %1     ->     Lambda(x, add(tanh(x), 1.0))

A value that is used once is inlined, unless that would move it past a write or into a region.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from vitrify import ops
from vitrify.inspection import expressions as tree
from vitrify.inspection.expressions import Element, Expression
from vitrify.inspection.listing import Listing
from vitrify.inspection.module_folds import folds
from vitrify.inspection.names import host_name
from vitrify.ir import Constant, Effect, Graph, Node, Region, Undefined, Value
from vitrify.ir.printer import format_attribute
from vitrify.ops.tensors import Form, Slot, subscript_text
from vitrify.ops.views import index_key

# A long chain is cut into locals, so that the drawing grows no faster than the program.
_DEEPEST_INLINING = 12


def program_tree(
    graph: Graph,
    captured: Collection[Value],
    kernels: Mapping[Node, Sequence[Node]],
    depth: int | None = None,
    shapes: bool = False,
) -> Expression:
    """The `captured` inputs are data. Each kernel of several nodes is one call."""
    return _Converter(graph, captured, kernels, depth, shapes).region(graph.body)


def _has_effects(node: Node) -> bool:
    if node.op is ops.HOST:
        return not node.attributes["pure"]
    if node.op is ops.ATEN:
        outcome = node.attributes["call"].outcome
        return bool(outcome.writes) or outcome.is_random or not node.results
    inner = (other for region in node.regions for other in region.nodes)
    return (
        Effect.WRITES in node.op.effects or node.op is ops.RECURSE or any(map(_has_effects, inner))
    )


class _Converter:
    def __init__(
        self,
        graph: Graph,
        captured: Collection[Value],
        kernels: Mapping[Node, Sequence[Node]],
        depth: int | None,
        shapes: bool,
    ) -> None:
        self.levels_left, self.shows_shapes = math.inf if depth is None else depth, shapes
        self.listing = Listing(graph)
        self.data = set(captured)
        self.numbers = {sink: number for number, sink in enumerate(kernels, 1)}
        self.fused = {sink: nodes for sink, nodes in kernels.items() if len(nodes) > 1}
        self.modules: dict[Node, str] = {}
        for label, run in folds(graph.body, depth):
            self.modules[run[-1]], self.fused[run[-1]] = label, list(Region(nodes=run).walk())
        self.inlined: dict[Value, Expression] = {}
        self.uses = Counter(graph.body.results or ())
        self.hidden: set[Node] = set()
        inside = {node for nodes in self.fused.values() for node in nodes} - self.fused.keys()
        nodes = list(graph.body.walk())
        shown = [node for node in nodes if node not in inside and node not in self.modules]
        self.uses.update(v for node in shown for r in node.regions for v in r.results or ())
        for node in reversed(nodes):
            if node in inside and not any(self.uses[result] for result in node.results):
                self.hidden.add(node)
            else:
                self.uses.update(self.operands(node))

    def operands(self, node: Node) -> list[Value]:
        if node.op is ops.ATEN and node not in self.modules:
            return [node.operands[index] for index in node.attributes["call"].form.slots]
        if node not in self.fused:
            return node.operands
        members = self.fused[node]
        values = (value for member in members for value in member.operands)
        given = (value for value in values if not isinstance(value, Constant))
        if node in self.modules:
            own = {x for member in members for region in member.regions for x in region.parameters}
            given = (value for value in given if value not in self.data and value not in own)
        return list(dict.fromkeys(value for value in given if value.producer not in members))

    def name(self, value: Value) -> str:
        name = self.listing.use(value)
        return name.removeprefix("%") if value.name else name

    def value(self, value: Value) -> Expression:
        if value in self.inlined:
            return self.inlined[value]
        if isinstance(value, Constant | Undefined):
            return tree.Data(self.listing.use(value))
        if value in self.data:
            return tree.Data(value.name)
        if (node := value.producer) and len(node.results) > 1:
            whole = tree.Reference(self.name(node.results[0]))
            return tree.Selection(whole, node.results.index(value))
        return tree.Reference(self.name(value))

    def region(self, region: Region) -> Expression:
        nodes = [node for node in region.nodes if node not in self.hidden]
        movable = self.movable(nodes, region.results or ())
        depths: Counter[Value] = Counter()
        bindings: list[Element] = []
        for node in nodes:
            call = self.call(node)
            depth = 1 + max((depths[value] for value in self.operands(node)), default=0)
            used = [value for value in node.results if self.uses[value]]
            if len(used) == 1 and used[0] in movable and depth < _DEEPEST_INLINING:
                index = node.results.index(used[0])
                is_alone = len(node.results) == 1
                self.inlined[used[0]] = call if is_alone else tree.Selection(call, index)
                depths[used[0]] = depth
            else:
                bindings.append((self.name(node.results[0]) if used else None, call))
        if region.results is None:
            result = bindings.pop()[1]
        else:
            result = _packed([(None, self.value(value)) for value in region.results])
        body = tree.Block(bindings, result) if bindings else result
        parameters = [self.name(value) for value in region.parameters if value not in self.data]
        return tree.Lambda(", ".join(parameters), body)

    def movable(self, nodes: Sequence[Node], results: Sequence[Value]) -> set[Value]:
        """The values whose only use is in this region, before anything has an effect."""
        found: set[Value] = set()
        fresh: set[Value] = set()
        for node in nodes:
            found |= fresh.intersection(self.operands(node))
            if _has_effects(node):
                fresh.clear()
            else:
                fresh.update(value for value in node.results if self.uses[value] == 1)
        return found | fresh.intersection(results)

    def tensor_call(self, node: Node) -> Expression:
        """A subscript is part of the name, with `_` for each operand in it."""

        def part(nest: Any) -> Expression:
            if type(nest) is Slot:
                return self.value(node.operands[nest.index])
            if type(nest) in (tuple, list) and Form(part, tuple(nest)).slots:
                return tree.Struct(map(part, nest))
            return tree.Data(repr(nest))

        call, origin = node.attributes["call"], node.origin
        name, args = call.outcome.name, call.form.args
        if call.form.is_subscript:
            name += subscript_text(args[1], "_" * len(node.operands))
            args = args[0], *map(Slot, Form(part, args[1:2]).slots), *args[2:]
        elif call.form.function is getattr:
            args = args[:1]
        name += f" in {origin.module}" if origin.module else ""
        name += f" under {', '.join(map(repr, origin.modes))}" if origin.modes else ""
        arguments: list[Element] = [(None, part(item)) for item in args]
        arguments += [(key, part(item)) for key, item in call.form.kwargs.items()]
        return tree.Call(
            tree.Intrinsic(name + self.types(node)), _packed(arguments) if arguments else None
        )

    def types(self, node: Node) -> str:
        shown = ", ".join(str(value.type) for value in node.results) * self.shows_shapes
        return shown and f" -> {shown}"

    def inner(self, region: Region) -> Expression:
        if self.levels_left <= 1:
            return tree.Data("...")
        self.levels_left -= 1
        drawn = self.region(region)
        self.levels_left += 1
        return drawn

    def call(self, node: Node) -> Expression:
        if node.op is ops.ATEN and node not in self.modules:
            return self.tensor_call(node)
        arguments: list[Element] = [(None, self.value(value)) for value in self.operands(node)]
        types = self.types(node)
        if node in self.modules:
            module = tree.Intrinsic(self.modules[node] + types)
            return tree.Call(module, _packed(arguments) if arguments else None)
        function: Expression = tree.Intrinsic(node.op.name + types)
        if node in self.fused:
            names = dict.fromkeys(member.op.name for member in self.fused[node])
            function = tree.Compiled(f"kernel {self.numbers[node]}: {', '.join(names)}{types}")
        elif node.op is ops.HOST:
            function = tree.Call(tree.Placement(), tree.Intrinsic(host_name(node) + types))
        elif node.op.name == "library":
            function = tree.Intrinsic(host_name(node) + types)
        elif node.op is ops.INDEX and all(isinstance(v, Constant) for v in node.operands[1:]):
            function, arguments = (
                tree.Intrinsic(f"index[{self.subscript(node)}]{types}"),
                arguments[:1],
            )
        else:
            settings = node.attributes.items()
            arguments += [(key, tree.Data(format_attribute(item))) for key, item in settings]
        labels = {ops.IF: ("then", "else"), ops.TRY: ("body", "except")}.get(node.op, ("body",))
        arguments += zip(labels, map(self.inner, node.regions), strict=False)
        return tree.Call(function, _packed(arguments) if arguments else None)

    def subscript(self, node: Node) -> str:
        entries = []
        for entry in index_key(node.attributes["pattern"], map(self.name, node.operands[1:])):
            if isinstance(entry, slice):
                step = f":{entry.step}" if entry.step else ""
                entry = f"{entry.start or ''}:{entry.stop or ''}{step}"
            entries.append(str(entry))
        return ", ".join(entries)


def _packed(elements: list[Element]) -> Expression:
    is_bare = len(elements) == 1 and elements[0][0] is None
    return elements[0][1] if is_bare else tree.Struct(elements)
