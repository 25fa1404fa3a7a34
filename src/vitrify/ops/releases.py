"""Which release of NumPy is installed, for the few rules that have changed between them."""

import numpy as np


def numpy_since(release: str) -> bool:
    return bool(np.lib.NumpyVersion(np.__version__) >= f"{release}.0.dev0")
