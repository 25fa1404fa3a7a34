"""Questions about memory that only a run can answer. They are staged."""

from __future__ import annotations

from typing import Any

import numpy as np


def are_apart(first: Any, second: Any) -> Any:
    return not np.shares_memory(first, second)


def is_dense(array: Any) -> Any:
    return array.flags.c_contiguous or array.flags.f_contiguous


def are_same(before: Any, after: Any) -> Any:
    return bool(np.all((before == after) | (before != before)))
