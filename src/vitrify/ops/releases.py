"""Which releases are installed, for the few rules that have changed between them."""

import sys

import numpy as np


def numpy_since(release: str) -> bool:
    return _is_at_least(np.__version__, release)


def scipy_since(release: str) -> bool:
    """Only a rule of SciPy's asks, so it has been imported."""
    return _is_at_least(sys.modules["scipy"].__version__, release)


def _is_at_least(version: str, release: str) -> bool:
    return bool(np.lib.NumpyVersion(version) >= f"{release}.0.dev0")
