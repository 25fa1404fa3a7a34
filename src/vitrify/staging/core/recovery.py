"""What staging keeps when its caller can go on in Python: a budget, and what is left to Python."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import field
from types import CodeType
from typing import Any

from vitrify import ops
from vitrify.analysis.gains import is_mostly_host_calls
from vitrify.errors import StagingError
from vitrify.ir import Node, Region, TensorType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature.handover import Checkpoint, Within
from vitrify.staging.core import limits
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import FUNCTION
from vitrify.staging.core.signals import Signal
from vitrify.staging.core.trace import Scope, current, state


class OverBudget(Signal):
    def __init__(self, error: StagingError, is_refusal: bool = False) -> None:
        """With `is_refusal`, no budget would be enough."""
        self.error, self.is_refusal = error, is_refusal


@lazy_dataclass
class Recovery:
    """It lasts through all the traces of a capture. The default one is for a single graph."""

    # Calls a function that cannot be part of this program, with its arguments.
    run_apart: Callable[..., Any] | None = None
    has_python_lines: Callable[[CodeType], bool] = lambda code: False
    is_resumable: bool = False
    refusals: list[StagingError] = field(default_factory=list)  # of the functions that run apart
    apart: set[CodeType] = field(default_factory=set)
    # Functions whose frames a callee looks into, and it may want any variable.
    frames_read: set[CodeType] = field(default_factory=set)
    steps: int = 0
    started: float = field(default_factory=time.thread_time)
    seconds: float = limits.BUDGET_SECONDS
    has_tensors: bool = False
    next_count: int = limits.BUDGET_STEPS  # of its tensor ops and host calls, in steps
    in_package: tuple[CodeType, int] | None = None  # the call from user code, and the steps before
    trips: Counter[Location | None] = field(default_factory=Counter)  # unrolled, in all
    restarts: Counter[Location | None] = field(default_factory=Counter)
    late_restarts: int = 0  # after a trace that went on, to find more of what it had learned
    most_repeats: int = limits.REPEATS
    most_repeated: OverBudget | None = None

    def note_trip(self, count: int, where: Location | None) -> None:
        """A nest of short loops is blamed only if no loop is long."""
        self.trips[where] += 1
        is_nest = self.most_repeats == limits.REPEATS and self.trips[where] > limits.REPEATS**2
        if self._is_record(count) or (is_nest and self.in_package is None):
            reason = "This loop would be unrolled, and is too long for that."
            way_out = "Loop over an array or a range, and keep the loop's data in arrays."
            self._blame(
                max(count, limits.REPEATS), OverBudget(StagingError(reason, way_out, where))
            )

    def note_recursion(self, count: int, where: Location | None, is_by_data: bool) -> None:
        if self._is_record(count):
            reason = "This recursion is too long to be unrolled."
            if is_by_data:
                reason = "This recursion ends on a condition that array values decide."
            error = StagingError(reason, "Write it as a loop.", where)
            self._blame(count, OverBudget(error, is_by_data))

    def note_options(self, count: int, where: Location | None) -> None:
        if self._is_record(count):
            reason = f"This value may be any of {count} objects, and is staged once for each."
            self._blame(count, OverBudget(StagingError(reason, "Keep the data in arrays.", where)))

    def note_items(self, count: int, where: Location | None) -> None:
        """Of a container or range, each of which is about to be staged or guarded by itself."""
        self.steps += count
        if count > limits.BUDGET_ITEMS and self._is_record(count):
            reason = f"This would take {count} items one by one, which is too many to unroll."
            self._blame(count, OverBudget(StagingError(reason, "Keep the data in arrays.", where)))
        self.check_budget()

    def note_restart(self, where: Location | None) -> None:
        """One for each item of a container would take quadratic time, so it spends the budget."""
        self.restarts[where] += 1
        if self.restarts[where] == limits.BUDGET_RESTARTS and self.in_package is None:
            reason = "This may be any of many objects, each of which is staged by itself."
            self.most_repeated = OverBudget(StagingError(reason, "Keep the data in arrays.", where))
            self.steps += limits.BUDGET_STEPS

    def most_restarts(self) -> int:
        """That one line has caused, whoever called it."""
        lines = Counter((x.file, x.line) for x in self.restarts.elements() if x)
        return max(lines.values(), default=0)

    def _is_record(self, count: int) -> bool:
        return count > self.most_repeats and self.in_package is None

    def _blame(self, count: int, signal: OverBudget) -> None:
        self.most_repeats, self.most_repeated = count, signal

    def check_budget(self) -> None:
        """Straight code is staged however long it is, unless that takes very long."""
        if self.run_apart is None:
            return
        if self.steps >= self.next_count:
            self._count_tensor_ops()
        if self.has_tensors:
            return
        is_large = (
            self.steps > limits.BUDGET_STEPS or current().node_count > limits.BUDGET_OPERATIONS
        )
        is_slow = time.thread_time() - self.started > self.seconds
        code, steps_before = self.in_package or (None, self.steps)
        is_lost_in_package = self.steps - steps_before > limits.BUDGET_PACKAGE_STEPS
        if not (is_slow or is_lost_in_package or (is_large and self.most_repeated)):
            return
        self._count_tensor_ops()
        if self.has_tensors:
            return
        if code is not None:
            self.steps, self.started = steps_before, time.thread_time()
            FUNCTION.restart(code, Rung.HOST)
        raise self.most_repeated or OverBudget(
            StagingError("The function takes too long to stage in one piece.")
        )

    def _count_tensor_ops(self) -> None:
        """A model's layers are meant to unroll. A training loop around it is not."""
        trace, self.next_count = current(), self.steps + limits.BUDGET_STEPS // 4
        nodes = [node for scope in trace.scopes for node in scope.region.walk()]
        given = (each.value.type for each in trace.guards.inputs)
        self.has_tensors |= any(isinstance(kind, TensorType) for kind in given)
        self.has_tensors |= any(node.op is ops.ATEN for node in nodes)
        if self.has_tensors and is_mostly_host_calls(nodes):
            raise OverBudget(StagingError("The function is mostly calls of Python."))


class Reached(dict[Region, dict[Node | Within | None, Checkpoint]]):
    """This trace's checkpoints."""


def splice_checkpoints(inner: Scope, outer: Scope) -> None:
    """Call this before the nodes of `inner` join those of `outer`."""
    if moved := state(Reached).pop(inner.region, None):
        last = outer.region.nodes[-1] if outer.region.nodes else None
        kept = state(Reached).setdefault(outer.region, {})
        for node, checkpoint in moved.items():
            kept.setdefault(node or last, checkpoint)
