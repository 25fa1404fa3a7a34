"""Expands the marks of `ops/derivatives.py` into a forward sweep and backward sweeps.

Inner spans go first. What they leave is ordinary code, so outer ones differentiate it again.
"""

from vitrify.transforms.gradients.expansion import expand
from vitrify.transforms.gradients.staged_rules import Tools

__all__ = ["Tools", "expand"]
