"""The rule of each primitive, and of each library call that has one."""

from vitrify.transforms.gradients.rules import elementwise, library, memory, products, regions
from vitrify.transforms.gradients.rules.library_table import find
from vitrify.transforms.gradients.rules.step import PRIMITIVES

__all__ = ["PRIMITIVES", "elementwise", "find", "library", "memory", "products", "regions"]
