"""Writes a model whole or not at all."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import onnx

LARGEST_INLINE = 2**31 - 2**26  # Protocol Buffers stop at 2 GB, and the graph needs room too.


def write_model(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    """Parameters past the limit go into a second file, the model's name with `.data` added."""
    path = Path(path)
    is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > LARGEST_INLINE
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".vitrify-") as folder:
        draft, data = Path(folder, path.name), f"{path.name}.data"
        onnx.save_model(model, draft, "protobuf", save_as_external_data=is_large, location=data)
        onnx.checker.check_model(draft, full_check=True)
        if is_large:
            onnx.load_external_data_for_model(model, folder)
            os.replace(Path(folder, data), path.with_name(data))
        os.replace(draft, path)
