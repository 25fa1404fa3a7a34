"""The Python that is generated for a program of tensors."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static
from support.tensors import assert_same_calls, noise

import vitrify

SIZES = [noise(n, 4, seed=n) for n in (3, 2, 1, 0)]


def test_a_traceback_has_the_users_line():
    def pick(x, i):
        return x[i]

    with pytest.raises(IndexError) as raised:
        to_static(pick)(torch.zeros(3), torch.tensor(5))
    assert str(raised.traceback[-1].statement).strip() == "return x[i]"


STEPS = [
    *(lambda x, y: x + y, lambda x, y: torch.cat([x, y]), lambda x, y: x[1:]),
    *(lambda x, y: x[: y.size(0)], lambda x, y: x.squeeze(0), lambda x, y: x[x[..., 0] > 0]),
    *(lambda x, y: x.expand(y.size(0), -1), lambda x, y: x.view(y.size(0), -1)),
    *(lambda x, y: x.T @ y, lambda x, y: x.mul_(y), lambda x, y: torch.where(x > 0, x, y)),
    *(lambda x, y: x.sum(0, keepdim=True), lambda x, y: x.repeat(2, 1), lambda x, y: x[::2]),
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3))
def test_types_hold_for_every_size(steps):
    """The reference back end checks each result against the type that staging gave it."""

    def chain(x, y):
        for step in steps:
            x = step(x, y)
        return x, x.shape, x.shape[:1] == y.shape[:1]

    spec = vitrify.InputSpec([None, 4], torch.float32)
    try:
        program = to_static(chain, backend="reference").program(spec, spec)
    except vitrify.StagingError as refusal:
        # A write into one row takes a single size of `y`.
        assert "needs size 0" in refusal.reason and any(
            "mul_" in s.__code__.co_names for s in steps
        )
        return
    calls = [(a, b) for a in SIZES for b in SIZES]
    assert_same_calls(program, chain, calls, raises=(RuntimeError, IndexError))
