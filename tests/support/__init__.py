"""What tests share. The names here are those that most tests need."""

from support.cases import (
    BACKENDS,
    MIXED,
    NEGATIVE,
    POSITIVE,
    SIGNS,
    assert_same,
    case,
    check,
    host_calls,
    observe,
    rand,
    scenario,
)

__all__ = [
    "BACKENDS",
    "MIXED",
    "NEGATIVE",
    "POSITIVE",
    "SIGNS",
    "assert_same",
    "case",
    "check",
    "host_calls",
    "observe",
    "rand",
    "scenario",
]
