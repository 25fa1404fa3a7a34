from differential.arguments import sample


def f(x, k):
    pair = [-1, k]
    try:
        for _ in x:
            pair[1] = x[3].item()
    except IndexError:
        x = x + 1
    return x, pair


CALLS = [lambda: (sample("float32", (5,)), 1.5), lambda: (sample("float32", (2,)), 1.5)]
