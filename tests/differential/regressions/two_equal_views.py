import numpy as np
from differential.arguments import sample


def f(x, y, z, k):

    def helper7(p6):
        return np.moveaxis(p6, 0, -1)

    v8 = helper7(z)
    return (helper7(z), {"exact": v8})


CALLS = [
    lambda: (
        (x := sample("int16", (5,), "strided", 0)),
        (y := sample("uint8", (5, 3), "C", 72)),
        (z := sample("int16", (3,), "C", 15)),
        1,
    )
]
