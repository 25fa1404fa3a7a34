"""The memory and time of a gradient through 10,000 steps of a nonlinear 256 by 256 stencil.

python benchmarks/gradient_memory.py [--steps N] [--size N]
"""

import argparse
import resource
import sys

import numpy as np
from harness import against, print_setting, print_table, timed

import vitrify

LIMIT_MB = 500


def reacted(start, steps):
    """Diffusion with a cubic reaction, written in place."""
    u = start.copy()
    for _ in range(steps):
        inner = u[1:-1, 1:-1]
        spread = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * inner
        inner += 0.1 * spread + 1e-4 * (inner - inner**3)
    return (u**2).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--size", type=int, default=256)
    options = parser.parse_args()
    start, direction = np.random.default_rng(0).uniform(0, 1, (2, options.size, options.size))
    forward, gradient = vitrify.to_static(reacted), vitrify.grad(reacted)
    arguments = start, options.steps

    ends = [forward(start + step * direction, options.steps) for step in (1e-5, -1e-5)]
    found = np.vdot(gradient(*arguments), direction)
    if not np.isclose(found, (ends[0] - ends[1]) / 2e-5, 1e-5, 0):
        sys.exit("the gradient differs from central differences")
    times = [timed(function, arguments)[0] for function in (forward, gradient)]
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6

    print_setting("numpy")
    figures = *(f"{each:.2f}" for each in times), f"{start.nbytes * options.steps / 1e6:.0f}"
    print_table(
        ["Forward s", "Gradient s", "A plain tape MB", "Peak of the process MB", "Over the limit"],
        [[*figures, f"{peak:.0f}", against(peak / LIMIT_MB, 1, at_most=True)]],
    )


if __name__ == "__main__":
    main()
