import numpy as np
from differential.arguments import sample


def f(x, n):
    row, flat, rows, last = x[0], x.reshape(-1), [], x[1]
    for i in range(n):
        rows.append(row if x[0, i] > 0 else x[0])
        rows.append(row)
        last = row if i else last
    return row, rows, last, flat, np.ascontiguousarray(flat), x[0], np.ascontiguousarray(x[0])


CALLS = [lambda: (sample("float64", (3, 4)), 3), lambda: (sample("float64", (2, 5), "F"), 1)]
