"""Checks a program's inputs against their types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from vitrify.ir import Type


def make_check(kinds: Sequence[Type]) -> Callable[..., bool]:
    def fits(*values: Any) -> bool:
        return all(kind.accepts(value) for kind, value in zip(kinds, values, strict=True))

    return fits
