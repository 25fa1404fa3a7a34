"""Classes that the compiled function defines, in the hands of real Python."""

import dataclasses

import numpy as np
import pytest
from support import BACKENDS, MIXED, case, to_static

import vitrify

ask = vitrify.not_to_static(lambda thing: thing.get())


@case(host=True)
def test_methods_that_need_no_variable_of_the_run(x):
    scale = 3

    @dataclasses.dataclass
    class Box:
        item: object

        def get(self):
            return Box(self.item * scale).item

        def shifted(self):
            return self.item + x

    return ask(Box(x)), Box(x).shifted()


def reads_an_array(x):
    class Source:
        def __array__(self, dtype=None, copy=None):
            return x

    return np.array(Source())


def reads_through_a_property(x):
    class Source:
        @property
        def get(self):
            return x.sum

    return ask(Source())


@vitrify.not_to_static
def ask_carelessly(thing):
    try:
        return thing.get()
    except Exception:
        return None


def has_its_refusal_swallowed(x):
    class Source:
        def get(self):
            return x

    return ask_carelessly(Source())


def reads_a_rebound_variable(x):
    level = 1

    class Source:
        def get(self):
            return level

    first, level = ask(Source()), 2
    return first, ask(Source())


def rebinds_a_variable(x):
    count = 0

    class Source:
        def get(self):
            nonlocal count
            count = 1

    ask(Source())
    return count


def fills_a_list_of_the_class(x):
    class Source:
        seen = []  # noqa: RUF012

        def get(self):
            self.seen.append(1)
            return len(self.seen)

    return ask(Source())


def sets_an_attribute_of_the_class(x):
    class Source:
        count = 0

        def get(self):
            Source.count += 1

    ask(Source())
    return Source.count


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        reads_an_array,
        reads_through_a_property,
        has_its_refusal_swallowed,
        reads_a_rebound_variable,
        rebinds_a_variable,
        fills_a_list_of_the_class,
        sets_an_attribute_of_the_class,
    ],
)
def test_state_of_one_run_is_refused(function, backend):
    with pytest.raises(vitrify.StagingError, match="Define the class outside") as caught:
        to_static(function, backend=backend)(MIXED)
    assert caught.value.location.file == __file__


def test_a_returned_instance_cannot_read_the_variables_of_its_run():
    def make(x):
        class Source:
            def get(self):
                return x

        return Source()

    with pytest.raises(vitrify.StagingError, match="uses a variable"):
        to_static(make)(MIXED).get()
