from differential.arguments import sample


def helper3(p1, p2):
    return p1.T


def f(x, k, q):
    v4 = helper3(x, 1)
    return (v4 if q else x, {"exact": v4})


CALLS = [
    lambda: ((x := sample("float32", (6, 6), "C", 94)), 1, 1),
    lambda: ((x := sample("float32", (3, 3), "C", 94)), 4, 3),
]
