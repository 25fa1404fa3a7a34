import numpy as np
from differential.arguments import sample


def f(x, wraps):
    if wraps:
        return np.take(x, 7, mode="wrap")
    return np.take(x, 7, axis=0, mode="clip")


CALLS = [
    lambda: (sample("float64", (0, 1)), True),
    lambda: (sample("float64", (2, 3)), True),
    lambda: (sample("float64", (2, 3)), False),
    lambda: (sample("float64", (0, 2)), True),
    lambda: (sample("float64", (0, 2)), False),
    lambda: (sample("float64", (0, 0)), False),
]
