"""Goes through a program in order, applying each node's rule and letting go of what has expired.

A rule takes the lowering, the node and its operands' native values. It emits the node's checks, and
gives its results. For an array it may give a recipe, which is stored here unless it is deferred.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

from vitrify.backends.native.allocation import allocate
from vitrify.backends.native.boxing import Native
from vitrify.backends.native.elements import constant, element_cost
from vitrify.backends.native.frame import Frame
from vitrify.backends.native.kernels.stores import stored
from vitrify.backends.native.merging import placeholder
from vitrify.backends.native.tensors import Array, Layout, Sizes, Tensor
from vitrify.ir import Constant, Graph, Node, Op, Region, ScalarType, Undefined, Value
from vitrify.ops import CAST, FOR, WHILE
from vitrify.ops.rules import array, numeric
from vitrify.passes.contiguity import find_contiguity
from vitrify.passes.fusion import plan_fusion
from vitrify.passes.kinds import STRIDED_VIEWS
from vitrify.passes.lifetimes import find_last_uses
from vitrify.passes.memory import Memory
from vitrify.passes.rows import fuse_rows

Rule: TypeAlias = Callable[..., Native | list[Native] | None]
R = TypeVar("R", bound=Rule)

RULES: dict[Op, Rule] = {}


def lowers(*ops: Op) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def cost_of(node: Node) -> int:
    """The work in one element of an elementwise node."""
    return 1 if node.op is CAST else element_cost(node.op.name, numeric(node.operands[0]).dtype)


class Lowering:
    def __init__(self, frame: Frame, graph: Graph, memory: Memory) -> None:
        self.frame = frame
        self.f = frame.f
        self.memory = memory
        self.contiguity = find_contiguity(graph)
        self.fusion = plan_fusion(graph, memory, cost_of)
        fuse_rows(graph, memory, self.fusion)
        self._deferred = set(self.fusion.sinks)
        self._last_uses = find_last_uses(graph, self._deferred)
        self._values: dict[Value, Native] = {}

    def region(
        self, region: Region, arguments: Sequence[Native], finish: Callable[[list[Native]], None]
    ) -> None:
        """`finish` gets the results while they are still alive, unless the region raises."""
        frame, location = self.frame, self.frame.location
        held: dict[Node, list[int]] = {}
        self._bind(region.parameters, arguments)
        with frame.scope():
            for node in region.nodes:
                frame.location = node.location
                with frame.collecting_slots() as held[node]:
                    self._bind(node.results, self._apply(node))
                for expired in self._last_uses.get(node, ()):
                    frame.release(held.pop(expired))
                # In a loop, a call could keep scalar work from being vectorised.
                if node.op in (FOR, WHILE) or not self.f.is_in_loop:
                    frame.limit_block()
            frame.location = location
            if region.results is None:
                self.f.unreachable()
            else:
                finish([self._read(result) for result in region.results])
            frame.release([slot for slots in held.values() for slot in slots])

    def allocate(self, result: Value, shape: Sizes, layout: Layout) -> Array:
        escapes = self.memory.escapes(result)
        return allocate(self.frame, array(result).dtype, shape, layout, escapes=escapes)

    def _apply(self, node: Node) -> list[Native]:
        outcome = RULES[node.op](self, node, *map(self._read, node.operands))
        if outcome is None or isinstance(outcome, list):
            return outcome or []
        stays_lazy = node in self._deferred or node.op in STRIDED_VIEWS
        if isinstance(outcome, Tensor) and not isinstance(outcome, Array) and not stays_lazy:
            escapes = self.memory.escapes(node.result)
            return [stored(self.frame, outcome, outcome.layout, escapes=escapes)]
        return [outcome]

    def _read(self, value: Value) -> Native:
        if isinstance(value, Undefined):
            return placeholder(value.type)
        if not isinstance(value, Constant):
            return self._values[value]
        if isinstance(value.type, ScalarType):
            return constant(value.value, value.type.dtype)
        return self.frame.constant(value.value)

    def _bind(self, values: Sequence[Value], natives: Sequence[Native]) -> None:
        for value, native in zip(values, natives, strict=True):
            if isinstance(native, Array):
                native = replace(native, memory=self.memory.of(value))
            self._values[value] = native
