"""A model as one file, or as two if it is large."""

from __future__ import annotations

import os

import onnx
from onnx.external_data_helper import set_external_data

from vitrify.files import writing

LARGEST_INLINE = 2**31 - 2**26  # Protocol Buffers stop at 2 GB, and the graph needs room too.
_SMALLEST_EXTERNAL = 1024


def write_model(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    """Parameters past the limit go into a second file, the model's name with `.data` added."""
    is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > LARGEST_INLINE
    with writing(path) as draft:
        # `save_as_external_data` refuses a name that the working directory has.
        for tensor in model.graph.initializer if is_large else ():
            if len(tensor.raw_data) >= _SMALLEST_EXTERNAL:
                set_external_data(tensor, f"{draft.name}.data")
        onnx.save_model(model, draft, "protobuf")
        onnx.checker.check_model(draft, full_check=True)
        if is_large:
            onnx.load_external_data_for_model(model, os.fspath(draft.parent))
