"""How many threads a kernel may use, the caller included."""

from __future__ import annotations

import os


def thread_count() -> int:
    if setting := os.environ.get("VITRIFY_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(
                f"VITRIFY_NUM_THREADS must be a whole number, 1 or more, not {setting!r}"
            )
        return int(setting)
    has_affinity = hasattr(os, "sched_getaffinity")
    cpus = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    # joblib, Dask and batch systems give each worker its share this way. It may be a list.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(share)) if share.isdecimal() and int(share) > 0 else cpus
