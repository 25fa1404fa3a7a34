"""What PyTorch's calls mean. It is imported only where PyTorch already is.

Numbers and NumPy's arrays mean here what they mean without PyTorch.
"""

from vitrify.frontends.torch.torch_library import TorchLibrary
from vitrify.staging.core.library import Library

LIBRARY: Library = TorchLibrary()

__all__ = ["LIBRARY"]
