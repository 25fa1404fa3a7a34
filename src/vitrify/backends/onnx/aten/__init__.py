"""PyTorch's calls as ONNX nodes. Importing this imports PyTorch and onnxscript.

`ops/aten/decomposition` breaks a call into steps that the exporter's library knows. `torchlib`
turns a step into nodes, `corrections` stands in where those would differ, and `call_rule` splices.
"""

from vitrify.backends.onnx.aten.call_rule import CallRule
from vitrify.backends.onnx.aten.operands import to_array

__all__ = ["CallRule", "to_array"]
