"""The comparison notices each kind of difference, and excuses only a float's last digits."""

import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from support.comparison import (
    LAST_DIGITS,
    Rounding,
    assert_same,
    assert_same_calls,
    duplicate,
    first_difference,
    observe,
)
from support.exported import difference_of_outputs

GENEROUS = Rounding(1000, terms=10)
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Record:
    value: object


class Plain:
    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    ("got", "want", "kind"),
    [
        (np.float64(1), 1.0, "type"),
        (True, 1, "type"),
        (8.0, 8, "type"),
        (np.array(1.0), np.float64(1), "type"),
        (np.ones(2, np.float32), np.ones(2), "type"),
        (np.ones((1, 2)), np.ones(2), "shape"),
        (np.ones((0, 2)), np.ones((0, 3)), "shape"),
        ([1], (1,), "type"),
        ((1, 2), Point(1, 2), "type"),
        ([1], [1, 1], "length"),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}, "keys"),
        ({1.0: 0}, {1: 0}, "keys"),
        ({1.0}, {1}, "keys"),
        (collections.deque([1.0]), collections.deque([1]), "type"),
        (Record(1.0), Record(1), "type"),
        (Plain(1.0), Plain(1), "type"),
        (np.array([1.0], object), np.array([1], object), "type"),
        (2**60 + 1, 2**60, "value"),
        (np.array([2**60 + 1]), np.array([2**60]), "value"),
        (1.0 + 1e-9, 1.0, "value"),
        (np.nan, 1.0, "value"),
        (1e308, np.inf, "value"),
        (-np.inf, np.inf, "value"),
        (complex(np.nan, 1), complex(np.nan, 2), "value"),
        (np.random.default_rng(0), np.random.default_rng(1), "value"),
        (np.ones((2, 2), order="F"), np.ones((2, 2)), "strides"),
        (np.broadcast_to(np.ones(2), 2), np.ones(2), "writeable"),
        ([[], []], [[]] * 2, "apart for one object"),
    ],
)
def test_no_rounding_excuses_these_values(got, want, kind):
    assert first_difference(got, want, GENEROUS).kind == kind
    assert first_difference(duplicate(want), want) is None


def test_one_huge_element_excuses_no_other():
    assert first_difference(np.array([1e30, 2]), np.array([1e30, 1]), LAST_DIGITS)


def test_a_small_float_is_held_to_its_own_digits():
    assert first_difference(2e-300, 1e-300, LAST_DIGITS)


@pytest.mark.parametrize(
    ("compiled", "eager", "message"),
    [
        (lambda x: None, lambda x: x.fill(1), "arguments"),
        (lambda x: None, lambda x: x.put(0, 1e-300), "written"),
        (lambda x: x.base.put(1, 9), lambda x: None, "buffers"),
        (lambda x: x.copy(), lambda x: x[:], "apart, where eager has them overlapping"),
        (lambda x: x[:], lambda x: x, "overlapping, where eager has them one object"),
        (lambda x: print(1.0), lambda x: print(1), "printed"),
        (lambda x: {}[9], lambda x: x[9], "KeyError.*IndexError"),
        (lambda x: None, lambda x: x[9], "None.*IndexError"),
        (lambda x: x[9], lambda x: x[9], "every call raises"),
    ],
)
def test_no_rounding_excuses_these_calls(compiled, eager, message):
    with pytest.raises(AssertionError, match=message):
        assert_same_calls(compiled, eager, [(np.arange(6.0)[::2],)], GENEROUS)


def test_a_case_may_raise_on_every_call_only_what_it_names():
    def pick(x):
        return x[2]

    assert_same_calls(pick, pick, [([],), ([1, 2, 3],)])
    assert_same_calls(pick, pick, [([],)], raises=IndexError)
    for calls in [([],), (None,)], []:
        with pytest.raises(AssertionError, match="every call raises|no calls"):
            assert_same_calls(pick, pick, calls, raises=IndexError)


def test_a_call_gets_copies_that_overlap_as_the_arguments_do():
    def clear(whole, parts):
        parts["odd"][:] = 0

    x = np.arange(1, 5)
    after, _ = observe(clear, (x, {"odd": x[::-2]})).arguments
    assert (after.tolist(), x.tolist()) == ([1, 0, 3, 0], [1, 2, 3, 4])


def test_tensors():
    torch = pytest.importorskip("torch")
    x = torch.ones(2, 2)
    for got, want, kind in [
        (x.double(), x, "type"),
        (x[0], x, "shape"),
        (x.bfloat16() * 2, x.bfloat16(), "value"),
        (x.T, x, "strides"),
        (x.clone().requires_grad_(), x, "requires_grad"),
        ((x, x[0].clone()), (x, x[0]), "apart for overlapping"),
    ]:
        assert first_difference(got, want, Rounding(4)).kind == kind


@pytest.mark.parametrize(
    ("output", "result", "merged", "is_same"),
    [
        (np.array(8), 8, False, True),
        (np.array(8.0), 8, False, False),
        (np.array(8.0), 8, True, True),
        (np.array([1, 2.5]), [1, 2.5], True, True),
        (np.array(2.0**60), np.int64(2**60 + 1), True, False),
        (np.array(94, np.uint8), 350, True, False),
        (np.array(1, np.float32), np.float64(1), True, False),
        (np.ones(2), np.ones(2, np.float32), True, False),
        (np.ones(4), np.ones((2, 2)), True, False),
        (np.array(1), (1, 1), True, False),
    ],
)
def test_only_a_number_of_a_model_may_have_a_merged_type(output, result, merged, is_same):
    assert (difference_of_outputs([output], result, GENEROUS, merged=merged) is None) == is_same


@settings(max_examples=150)
@given(arrays.arrays(st.sampled_from(["?", "u1", "i8", "f4", "f8"]), (2, 3)), st.integers(0, 5))
def test_a_changed_element_is_found_unless_it_only_rounds(array, position):
    changed, old = array.copy(), array.flat[position]
    assert_same({"a": [changed]}, {"a": [array]})
    if array.dtype.kind == "f" and np.isfinite(old) and abs(old) > 1e-30:
        changed.flat[position] = np.nextafter(old, 0)
        assert first_difference(changed, array)
        assert_same(changed, array)
    is_float = array.dtype.kind == "f"
    changed.flat[position] = (-1 if old > 0 else 1) if is_float else old ^ array.dtype.type(1)
    assert first_difference({"a": [changed]}, {"a": [array]}, LAST_DIGITS).kind == "value"
