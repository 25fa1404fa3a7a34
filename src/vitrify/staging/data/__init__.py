"""Data that programs have no type for, whose parts native code reaches all the same.

The real object stays opaque, and whatever is not listed in these modules is a host call on it.
"""

from __future__ import annotations

import contextlib
from typing import Any

from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.data import buffers, foreign_arrays, records, text, times


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stage a call that would be a host call, or raise `Unsupported`."""
    for module in () if kwargs or not args else (text, times, records):
        with contextlib.suppress(Unsupported):
            return module.call(function, args)
    with contextlib.suppress(Unsupported):
        return foreign_arrays.call(function, args, kwargs)
    return buffers.call(function, args, kwargs)


def has_items(thing: Any) -> bool:
    """Whether a loop over this can count through its indices natively."""
    return text.is_data(thing) or foreign_arrays.has_items(thing) or buffers.has_items(thing)


def length(thing: Any) -> Any:
    return apply(len, text.vector(thing) if text.is_data(thing) else thing)
