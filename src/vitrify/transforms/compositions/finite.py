"""How an infinity or a NaN spreads depends on the steps, which are not the library's."""

from __future__ import annotations

from typing import Any

import numpy as np


def finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise FloatingPointError("a transform or a factorisation has met an infinity or a NaN")
    return values
