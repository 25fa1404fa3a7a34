"""Operators, properties and builtins may run the user's code by way of an opaque object."""

import collections
import datetime
import importlib
import logging
import operator
import sys
import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from support import BACKENDS, MIXED, assert_same, host_calls, needs_machine_code, to_static

import vitrify

COUNT = 0


def counted(result=1.0):
    global COUNT
    COUNT += 1
    return result


class Counting:
    mass = property(lambda self: counted())
    __add__ = __radd__ = __lt__ = lambda self, other: counted()

    def __bool__(self):
        return counted(True)

    def __format__(self, specification):
        return counted("text")

    def __hash__(self):
        return counted(1)

    def __repr__(self):
        return counted("text")

    def write(self, text):
        counted()

    def __iter__(self):
        return counted(iter((1, 2)))


class Plain:
    mass = property(lambda self: counted())


def objects():
    return np.array([Counting(), Counting()], dtype=object)


def unpack(things):
    first, second = things[0]


def keep_and_read(items):
    items.append(Plain())
    return items[-1].mass


USES = {
    "operator": (objects, lambda things: things + 1),
    "property": (objects, lambda things: things[0].mass),
    "truth": (objects, lambda things: 1 if things[0] else 0),
    "format": (objects, lambda things: f"{things[0]}"),
    "unpacking": (objects, unpack),
    "library function": (objects, np.sum),
    "inside a list": (objects, lambda things: sum([things[0], things[1]])),
    "sort": (objects, lambda things: sorted([things[0], things[1]])),
    "item": (lambda: collections.deque([Counting()]), lambda items: items[0].mass),
    "key": (lambda: collections.deque([Counting()]), lambda items: {items[0]: 1}),
    "list": (lambda: [1.0, [Counting()]], print),
    "sorted list": (lambda: [Counting(), Counting()], sorted),
    "file": (Counting, lambda file: print("a", file=file)),
    "item that it made": (collections.deque, keep_and_read),
    "factory": (lambda: collections.ChainMap(collections.defaultdict(counted)), lambda d: d["a"]),
    "callback": (lambda: LinearOperator((6, 6), counted, dtype=float), lambda a: a @ MIXED),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", USES)
def test_what_such_code_changes_is_read_again(name, backend):
    make, use = USES[name]

    def function(x, thing):
        before = COUNT
        use(thing)
        return x * (COUNT - before)

    expected = function(MIXED, make())
    assert expected.any()
    for static in (to_static(function, backend=backend), vitrify.to_static(function)):
        for _ in range(3):
            assert_same(static(MIXED, make()), expected)


@pytest.mark.parametrize("make", [np.array, list])
def test_a_program_for_numbers_is_not_used_for_objects(make):
    def function(x, things):
        repr(things)
        return x * COUNT

    static = to_static(function)
    static(MIXED, make(np.ones(2, np.float16)))
    before = COUNT
    assert_same(static(MIXED, make(objects())), MIXED * (before + 2))


@pytest.mark.parametrize("thing", [np.ones(6, np.float16), csr_array(np.eye(6)), np.ma.ones(6)])
def test_numbers_alone_run_no_such_code(thing):
    program = to_static(lambda x, thing: (thing * 2, x * COUNT)).program(MIXED, thing)
    assert not any("COUNT" in call for call in host_calls(program))


RATES, TABLE, HISTORY = [np.ones(3), np.ones(3)], dict.fromkeys(range(100), 0.5), []


def appends(x):
    counted_apart()
    total = 0.0
    for i in range(len(x)):
        for rate in RATES:
            total += rate[i % 3] * x[i]
        HISTORY.append(total)
    return total


def looks_up(x):
    counted_apart()
    total = 0.0
    for i in range(len(x)):
        total += TABLE[i % 100] * x[i]
    return total


counted_apart = vitrify.not_to_static(counted)


@needs_machine_code
@pytest.mark.parametrize("function", [appends, looks_up])
def test_a_loop_after_unknown_code_stays_native(function):
    static, x = vitrify.to_static(function), np.ones(2000)
    for _ in range(4):
        assert static(x) == function(x)
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        static(x)
    finally:
        sys.setprofile(None)
    assert events.count("call") <= 2 * len(x) + 100
    assert "native loop" in str(static.explain(x))


class Handler(logging.Handler):
    def emit(self, record):
        counted()


class Zone(datetime.tzinfo):
    def utcoffset(self, moment):
        return counted(datetime.timedelta(0))


NOON = datetime.datetime(2000, 1, 1, 12, tzinfo=Zone())
LOGGER = logging.getLogger("counting")
LISTENERS = {
    "stream": (lambda: print("a"), lambda patch: patch.setattr(sys, "stdout", Counting())),
    "handler": (
        lambda: logging.warning("a"),
        lambda patch: patch.setattr(logging.root, "handlers", [Handler()]),
    ),
    "handler of a parent": (
        lambda: LOGGER.warning("a"),
        lambda patch: patch.setattr(LOGGER.parent, "handlers", [Handler()]),
    ),
    "filter": (
        lambda: logging.warning("a"),
        lambda patch: patch.setattr(logging.root, "filters", [counted]),
    ),
    "time zone": (lambda: f"{NOON}", lambda patch: None),
}


@pytest.mark.parametrize("name", LISTENERS)
def test_what_a_listener_changes_is_read_again(name):
    tell, listen = LISTENERS[name]

    def function(x):
        before = COUNT
        tell()
        return x * (COUNT - before)

    static = to_static(function)
    assert_same(static(MIXED), function(MIXED))
    with pytest.MonkeyPatch.context() as patch:
        listen(patch)
        got, expected = static(MIXED), function(MIXED)
    assert expected.any()
    assert_same(got, expected)


@pytest.mark.parametrize("call", ["logger.warning('a')", "logger.warning_twice('a')", "print('a')"])
def test_a_packages_message_may_reach_a_listener(call, tmp_path, monkeypatch):
    lines = ["import logging", "logger = logging.getLogger('talking')", "def double(x):"]
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "talking.py").write_text("\n".join([*lines, f"    {call}", "    return 2 * x"]))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "talking", raising=False)
    monkeypatch.setattr(logging.Logger, "warning_twice", warning_twice, raising=False)
    package = importlib.import_module("talking")

    def function(x):
        before = COUNT
        return package.double(x) * (COUNT - before)

    static = to_static(function)
    assert_same(static(MIXED), function(MIXED))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [Handler()])
        patch.setattr(sys, "stdout", Counting())
        got, expected = static(MIXED), function(MIXED)
    assert expected.any()
    assert_same(got, expected)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return counted(np.ones(len(MIXED)))


