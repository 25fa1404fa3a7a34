"""Programs as ONNX models, with their branches and loops."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vitrify import ops
from vitrify.analysis.kinds import why_no_export
from vitrify.analysis.sharing import Sharing
from vitrify.backends.onnx.results import output_values
from vitrify.backends.onnx.rules import RULES
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import IR_VERSION, OPSET, Tensor, Writer, value_info
from vitrify.ir import Graph, ListType, Node, ObjectType, Region, ShapedType, TensorType, Value
from vitrify.location import Location
from vitrify.ops.tensors import uses_tensors
from vitrify.passes.c_order import promising_c_order
from vitrify.passes.cells import without_cells
from vitrify.passes.checked_blocks import branch_on_checks
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.one_type import with_one_type, with_usual_options
from vitrify.passes.real_pairs import with_real_pairs
from vitrify.passes.separate_state import with_separate_state
from vitrify.passes.simplify import simplify
from vitrify.signature.host_kinds import Write, kind_of
from vitrify.signature.ports import Port, Ports, refusal_of_write


def export(graph: Graph, ports: Ports) -> onnx.ModelProto:
    graph = promising_c_order(graph, ports.usually_in_c_order())
    graph, result = with_one_type(simplify(branch_on_checks(without_cells(graph))), ports.result)
    graph, result = with_usual_options(graph, result)
    graph = with_separate_state(graph, ports)
    graph, ports = with_real_pairs(remove_dead_code(graph), ports)
    graph = remove_dead_code(graph)
    writer = Writer([port.name for port in ports.inputs])
    writer.location = ports.defined_at
    if graph.body.results is None:
        writer.location = graph.body.nodes[-1].location
        writer.refuse("The function always raises for such arguments.", "Export it for others.")
    for node in _on_paths_that_return(graph.body):
        if lack := why_no_export(node):
            writer.location = node.location
            writer.refuse(f"ONNX cannot hold {lack[0]}.", lack[1])
    inputs = dict(zip(graph.body.parameters, ports.inputs, strict=True))
    t = _translator(writer, graph, inputs)
    model = helper.make_model(
        helper.make_graph([], graph.name, [], []),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="vitrify",
        producer_version=importlib.metadata.version("vitrify"),
    )
    _refuse_lasting_writes(t, graph)
    finals = {value: value for value in t.sharing.written_inputs}
    finals |= {
        graph.body.parameters[x.position]: graph.body.results[x.result] for x in ports.states
    }
    used = _used_values(graph)
    stored: dict[int, Tensor] = {}
    for value, port in inputs.items():
        is_input = value in finals or (port.is_argument and not isinstance(value.type, ObjectType))
        if is_input or value in used:
            writer.location = used.get(value) or ports.defined_at
            _add_input(t, model.graph, value, port, None if is_input else stored)
    t.region(graph.body)

    writer.location = ports.returned_at
    results = list(output_values(t, result, graph.body.results))
    names = ["output"] if len(results) == 1 else [f"output_{i}" for i in range(len(results))]
    for value, final in finals.items():
        results, names = [*results, final], [*names, f"{inputs[value].name}_final"]
    if not results:
        writer.refuse("The function has no result for a model to give.", "Return an array.")
    for value, name in zip(results, names, strict=True):
        while any(port.name == name for port in ports.inputs):
            name += "_"
        _add_output(t, model.graph, value, name)
    needed = {name for node in _all_nodes(writer.nodes) for name in node.input}
    model.graph.node.extend(node for node in writer.constant_nodes if node.output[0] in needed)
    model.graph.node.extend(writer.nodes)
    _warn_of_missing_kernels(writer)
    return model


def _translator(writer: Writer, graph: Graph, inputs: dict[Value, Port]) -> Translator:
    if not uses_tensors(graph):
        return Translator(writer, graph, Sharing(graph), RULES)
    if importlib.util.find_spec("onnxscript") is None:
        raise ImportError("exporting PyTorch code to ONNX needs vitrify's `torch` extra")
    from vitrify.backends.onnx.aten import CallRule

    captured = {v: port.captured for v, port in inputs.items() if isinstance(v.type, TensorType)}
    strided = [v for v, held in captured.items() if held is not None and not held.is_contiguous()]
    return Translator(
        writer, graph, Sharing(graph, strided), RULES | {ops.ATEN: CallRule(captured)}
    )


def _used_values(graph: Graph) -> dict[Value, Location | None]:
    """Each value that something uses, with the line that first does."""
    used: dict[Value, Location | None] = {}
    for node in graph.body.walk():
        yielded = [value for region in node.regions for value in region.results or ()]
        if node.op.name != "host" or node.results or not node.attributes["pure"]:
            for value in node.operands + yielded:
                used.setdefault(value, node.location)
    return dict.fromkeys(graph.body.results or ()) | used


def _all_nodes(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    graphs = [a.g for node in nodes for a in node.attribute if a.type == a.GRAPH]
    return [*nodes, *(inner for graph in graphs for inner in _all_nodes(graph.node))]


def _add_input(
    t: Translator,
    graph: onnx.GraphProto,
    value: Value,
    port: Port,
    stored: dict[int, Tensor] | None,
) -> None:
    """Without `stored`, callers may give it. That has tied parameters, which have several names."""
    if isinstance(value.type, ObjectType):
        return  # What uses it is refused, unless that only happens on the way to a `raise`.
    dtype = t.dtype_of(value)
    own = Tensor(t.writer, port.name, dtype)
    tensor = own if stored is None else stored.setdefault(id(port.captured), own)
    if stored is None:
        sizes = enumerate(port.shape)
        shape = [f"{port.name}_size_{axis}" if size is None else size for axis, size in sizes]
        graph.input.append(value_info(port.name, dtype, shape))
    if tensor is own and not port.is_argument:
        contents, kind = _contents(value, port), helper.np_dtype_to_tensor_dtype(dtype)
        added = graph.initializer.add(name=port.name, dims=contents.shape, data_type=kind)
        added.raw_data = numpy_helper.tobytes_little_endian(contents)
        if stored is not None:
            t.writer.foldable.add(port.name)
    t.define(value, tensor)


def _contents(value: Value, port: Port) -> np.ndarray[Any, Any]:
    if not isinstance(value.type, TensorType):
        return np.asarray(port.captured)
    from vitrify.backends.onnx.aten import to_array

    return to_array(port.captured)


def _on_paths_that_return(region: Region) -> Iterator[Node]:
    for node in region.nodes if region.results is not None else ():
        yield node
        for inner in node.regions:
            yield from _on_paths_that_return(inner)


def _refuse_lasting_writes(t: Translator, graph: Graph) -> None:
    for node in _on_paths_that_return(graph.body):
        if isinstance(kind := kind_of(node), Write):
            t.writer.location = node.location
            t.writer.refuse(*refusal_of_write(kind.label))


def _add_output(t: Translator, graph: onnx.GraphProto, value: Value, name: str) -> None:
    dtype, kind = t.dtype_of(value), value.type
    tensor = t.tensor(value)
    if tensor.is_sequence and t.pool_of(value):
        t.writer.refuse(
            "The arrays in this list are changed after they are put in.", "Append copies of them."
        )
    if not tensor.is_sequence and t.token.tensor is not t.writer.constant(0):
        tensor = tensor.reshape(tensor.shape + t.token.tensor)
    t.writer.node("Identity", [tensor], [name])
    if isinstance(kind, ListType):
        shape = kind.item.shape if isinstance(kind.item, ShapedType) else (None,)
    else:
        shape = getattr(kind, "shape", ())
    graph.output.append(value_info(name, dtype, shape, tensor.is_sequence))


def _warn_of_missing_kernels(writer: Writer) -> None:
    if importlib.util.find_spec("onnxruntime") is None:
        return
    from onnxruntime.capi import _pybind_state

    supported: dict[str, set[str]] = {}
    for kernel in _pybind_state.get_all_opkernel_def():
        first, last = kernel.version_range
        if (
            kernel.provider == "CPUExecutionProvider"
            and not kernel.domain
            and first <= OPSET <= last
        ):
            types = (name for names in kernel.type_constraints.values() for name in names)
            supported.setdefault(kernel.op_name, set()).update(types)
    for (op_type, dtype), where in writer.first_uses.items():
        if dtype == np.float16:
            continue  # It falls back on float32 by itself.
        name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()
        if supported.get(op_type) and not any(f"({name})" in t for t in supported[op_type]):
            writer.location = where
            writer.warn(f"ONNX Runtime has no kernel for {op_type} on {dtype}; try another dtype.")
