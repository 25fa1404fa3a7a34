"""What the back end made of a program, found by watching it work. Ordinary compiles never use this.

A node is a kernel if the code emitted for it calls a loop nest or BLAS. Whether a nest is
vectorised is read from LLVM's output, so nothing here restates a decision that is made elsewhere.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.backends.native import llvm
from vitrify.backends.native.entry.compilation import compile_graph, load_module
from vitrify.backends.native.entry.entry_point import Emitted, emit_program
from vitrify.backends.native.llvm import I64, PTR
from vitrify.backends.native.lowering import Lowering
from vitrify.backends.native.plan.fusion import Obstacle
from vitrify.backends.native.plan.independence import Dependent, Independent
from vitrify.backends.native.runtime import cpython, gil
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Tensor
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Graph, Node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.passes import optimize

_CALLEE = re.compile(r'@"((?:kernel|task)\.\d+|blas_\w+)"')
_DEFINITION = re.compile(r"^define [^\n]*@(kernel\.\d+)\(.*?^}", re.M | re.S)
# A pair may be just the two parts of a complex number.
_VECTORS = re.compile(r"^vector\.body|<(?:[4-9]|\d\d+) x ", re.M)
_COMPUTES = re.compile(r"= f(?:add|sub|mul|div|cmp) ")
_BLOCK_MOVE = re.compile(r"@llvm\.mem(?:set|cpy|move)")


class Observation:
    """`graph` is the program as it was lowered, and the nodes given out here are its own."""

    def __init__(self, graph: Graph) -> None:
        self._optimized = optimize(graph)
        self._watcher, self._emitted = self._emit(timed=())
        self.graph = self._watcher.graph

    @cached_property
    def kernels(self) -> dict[Node, list[Node]]:
        """By the node at which each runs, the nodes that it computes, in the program's order."""
        steps = self._watcher.steps
        return {
            sink: sorted(self._watcher.fused_into(sink), key=steps.__getitem__)
            for sink in self._watcher.callees
        }

    def obstacle(self, node: Node) -> str | None:
        """Why the node's result is stored, if it could have been fused into its uses."""
        found = self._watcher.fusion.obstacles.get(node)
        if found is not Obstacle.NEEDS_MEMORY:
            return found.value if found else None
        if node.result in (self.graph.body.results or ()):
            return "it is returned"
        if self._watcher.memory.is_stored_to(node.result):
            return "it is written in place"
        if self._watcher.memory.escapes(node.result):
            return "it is passed out of a branch or loop, to a list, or to Python"
        return "a later op, such as a matrix product, needs it in memory"

    def threads_of(self, loop: Node) -> str:
        """As a clause. Nothing for a loop that is too short to be worth asking about."""
        found = self._watcher.loops.get(loop)
        if isinstance(found, Dependent):
            return f" on one thread, as {found}"
        return ", whose trips threads share if it is long" if found else ""

    def traits(self, sink: Node) -> list[str]:
        """How a kernel runs. One with several versions is described by its best."""
        callees = self._watcher.callees[sink]
        if not any(name.startswith("blas_") for name in callees):
            return [self._vectors(callees), self._threads(callees)]
        return ["BLAS"]

    def _vectors(self, callees: set[str]) -> str:
        functions = self._emitted.module.functions
        names = callees.union(*(_CALLEE.findall(str(functions[name])) for name in callees))
        bodies = [self._optimized_nests[name] for name in names & self._optimized_nests.keys()]
        if any(map(_VECTORS.search, bodies)):
            return "vectorised"
        if any(map(_BLOCK_MOVE.search, bodies)) and not any(map(_COMPUTES.search, bodies)):
            return "a block copy or fill"
        return "not vectorised" if bodies else "inlined"

    def _threads(self, callees: set[str]) -> str:
        kinds = {name.partition(".")[0] for name in callees}
        if "task" not in kinds:
            return "one thread"
        return "threaded when large" if "kernel" in kinds else "threaded"

    @cached_property
    def _optimized_nests(self) -> dict[str, str]:
        text = llvm.optimised_ir(self._emitted.module)
        return {found[1]: found[0] for found in _DEFINITION.finditer(text)}

    def with_clocks(self) -> tuple[Callable[..., Any], Clocks]:
        """A version of the program that times each kernel and host call."""
        hosts = [node for node in self.graph.body.walk() if "function" in node.attributes]
        steps = {node: self._watcher.steps[node] for node in [*self.kernels, *hosts]}
        watcher, emitted = self._emit(timed=set(steps.values()))
        return load_module(self.graph.name, emitted), Clocks(steps, watcher.counters)

    def _emit(self, timed: Collection[int]) -> tuple[_Watcher, Emitted]:
        watchers: list[_Watcher] = []

        def watch(frame: Frame, graph: Graph, memory: Memory) -> Lowering:
            watchers.append(_Watcher(frame, graph, memory, timed))
            return watchers[0]

        def untimed(*inputs: Any) -> Any:
            return compile_graph(self._optimized)(*inputs)

        emitted = emit_program(self._optimized, untimed, watch)
        return watchers[0], emitted


@lazy_dataclass(frozen=True)
class Clocks:
    _steps: dict[Node, int]
    _counters: Any

    def take(self) -> dict[Node, tuple[float, int]]:
        """The seconds and the launches of each node since this was last called."""
        counts = self._counters.tolist()
        self._counters.fill(0)
        return {node: (counts[i][0] * 1e-9, counts[i][1]) for node, i in self._steps.items()}


class _Watcher(Lowering):
    """A node's step is its place in the program, which is the same in every lowering of it."""

    def __init__(self, frame: Frame, graph: Graph, memory: Memory, timed: Collection[int]) -> None:
        super().__init__(frame, graph, memory)
        self.graph = graph
        self.steps = {node: step for step, node in enumerate(graph.body.walk())}
        self.callees: dict[Node, set[str]] = {}
        self.counters = np.zeros((len(self.steps), 2), np.int64)  # nanoseconds, launches
        self._timed = timed
        self._lazy: set[Node] = set()

    def independence_of(self, loop: Node) -> Independent | None:
        """The clocks are not for several threads."""
        return None if self._timed else super().independence_of(loop)

    def fused_into(self, sink: Node) -> set[Node]:
        found = {sink, *(node for node, last in self.fusion.siblings.items() if last is sink)}
        pending = list(found)
        while pending:
            node = pending.pop()
            if node.op not in (ops.FULL_LIKE, ops.EMPTY_LIKE, ops.EMPTY_AS):
                producers = (operand.producer for operand in node.operands)
                earlier = {other for other in producers if other in self._lazy} - found
                found |= earlier
                pending += earlier
        return found

    def _apply(self, node: Node) -> list[Native]:
        if node.regions:
            return super()._apply(node)
        f, step = self.f, self.steps[node]
        start = gil.now(f) if step in self._timed else None
        block, line_count, block_count = f.block, len(f.block.lines), len(f.blocks)
        results = super()._apply(node)
        lines = block.lines[line_count:] + [x for new in f.blocks[block_count:] for x in new.lines]
        if (callees := set(_CALLEE.findall("\n".join(lines)))) and node.op.name != "library":
            self.callees[node] = callees
        if any(isinstance(result, Tensor) and not isinstance(result, Array) for result in results):
            self._lazy.add(node)
        if start is not None:
            elapsed = gil.now(f) - start
            table = cpython.field(f, PTR, self.frame.constant(self.counters), cpython.ARRAY_DATA)
            for address, amount in ((table + 16 * step, elapsed), (table + 16 * step + 8, 1)):
                f.store(f.load(I64, address) + amount, address)
        return results
