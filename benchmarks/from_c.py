"""Routines called from a C program, beside the same routines called through the decorator."""

import one_thread  # noqa: F401

# isort: split
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import best_times, print_table

import vitrify

MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "routine.h"

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int count, char **words) {
    vitrify_array x = {malloc(8 * atol(words[1])), {atol(words[1])}}, y;
    if (fread(x.data, 8, x.shape[0], stdin) != x.shape[0]) return 1;
    double best = 1e9;
    for (double end = now() + 0.3, start; (start = now()) < end;) {
        if (routine(&x, &y)) return 1;
        free(y.data);
        double seconds = now() - start;
        if (seconds < best) best = seconds;
    }
    printf("%g", best);
}
"""


def one_pole(x):
    y, level = np.empty_like(x), 0.0
    for i in range(len(x)):
        y[i] = level = 0.9 * level + 0.1 * x[i]
    return y


def soft_clip(x):
    return np.tanh(3 * x) * np.exp(-x * x)


def diffuse(x):
    u = x.copy()
    for _ in range(20):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def gain(x):
    return 2 * x + 1


def from_c(static, x, folder):
    static.program(vitrify.InputSpec(["n"], x.dtype)).to_c(Path(folder, "routine"), cpu="native")
    Path(folder, "main.c").write_text(MAIN)
    subprocess.run(["cc", "-O2", "main.c", "routine.o", "-lm"], cwd=folder, check=True)
    return float(subprocess.check_output([Path(folder, "a.out"), str(len(x))], input=x.tobytes()))


def main():
    rows = []
    for function in (one_pole, soft_clip, diffuse, gain):
        for size in (1_000, 100_000):
            static, x = vitrify.to_static(function), np.random.default_rng(0).standard_normal(size)
            [ours] = best_times([static], lambda x=x: [x], seconds=0.5)
            with tempfile.TemporaryDirectory() as folder:
                theirs = from_c(static, x, folder)
            times = f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{theirs / ours:.2f}"
            rows.append((function.__name__, f"{size:,}", *times))
    print_table(["Routine", "Samples", "Decorator µs", "From C µs", "Ratio"], rows)


if __name__ == "__main__":
    main()
