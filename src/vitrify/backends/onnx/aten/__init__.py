"""PyTorch's calls as ONNX nodes. Importing this imports PyTorch and onnxscript.

`recording` breaks one call into steps that the exporter's library knows, `torchlib` turns a step
into nodes, `corrections` stands in where those would differ from eager, and `calls` splices them.
"""

from vitrify.backends.onnx.aten.call_rule import CallRule
from vitrify.backends.onnx.aten.steps import to_array

__all__ = ["CallRule", "to_array"]
