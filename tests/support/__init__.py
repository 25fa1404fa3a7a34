"""What tests share. The names here are those that most tests need."""

from support.cases import (
    BACKENDS,
    MIXED,
    NEGATIVE,
    POSITIVE,
    SIGNS,
    case,
    check,
    host_calls,
    host_calls_made,
    needs_machine_code,
    rand,
    scenario,
)
from support.comparison import assert_same, assert_same_calls, observe
from support.strict import to_static

__all__ = [
    "BACKENDS",
    "MIXED",
    "NEGATIVE",
    "POSITIVE",
    "SIGNS",
    "assert_same",
    "assert_same_calls",
    "case",
    "check",
    "host_calls",
    "host_calls_made",
    "needs_machine_code",
    "observe",
    "rand",
    "scenario",
    "to_static",
]
