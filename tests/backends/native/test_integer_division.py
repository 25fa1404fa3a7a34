"""Arrays of integers are divided without the CPU's integer division, and exactly."""

import re

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, llvm_ir

from vitrify.backends.native.llvm import target_cpu


def divided(a, b):
    return a // b, a % b, np.fmod(a, b)


def awkward(dtype):
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    near = [sign * (1 << bit) + d for bit in range(65) for sign in (1, -1) for d in (-1, 0, 1)]
    edges = np.array([n for n in near if info.min <= n <= info.max], dtype)
    others = random.integers(info.min, info.max, 200, dtype, endpoint=True)
    return np.concatenate([edges, others >> random.integers(0, info.bits, 200).astype(dtype)])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_every_pair_of_awkward_numbers(dtype):
    numbers = awkward(np.dtype(dtype))
    assert_like_eager(divided, (numbers, numbers[:, None]))


@pytest.mark.skipif(not target_cpu().has_fma, reason="such CPUs keep the plain division")
def test_narrow_integers_are_divided_in_vectors():
    text = llvm_ir(lambda a, b: a // b, np.ones(999, np.int32), np.int32(7))
    assert re.search(r"fdiv <\d+ x double>", text)
