"""Op frequency for any ONNX model. `Constant` nodes and initializers are no ops.

A subgraph sees the names of the graphs around it. A call of a model's own function is one op.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from pathlib import Path
from typing import Any

from vitrify.inspection.frequency import OpFrequency, pair_name


def count_onnx_ops(file: Path) -> OpFrequency:
    """Raises ValueError if the file holds no model. Weights in other files are not read."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(file.read_bytes())
    except DecodeError:
        raise ValueError("it is not an ONNX model") from None
    if not model.HasField("graph"):
        raise ValueError("it is not an ONNX model")
    return count_model_ops(model)


def count_model_ops(model: Any) -> OpFrequency:
    singles, pairs = Counter[str](), Counter[str]()

    def visit(graph: Any, outer: ChainMap[str, str | None]) -> None:
        given = [value.name for value in (*graph.input, *graph.initializer)]
        producers = outer.new_child(dict.fromkeys(given))
        for node in graph.node:
            producers.update({output: _name(node) for output in node.output if output})
        for node in graph.node:
            if name := _name(node):
                singles[name] += 1
                sources = filter(None, map(producers.get, node.input))
                pairs.update(pair_name(source, name) for source in sources)
            for attribute in node.attribute:
                for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                    visit(inner, producers)

    visit(model.graph, ChainMap())
    return OpFrequency(singles.most_common(), pairs.most_common())


def _name(node: Any) -> str | None:
    if node.domain in ("", "ai.onnx"):
        return None if node.op_type == "Constant" else str(node.op_type)
    return f"{node.domain}.{node.op_type}"
