"""What rewritten code calls, for any array library. These names are what a front end may use."""

from vitrify.staging.capture import Capture, capture
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.demands import concrete
from vitrify.staging.core.emission import check, check_or_refuse, emit, emit_all, stage
from vitrify.staging.core.library import Forecast, Library, Unsupported
from vitrify.staging.core.rebinding import rebind
from vitrify.staging.core.trace import refuse
from vitrify.staging.core.values import Staged
from vitrify.staging.regions.branches import branch
from vitrify.staging.regions.loops import fold

__all__ = [
    "Capture",
    "Forecast",
    "Library",
    "Staged",
    "StagedList",
    "Unsupported",
    "branch",
    "capture",
    "check",
    "check_or_refuse",
    "concrete",
    "emit",
    "emit_all",
    "fold",
    "rebind",
    "refuse",
    "stage",
]
