"""Calls that make floating-point errors raise. Python runs them, and so sees what follows them."""

from __future__ import annotations

import inspect
import warnings
from typing import Any

import numpy as np

from vitrify.errors import StagingError
from vitrify.staging.core.recovery import OverBudget
from vitrify.staging.core.trace import current, refuse

_FILTERING = (warnings.simplefilter, warnings.filterwarnings, warnings.catch_warnings)
_SETTERS = {id(each) for each in (*_FILTERING, np.seterr)}
_REASON = "This makes floating-point errors raise, and compiled code does not detect them."
_WAY_OUT = "Test the results with np.isfinite."


def refuse_raising(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if id(function) not in _SETTERS or not _asks_for_errors(function, args, kwargs):
        return
    place = current().place
    if place.is_in_library:
        refuse(_REASON, _WAY_OUT)
    # Not only this function must be Python: its callers go on under the setting.
    raise OverBudget(StagingError(_REASON, _WAY_OUT, place.location), is_refusal=True)


def _asks_for_errors(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if function is np.seterr:
        modes = (each for each in (*args, *kwargs.values()) if type(each) is str)
        return any(mode not in ("ignore", "warn") for mode in modes)
    given = dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
    action, category = given.get("action"), given.get("category", Warning)
    is_other = isinstance(category, type) and not issubclass(RuntimeWarning, category)
    return not is_other and action is not None and (type(action) is not str or action == "error")
