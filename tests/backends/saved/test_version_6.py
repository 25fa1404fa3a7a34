"""Version 6 added state. The file in version_6/ is never written again."""

from pathlib import Path

import numpy as np
from support import assert_same

import vitrify

KEPT = Path(__file__).parent / "version_6" / "state.vit"


class Stream:
    def __init__(self):
        self.level, self.seen, self.tail, self.counts = 0.5, 3, np.ones(1), np.zeros(2)

    def push(self, x):
        joined = np.concatenate([self.tail, x])
        self.level, self.tail = self.level / 2 + x[0], joined[-2:].copy()
        self.seen += len(x)
        self.counts[self.seen % 2] += 1
        return joined * self.level + self.counts[0]


def test_the_kept_file_goes_on_from_its_state():
    loaded, eager = vitrify.load(KEPT), Stream()
    for size in (1, 4, 3):
        assert_same(loaded(np.arange(size) + 1.0), eager.push(np.arange(size) + 1.0))
