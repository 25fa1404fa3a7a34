import numpy as np
from differential.arguments import sample


def f(x):
    padded = x
    for _ in x:
        padded = np.pad(padded, 1, mode="reflect")
    return padded


CALLS = [lambda: (sample("float32", (2,), "C", 7),)]
