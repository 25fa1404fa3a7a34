import numpy as np
from differential.arguments import sample


def f(x):
    kept = []
    for value in x:
        if value > -9:
            kept.append(value)
    return np.array(kept)[0], np.array(kept).sum()


CALLS = [lambda: (sample("int64", (4,)),), lambda: (sample("float32", (5,)),)]
