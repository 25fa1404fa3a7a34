"""Classes, closures, decorators and the rest of Python's object model."""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import types
import typing

import numpy as np
from support import MIXED, case, rand, scenario

TEMPLATE = "%s %d"


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    position: np.ndarray
    steps: int = 0

    def moved(self, by):
        return dataclasses.replace(self, position=self.position + by, steps=self.steps + 1)


@dataclasses.dataclass
class Tally:
    scale: dataclasses.InitVar[float]
    total: float = 0.0
    seen: list = dataclasses.field(default_factory=list)

    def __post_init__(self, scale):
        self.total = self.total * scale


class Span(typing.NamedTuple):
    low: float
    high: float = 1.0

    @property
    def width(self):
        return self.high - self.low


class Dual:
    __slots__ = ("slope", "value")
    __array_ufunc__ = None

    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    def __mul__(self, other):
        if not isinstance(other, Dual):
            other = Dual(other)
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    __rmul__ = __mul__

    def __gt__(self, other):
        return self.value > other

    def __neg__(self):
        return self * -1.0


class Layer(abc.ABC):
    gain = 2.0

    def __init__(self, weight):
        super().__init__()
        self.__weight = weight

    @abc.abstractmethod
    def activate(self, x): ...

    @classmethod
    def doubled(cls, weight):
        return cls(weight * cls.gain)

    def __call__(self, x):
        return self.activate(x * self.__weight)


class Rectified(Layer):
    gain = 3.0

    def activate(self, x):
        return np.maximum(x, 0)

    def __call__(self, x):
        return super().__call__(x) + super().gain


class Rows:
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]

    def __setitem__(self, index, value):
        self.data[index] = value

    def __iter__(self):
        yield from self.data

    def __getattr__(self, name):
        return getattr(self.data, name)


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left


class Mode(enum.Enum):
    UP = 1.0
    DOWN = -1.0

    def apply(self, x):
        return x * self.value


@case(loops=1)
def test_frozen_dataclass_carried_by_a_loop(x):
    state = State(x)
    for value in x:
        if value > 0:
            state = state.moved(value)
    return state


@case(raises=dataclasses.FrozenInstanceError)
def test_frozen_dataclass_refuses_writes(x):
    State(x).steps = 3


@case(loops=1)
def test_dataclass_changed_in_a_loop(x):
    tally = Tally(2.0, total=x[0])
    for value in x:
        tally.total += value
        tally.seen.append(value)
    return tally


@case()
def test_named_tuple(x):
    span = Span(x.min())._replace(high=x.max())
    return span, span.width, span._asdict(), Span._make(x[:2]), span._fields


@case()
def test_operators_of_a_user_class(x):
    y = Dual(x[0], x[1])
    for value in x:
        y = value * y if y > 0 else -y * y
    return y.value, y.slope


@case()
def test_inheritance(x):
    return Rectified.doubled(x[0])(x), isinstance(Rectified(x), Layer)


@case()
def test_container_protocols(x):
    rows = Rows(x)
    rows[0] = rows[len(rows) - 1]
    return [v for v in rows], rows.sum(), bool(rows), hasattr(rows, "nothing")


@case(host=True)
def test_iterator_class(x):
    return [x[i] for i in Countdown(3)]


@case((MIXED, Mode.UP), (MIXED, Mode.DOWN))
def test_enum_members(x, mode):
    other = Mode.UP if x[0] > 0 else Mode(-1.0)
    return (
        mode.apply(x),
        other.apply(x),
        other is mode,
        mode.name,
        mode in (Mode.UP,),
        mode == other,
    )


@case()
def test_class_defined_inside(x):
    @dataclasses.dataclass
    class Scaled:
        by: float
        offset = 1.0

        def of(self, v):
            return v * self.by + self.offset + x[1]

    return Scaled(x[0]).of(x)


@case()
def test_namespace_and_vars(x):
    box = types.SimpleNamespace(a=x, b=2)
    if x[0] > 0:
        vars(box)["b"] = 3
    box.c = getattr(box, "missing", box.b)
    return vars(box), copy.copy(x), copy.deepcopy(x)


