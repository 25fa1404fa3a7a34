"""Which PyTorch this process has imported, and whether vitrify can look into its tensors.

The front end relies on private names, so it serves only the releases that it was tested with. The
tensors and modules of any other are objects like the rest, on which Python works.
"""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

OLDEST, NEWEST = (2, 13), (2, 16)

failures: list[str] = []  # to load the front end


def imported_torch() -> Any:
    """None also for a stand-in, and early in an import that another thread has begun."""
    torch = sys.modules.get("torch")
    return torch if isinstance(getattr(getattr(torch, "nn", None), "Module", None), type) else None


def torch_problem() -> str | None:
    """Why the imported PyTorch is not supported, if there is one."""
    if failures:
        return f"vitrify cannot use this build of PyTorch ({failures[0]})."
    return _release_problem(torch.__version__) if (torch := imported_torch()) else None


@functools.cache
def _release_problem(version: str) -> str | None:
    if OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST:
        return None
    tested = " to ".join(f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
    return f"vitrify supports PyTorch {tested}, and this is {version}."
