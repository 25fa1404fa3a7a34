"""Heat flow in a plate: a slice stencil in a time loop, which stops once the plate has settled.

python examples/heat.py
vitrify bench examples/heat.py:solve 'f64[128,128]' 500
"""

import argparse

import numpy as np

import vitrify


def laplacian(u):
    """The five-point Laplacian of the inner cells."""
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]


@vitrify.to_static
def solve(plate, max_steps, rate=0.2, tolerance=1e-6):
    """The temperatures, and the steps taken. The edges are held, and `rate` is at most 1/4."""
    current, following = plate.copy(), plate.copy()
    steps = 0
    while steps < max_steps:
        following[1:-1, 1:-1] = current[1:-1, 1:-1] + rate * laplacian(current)
        current, following = following, current
        steps += 1
        if steps % 20 == 0 and np.abs(current - following).max() < tolerance:
            break
    return current, steps


def main():
    from timing import check_and_time

    parser = argparse.ArgumentParser(description="Heat one edge of a cold plate.")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()

    plate = np.zeros((options.size, options.size))
    plate[0] = 100.0
    heated, steps = check_and_time(solve, plate, options.steps)
    print(f"mean temperature after {steps} steps: {heated.mean():.2f}")


if __name__ == "__main__":
    main()