@case()
def test_closures_bind_late(x):
    late = [lambda: x * k for k in (1, 2)]
    early = [lambda k=k: x * k for k in (1, 2)]
    return [f() for f in late + early]


@case()
def test_closure_made_in_a_branch(x):
    def scaler(by):
        return lambda v: v * by

    if x[0] > 0:
        scale = scaler(x[1])
    else:
        scale = scaler(x[2])
    return scale(x)


@case(host=True)
def test_callback_of_a_host_call(x):
    from scipy import optimize

    calls = 0

    def residual(t):
        nonlocal calls
        calls += 1
        return t**3 - x[0]

    return optimize.brentq(residual, -9, 9), calls


@case(rand(2, 3), rand(4, 3), rand(3, 3))
def test_shapes_compare_as_tuples(x):
    return x.shape == (4, 3), x.shape[0] in (2, 3), x.shape != x.T.shape, x.shape[::-1]


@case(host=True)
def test_text_made_from_values(x):
    label = "positive" if x[0] > 0 else "negative"
    return label.upper(), f"{label:>10}|{x[0]!r}|{len(x)}", TEMPLATE % (label, len(x)), str(x.dtype)


@scenario
def test_decorators_of_every_kind(static):
    def clipped(function=None, *, limit=1.0):
        if function is None:
            return functools.partial(clipped, limit=limit)

        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            result = function(*args, **kwargs)
            while np.abs(result).max() > limit:
                result = result / 2
            return result

        return wrapper

    class Counted:
        def __init__(self, function):
            functools.update_wrapper(self, function)
            self.function, self.calls = function, 0

        def __call__(self, *args):
            self.calls += 1
            return self.function(*args)

    @Counted
    @clipped(limit=3.0)
    def helper(x):
        return x * 10

    @static
    @clipped
    def outer(x, shift=0.5):
        @clipped
        @Counted
        def local(y):
            return y + shift

        return local(helper(x)) * 4

    return outer(MIXED), outer(-MIXED, shift=2.0), outer(MIXED), helper.calls, outer.__name__


@scenario
def test_cached_function_keeps_its_cache(static):
    @functools.cache
    def table(size):
        print("computing", size)
        return np.arange(size) * 2.0

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @static
    def apply(x):
        print("start")
        return x * table(len(x)) + fibonacci(40)

    return apply(MIXED), apply(MIXED), apply(rand(3)), apply(rand(4))


@scenario
def test_cached_property_and_ordered_dict(static):
    class Model:
        def __init__(self):
            self.layers = collections.OrderedDict(first=np.tanh, second=np.exp)

        @functools.cached_property
        def weight(self):
            print("once")
            return MIXED * 2

        @static
        def forward(self, x):
            for layer in self.layers.values():
                x = layer(x)
            return x * self.weight

    model = Model()
    through_argument = static(lambda method, x: method(x))
    return [through_argument(model.forward, MIXED) for _ in range(3)]


class Roomy:
    pass


class Slotted:
    __slots__ = ("peak",)


@case(host=True)
def test_one_line_makes_objects_with_and_without_slots(x):
    peaks = []
    for cls in (Roomy, Slotted):
        made = cls()
        if x[0] > 0:
            made.peak = x.max()
        peaks.append(getattr(made, "peak", None))
    return peaks


@case((np.arange(4), np.ones(3, np.float32)))
def test_an_attribute_keeps_the_type_that_the_last_loop_gave_it(*arrays):
    tracker, seen = Roomy(), []
    tracker.last = 0.5
    for x in arrays:
        for v in x:
            tracker.last = v
        seen.append(tracker.last)
    return seen


@case(host=True)
def test_a_loop_keeps_the_previous_state_too(x):
    previous, state = {"value": 0.0}, {"value": x[0]}
    while abs(state["value"] - previous["value"]) > 0.01:
        previous, state = state, {"value": state["value"] / 2}
    return previous, state
