import numpy as np


def f(y, scale):
    items = [y[0]]
    for i in range(len(y)):
        items.append(y[i] if y[i] > 1 else scale * i)
    return np.array(items)


CALLS = [lambda: (np.array([2, 3], np.uint64), 0.5), lambda: (np.array([2, 1], np.uint64), 0.5)]
