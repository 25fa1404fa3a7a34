"""Checks a gradient against central differences of the eager function, and against forward mode."""

import copy

import numpy as np

import vitrify
from vitrify.staging.prelude import trees


def noise_like(leaves, seed):
    rng = np.random.default_rng(seed)

    def noise(leaf):
        real, imaginary = rng.standard_normal((2, *np.shape(leaf)))
        return real + 1j * imaginary if np.iscomplexobj(leaf) else real

    return [noise(leaf) for leaf in leaves]


def slope(function, first, others, direction, step=1e-5):
    def at(distance):
        moved = [x + distance * d for x, d in zip(trees.leaves(first), direction)]
        return function(trees.rebuilt(first, moved), *copy.deepcopy(others))

    return (8 * (at(step) - at(-step)) - at(2 * step) + at(-2 * step)) / (12 * step)


def dot(left, right):
    return sum(np.vdot(*pair).real for pair in zip(left, right, strict=True))


def assert_gradient(function, *calls, forward=True, second=False):
    """In the first argument. Sizes that change between the calls become open."""
    static = vitrify.value_and_grad(function)
    for first, *others in calls:
        ours, theirs = (copy.deepcopy((first, *others)) for _ in range(2))
        value, gradient = static(*ours)
        np.testing.assert_allclose(value, function(*theirs), 1e-10, 1e-12)
        for after, wanted in zip(trees.leaves(ours), trees.leaves(theirs), strict=True):
            np.testing.assert_allclose(after, wanted, 1e-10, 1e-12)
        inputs, parts = trees.leaves(first), trees.leaves_like(first, gradient)
        forms = [[(type(x), np.shape(x), np.result_type(x)) for x in xs] for xs in (parts, inputs)]
        assert forms[0] == forms[1]
        direction = noise_like(inputs, 1)
        wanted = slope(function, first, others, direction)
        np.testing.assert_allclose(dot(parts, direction), wanted, 1e-6, 1e-7)

    def partly(x, *rest):
        return vitrify.jvp(lambda x: function(x, *rest), (x,), (trees.rebuilt(x, direction),))[1]

    def along(x, *rest):
        parts = trees.leaves(vitrify.grad(function)(x, *rest))
        return sum(np.sum(np.real(part * np.conj(d))) for part, d in zip(parts, direction))

    if forward:
        np.testing.assert_allclose(partly(*copy.deepcopy((first, *others))), wanted, 1e-6, 1e-7)
    if second:
        static = vitrify.to_static(along, fallback=False)
        curvature = trees.leaves(vitrify.grad(along)(*copy.deepcopy((first, *others))))
        wanted = slope(static, first, others, direction)
        np.testing.assert_allclose(dot(curvature, direction), wanted, 1e-5, 1e-6)


def differentiated(*calls, **options):
    """Make a test of this loss."""

    def make_test(function):
        given = [call if type(call) is tuple else (call,) for call in calls]
        return lambda: assert_gradient(function, *given, **options)

    return make_test
