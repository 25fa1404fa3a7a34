"""Times chosen nodes of a program on any back end, with a host call on each side of them.

%1 = aten.relu(%0)      ->      host(start); %1 = aten.relu(%0); host(stop)
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from vitrify import ops
from vitrify.ir import Graph, Node, Region
from vitrify.pytorch import imported_torch, torch_problem


def device_clock() -> Callable[[], float]:
    """A clock that first waits for the work that PyTorch has queued on an accelerator."""
    torch = imported_torch()
    if torch is None or torch_problem() or not torch.accelerator.is_available():
        return time.perf_counter

    def clock() -> float:
        torch.accelerator.synchronize()
        return time.perf_counter()

    return clock


class Stopwatch:
    """`graph` is the program with its clocks. It shares the original's values, so only run it."""

    def __init__(self, graph: Graph, timed: Iterable[Node]) -> None:
        self._clock, self._started = device_clock(), 0.0
        self._totals = dict.fromkeys(timed, (0.0, 0))
        self.graph = Graph(graph.name, self._region(graph.body))

    def take(self) -> dict[Node, tuple[float, int]]:
        """The seconds and the runs of each node since this was last called."""
        totals, self._totals = self._totals, dict.fromkeys(self._totals, (0.0, 0))
        return totals

    def _start(self) -> tuple[()]:
        self._started = self._clock()
        return ()

    def _stop(self, node: Node) -> tuple[()]:
        elapsed = self._clock() - self._started
        seconds, runs = self._totals[node]
        self._totals[node] = seconds + elapsed, runs + 1
        return ()

    def _region(self, region: Region) -> Region:
        return replace(region, nodes=[new for node in region.nodes for new in self._nodes(node)])

    def _nodes(self, node: Node) -> Iterator[Node]:
        if node in self._totals:
            yield _calling(self._start, node)
            yield node
            yield _calling(functools.partial(self._stop, node), node)
        else:
            yield replace(node, regions=list(map(self._region, node.regions)))


def _calling(function: Callable[[], tuple[()]], beside: Node) -> Node:
    return Node(ops.HOST, [], {"function": function, "types": (), "pure": False}, [], beside.origin)
