"""Random subscripts, read, written and updated."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.snippets import compare

ENTRIES = [
    *(":", "1:", "::-1", ":n", "n::2", "None", "...", "0", "-1", "n", "small", "boxed"),
    *("pair", "column", "[1, 0]", "[[0], [n]]", "flags", "grid", "[True, False]", "unsigned"),
]
ARGUMENTS = {
    "n": 1,
    "small": np.uint8(1),
    "boxed": np.array(1),
    "pair": np.array([1, -2], np.int32),
    "column": np.array([[0], [1], [1]]),
    "unsigned": np.array([1], np.uint64),
    "flags": np.array([True, True]),
    "grid": np.array([[True, False], [False, True]]),
}

subscripts = st.lists(st.sampled_from(ENTRIES), min_size=1, max_size=4).map(", ".join)
shapes = st.lists(st.sampled_from([2, 2, 2, 3]), min_size=1, max_size=4)


def numbered(shape):
    return np.arange(np.prod(shape, dtype=int), dtype=float).reshape(shape).copy()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(subscripts, shapes, st.booleans())
def test_reading(subscript, shape, is_open):
    compare(f"x[{subscript}]", ARGUMENTS | {"x": numbered(shape)}, is_open, raises=(IndexError,))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(subscripts, shapes, st.sampled_from(["=", "=", "+="]), st.integers(-1, 4), st.booleans())
def test_writing(subscript, shape, symbol, dropped, is_open):
    x = numbered(shape)
    try:
        selected = eval(f"x[{subscript}]", ARGUMENTS | {"x": x}).shape
    except IndexError:
        selected = ()
    value = -numbered((1, *selected) if dropped < 0 else selected[dropped:]) - 1
    arguments = ARGUMENTS | {"x": x, "value": np.array(value, np.float32)}
    compare(f"x[{subscript}] {symbol} value", arguments, is_open, raises=(IndexError, ValueError))
