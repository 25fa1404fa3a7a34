"""Programs that hold tensors, as Python `if`, `for` and `while` around PyTorch's operators.

Autograd records these calls as it records eager's, so gradients need nothing of ours.
"""

from vitrify.backends.torch.source import compile_graph

__all__ = ["compile_graph"]
