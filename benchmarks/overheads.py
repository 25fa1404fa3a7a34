"""What vitrify costs apart from a program's arithmetic, on one thread."""

import one_thread  # noqa: F401

# isort: split
import argparse
import os
import runpy
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
from harness import (
    against,
    agrees,
    best_times,
    empty_caches,
    import_numba,
    print_setting,
    print_table,
    timed,
)

import vitrify

IMPORT_PROBE = """
from time import perf_counter
start = perf_counter()
import numpy
between = perf_counter()
{statement}
print(between - start, perf_counter() - between)
"""


def checked(version, function, *arguments):
    """The time of `version`'s first call, once its result is known to be right."""
    seconds, found = timed(version, arguments)
    if not agrees(found, function(*arguments), 1e-9):
        sys.exit(f"a compiled {function.__name__} gives a wrong result")
    return seconds


def scale_and_shift(x):
    return 2.0 * x + 1.0


WEIGHTS = np.arange(4.0)


def weighted_sum(x):
    return (x * WEIGHTS).sum()


class Affine:
    def __init__(self):
        self.scale, self.shift = 2.0, 1.0

    @vitrify.to_static
    def apply(self, x):
        return self.scale * x + self.shift


def warm_call(function, title, statement="static(x)"):
    """Numba has no methods of ordinary objects, so it always gets the plain function."""
    x, calls = np.arange(4.0), 20_000
    names = {"x": x, "affine": Affine(), "static": vitrify.to_static(function)}
    names["jitted"] = import_numba().njit(function)
    statements = statement, "jitted(x)"
    for each in statements:
        checked(eval(f"lambda x: {each}", names), function, x)
    timers = [timeit.Timer(each, globals=names) for each in statements]
    best = best_times([timer.timeit for timer in timers], lambda: [calls], seconds=1.0)
    ours, numba = (seconds / calls for seconds in best)
    return [
        title,
        f"{ours * 1e9:.0f} ns",
        f"Numba: {numba * 1e9:.0f} ns",
        f"{ours / numba:.2f}x",
        against(ours / numba, 1.5, at_most=True),
    ]


def import_time(statement):
    command = [sys.executable, "-c", IMPORT_PROBE.format(statement=statement)]
    # Bytecode is cached, as in an installed package, whatever this shell's setting.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    probes = [subprocess.check_output(command, env=environment).split() for _ in range(10)]
    numpy, ours = (min(map(float, column)) for column in zip(*probes, strict=True))
    return [
        f"`{statement}`, after NumPy",
        f"{ours * 1e3:.1f} ms",
        f"NumPy: {numpy * 1e3:.1f} ms",
        f"{ours / numpy:.2f}x",
        against(ours / numpy, 0.8, at_most=True),
    ]


def long_program(blocks, random):
    """Source whose constants are new, so that no two blocks or programs share machine code."""
    lines = ["import numpy as np", "def program(x):"]
    for _ in range(blocks):
        scale, shift, limit = random.uniform(0.5, 1.0, size=3)
        lines += [
            f"    y = np.tanh(x * {scale}) + {shift}",
            f"    if y.sum() > {limit}:",
            f"        y[1:] -= x[:-1] * {limit}",
            "    x = y / (1.0 + np.abs(y).max())",
        ]
    return "\n".join([*lines, "    return x", ""])


def seconds_to_compile(blocks, random):
    with empty_caches() as folder:
        file = Path(folder, "program.py")
        file.write_text(long_program(blocks, random))
        program = runpy.run_path(str(file))["program"]
        return checked(vitrify.to_static(program), program, random.random(64))


def compile_time(blocks=5):
    random = np.random.default_rng(0)
    seconds_to_compile(1, random)  # loads LLVM
    short, long = (
        statistics.median(seconds_to_compile(length, random) for _ in range(3))
        for length in (blocks, 10 * blocks)
    )
    return [
        f"Compiling {40 * blocks} lines",
        f"{long:.2f} s",
        f"{4 * blocks} lines: {short:.2f} s",
        f"{long / short:.2f}x",
        against(long / short, 15, at_most=True),
    ]


def triad(out, a, b):
    out[:] = a + 3.0 * b
    return out


def bandwidth(size=2**25):
    """Arrays of 256 MiB, beyond any cache. The reference is NumPy's copy of one to another."""
    random = np.random.default_rng(0)
    out, a, b = np.ones(size), random.random(size), random.random(size)
    static = vitrify.to_static(triad)
    if not agrees(static(out, a, b), a + 3.0 * b, 1e-12):
        sys.exit("a compiled triad gives a wrong result")
    contenders = [static, lambda out, a, b: np.copyto(out, a)]
    streaming, copying = best_times(contenders, lambda: (out, a, b), seconds=2.0)
    ours, copy = 3 * out.nbytes / streaming, 2 * out.nbytes / copying
    return [
        "Streaming out[:] = a + 3 * b",
        f"{ours / 1e9:.1f} GB/s",
        f"copy: {copy / 1e9:.1f} GB/s",
        f"{ours / copy:.0%}",
        "",
    ]


MEASURES = {
    "call": lambda: warm_call(scale_and_shift, "Warm call on 4 values"),
    "captured": lambda: warm_call(weighted_sum, "Warm call that reads a global array"),
    "method": lambda: warm_call(scale_and_shift, "Warm call of a method", "affine.apply(x)"),
    "import": lambda: import_time("import vitrify"),
    # The package loads its parts on first use, so this is what a module with a decorator pays.
    "decorator": lambda: import_time("from vitrify import to_static; to_static(lambda x: x)"),
    "compile": compile_time,
    "stream": bandwidth,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; all by default")
    names = parser.parse_args().measures or MEASURES
    if unknown := [name for name in names if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}")
    with empty_caches():
        rows = [MEASURES[name]() for name in names]
    print_setting(
        "vitrify", "numpy", *(["numba"] if {"call", "captured", "method"} & set(names) else [])
    )
    print_table(["Measure", "vitrify", "Compared with", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
