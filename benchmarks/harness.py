"""What the benchmarks share: copies, checks, clocks and tables."""

import contextlib
import math
import os
import platform
import sys
import tempfile
import time
from importlib import metadata

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table


def fresh(arguments):
    return [a.copy(order="K") if isinstance(a, np.ndarray) else a for a in arguments]


def agrees(found, wanted, tolerance):
    """Equal integers, or floats that are close one by one or in the norm."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    if found.shape != wanted.shape:
        return False
    if wanted.dtype.kind not in "fc":
        return np.array_equal(found, wanted)
    with np.errstate(all="ignore"):
        if np.allclose(found, wanted, tolerance, tolerance * 1e-3, equal_nan=True):
            return True
        size = np.linalg.norm(wanted)
        return bool(np.isfinite(size) and np.linalg.norm(found - wanted) <= tolerance * size)


def timed(function, arguments):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def best_times(functions, make_arguments, seconds, fewest=3):
    """The best time of each function. They take turns, so that a busy spell slows them all."""
    best = [math.inf] * len(functions)
    deadline = time.perf_counter() + seconds
    turns = 0
    while turns < fewest or time.perf_counter() < deadline:
        times = [timed(function, make_arguments())[0] for function in functions]
        best = list(map(min, best, times))
        turns += 1
    return best


@contextlib.contextmanager
def empty_caches():
    """A scratch folder, in which compilers keep their machine code. Enter it before they load."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VITRIFY_CACHE_DIR"] = os.environ["NUMBA_CACHE_DIR"] = folder
        yield folder


def import_numba():
    try:
        import numba
    except ImportError:
        sys.exit("Numba is not installed: pip install -e '.[bench]'")
    return numba


def print_setting(*packages):
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    print(f"Python {platform.python_version()}, {versions}; {machine}")


def print_table(headings, rows):
    """A table that is also valid Markdown."""
    table = Table(box=box.MARKDOWN)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="right" if position else "left")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, width=200).print(table)


def against(figure, target, *, at_most=False):
    """A ratio's target, and whether it is met."""
    met = figure <= target if at_most else figure >= target
    return f"{'<=' if at_most else '>='} {target:g}x {'met' if met else 'MISSED'}"
