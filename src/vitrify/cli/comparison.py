"""Whether a compiled run gave what the eager run gave.

Types, dtypes, shapes, containers, integers, NaN and infinities must be the same. Other floats may
differ by rounding.
"""

from __future__ import annotations

import dataclasses
import reprlib
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from vitrify.cli.tensors import as_array, is_tensor
from vitrify.lazy_dataclasses import lazy_dataclass

_ROUNDINGS_NEAR_ZERO = 64
_NUMERIC = np.ndarray | np.generic | float | complex


@lazy_dataclass(frozen=True)
class Tolerance:
    """A float may be off by `absolute + relative * (its size + the mean size in its array)`.

    The mean is there for elements that cancel to almost nothing. None means a default that suits
    the precision.
    """

    relative: float | None = None
    absolute: float | None = None


def first_difference(
    eager: Mapping[str, Any], compiled: Mapping[str, Any], tolerance: Tolerance | None = None
) -> str | None:
    """A sentence on the first difference between two sets of named values, if there is one."""
    pairs = [pair for name in eager for pair in _pairs(name, eager[name], compiled[name], set())]
    # A float64 result may have been computed in float32, so the coarsest float in sight decides.
    epsilon = max((_epsilon(wanted) for _, wanted, _ in pairs), default=0.0)
    given = tolerance or Tolerance()
    relative = epsilon**0.5 if given.relative is None else given.relative
    absolute = _ROUNDINGS_NEAR_ZERO * epsilon if given.absolute is None else given.absolute
    for path, wanted, found in pairs:
        if _form(wanted) != _form(found) or type(wanted) is not type(found):
            return f"{path} is {_form(found)}, but eagerly {_form(wanted)}"
        if _parts(wanted) is None and (problem := _differs(wanted, found, relative, absolute)):
            return path + problem
    return None


def tensors_in(value: Any) -> list[Any]:
    if "torch" not in sys.modules:
        return []
    return [part for _, part, _ in _pairs("", value, value, set()) if is_tensor(part)]


def _pairs(path: str, wanted: Any, found: Any, seen: set[int]) -> Iterator[tuple[str, Any, Any]]:
    """The two values, then their parts as far as they have the same ones."""
    yield path, wanted, found
    wanted_parts, found_parts = _parts(wanted), _parts(found)
    if wanted_parts and found_parts and id(wanted) not in seen:
        for step in wanted_parts:
            if step in found_parts:
                inside = seen | {id(wanted)}
                yield from _pairs(path + step, wanted_parts[step], found_parts[step], inside)


def _parts(value: Any) -> dict[str, Any] | None:
    """What a container or a plain object holds, by the subscript or attribute that reaches it."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return {f"[{position}]": item for position, item in enumerate(value)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {str(list(index)): item for index, item in np.ndenumerate(value)}
    if isinstance(value, _NUMERIC | type) or is_tensor(value):
        return None
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    public = [name for name in names if not name.startswith("__") and hasattr(value, name)]
    return {f".{name}": getattr(value, name) for name in public} or None


def _form(value: Any) -> str:
    name = type(value).__name__
    if isinstance(value, np.ndarray):
        return f"{name} of {value.dtype} with shape {value.shape}"
    if is_tensor(value):
        return f"{name} of {value.dtype} with shape {tuple(value.shape)} on {value.device}"
    if isinstance(value, np.generic):
        return f"numpy.{name}"
    if isinstance(value, list | tuple | deque):
        return f"{name} of length {len(value)}"
    if isinstance(value, Mapping):
        return f"{name} with keys {list(value)}"
    if parts := _parts(value):
        return f"{name} with {', '.join(sorted(parts))}"
    return name


def _epsilon(value: Any) -> float:
    if is_tensor(value) and (value.is_floating_point() or value.is_complex()):
        return float(sys.modules["torch"].finfo(value.dtype).eps)
    if isinstance(value, _NUMERIC) and (dtype := np.asarray(value).dtype).kind in "fc":
        return float(np.finfo(dtype).eps)
    return 0.0


def _differs(wanted: Any, found: Any, relative: float, absolute: float) -> str | None:
    if not (isinstance(wanted, _NUMERIC) or is_tensor(wanted)):
        has_equality = any("__eq__" in vars(base) for base in type(wanted).__mro__[:-1])
        if has_equality and not np.all(wanted == found):
            return f" is {reprlib.repr(found)}, but eagerly {reprlib.repr(wanted)}"
        return None
    wanted, found = as_array(wanted), as_array(found)
    if wanted.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            sizes = np.abs(wanted[np.isfinite(wanted)])
            mean = float(np.sum(sizes / sizes.size, dtype=np.float64))
            slack = absolute + relative * mean
            same = np.isclose(found, wanted, relative, slack, equal_nan=True)
    else:
        same = (wanted == found) | (wanted.tobytes() == found.tobytes())
    if np.all(same):
        return None
    index = np.unravel_index(np.argmin(same), wanted.shape)
    values = f" is {found[index]!s}, but eagerly {wanted[index]!s}"
    if not index:
        return values
    count = np.count_nonzero(~same)
    return f"[{', '.join(map(str, index))}]{values} ({count} of {wanted.size} elements differ)"
