"""Folds constants, computes each scalar, view and check once, and thins out control flow.

    n = size(x: f64[3], 0)                      y = where(c, a, b)
    y = if c: yield a else: yield b      ->     z = add(y, 3)
    z = add(y, n)

Nothing here looks at memory, so no node that reads or makes an array is merged with another. Nor
are views that Python may see, since each is an object of its own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from vitrify import ops
from vitrify.analysis.identity import find_visible_arrays
from vitrify.analysis.kinds import ELEMENTWISE, LOOPS, STRIDED_VIEWS, carried, is_array
from vitrify.analysis.uses import Uses
from vitrify.ir import Constant, Graph, Node, Region, ScalarType, Undefined, Value, make_node
from vitrify.passes.peephole import RULES, with_type
from vitrify.passes.rewriter import Rewriter, node_key, value_key

_CHEAP = frozenset(
    """cast where add subtract multiply negative absolute maximum minimum equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_not bitwise_and bitwise_or
    bitwise_xor invert left_shift right_shift""".split()  # noqa: SIM905
)
_MOST_SPECULATED = 4


def simplify(graph: Graph) -> Graph:
    return _Simplifier(find_visible_arrays(graph), Uses(graph.body)).run(graph)


def _depends_only_on_operands(node: Node) -> bool:
    if node.op in ELEMENTWISE:
        return not is_array(node.result)
    if node.op is ops.SIZE:
        return is_array(node.operands[0])  # `x.data = y` can change a tensor's open sizes.
    return node.op in STRIDED_VIEWS or node.op in (ops.CHECK, ops.COMPLEX_PART)


def _can_speculate(arm: Region) -> bool:
    """Whether running the arm when it is not chosen is cheap and cannot be noticed."""
    if arm.results is None or len(arm.nodes) > _MOST_SPECULATED:
        return False
    return all(isinstance(value.type, ScalarType) for value in arm.results) and all(
        node.op.name in _CHEAP and not is_array(node.result) and not node.op.raises(node)
        for node in arm.nodes
    )


class _Simplifier(Rewriter):
    def __init__(self, visible: set[Value], uses: Uses) -> None:
        super().__init__()
        self.visible, self.uses = visible, uses
        self.computed: dict[Hashable, Sequence[Value]] = {}
        self.decided: dict[Value, Constant] = {}

    def lookup(self, value: Value) -> Value:
        value = super().lookup(value)
        return self.decided.get(value, value)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside is forgotten afterwards."""
        known = len(self.computed)
        yield
        while len(self.computed) > known:
            self.computed.popitem()

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.IF:
            return self.branch(node)
        if node.op in LOOPS:
            return self.loop(node)
        if not node.regions and node.op is not ops.RECURSE:
            return self.plain(node, [self.defined(v) for v in self.lookup_all(node.operands)])
        regions = []
        for region in node.regions:
            with self.scope():
                regions.append(self.region(region))
        return self.copy(node, self.lookup_all(node.operands), regions).results

    def plain(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node.op is ops.CHECK and isinstance(operands[0], Constant) and operands[0].value:
            return []
        for rule in RULES:
            if (value := rule(self.builder, node, operands)) is not None:
                return [value]
        if not _depends_only_on_operands(node) or not self.visible.isdisjoint(node.results):
            return self.copy(node, operands).results
        # Once a condition has been checked it holds, whatever a later message would say.
        key = (node.op, operands[0]) if node.op is ops.CHECK else node_key(node, operands)
        if key not in self.computed:
            self.computed[key] = self.copy(node, operands).results
        return self.computed[key]

    def branch(self, node: Node) -> Sequence[Value]:
        condition = self.defined(self.lookup(node.operands[0]))
        if isinstance(condition, Constant):
            taken = node.regions[0 if condition.value else 1]
            self.inline(taken)
            return self.lookup_all(taken.results or ())
        assert isinstance(condition.type, ScalarType)
        arms = []
        for truth, region in zip((True, False), node.regions, strict=True):
            self.decided[condition] = Constant(condition.type.python_class(truth))
            with self.scope():
                arms.append(self.region(region))
        del self.decided[condition]
        choices = list(zip(arms[0].results or (), arms[1].results or (), strict=False))
        if all(map(_can_speculate, arms)):
            self.builder.region.nodes += arms[0].nodes + arms[1].nodes
            return [self.choice(condition, *pair) for pair in choices]
        results = list(self.copy(node, [condition], arms).results)
        for position, (left, right) in enumerate(choices):
            if value_key(left) == value_key(right):
                results[position] = left
        return results

    def choice(self, condition: Value, left: Value, right: Value) -> Value:
        if isinstance(left, Undefined) or isinstance(right, Undefined):
            return right if isinstance(left, Undefined) else left
        where = make_node(ops.WHERE, [condition, left, right], self.builder.origin)
        return with_type(self.builder, self.plain(where, where.operands)[0], left)

    def loop(self, node: Node) -> Sequence[Value]:
        """A carried value that the body never changes is its initial value.

        One that it only ever sets to a constant, as it does a number's tag, is not carried either.
        """
        (body,) = node.regions
        for initial, parameter, update in carried(node):
            unchanged = update is parameter or (
                update is not None and value_key(update) == value_key(initial)
            )
            if unchanged and not isinstance(self.lookup(initial), Undefined):
                self.replacements[parameter] = self.lookup(initial)
        settled = {row[1]: value for row in carried(node) if (value := self.settled(node, *row))}
        changing = [
            r for r in carried(node) if r[1] not in self.replacements and r[1] not in settled
        ]
        bounds, counter = (node.operands[:3], body.parameters[:1])
        if node.op is ops.WHILE:
            bounds, counter = [], []
        updates = (body.results or [])[:1] + [row[2] for row in changing if row[2] is not None]
        with self.scope():
            region = self.region(body, counter + [row[1] for row in changing], updates)
        operands = [self.defined(bound) for bound in self.lookup_all(bounds)]
        operands += self.lookup_all(row[0] for row in changing)
        new_results = self.copy(node, operands, [region]).results
        results = settled | dict(zip((row[1] for row in changing), new_results, strict=True))
        return [results.get(row[1]) or self.lookup(row[0]) for row in carried(node)]

    def settled(
        self, loop: Node, initial: Value, parameter: Value, update: Value | None
    ) -> Value | None:
        """What the loop leaves in a scalar that each trip sets to one constant and none reads."""
        is_set = isinstance(update, Constant) and isinstance(update.type, ScalarType)
        if not is_set or parameter in self.replacements or self.uses.count(parameter):
            return None
        assert update is not None
        if loop.op is ops.WHILE:
            return update
        start, stop, step = map(self.defined, self.lookup_all(loop.operands[:3]))
        if not isinstance(step, Constant):
            return None
        ends = [start, stop] if step.value > 0 else [stop, start]
        test = make_node(ops.ELEMENTWISE["less"], ends, self.builder.origin)
        return self.choice(self.plain(test, ends)[0], update, self.lookup(initial))
