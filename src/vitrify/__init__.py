"""A dynamic-to-static compiler for Python array code."""

from vitrify.api.flatten import flatten
from vitrify.api.program import Program
from vitrify.api.specs import InputSpec
from vitrify.api.static import enable_to_static, not_to_static, to_static
from vitrify.errors import StagingError

__all__ = [
    "InputSpec",
    "Program",
    "StagingError",
    "enable_to_static",
    "flatten",
    "not_to_static",
    "to_static",
]
