"""How many threads a kernel may use, the caller included."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def thread_count() -> int:
    if setting := os.environ.get("VITRIFY_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(
                f"VITRIFY_NUM_THREADS must be a whole number, 1 or more, not {setting!r}"
            )
        return int(setting)
    has_affinity = hasattr(os, "sched_getaffinity")
    cpus = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    limits = [cpus, *_quotas(_MEMBERSHIPS, _GROUPS)]
    # joblib, Dask and batch systems give each worker its share this way. It may be a list.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min([*limits, int(share)] if share.isdecimal() and int(share) > 0 else limits)


@cache
def _quotas(memberships: Path, groups: Path) -> list[int]:
    """How many CPUs' time each control group around this process allows, rounded up."""
    quotas = []
    for files in _quota_files(memberships, groups):
        with contextlib.suppress(OSError, ValueError):  # No limit is "max", -1 or no file.
            quota, period = (int(word) for file in files for word in file.read_bytes().split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _quota_files(memberships: Path, groups: Path) -> Iterator[list[Path]]:
    """A container may see its own group as the root, while the path is still the host's."""
    try:
        lines = os.fsdecode(memberships.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:  # version 2
                yield [groups / folder / "cpu.max"]
            elif "cpu" in controllers.split(","):
                yield [groups / "cpu" / folder / f"cpu.cfs_{n}_us" for n in ("quota", "period")]
