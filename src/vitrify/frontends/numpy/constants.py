"""Which objects are NumPy's or SciPy's, which never change, and which calls have no effect."""

from __future__ import annotations

import math
import operator
import types
from typing import Any, SupportsIndex

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.library_calls import find, module_of
from vitrify.library_calls.table import is_multimethod

_PACKAGES = ("numpy", "scipy")


_VALUE_CLASSES = (np.dtype, np.finfo, np.iinfo, np.errstate)
_PYTHON_VALUES = (bool, int, float, complex, str, bytes, range, type(None), type(...))

# How many elements a call may be asked to make while staging.
_MOST_WORK = 1_000_000


def owns(thing: Any) -> bool:
    return module_of(thing).partition(".")[0] in _PACKAGES


def is_constant(thing: Any) -> bool:
    if isinstance(thing, np.generic):
        return not isinstance(thing, np.void)
    is_routine = isinstance(thing, type | np.ufunc | type(np.sum)) or is_multimethod(thing)
    is_routine = is_routine and owns(thing)
    is_marker = thing is vars(np)["_NoValue"]
    return is_routine or is_marker or isinstance(thing, _VALUE_CLASSES) or id(thing) in SUBSCRIPTED


def is_value(item: Any) -> bool:
    """Whether this never changes, and runs no code of the user's when NumPy looks at it."""
    if isinstance(item, type) and item in (*_PYTHON_VALUES, object):
        return True
    is_impure_routine = callable(item) and not isinstance(item, type | np.errstate)
    is_impure_routine = is_impure_routine and not is_pure(item)
    return type(item) in _PYTHON_VALUES or (is_constant(item) and not is_impure_routine)


def is_cheap(function: Any, arguments: list[Any]) -> bool:
    """Whether the call is quick. Integers may be sizes, so their product bounds the work."""
    lengths = [len(item[: _MOST_WORK + 1]) + 1 for item in arguments if isinstance(item, range)]
    takes_numbers = isinstance(function, np.ufunc | type) or function in (np.prod, np.sum)
    if not takes_numbers:
        sizes = [n for n in arguments if np.isscalar(n) and isinstance(n, SupportsIndex)]
        lengths += [abs(operator.index(n)) or 1 for n in sizes]
    return math.prod(sorted(lengths)[-32:]) <= _MOST_WORK


def _errstate_of(thing: Any) -> Any:
    """The `np.errstate` that this is, or that made this wrapper."""
    if type(thing) is np.errstate:
        return thing
    if not (isinstance(thing, types.FunctionType) and owns(thing)):
        return None
    if not thing.__code__.co_qualname.startswith("errstate."):
        return None
    held = [cell.cell_contents for cell in thing.__closure__ or ()]
    return next((item for item in held if type(item) is np.errstate), None)


def is_transparent(thing: Any) -> bool:
    state = _errstate_of(thing)
    if state is None:
        return False
    for name in ("all", "divide", "over", "under", "invalid"):
        mode = getattr(state, f"_{name}")
        if mode not in (None, "ignore", "warn"):
            staging.refuse(
                f"Compiled code does not detect floating-point errors, so np.errstate({name}="
                f"{mode!r}) would have no effect.",
                "Test the result with np.isfinite, or mark the function with not_to_static.",
            )
    return True


def is_pure(function: Any) -> bool:
    """Whether the result depends on the arguments alone, and only an `out` could be written."""
    if not owns(function):
        return False
    if isinstance(function, type):
        return function in _VALUE_CLASSES or issubclass(function, np.number | np.bool_)
    row = find(function)
    return row is not None and row.can_be_folded
