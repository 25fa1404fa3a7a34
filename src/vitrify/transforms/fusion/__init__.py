"""Turns stretches of a program's tensor ops into programs of primitives, on the same memory.

A stretch is pure: it writes only tensors that it made. So whenever its primitives fail, or meet
what they were not made for, PyTorch runs the same nodes op by op, and has the last word.
"""

from vitrify.transforms.fusion.derivatives import backward, forward
from vitrify.transforms.fusion.lowering import Lowered, lower, takes_tensor
from vitrify.transforms.fusion.partition import Stretch, partition
from vitrify.transforms.fusion.rules import recipes
from vitrify.transforms.fusion.tensors import Layout, Misfit, Unfused

__all__ = [
    "Layout",
    "Lowered",
    "Misfit",
    "Stretch",
    "Unfused",
    "backward",
    "forward",
    "lower",
    "partition",
    "recipes",
    "takes_tensor",
]
