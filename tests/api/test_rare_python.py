"""Corners of Python and NumPy: eager's behaviour by default, and that or a refusal in one graph."""

import abc
import collections
import collections.abc
import functools
import inspect
import types

import numpy as np
import pytest
from support import assert_same, observe

import vitrify

X = np.arange(1.0, 6.0)
COUNT = [0]
CASES = []


def case(*arguments, refused=False):
    return lambda f: CASES.append(pytest.param(f, arguments or (X,), refused, id=f.__name__))


def work(x):
    """So that compiling is worth it."""
    total = 0.0
    for value in x:
        total += value
    return total


@vitrify.not_to_static
def in_python(function, *args):
    return function(*args)


@case()
def annotations_of_a_local_function(x):
    def scale(a: np.ndarray | None, by: "factor" = 2) -> list[float]:  # noqa: F821
        return [a * by]

    return scale.__annotations__, str(inspect.signature(scale)), scale(work(x))


@case()
def an_annotation_that_fails(x):
    def same(a: undefined):  # noqa: F821
        return a

    return same(work(x))


@case()
def an_annotation_of_a_local_class_that_nobody_reads(x):
    point = collections.namedtuple("point", "a")

    def first(p: point):
        return p.a

    return first(point(work(x)))


@case(refused=True)
def an_annotation_from_a_variable(x):
    kind = float

    def same(a: kind):
        return a

    return same.__annotations__, work(x)


@case()
def dispatch_by_annotation(x):
    @functools.singledispatch
    def name(a):
        return "other"

    @name.register
    def _(a: int):
        return "int"

    return name(3), name(work(x))


@case()
def a_class_is_registered(x):
    class Base(abc.ABC):  # noqa: B024
        pass

    class Local:
        pass

    Base.register(list)
    collections.abc.Sized.register(Local)
    found = isinstance([], Base), issubclass(list, Base), isinstance(Local(), collections.abc.Sized)
    return found, work(x)


class Counting(type):
    def __new__(cls, *args):
        COUNT[0] += 1
        return super().__new__(cls, *args)


class Counted(metaclass=Counting):
    pass


class Hooked:
    def __init_subclass__(cls):
        COUNT[0] += 1


@case(refused=True)
def a_metaclass(x):
    before = COUNT[0]

    class Local(metaclass=Counting):
        pass

    return COUNT[0] - before, work(x)


@case(refused=True)
def an_inherited_metaclass(x):
    before = COUNT[0]

    class Local(Counted):
        pass

    return COUNT[0] - before, work(x)


@case(refused=True)
def a_hook_for_subclasses(x):
    before = COUNT[0]

    class Local(Hooked):
        pass

    return COUNT[0] - before, work(x)


@case()
def an_attribute_of_a_partial(x):
    bound = functools.partial(np.sum, x)
    bound.unit = "m"
    return bound.unit, in_python(getattr, bound, "unit"), bound(), work(x)


@case()
def a_partial_that_wraps(x):
    bound = functools.partial(np.sum, x)
    functools.update_wrapper(bound, work)
    return bound.__name__, work(x)


TAGGED = functools.partial(work)
TAGGED.unit = "m"


@case()
def an_attribute_of_an_outside_partial(x):
    return TAGGED.unit, hasattr(TAGGED, "other"), TAGGED(x)


@case()
def a_generator_sees_the_counter_grow(x):
    counts = collections.Counter()
    counts.update(len(counts) for _ in range(3))
    return sorted(counts), work(x)


@case(refused=True)
def stop_iteration_ends_a_map(x):
    source = iter([1, 2])
    return list(map(lambda k: next(source) * x[k], range(4)))  # noqa: C417


@case(X, [1, 2], refused=True)
def stop_iteration_fails_a_generator(x, items):
    source = in_python(iter, items)
    return sum(next(source) * x[k] for k in range(4))


@case(X, [1, 2, 3, 4])
def next_in_a_generator(x, items):
    outer, inner = in_python(iter, items), iter(x)
    return sum(next(outer) * next(inner) for _ in range(4))


class Ticking(list):
    @property
    def tick(self):
        COUNT[0] += 1

    def __add__(self, other):
        COUNT[0] += 10


@case(X, Ticking())
def a_property_and_an_operator_with_effects(x, ticking):
    before = COUNT[0]
    ticking.tick, ticking + 1  # noqa: B018
    return COUNT[0] - before, work(x)


@case()
def the_same_on_an_object_of_unknown_class(x):
    ticking = in_python(Ticking)
    before = COUNT[0]
    ticking + 1
    return COUNT[0] - before, work(x)


def freeze(array):
    array.flags.writeable = False


@case(refused=True)
def python_makes_an_array_read_only(x):
    y = x * 2
    in_python(freeze, y)
    y[0] = work(x)


@case(np.array([np.nan, 1.0]), refused=True)
def a_list_finds_its_own_nan(x):
    values = [value for value in x if not value > 5]
    return (
        values[0] in values,
        values.index(values[0]),
        values.count(values[0]),
        values == values[:],
    )


@case(np.array([np.nan, 1.0]))
def a_list_with_a_nan_finds_a_number(x):
    values = [value for value in x if not value > 5]
    return x[1] in values, values.index(1), x[0] in [1.0, 2.0]


@case(np.array([2, 2, 2]), np.array([2, -1, 1]), refused=True)
def a_power_in_place_fails_half_way(x, exponents):
    x **= exponents


@case(np.eye(3))
def a_read_only_view_is_copied_to_itself(x):
    view = x.diagonal()
    np.copyto(view, view, where=view > 0)
    return work(view)


@case(np.eye(3), refused=True)
def a_read_only_view_is_copied_to_its_like(x):
    np.copyto(x.diagonal(), x.diagonal())


@pytest.mark.parametrize(("function", "arguments", "refused"), CASES)
@pytest.mark.parametrize("fallback", [True, False])
def test_it_is_never_silently_different(function, arguments, refused, fallback):
    static = vitrify.to_static(function, fallback=fallback)
    for _ in range(2):
        got = observe(static, arguments)
        if refused and not fallback:
            assert isinstance(got.error, vitrify.StagingError) and got.error.way_out
        else:
            assert_same(got, observe(function, arguments))


def test_annotations_stay_text_where_the_module_asks_for_that(tmp_path):
    source = "from __future__ import annotations\n"
    source += "def f(x):\n    def g(a: later): return a\n    return g.__annotations__, g(x) + 1\n"
    (path := tmp_path / "module.py").write_text(source)
    module = types.ModuleType("module")
    exec(compile(source, str(path), "exec"), vars(module))
    assert_same(vitrify.to_static(module.f, fallback=False)(X), module.f(X))
