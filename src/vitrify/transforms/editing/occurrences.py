"""An operation where it stands: the nodes of one origin in a region, and what goes in and out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from vitrify import ops
from vitrify.analysis.aliasing import written_operands
from vitrify.analysis.uses import Uses, regions_in, used_by
from vitrify.ir import Constant, Graph, Node, Origin, Region, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.tensors import Slot
from vitrify.passes.rewriter import value_key


@lazy_dataclass(frozen=True, eq=False)
class Occurrence:
    """A call with an argument that is one of several things occurs once for each."""

    name: str
    nodes: list[Node]
    region: Region
    inputs: list[Value]
    outputs: list[Value]

    @property
    def origin(self) -> Origin:
        return self.nodes[0].origin

    @property
    def written(self) -> Value | None:
        """The tensor that an op in place gives its result to."""
        targets = written_operands(self.nodes[0]) if self.nodes[0].op is ops.ATEN else ()
        return targets[0] if targets and not self.outputs else None

    def arguments(self) -> list[Any]:
        """The inputs, with the constants that the call has among them."""
        if (first := self.nodes[0]).op is ops.ATEN:
            given = first.attributes["call"].form.args
            return [first.operands[x.index] if type(x) is Slot else x for x in given]
        named = next((node for node in self.nodes if node.op.name == self.name), None)
        operands, rest = named.operands if named else self.inputs, iter(self.inputs)
        return [x.value if isinstance(x, Constant) else next(rest, x) for x in operands]

    def key(self) -> Hashable:
        """Equal for two that do the same to their inputs."""
        numbers = {value: at for at, value in reversed(list(enumerate(self.inputs)))}

        def name(value: Value) -> Hashable:
            is_known = isinstance(value, Constant)
            return value_key(value) if is_known else numbers.setdefault(value, -1 - len(numbers))

        nodes = Region(nodes=self.nodes).walk()
        return tuple((x.op, _settings(x), *map(name, (*x.operands, *x.results))) for x in nodes)


def _settings(node: Node) -> str:
    if node.op is ops.ATEN:
        from vitrify.ops.aten.spelling import without_defaults  # It loads PyTorch.

        return without_defaults(node.attributes["call"])
    if node.op is ops.HOST:
        return repr(node.attributes["function"].template)
    if node.op is ops.LITERAL:
        return repr(node.attributes["contents"].tolist())
    return "" if node.op is ops.CHECK else repr(node.attributes)


def find_occurrences(graph: Graph, name_of: Callable[[Sequence[Node]], str]) -> list[Occurrence]:
    """In the order of the program's text."""
    uses, found = Uses(graph.body), []
    groups: dict[tuple[Origin, Region], list[Node]] = {}
    regions = {node: region for region in regions_in(graph.body) for node in region.nodes}
    inside: set[Node] = set()
    for node in graph.body.walk():
        if node not in inside:
            groups.setdefault((node.origin, regions[node]), []).append(node)
            inner = Region(nodes=[node]).walk()
            inside.update(each for each in inner if each.origin is node.origin)
    for (_, region), nodes in groups.items():
        if name := name_of(
            list(Region(nodes=nodes).walk()) if nodes[0].op is not ops.ATEN else nodes
        ):
            found.append(_occurrence(name, nodes, region, uses))
    return found


def _occurrence(name: str, nodes: list[Node], region: Region, uses: Uses) -> Occurrence:
    """NumPy's `x += y` is an `add` whose result is then stored. The store is no part of it."""
    if nodes[-1].op in (ops.ASSIGN, ops.STORE) and any(each.op.name == name for each in nodes):
        nodes = nodes[:-1]
    own = set(Region(nodes=nodes).walk())
    made = {x for node in own for x in node.results}
    made |= {x for inner in regions_in(Region(nodes=nodes)) for x in inner.parameters}
    used = [x for node in nodes for x in used_by(node) if x not in made]
    if nodes[0].op is ops.ATEN:
        inputs = [nodes[0].operands[at] for at in nodes[0].attributes["call"].form.slots]
    else:
        named = next((x.operands for x in nodes if x.op.name == name), [])
        twice = len(named) == 2 and named[0] is named[1]
        inputs = [x for x in dict.fromkeys(used) if not isinstance(x, Constant | Undefined)] * (
            1 + twice
        )
    results = [x for node in nodes for x in node.results]
    outputs = [x for x in results if uses.is_yielded(x) or not own.issuperset(uses.users(x))]
    is_whole = nodes[-1].op is ops.ATEN or not outputs
    return Occurrence(name, nodes, region, inputs, list(nodes[-1].results) if is_whole else outputs)
