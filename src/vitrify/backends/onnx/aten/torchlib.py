"""Has the library behind PyTorch's exporter translate one op, and splices its nodes in.

A translation depends only on dtypes, known sizes and constants, so layers that repeat share one.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
import onnxscript
import torch
from onnx import helper, numpy_helper
from onnxscript import ir

from vitrify.backends.onnx import floats
from vitrify.backends.onnx.aten.operands import Operand
from vitrify.backends.onnx.writer import (
    BOOL,
    F32,
    F64,
    IR_VERSION,
    OPSET,
    Tensor,
    Writer,
    dtype_named,
)
from vitrify.ir import DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.aten.decomposition.steps import Inexpressible, Step, leaves, map_leaves
from vitrify.quiet import no_own_logs

_LIBRARY_OPSET = 18
_CHANGED_SINCE = ("DFT", "GridSample")  # Other ops have only gained dtypes and options.

# ONNX Runtime lacks these for float64.
_COMPOSED = {
    **{name: name.lower() for name in ("Erf", "Tan", "Sinh", "Cosh")},
    **{name: f"arc{name[1:]}" for name in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")},
}
# And its own are not within 4 ulp for these.
_CORRECTED = {"Sin": floats.sin, "Cos": floats.cos, "Tanh": floats.tanh, "Sigmoid": floats.expit}


@functools.cache
def _registry() -> Any:
    registry = internals.ONNXRegistry  # It logs each op of a package that is not installed.
    with internals._disable_current_modes(), no_own_logs(registry.__module__):
        return registry.from_torchlib(OPSET)


def _function(op: Any) -> Any:
    return next((d.onnx_function for d in _registry().get_decomps(op) if not d.is_complex), None)


def has(op: Any) -> bool:
    return _function(op) is not None


@functools.cache
def _promotions() -> Any:
    return internals.TypePromotionTable()


def promotion_rule(op: Any) -> Any:
    return _promotions().get_rule(op.overloadpacket)


@lazy_dataclass(frozen=True)
class Fragment:
    graph: onnx.GraphProto
    dtypes: dict[str, DType]


def translate(step: Step, args: Any, kwargs: Any) -> Fragment:
    """A graph with an input for each `Operand` among the arguments."""
    op, opset = step.op, onnxscript.values.Opset("", OPSET)
    inputs: list[Any] = []

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Operand):
            kind = ir.TensorType(ir.DataType.from_numpy(leaf.dtype))
            shape = ir.Shape(leaf.sizes)
            inputs.append(internals.SymbolicTensor(opset, f"input{len(inputs)}", shape, kind))
            return inputs[-1]
        if isinstance(leaf, torch.dtype):
            return ir.DataType.from_numpy(dtype_named(leaf))
        is_option = isinstance(leaf, torch.device | torch.memory_format | torch.layout)
        return str(leaf) if is_option else leaf

    args, kwargs = map_leaves((args, kwargs), convert)
    if kwargs.get("dtype", 0) is None:
        kwargs["dtype"] = -1
    recorder = internals.OpRecorder(opset, {})
    try:
        with onnxscript.evaluator.default_as(recorder):
            outputs = _outputs(opset, _function(op)(*args, **kwargs), op, len(step.results))
        return _fragment(step, inputs, outputs, recorder)
    except Exception as error:
        raise Inexpressible(
            f"PyTorch's exporter cannot translate {op} with such arguments"
        ) from error


def _outputs(opset: Any, returned: Any, op: Any, count: int) -> list[Any]:
    if isinstance(returned, Sequence):
        return [opset.Identity(value) for value in returned[:count]]
    if str(internals.schema_of(op).returns[0].type).startswith("List"):
        return [opset.SequenceAt(returned, index) for index in range(count)]
    return [opset.Identity(returned)]


def _fragment(step: Step, inputs: list[Any], outputs: list[Any], recorder: Any) -> Fragment:
    functions = [
        found
        if isinstance(found, ir.Function)
        else ir.serde.deserialize_function(found.to_function_proto())
        for found in recorder.functions.values()
    ]
    imports = {"": OPSET} | {function.domain: 1 for function in functions}
    for function in functions:
        function.opset_imports[""] = OPSET
    graph = ir.Graph(inputs, outputs, nodes=recorder.nodes, opset_imports=imports, name="step")
    model = ir.Model(graph, ir_version=IR_VERSION, functions=functions)
    if functions:
        ir.passes.common.InlinePass()(model)
    for value in (value for node in graph for value in node.outputs):
        value.shape = value.type = None  # A function's annotations say that tensors have no axes.
    for value, place in zip(outputs, step.results, strict=False):
        if place is not None and place.shape != (
            0,
        ):  # Inference then rejects a translation that gives another shape.
            value.shape, value.dtype = ir.Shape(place.shape), ir.DataType.UNDEFINED
    ir.passes.common.NameFixPass()(model)
    if any(node.op_type in _CHANGED_SINCE for node in graph.all_nodes()):
        graph.opset_imports[""] = _LIBRARY_OPSET
        onnxscript.version_converter.convert_version(model, OPSET)
    if any(node.domain or node.op_type == "Dropout" for node in graph.all_nodes()):
        raise Inexpressible  # Runtimes take a `Dropout` to do nothing.
    typed = onnx.shape_inference.infer_shapes(ir.to_proto(model), check_type=True, strict_mode=True)
    described = itertools.chain(typed.graph.input, typed.graph.value_info, typed.graph.output)
    codes = {each.name: each.type.tensor_type.elem_type for each in described}
    dtypes = {name: helper.tensor_dtype_to_np_dtype(code) for name, code in codes.items() if code}
    return Fragment(typed.graph, dtypes)


def splice(writer: Writer, fragment: Fragment, arguments: Any) -> list[Tensor]:
    operands = [leaf for leaf in leaves(arguments) if isinstance(leaf, Operand)]
    values: dict[str, Tensor] = {
        each.name: operand for each, operand in zip(fragment.graph.input, operands, strict=True)
    }
    for node in fragment.graph.node:
        inputs = [values.get(name) for name in node.input]
        if (simpler := _simplified(writer, node, inputs)) is not None:
            values[node.output[0]] = simpler
            continue
        for name in filter(None, node.output):
            dtype = fragment.dtypes.get(name)  # None for a sequence
            values[name] = Tensor(
                writer, writer.name(node.op_type.lower()), dtype or BOOL, not dtype
            )
        outputs = [values[name].name if name else "" for name in node.output]
        writer.node(node.op_type, inputs, outputs)
        writer.nodes[-1].attribute.extend(node.attribute)
        for inner in _graphs(writer.nodes[-1]):
            _rename(writer, inner, {name: value.name for name, value in values.items()})
    return [values[output.name] for output in fragment.graph.output]


def _simplified(writer: Writer, node: onnx.NodeProto, inputs: list[Any]) -> Tensor | None:
    if node.op_type == "Constant":
        value = helper.get_attribute_value(attribute := node.attribute[0])
        if attribute.name == "value":
            return writer.constant(array := numpy_helper.to_array(value), array.dtype)
        return writer.constant(
            value, dtype_named("float32" if "float" in attribute.name else "int64")
        )
    first: Tensor | None = inputs[0] if inputs else None
    if first is None or node.op_type == "Identity":
        return first
    if node.op_type == "CastLike":
        return first.cast(inputs[1].dtype)
    if node.op_type == "Cast":
        code = next(each.i for each in node.attribute if each.name == "to")
        return first.cast(helper.tensor_dtype_to_np_dtype(code))
    if node.op_type == "Clip" and first.dtype.kind == "f":  # A missing bound would be finite.
        bounds = zip([*inputs[1:], None, None], (-math.inf, math.inf), strict=False)
        return first.op("Clip", *(writer.like(end if b is None else b, first) for b, end in bounds))
    if node.op_type in _COMPOSED and first.dtype == F64:
        return floats.RULES[_COMPOSED[node.op_type]](first)
    if node.op_type in _CORRECTED and first.dtype in (F32, F64):
        return _CORRECTED[node.op_type](first)
    if node.op_type == "Where" and inputs[1].dtype.kind in "biuf":
        return writer.where(*inputs)
    return None


def _graphs(node: onnx.NodeProto) -> Iterable[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]


def _rename(writer: Writer, graph: onnx.GraphProto, outer: dict[str, str]) -> None:
    own = [each.name for each in (*graph.input, *graph.initializer)]
    own += [name for node in graph.node for name in node.output if name]
    names = outer | {name: writer.name("inner") for name in own} | {"": ""}
    del graph.value_info[:]
    for each in (*graph.input, *graph.initializer, *graph.output):
        each.name = names[each.name]
        if isinstance(each, onnx.ValueInfoProto):  # Names of sizes hold only within the fragment.
            for size in each.type.tensor_type.shape.dim:
                size.ClearField("dim_param")
    for node in graph.node:
        node.input[:] = [names[name] for name in node.input]
        node.output[:] = [names[name] for name in node.output]
        node.name = writer.name("inner")
        for inner in _graphs(node):
            _rename(writer, inner, names)
