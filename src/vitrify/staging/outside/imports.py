"""An `import` in a function. Staging makes it, unless that would run a module out of its turn."""

from __future__ import annotations

import importlib.util
import sys
import types
from typing import Any

from vitrify.errors import StagingError
from vitrify.signature.access import ITEM
from vitrify.signature.guards import constant
from vitrify.staging.core import kinds
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.trace import current, state
from vitrify.staging.outside import admission


def prepare(name: str, part: str | None = None) -> None:
    """For `import name`, or `from name import part`."""
    trace, module = current(), sys.modules.get(name)
    is_done = module and (part is None or part in vars(module) or "__path__" not in vars(module))
    if trace.place.is_in_library or is_done:
        return
    package = name.partition(".")[0]
    is_missing = is_not_found(package)
    is_foreign = not is_missing and _is_foreign(package)
    if trace.effects.has_disturbed or kinds.is_outside(sys.path):  # The path may be another by now.
        is_in_turn = is_foreign and not state(Recovery).run_apart
    else:
        is_first = not (trace.effects.impure_calls or any(x.is_conditional for x in trace.scopes))
        is_in_turn = is_missing or is_foreign or is_first
    if not is_in_turn:
        reason = f"This is the first import of {name}, which would run too early."
        raise OverBudget(StagingError(reason, "Import it before the call.", trace.place.location))
    if is_missing and not trace.guards.history.is_snapshot:
        admission.answer(is_not_found, (package,))


def imported(name: str) -> Any:
    """What an import has just given, under a guard that it still would. It may be a mock."""
    trace, module = current(), sys.modules[name]
    source = constant(sys.modules, "sys.modules", stable=True).part(ITEM, name, module, name)
    if not isinstance(module, types.ModuleType):
        return admission.admit(trace.guards.note(source))
    if not trace.place.is_in_library:
        trace.guards.require_is(source, module)
    return module


def is_not_found(package: str) -> bool:
    if package in sys.modules:
        return sys.modules[package] is None
    return importlib.util.find_spec(package) is None


def _is_foreign(package: str) -> bool:
    if package in sys.modules:
        spec = getattr(sys.modules[package], "__spec__", None)
    else:
        spec = importlib.util.find_spec(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    is_ours = package == "vitrify" or package in sys.stdlib_module_names
    return is_ours or any(map(kinds.is_installed, places))
