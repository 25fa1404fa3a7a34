"""Tuples of a library's own classes, such as `torch.Size`, which cannot hold staged values.

While staging, a named tuple stands in for each. The real class is made from it at run time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

_CLASSES: dict[type, type[StandIn]] = {}


class StandIn(tuple[Any, ...]):
    stands_for: ClassVar[type]
    is_kept_by_operators: ClassVar[bool] = False  # Slices and sums are of this class too.
    _make: ClassVar[Any] = classmethod(tuple.__new__)

    # Not a plain method, which staging would take for code of the user's.
    __repr__: ClassVar[Any] = functools.partialmethod(lambda items: repr(items.stands_for(items)))

    def __init_subclass__(cls) -> None:
        _CLASSES[cls.stands_for] = cls
        cls.__name__ = cls.stands_for.__name__


def class_for(real: type) -> type[StandIn] | None:
    return _CLASSES.get(real)


def tuple_like(items: Iterable[Any], *operands: Any) -> tuple[Any, ...]:
    """The result of an operator on tuples."""
    kept = (type(each) for each in operands if getattr(each, "is_kept_by_operators", False))
    made: tuple[Any, ...] = next(kept, tuple)(items)
    return made
