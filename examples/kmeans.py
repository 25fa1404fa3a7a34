"""Lloyd's k-means: a loop whose length the data decides, over broadcasts, masks and reductions.

python examples/kmeans.py
vitrify bench examples/kmeans.py:kmeans 'f64[5000,8]' 10
"""

import argparse

import numpy as np

import vitrify


def nearest(points, centres):
    """The index of the centre that is closest to each point."""
    offsets = points[:, None, :] - centres[None, :, :]
    return (offsets**2).sum(axis=2).argmin(axis=1)


@vitrify.to_static
def kmeans(points, k, max_rounds=50):
    """The centres, each point's cluster, and the rounds it took. The first k points are seeds."""
    centres = points[:k].copy()
    labels = nearest(points, centres)
    rounds = 0
    while rounds < max_rounds:
        rounds += 1
        for cluster in range(k):
            members = labels == cluster
            if members.any():
                centres[cluster] = points[members].mean(axis=0)
        previous, labels = labels, nearest(points, centres)
        if (labels == previous).all():
            break
    return centres, labels, rounds


def main():
    from timing import check_and_time

    parser = argparse.ArgumentParser(description="Cluster points drawn around random centres.")
    parser.add_argument("--points", type=int, default=20_000)
    parser.add_argument("--clusters", type=int, default=10)
    options = parser.parse_args()

    random = np.random.default_rng(0)
    sources = random.normal(scale=3.0, size=(options.clusters, 8))
    points = random.choice(sources, options.points) + random.normal(size=(options.points, 8))
    _, labels, rounds = check_and_time(kmeans, points, options.clusters)
    print(f"cluster sizes after {rounds} rounds: {np.bincount(labels).tolist()}")


if __name__ == "__main__":
    main()
