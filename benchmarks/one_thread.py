"""Import this before NumPy: thread pools read their size when their library loads."""

import os

for _library in ("VITRIFY", "NUMBA", "OPENBLAS", "OMP", "MKL"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
