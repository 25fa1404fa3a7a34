"""Goes through a program in order, applying each node's rule and letting go of what has expired.

A rule takes the lowering, the node and its operands' native values. It emits the node's checks, and
gives its results. An array may be a lazy one, which is stored here unless it is deferred.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from vitrify.analysis.aliasing import Memory
from vitrify.analysis.identity import find_visible_arrays
from vitrify.analysis.kinds import STRIDED_VIEWS
from vitrify.analysis.layout import find_contiguity
from vitrify.analysis.watching import find_watched
from vitrify.backends.native.elements import constant, element_cost
from vitrify.backends.native.kernels.stores import fill_together, stored
from vitrify.backends.native.llvm import Variable
from vitrify.backends.native.plan import plan_kernels
from vitrify.backends.native.plan.independence import (
    Dependent,
    Independent,
    find_independence,
    is_worthwhile,
)
from vitrify.backends.native.plan.lifetimes import Holder, Lifetimes
from vitrify.backends.native.plan.reach import VIEWS, find_reach
from vitrify.backends.native.runtime import gil
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import Array, Layout, Sizes, Tensor
from vitrify.backends.native.values.boxing import Native, as_object
from vitrify.backends.native.values.merging import Carrier, placeholder
from vitrify.ir import Constant, Effect, Graph, Node, Op, Region, ScalarType, Undefined, Value
from vitrify.loading import Registry
from vitrify.ops import CAST, FOR, RECURSION, RESHAPE, WHILE
from vitrify.ops.elementwise import before_implicit_casts
from vitrify.ops.rules import array, numeric

Rule: TypeAlias = Callable[..., Native | list[Native] | None]
R = TypeVar("R", bound=Rule)

RULES: Registry[Op, Rule] = Registry(
    __package__,
    later="creation reductions products cells lists tables encodings host_calls "
    "library_calls functions.recursion",
)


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
        self.fusion = plan_kernels(graph, memory, cost_of)
        self.cells: dict[Value, tuple[Carrier, Variable]] = {}  # each with whether it is set
        self._deferred = set(self.fusion.sinks)
        self.watched = find_watched(graph, memory)
        self._lifetimes = Lifetimes(graph, self._deferred, self.watched)
        self._visible = find_visible_arrays(graph)
        self.reach = find_reach(graph, memory, self._visible)
        self._held: dict[Holder, list[int]] = {}
        self._values: dict[Value, Native] = {}
        self._unfilled: list[tuple[Array, Tensor]] = []
        self.recursions: list[Any] = []  # those that are open, outermost first
        self._recurses = any(node.op is RECURSION for node in graph.body.walk())
        self.loops: dict[Node, Independent | Dependent] = {}  # those that are worth sharing
        self.note_python_state()

    def within(self, frame: Frame, values: dict[Value, Native]) -> Lowering:
        """For a region that is another function's."""
        inner = copy.copy(self)
        inner.frame, inner.f, inner._values = frame, frame.f, values
        inner._held, inner._unfilled, inner.cells = {}, [], {}
        return inner

    def independence_of(self, loop: Node) -> Independent | None:
        """If threads are to share its trips."""
        if (
            self.frame.may_be_worker
            or self.recursions
            or not is_worthwhile(loop, self.frame.is_in_loop)
        ):
            return None
        try:
            self.loops[loop] = found = find_independence(loop, self.memory)
        except Dependent as obstacle:
            self.loops[loop] = obstacle
            return None
        return found

    def note_python_state(self) -> None:
        """At the start, and wherever Python code may have changed it."""
        if self._recurses:
            gil.note_recursion_limit(self.f, self.frame.run)

    def region(
        self, region: Region, arguments: Sequence[Native], finish: Callable[[list[Native]], None]
    ) -> None:
        """`finish` gets the results while they are still alive, unless the region raises."""
        frame, location = self.frame, self.frame.location
        expired: set[Holder] = set()
        ending: list[Holder] = []
        self._bind(region.parameters, arguments)
        with frame.scope():
            for node in region.nodes:
                frame.location, frame.is_assigning = node.location, Effect.WRITES in node.op.effects
                with frame.collecting_slots() as self._held[node]:
                    self._bind(node.results, self._apply(node))
                ending += self._lifetimes.after[node]
                if not self._unfilled:
                    self._let_go(ending)
                    expired.update(ending)
                    ending.clear()
                # In a loop, a call could keep scalar work from being vectorised.
                if node.op in (FOR, WHILE) or not frame.is_in_loop:
                    frame.limit_block()
            frame.location = location
            if region.results is None:
                self.f.unreachable()
            else:
                finish([self._read(result) for result in region.results])
            self._let_go(node for node in region.nodes if node not in expired)

    def enter_loop(self, body: Region, slots: Mapping[Value, int]) -> None:
        """The body's parameters now hold their first values, in these slots."""
        self._held.update((parameter, [slot]) for parameter, slot in slots.items())
        self._let_go(self._lifetimes.before[body])

    def _let_go(self, holders: Iterable[Holder]) -> None:
        self.frame.release([slot for holder in holders for slot in self._held.get(holder, ())])

    def allocate(self, result: Value, shape: Sizes, layout: Layout) -> Array:
        reach = self.reach(result)
        return allocate(self.frame, array(result).dtype, shape, layout, reach)

    def models(self, operands: Iterable[Value]) -> list[Tensor]:
        """The arrays whose strides decide the layout of what is computed from these operands."""
        natives = (self._read(before_implicit_casts(operand)) for operand in operands)
        return [native for native in natives if isinstance(native, Tensor)]

    def native_of(self, value: Value) -> Native:
        """For a rule that works out a region by itself, from what is defined around it."""
        return self._read(value)

    def _apply(self, node: Node) -> list[Native]:
        outcome = RULES[node.op](self, node, *map(self._read, node.operands))
        if outcome is None or isinstance(outcome, list):
            return outcome or []
        if node in self.fusion.siblings and isinstance(outcome, Tensor):
            return [self._store_sibling(node, outcome)]
        stays_lazy = node in self._deferred or node.op in STRIDED_VIEWS or node.op is RESHAPE
        if isinstance(outcome, Tensor) and not isinstance(outcome, Array) and not stays_lazy:
            reach = self.reach(node.result)
            return [stored(self.frame, outcome, outcome.layout, reach)]
        if isinstance(outcome, Array) and node.op in VIEWS and node.result in self._visible:
            return [as_object(self.frame, outcome, node.result.type)]
        return [outcome]

    def _store_sibling(self, node: Node, lazy: Tensor) -> Array:
        result = self.allocate(node.result, lazy.shape, lazy.layout)
        self._unfilled.append((result, lazy))
        if self.fusion.siblings[node] is node:
            fill_together(self.frame, self._unfilled)
            self._unfilled = []
        return result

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
