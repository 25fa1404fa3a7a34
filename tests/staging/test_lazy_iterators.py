"""Iterators that end early, or whose steps can be seen, are never silently different."""

import heapq
import statistics

import numpy as np
import pytest
from support import assert_same_calls, to_static

import vitrify
from vitrify import StagingError

GOOD, BAD = np.array([3.0, 1, 2]), np.array([3.0, -1, 2])


def positive(value):
    if value < 0:
        raise StopIteration
    return value


def positive_and_noted(value):
    try:
        return positive(value)
    finally:
        print(value)


def noted(x):
    for value in x:
        print(value)
        yield value


@vitrify.not_to_static
def positive_in_python(value):
    return positive(value)


def ends_a_map(x):
    return list(map(positive, x))


def ends_a_filter(x):
    return sum(filter(positive, x))


def leaves_a_generator(x):
    return sum(positive(value) for value in x)


def passes_a_finally(x):
    return sum(map(positive_and_noted, x))


def passes_a_try_outside_the_generator(x):
    kept = iter(x[x > 0])
    try:
        return sum(next(kept) for _ in x)
    except StopIteration:
        return -1


def carries_a_value(x):
    def checked(value):
        try:
            if value < 0:
                raise StopIteration(value)
        except ValueError:
            return 0.0
        return value

    return sum(map(checked, x))


def comes_from_python(x):
    try:
        return sum(map(positive_in_python, x))
    except RuntimeError:
        return -1.0


def keeps_its_iterator(x):
    items = iter(x)
    return heapq.nlargest(int(x.min()), items), len(list(items))


@pytest.mark.parametrize(
    "function",
    [
        ends_a_map,
        ends_a_filter,
        leaves_a_generator,
        passes_a_finally,
        passes_a_try_outside_the_generator,
        carries_a_value,
        comes_from_python,
        keeps_its_iterator,
    ],
)
def test_python_takes_over_where_an_iterator_stops(function):
    assert_same_calls(vitrify.to_static(function), function, [(GOOD,), (BAD,)])
    assert_same_calls(one_graph := to_static(function), function, [(GOOD,)])
    with pytest.raises(StagingError, match=r"StopIteration|iterator"):
        one_graph(BAD)


def test_a_host_call_cannot_stop_a_generator():
    def total(x):
        return sum(positive_in_python(value) for value in x)

    assert_same_calls(to_static(total), total, [(GOOD,), (BAD,)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: heapq.nsmallest(2, noted(x), key=positive_and_noted),
        lambda x: bytearray(int(value) for value in noted(x)),
        lambda x: statistics.geometric_mean(noted(x)),
        lambda x: np.fromiter((int(value) for value in noted(x)), np.uint8),
    ],
)
def test_a_generator_with_effects_is_not_run_ahead(function):
    assert_same_calls(vitrify.to_static(function), function, [(GOOD,), (BAD,)])
    with pytest.raises(StagingError, match="iterator that has effects"):
        to_static(function)(GOOD)


def test_a_function_that_takes_every_item_is_given_a_list():
    def summary(x):
        return np.fromiter(noted(x), float), statistics.fmean(noted(x))

    assert_same_calls(to_static(summary), summary, [(BAD,)])
