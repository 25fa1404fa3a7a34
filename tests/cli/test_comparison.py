import copy
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from vitrify.cli.comparison import Tolerance, first_difference

Pair = namedtuple("Pair", "left right")


@dataclass(slots=True)
class Box:
    content: object


def difference(eager, compiled, tolerance=None):
    return first_difference({"result": eager}, {"result": compiled}, tolerance)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_any_array_matches_its_copy(array):
    value = {"a": [array, Box(array[()])]}
    assert difference(value, copy.deepcopy(value)) is None


@pytest.mark.parametrize(
    "eager, compiled",
    [
        (np.float32([1, 2]), np.float32([1.000001, 2])),
        (np.array([1e6, 0.0]), np.array([1e6, 1e-10])),
        ((np.float32(1), 1.0), (np.float32(1), 1.000001)),
        (complex(1, 1), complex(1, 1 + 1e-15)),
        (object(), object()),
    ],
)
def test_rounding_is_allowed(eager, compiled):
    assert difference(eager, compiled) is None


@pytest.mark.parametrize(
    "eager, compiled, message",
    [
        (1.0, 1.000001, "result is 1.000001, but eagerly 1.0"),
        (1e-10, 2e-10, "result is 2e-10"),
        (1.0, np.float64(1), "result is numpy.float64, but eagerly float"),
        (1, True, "result is bool, but eagerly int"),
        (2**70, 2**70 + 1, "result is 1180591620717411303425"),
        (np.nan, 0.0, "eagerly nan"),
        (np.array([np.inf, 1]), np.array([np.inf, 2]), "result[1] is 2.0"),
        (np.array([np.inf]), np.array([-np.inf]), "result[0] is -inf"),
        (np.full(4, 1e308), np.zeros(4), "4 of 4 elements differ"),
        (np.array([2**62]), np.array([2**62 + 1]), "1 of 1 elements differ"),
        (np.ones(2), np.ones(2, "f4"), "ndarray of float32"),
        (np.ones(2), np.ones((1, 2)), "shape (1, 2)"),
        ([1], (1,), "tuple of length 1, but eagerly list"),
        ([1], [1, 2], "list of length 2"),
        (Pair(1, 2), (1, 2), "eagerly Pair"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "keys ['b', 'a']"),
        ({"w": [np.eye(2)]}, {"w": [np.ones((2, 2))]}, "result['w'][0][0, 1] is 1.0"),
        (Box("a"), Box("b"), "result.content is 'b'"),
        (SimpleNamespace(x=1), SimpleNamespace(x=1, y=2), "with .x, .y"),
        ({1}, {2}, "result is {2}"),
    ],
)
def test_a_difference_is_located(eager, compiled, message):
    assert message in difference(eager, compiled)


def test_the_tolerance_can_be_set():
    assert difference(1.0, 1.01, Tolerance(relative=0.01)) is None
    assert difference(0.0, 0.01, Tolerance(absolute=0.1)) is None
    assert difference(1.0, 1 + 1e-15, Tolerance(0, 0))


def test_a_value_that_holds_itself():
    eager, compiled = [1], [2]
    eager.insert(0, eager)
    compiled.insert(0, compiled)
    assert "[1] is 2" in difference(eager, compiled)
