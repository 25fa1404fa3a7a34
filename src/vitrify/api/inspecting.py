"""Looking into a `Program`: hands the tools its graph, and what the back end made of it."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vitrify.api.entries import compile_graph
from vitrify.api.executable import Executable
from vitrify.inspection import report
from vitrify.inspection.dataflow import trace_dataflow
from vitrify.inspection.drawing import draw_within
from vitrify.inspection.durations import Profile
from vitrify.inspection.explanation import Explanation
from vitrify.inspection.frequency import OpFrequency, count_ops, count_pairs
from vitrify.inspection.machine_code import MachineCode, OpByOp, fused_edges
from vitrify.inspection.module_paths import ops_by_module
from vitrify.inspection.program_tree import program_tree
from vitrify.inspection.stopwatch import Stopwatch, device_clock
from vitrify.inspection.tensor_explanation import TensorExplanation
from vitrify.ir import ShapedType, Value
from vitrify.ops.tensors import uses_tensors

if TYPE_CHECKING:
    from vitrify.backends.native.entry.observation import Clocks, Observation


Repeat = Callable[[Callable[..., Any]], object]


class Text(str):
    """Shows as it prints, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def op_frequency(program: Executable) -> OpFrequency:
    """Count a program's ops, and its `producer->consumer` pairs, one for each dataflow edge."""
    if not isinstance(program, Executable):
        hint = "; get one with .program(*args)" if hasattr(type(program), "program") else ""
        raise TypeError(f"op_frequency takes a Program, not {type(program).__name__}{hint}")
    return count_ops(trace_dataflow(program._graph))


def observe(program: Executable) -> Observation:
    from vitrify.backends.native.entry.observation import Observation  # It loads LLVM.

    return Observation(program._usual_graph)


def _code(program: Executable) -> MachineCode:
    return OpByOp(program._graph) if uses_tensors(program._graph) else observe(program)


def _captured(program: Executable) -> list[Value]:
    inputs = zip(program._graph.body.parameters, program._ports.inputs, strict=True)
    return [v for v, port in inputs if not port.is_argument and isinstance(v.type, ShapedType)]


def module_counts(program: Executable) -> dict[str, int]:
    """How many ops each submodule of a PyTorch module holds."""
    return ops_by_module(trace_dataflow(program._graph))


def fused_pairs(program: Executable) -> dict[str, int]:
    """How many edges of each pair lie inside a kernel."""
    return count_pairs(fused_edges(trace_dataflow(program._graph), _code(program)))


def tree(program: Executable) -> Text:
    code = _code(program) if program._is_optimized else OpByOp(program._graph)
    names = {value.name for value in _captured(program)}
    captured = [value for value in code.graph.body.parameters if value.name in names]
    expression = program_tree(code.graph, captured, code.kernels)
    return Text(draw_within(expression, shutil.get_terminal_size().columns))


def _explanation(program: Executable, observed: Observation) -> Explanation:
    # The file that a saved program names may be any other by now.
    return Explanation(program._graph, observed, program._constants, not program._is_loaded)


def _tensor_explanation(program: Executable) -> TensorExplanation:
    return TensorExplanation(program._graph, program._constants, _captured(program))


def explain(program: Executable) -> Text:
    if uses_tensors(program._graph):
        return Text(_tensor_explanation(program))
    return Text(_explanation(program, observe(program)))


def notebook_view(program: Executable) -> str:
    return report.notebook_view(program._graph)


def report_page(program: Executable, repeat: Repeat | None) -> str:
    """`repeat` calls the function that it is given, with the program's arguments, once or more."""
    if uses_tensors(program._graph):
        return _tensor_report(program, repeat)
    observed = observe(program)
    profile = _profile(program, *observed.with_clocks(), repeat) if repeat else None
    return report.page(_explanation(program, observed), profile)


def _tensor_report(program: Executable, repeat: Repeat | None) -> str:
    explanation = _tensor_explanation(program)
    if repeat is None:
        return report.page(explanation, None)
    stopwatch = Stopwatch(program._graph, explanation.working_nodes)
    run = compile_graph(stopwatch.graph, program._backend)
    return report.page(explanation, _profile(program, run, stopwatch, repeat))


def _profile(
    program: Executable, run: Callable[..., Any], clocks: Clocks | Stopwatch, repeat: Repeat
) -> Profile:
    entry = program._entry.bind(run, program._call_otherwise)
    clock, runs = device_clock(), []

    def timed(*args: Any, **kwargs: Any) -> None:
        args, kwargs = program._arguments.arrange(args, kwargs)
        start = clock()
        entry(*args, **kwargs)
        runs.append((clock() - start, clocks.take()))

    repeat(timed)
    seconds, nodes = min(runs, key=lambda run: run[0])
    return Profile(len(runs), seconds, nodes)
