import numpy as np
from differential.arguments import sample


def f(x, y, k, q):
    items0 = [q - q]
    record1 = [y.ravel(), np.conj(x)]
    if (k / 2 < q or np.array_equal(record1[0], record1[0].astype(np.float32, copy=False))) and (
        record1[1] < -2.0
    ).any():
        return (float(round(2)), None)
    record3 = [np.einsum("ij,ij->j", y, record1[1]), np.diff(y, axis=0)]
    total6 = 0
    if 0 <= q // 1 < 2:
        return (q / 2, {"exit7": record3[0].ravel()[:3].prod()})
    return (float(np.sum(x)), {"exact": [x, y, q, record1, record3, total6]})


CALLS = [
    lambda: (
        (x := sample("float64", (5, 5), "strided", 51)),
        (y := sample("float32", (5, 5), "strided", 86)),
        -1.5,
        0.5,
    ),
    lambda: (
        (x := sample("float64", (2, 2), "strided", 93)),
        (y := sample("float32", (2, 2), "strided", 9)),
        -0.5,
        -2.0,
    ),
    lambda: (
        (x := sample("float64", (2, 2), "strided", 28)),
        (y := sample("float32", (2, 2), "strided", 88)),
        2.0,
        -2.0,
    ),
    lambda: (
        (x := sample("float64", (1, 1), "strided", 66)),
        (y := sample("float32", (1, 1), "strided", 89)),
        2.0,
        -1.0,
    ),
]
