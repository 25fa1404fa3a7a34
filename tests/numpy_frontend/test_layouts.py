"""Results have the strides that eager NumPy gives them, whatever the order of the input."""

import numpy as np
import pytest
from numpy_frontend.comparison import assert_same, define

import vitrify

LAYOUTS = [
    lambda t: t,
    lambda t: t.copy("F"),
    lambda t: np.moveaxis(np.moveaxis(t, 0, -1).copy(), -1, 0),
    lambda t: np.repeat(t, 2, 0).copy("F")[::2],
]
CASES = [
    "np.pad(t, 1), np.pad(t, 2, 'wrap'), np.pad(t.T, 1), np.pad(t.T * 2, 1, 'edge')",
    "np.pad(t[0].T, 1), np.pad(t[..., 1:], 1), np.pad(t[1:], 1), np.pad(t[0, :, :1].T, 1)",
    "np.delete(t, 1, 1), np.delete(t.T, slice(1), 2), np.delete(t, [0, 1], 1)",
    "np.roll(t, 1, 0), np.roll(t, (5, 2), (0, 2)), np.roll(t.T, 1, 1), np.roll(t, 1)",
    "np.einsum('bij,bkj->bik', t, t), np.einsum('bij,kj->kbi', t, t[0])",
    "np.einsum('ij,kj->ki', t[0], t[1]), np.einsum('ji,jk->ik', t[0], t[1])",
    "np.einsum('bij->jb', t), np.einsum('ij,kl->kilj', t[0], t[1])",
    "np.einsum('bij,bij->ji', t, t), np.einsum('ij,kj', t[0], t[1], optimize=True)",
    "np.select([t > 0], [t]), np.cross(t, t + 1), np.round(t, 1), t.imag, np.isreal(t)",
    "np.cumulative_sum(t, axis=1, include_initial=True), np.asfortranarray(t)",
]


def cube(*shape):
    return np.random.default_rng(0).normal(size=shape)


def strides(array):
    return [stride for stride, size in zip(array.strides, array.shape) if size > 1]


def assert_same_layouts(compiled, function, t):
    actual, expected = compiled(t), function(t)
    assert_same(actual, expected)
    assert list(map(strides, actual)) == list(map(strides, expected))
    assert [part is t for part in actual] == [part is t for part in expected]


@pytest.mark.parametrize("code", CASES)
def test_one_function_follows_each_order(code):
    function = define(code, ("t",))
    compiled = vitrify.to_static(function, backend="reference")
    for shape in (2, 4, 3), (3, 5, 3):
        for layout in LAYOUTS:
            assert_same_layouts(compiled, function, layout(cube(*shape)))


def test_machine_code_follows_fortran_order():
    code = (
        "np.pad(t, 1), np.delete(t, 1, 1), np.roll(t, 1, 0), np.asfortranarray(t),"
        " np.einsum('bij,bkj->bik', t, t)"
    )
    function = define(code, ("t",))
    assert_same_layouts(vitrify.to_static(function), function, cube(2, 4, 3).copy("F"))


@pytest.mark.parametrize("example", LAYOUTS[:2])
def test_a_program_gives_the_same_values_for_any_order(example):
    function = define("np.pad(t, 1), np.roll(t, 1, 0), np.round(t, 1)", ("t",))
    program = vitrify.to_static(function).program(example(cube(2, 4, 3)))
    for layout in LAYOUTS:
        t = layout(cube(2, 4, 3))
        assert_same(program(t), function(t))
