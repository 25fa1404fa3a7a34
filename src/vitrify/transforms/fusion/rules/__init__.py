"""One rule for each ATen op that has primitives. PyTorch's composite ops are broken into these."""

from vitrify.ops.aten.decomposition.recording import Recipes, Target
from vitrify.transforms.fusion.rules import (
    creation,
    indexing,
    pointwise,
    reductions,
    rewrites,
    views,
)
from vitrify.transforms.fusion.rules.site import RULES

__all__ = ["RULES", "creation", "indexing", "pointwise", "recipes", "reductions", "views"]


def recipes() -> Recipes:
    """PyTorch's table of decompositions keeps values, but not always gradients and strides."""
    has = RULES.__contains__
    return Recipes(Target(has, rewrites.RULES, has_in_place=has, trusts_table=lambda op: False))
