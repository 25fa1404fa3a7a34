"""Programs in which a value has another type on a rare path still ship."""

import numpy as np
import pytest
from support import MIXED, NEGATIVE, POSITIVE, assert_same_calls, onnx_runs

import vitrify

CALLS = [(x,) for x in (POSITIVE, MIXED, NEGATIVE, MIXED[:0])]
OPEN = vitrify.InputSpec([None], np.float64)


def positives(x):
    """Of floats, if there are none."""
    return np.array([i for i in range(len(x)) if x[i] > 0])


def zero_and(x):
    items = [0]
    for value in x:
        items.append(value)
    return items


def mean_or_zero(x):
    total = 0
    for value in x:
        total += value
    try:
        return total / len(x)
    except ZeroDivisionError:
        return 0.0


def handler_for_another_error(x):
    try:
        return 1.0 / len(x)
    except KeyError:
        return 0.0


SHIPPED = {
    "and": lambda x: positives(x) & 1,
    "slice": lambda x: x[positives(x)[0] : positives(x)[-1]],
    "invert": lambda x: ~np.array([value > 1 for value in x if value > 0]),
    "take": lambda x: np.take(x, positives(x)),
    "bincount": lambda x: np.bincount(positives(x)),
    "delete": lambda x: np.delete(x, positives(x)),
    "repeat": lambda x: np.repeat(r := positives(x), r),
    "zeros": lambda x: np.zeros(positives(x).max() + 1),
    "try": mean_or_zero,
    "other handler": handler_for_another_error,
}


@pytest.mark.parametrize("function", SHIPPED.values(), ids=SHIPPED)
def test_exporting(function):
    onnx_runs.check(function, CALLS, merged=True)


SAVED = SHIPPED | {"equal": lambda x: (items := zero_and(x)) == items[:]}


@pytest.mark.parametrize("function", SAVED.values(), ids=SAVED)
def test_saving(function, tmp_path):
    vitrify.to_static(function).program(OPEN).save(tmp_path / "program.vit")
    assert_same_calls(vitrify.load(tmp_path / "program.vit"), function, CALLS)


def test_a_draw_from_mixed_numbers_needs_no_sizes():
    def draw(x):
        np.random.seed(0)
        return np.random.choice(zero_and(x))

    assert_same_calls(vitrify.to_static(draw).program(OPEN), draw, CALLS)


def test_a_long_tensor_of_mixed_numbers_needs_no_sizes():
    torch = pytest.importorskip("torch")

    def truncated(x):
        return torch.LongTensor(zero_and(x))

    calls = [*CALLS, (np.array([np.nan]),), (np.array([1e30]),)]
    assert_same_calls(vitrify.to_static(truncated).program(OPEN), truncated, calls)
