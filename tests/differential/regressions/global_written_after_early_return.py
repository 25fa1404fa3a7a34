import numpy as np
from differential.arguments import sample


def reset():
    global COUNTER, TABLE
    COUNTER = 1
    TABLE = 5.0


def f(x, k):
    global COUNTER, TABLE
    record0 = {"a": x}
    if x:
        return COUNTER
    TABLE = TABLE
    if record0:
        return 1
    v3 = TABLE


CALLS = [lambda: ((x := sample("int8", (5, 6), "C", 92)), np.complex64(3))]
