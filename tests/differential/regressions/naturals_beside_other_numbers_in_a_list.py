from differential.arguments import sample


def f(x, k):
    while True:
        if x[0] >= 0:
            k = int(x.prod())
            held10 = [[k] for _ in range(2)]
            break


CALLS = [lambda: (sample("uint64", (4,), "C", 70), 1)]
