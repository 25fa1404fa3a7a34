"""A program as Python source that needs only NumPy, SciPy or PyTorch."""

from vitrify.backends.source.module import write_source

__all__ = ["write_source"]
