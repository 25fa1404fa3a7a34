"""Looking into a `Program`: hands the tools its graph, and what the back end made of it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vitrify.api.program import Program
from vitrify.inspection import report
from vitrify.inspection.dataflow import trace_dataflow
from vitrify.inspection.drawing import draw_within
from vitrify.inspection.durations import Profile
from vitrify.inspection.explanation import Explanation
from vitrify.inspection.frequency import OpFrequency, count_ops, count_pairs
from vitrify.inspection.machine_code import fused_edges
from vitrify.inspection.program_tree import program_tree

if TYPE_CHECKING:
    from vitrify.backends.native.observation import Observation


class Text(str):
    """Shows as it prints, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def op_frequency(program: Program) -> OpFrequency:
    """Count a program's ops, and its `producer->consumer` pairs, one for each dataflow edge."""
    if not isinstance(program, Program):
        hint = "; get one with .program(*args)" if hasattr(type(program), "program") else ""
        raise TypeError(f"op_frequency takes a Program, not {type(program).__name__}{hint}")
    return count_ops(trace_dataflow(program._graph))


def observe(program: Program) -> Observation:
    from vitrify.backends.native.observation import Observation  # It loads LLVM.

    return Observation(program._usual_graph)


def fused_pairs(program: Program) -> dict[str, int]:
    """How many edges of each pair lie inside a kernel."""
    return count_pairs(fused_edges(trace_dataflow(program._graph), observe(program)))


def tree(program: Program) -> Text:
    graph, kernels = program._graph, {}
    if program._is_optimized:
        observed = observe(program)
        graph, kernels = observed.graph, observed.kernels
    expression = program_tree(graph, program.parameters, kernels)
    return Text(draw_within(expression, shutil.get_terminal_size().columns))


def _explanation(program: Program, observed: Observation) -> Explanation:
    # The file that a saved program names may be any other by now.
    return Explanation(program._graph, observed, program._constants, not program._is_loaded)


def explain(program: Program) -> Text:
    return Text(_explanation(program, observe(program)))


def notebook_view(program: Program) -> str:
    return report.notebook_view(program._graph)


def report_page(program: Program, repeat: Callable[[Callable[..., Any]], object] | None) -> str:
    """`repeat` calls the function that it is given, with the program's arguments, once or more."""
    observed = observe(program)
    explanation = _explanation(program, observed)
    if repeat is None:
        return report.page(explanation, None)
    native, clocks = observed.with_clocks()
    entry = program._entry.bind(native, program._call_otherwise)
    runs = []

    def timed(*args: Any, **kwargs: Any) -> None:
        args, kwargs = program._arguments.arrange(args, kwargs)
        start = time.perf_counter()
        entry(*args, **kwargs)
        runs.append((time.perf_counter() - start, clocks.take()))

    repeat(timed)
    seconds, nodes = min(runs, key=lambda run: run[0])
    return report.page(explanation, Profile(len(runs), seconds, nodes))
