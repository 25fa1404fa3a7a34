"""The name by which the pickles of version 0.1.0 rebuild a `Program`."""

from vitrify.api.program import from_bytes

__all__ = ["from_bytes"]
