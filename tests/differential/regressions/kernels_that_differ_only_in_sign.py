import numpy as np
from differential.arguments import sample


def f(x, y, alias, k):
    x -= len(x)
    k = alias.argmax()
    y.reshape(-1, order="F")[::2] -= int(k)


CALLS = [
    lambda: (
        (x := sample("uint8", (6,), "C", 25)),
        (y := sample("int8", (6, 2), "C", 59)),
        x[...],
        False,
    ),
    lambda: (
        (x := sample("uint8", (5,), "C", 11)),
        (y := sample("int8", (5, 2), "C", 81)),
        np.flip(x[...]).copy(),
        True,
    ),
]
