"""Calls after which floating-point errors raise or are recorded. Python runs all that follows."""

from __future__ import annotations

import inspect
import types
import warnings
from typing import Any

import numpy as np

from vitrify.errors import StagingError
from vitrify.staging.core.recovery import OverBudget
from vitrify.staging.core.trace import current, refuse

_FILTERING = (warnings.simplefilter, warnings.filterwarnings, warnings.catch_warnings)
_SETTERS = {id(each) for each in (*_FILTERING, np.seterr)}
_RAISES = "This makes floating-point errors raise, and compiled code does not detect them."
_RECORDS = "This records warnings, and compiled code issues none for floating-point errors."
_WAY_OUT = "Test the results with np.isfinite."


class RecordsWarnings(StagingError):
    """No guard sees it, since callers such as test runners record too. So nothing is compiled."""


def refuse_noticing(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if id(function) not in _SETTERS:
        return
    place = current().place
    if function is warnings.catch_warnings and kwargs.get("record", False) is not False:
        error: StagingError = RecordsWarnings(_RECORDS, _WAY_OUT, place.location)
    elif _asks_for_errors(function, args, kwargs):
        error = StagingError(_RAISES, _WAY_OUT, place.location)
    else:
        return
    if place.is_in_library:
        refuse(error.reason, error.way_out)
    # Not only this function must be Python: its callers go on under the setting.
    raise OverBudget(error, is_refusal=True)


def may_record(code: types.CodeType) -> bool:
    """For code that is run without being staged."""
    keywords = (each for each in code.co_consts if type(each) is tuple)
    return "catch_warnings" in code.co_names and any("record" in each for each in keywords)


def _asks_for_errors(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if function is np.seterr:
        modes = (each for each in (*args, *kwargs.values()) if type(each) is str)
        return any(mode not in ("ignore", "warn") for mode in modes)
    given = dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
    action, category = given.get("action"), given.get("category", Warning)
    is_other = isinstance(category, type) and not issubclass(RuntimeWarning, category)
    return not is_other and action is not None and (type(action) is not str or action == "error")
