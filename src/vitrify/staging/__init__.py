"""What rewritten code calls, for any array library. These names are what a front end may use."""

from vitrify.staging.branches import branch
from vitrify.staging.capture import Capture, capture
from vitrify.staging.demands import concrete
from vitrify.staging.library import Forecast, Library, Unsupported
from vitrify.staging.loops import fold
from vitrify.staging.rebinding import rebind
from vitrify.staging.trace import check, check_or_refuse, emit, emit_all, refuse, stage
from vitrify.staging.values import Staged, StagedList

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