CONVERTIBLE = Convertible()


@pytest.mark.parametrize(
    "use", [operator.add, operator.lt, operator.iadd, lambda x, y: operator.setitem(x, ..., y)]
)
def test_an_operator_may_run_any_special_method(use):
    def function(x):
        before = COUNT
        use(x * 1.0, CONVERTIBLE)
        return x * (COUNT - before)

    assert function(MIXED).any()
    assert_same(to_static(function)(MIXED), function(MIXED))


def warning_twice(logger, message):
    logger.warning(message)
    logger.warning(message)


def through_a_hook(patch):
    patch.setattr(warnings, "showwarning", lambda *details: counted())


def through_logging(patch):
    patch.setattr(warnings, "showwarning", logging._showwarning)
    patch.setattr(logging.root, "handlers", [Handler()])


@pytest.mark.filterwarnings("always::numpy.exceptions.RankWarning")
@pytest.mark.parametrize("listen", [through_a_hook, through_logging])
def test_a_librarys_warning_may_reach_a_listener(listen):
    def function(x):
        before = COUNT
        return np.polyfit(x, x, 2) * (COUNT - before)

    static, x = to_static(function), np.ones(2)
    with warnings.catch_warnings(action="ignore"):
        assert_same(static(x), function(x))
    with warnings.catch_warnings(record=True), pytest.MonkeyPatch.context() as patch:
        listen(patch)
        got, expected = static(x), function(x)
    assert expected.any()
    assert_same(got, expected)
