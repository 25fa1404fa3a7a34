"""A dynamic-to-static compiler for Python array code."""

from vitrify.api.flatten import flatten

__all__ = ["flatten"]
