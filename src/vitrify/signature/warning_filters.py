"""Whether NumPy's `RuntimeWarning`s may be errors now, which only an eager run would raise."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from vitrify.quiet import OneThread, warning_filters
from vitrify.signature.access import APPLIED, CALLED, ITEM
from vitrify.signature.guards import Signature, constant

# The latest filters of each kind. Comparing lists runs no Python, and so is quick.
_harmless: list[Any] = []
_raising: list[Any] = [None]
_ARE_HARMLESS = _harmless.__eq__


def are_errors() -> bool:
    filters = warning_filters()
    if filters != _raising and filters != _harmless:
        (_raising if _may_raise(filters) else _harmless)[:] = filters
    return bool(filters == _raising)


def _may_raise(filters: list[Any]) -> bool:
    for action, message, category, module, line in list(filters):
        takes_all = issubclass(RuntimeWarning, category)
        if isinstance(message, OneThread) or not (takes_all or _is_numpys(category)):
            continue
        if action == "error":
            return True
        if takes_all and not (message or module or line):
            return False
    return False


def _is_numpys(category: type) -> bool:
    return issubclass(category, RuntimeWarning) and category.__module__.startswith("numpy")


def require_no_errors(signature: Signature) -> None:
    label = "the warnings filters"
    if getattr(sys.flags, "context_aware_warnings", False):
        filters = constant(warning_filters, label).part(CALLED, ())
    else:
        filters = constant(vars(warnings), label).part(ITEM, "filters", warnings.filters)
    signature.require_alike(filters.part(APPLIED, _ARE_HARMLESS), True, lambda *_: not are_errors())
