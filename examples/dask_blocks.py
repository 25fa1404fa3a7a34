"""Smooths a large image block by block, on a cluster of two worker processes.

A static function goes to Dask like any other. The workers compile it once and share the machine
code through the disk cache.

    python examples/dask_blocks.py
"""

import argparse
import time

import dask.array as da
import numpy as np
from dask.distributed import Client

import vitrify


@vitrify.to_static
def smooth_rows(block, rate=0.2):
    """An exponential moving average along each row, which starts again after a sharp edge."""
    smoothed = np.empty_like(block)
    for row in range(block.shape[0]):
        level = block[row, 0]
        for column in range(block.shape[1]):
            value = block[row, column]
            level = value if abs(value - level) > 3 else level + rate * (value - level)
            smoothed[row, column] = level
    return smoothed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=4000, help="rows and columns of the image")
    size = parser.parse_args().size
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, **options):
        image = da.random.default_rng(0).standard_normal((size, size), chunks=(-(-size // 8), size))
        smoothed = image.map_blocks(smooth_rows, meta=np.empty((0, 0)))
        start = time.perf_counter()
        result = smoothed.compute()
        seconds = time.perf_counter() - start
        np.testing.assert_allclose(
            result[:2], smooth_rows.__wrapped__(image[:2].compute()), atol=1e-12
        )
    print(f"{size} x {size} in {seconds:.2f} s; the first rows match the eager run")


if __name__ == "__main__":
    main()
