import numpy as np
from differential.arguments import sample


def f(x):
    return np.take(x, [1], axis=1)


CALLS = [
    lambda: (sample("float64", (0, 0)),),
    lambda: (sample("float64", (2, 3)),),
    lambda: (sample("float64", (0, 1)),),
    lambda: (sample("float64", (2, 0)),),
    lambda: (sample("float64", (0, 0)),),
]
