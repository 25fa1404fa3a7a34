"""Measured times."""

from __future__ import annotations

from collections.abc import Mapping

from vitrify.ir import Node
from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(frozen=True)
class Profile:
    """The quickest of `runs` runs. `nodes` has seconds and launches by kernel or call."""

    runs: int
    seconds: float
    nodes: Mapping[Node, tuple[float, int]]


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits them."""
    rounded = float(f"{seconds:.3g}")
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if rounded >= size:
            return f"{rounded / size:g} {unit}"
    return f"{rounded / 1e-9:g} ns"
