"""Every function, class, method and attribute that a saved program can reach.

A name from a file is only ever looked up here: among the library table's saved rows, and a few
helpers of ours that keep the same rules.
"""

from __future__ import annotations

import string
from typing import Any

from vitrify.backends.saved.fields import Unreadable, unexpected
from vitrify.library_calls import ROWS, Does, find
from vitrify.signature import builders, markers

_ROWS = {name: row for name, row in ROWS.items() if row.is_saved}
_METHODS = [row for row in _ROWS.values() if row.place[1] not in ("", "ufunc")]
ATTRIBUTES = frozenset(
    (
        *(row.member for row in _METHODS),
        *("T", "mT", "real", "imag", "shape", "size", "ndim", "dtype", "itemsize", "args"),
        *("eigenvalues", "eigenvectors", "U", "S", "Vh", "Q", "R", "sign", "logabsdet"),
    )
)

# What an object of unknown class may do when its method of such a name is called.
UPDATING_METHODS = frozenset(row.member for row in _METHODS if Does.WRITE in row.does)


def has_plain_fields(message: str) -> bool:
    """Whether `str.format` would take no attribute or item of its arguments."""
    return all(
        "." not in field and "[" not in field and has_plain_fields(style or "")
        for _, field, style, _ in string.Formatter().parse(message)
        if field is not None
    )


def format_text(message: str, /, *args: Any, **kwargs: Any) -> str:
    if not has_plain_fields(message):
        raise ValueError("a saved program's format strings cannot take attributes or items")
    return str.format(message, *args, **kwargs)


_HELPERS: dict[str, Any] = {
    "builtins.str.format": format_text,
    "vitrify.dict_of": builders.dict_of,
    "vitrify.set_of": builders.set_of,
    "vitrify.end": markers.END,
    "vitrify.f_string": builders.f_string,
    "vitrify.listed_row": builders.listed_row,
    "vitrify.listed_rows": builders.listed_rows,
    "vitrify.mixed_numbers": builders.mixed_numbers,
    "vitrify.mixed_rows": builders.mixed_rows,
    "vitrify.order": builders.sort_order,
    "vitrify.sorted_by": builders.sorted_by,
    "vitrify.unpack": builders.unpacked,
}


ALL = (*_ROWS, *_HELPERS)


def resolve(name: object) -> Any:
    if type(name) is not str:
        raise unexpected(name, "the name of a function or class")
    if name in _HELPERS:
        return _HELPERS[name]
    if name not in _ROWS:
        raise Unreadable(f"it uses {name[:100]!r}, which this release lets no saved program use")
    try:
        return _ROWS[name].function
    except (ImportError, AttributeError):
        raise Unreadable(f"it calls {name}, which is not installed") from None


def name_of(thing: object) -> str | None:
    if (row := find(thing)) and (row.is_saved or row.name in _HELPERS):
        return row.name
    return next((name for name, helper in _HELPERS.items() if helper is thing), None)
