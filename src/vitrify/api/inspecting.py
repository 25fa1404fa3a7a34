"""Looking into a `Program`: hands the tools its graph, and what the back end made of it."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from vitrify.api.calls.entries import Entry, compile_graph, is_fused, is_native
from vitrify.api.executable import Executable
from vitrify.inspection import report
from vitrify.inspection.dataflow import trace_dataflow
from vitrify.inspection.drawing import draw_within
from vitrify.inspection.durations import Profile
from vitrify.inspection.frequency import OpFrequency, count_ops, count_pairs
from vitrify.inspection.lines.explanation import Explanation
from vitrify.inspection.lines.tensor_explanation import TensorExplanation
from vitrify.inspection.machine_code import MachineCode, OpByOp, fused_edges
from vitrify.inspection.module_paths import ops_by_module
from vitrify.inspection.onnx_models import count_model_ops
from vitrify.inspection.program_tree import program_tree
from vitrify.inspection.stopwatch import Stopwatch, device_clock
from vitrify.ir import Graph, Region, ShapedType, Value

if TYPE_CHECKING:
    import onnx

    from vitrify.backends.native.entry.observation import Clocks, Observation


Call = Callable[..., Any]
Repeat = Callable[[Call], Sequence[float]]  # gives the seconds of each run


class Text(str):
    """Shows as it prints, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def op_frequency(program: Executable | onnx.ModelProto) -> OpFrequency:
    """Count a program's ops, and its `producer->consumer` pairs, one for each dataflow edge."""
    if isinstance(program, getattr(sys.modules.get("onnx"), "ModelProto", ())):
        return count_model_ops(program)
    if not isinstance(program, Executable):
        hint = "; get one with .program(*args)" if hasattr(type(program), "program") else ""
        raise TypeError(
            f"op_frequency takes a Program or an ONNX model, not {type(program).__name__}{hint}"
        )
    return count_ops(trace_dataflow(program._graph))


def observe(program: Executable) -> Observation:
    return _observation(program._usual_graph)


def _observation(graph: Graph) -> Observation:
    from vitrify.backends.native.entry.observation import Observation  # It loads LLVM.

    return Observation(graph)


def _code(program: Executable) -> MachineCode:
    return observe(program) if is_native(program._graph, None) else OpByOp(program._graph)


def _captured(program: Executable) -> list[Value]:
    inputs = zip(program._graph.body.parameters, program._ports.inputs, strict=True)
    return [v for v, port in inputs if not port.is_argument and isinstance(v.type, ShapedType)]


def module_counts(program: Executable) -> dict[str, int]:
    """How many ops each submodule of a PyTorch module holds."""
    return ops_by_module(trace_dataflow(program._graph))


def fused_pairs(program: Executable) -> dict[str, int]:
    """How many edges of each pair lie inside a kernel."""
    return count_pairs(fused_edges(trace_dataflow(program._graph), _code(program)))


def tree(program: Executable, depth: int | None, shapes: bool) -> Text:
    if depth is not None and depth < 1:
        raise ValueError(f"the depth of a tree is at least 1, not {depth}")
    code = _code(program) if program._is_optimized else OpByOp(program._graph)
    names = {value.name for value in _captured(program)}
    captured = [value for value in code.graph.body.parameters if value.name in names]
    expression = program_tree(code.graph, captured, code.kernels, depth, shapes)
    return Text(draw_within(expression, shutil.get_terminal_size().columns))


def _stretches(graph: Graph, backend: str | None) -> list[Region]:
    if not is_fused(graph, backend):
        return []
    from vitrify.api.calls import fusion  # It loads PyTorch.

    return fusion.stretches(graph)


def explanation_of(
    graph: Graph, constants: Sequence[str], captured: Sequence[Value], backend: str | None
) -> Explanation:
    if not is_native(graph, backend):
        return TensorExplanation(graph, constants, captured, _stretches(graph, backend))
    return Explanation(graph, _observation(graph), constants, has_source=True)


def _explanation(program: Executable) -> Explanation:
    if not is_native(program._graph, None):
        return explanation_of(
            program._graph, program._constants, _captured(program), program._backend
        )
    # The file that a saved program names may be any other by now.
    return Explanation(program._graph, observe(program), program._constants, not program._is_loaded)


def explain(program: Executable) -> Text:
    return Text(_explanation(program))


def program_page(program: Executable, repeat: Repeat | None) -> str:
    return page(
        _explanation(program), program._entry, program, None if program._ports.states else repeat
    )


def notebook_view(program: Executable) -> str:
    return report.notebook_view(program._graph)


def page(explanation: Explanation, entry: Entry, otherwise: Call, repeat: Repeat | None) -> str:
    """`repeat` calls the function that it is given, with the program's arguments, once or more."""
    if repeat is None:
        return report.page(explanation, None)
    clocks: Clocks | Stopwatch
    if isinstance(explanation, TensorExplanation):
        clocks = Stopwatch(explanation.graph, explanation.working_nodes)
        run = compile_graph(clocks.graph, None)
    else:
        run, clocks = cast("Observation", explanation.code).with_clocks()
    call, clock, runs = entry.bind(run, otherwise), device_clock(), []

    def timed(*args: Any, **kwargs: Any) -> None:
        start = clock()
        call(*args, **kwargs)
        runs.append((clock() - start, clocks.take()))

    repeat(timed)
    seconds, nodes = min(runs, key=lambda run: run[0])
    return report.page(explanation, Profile(len(runs), seconds, nodes))
