"""`try`, `with` and `raise` around code that may fail at run time."""

import contextlib

import numpy as np
from support import MIXED, case, scenario

INDICES = [(MIXED, np.array(i)) for i in (1, 9, -9)]


class TooLarge(Exception):
    def __init__(self, value, limit):
        super().__init__(f"{value} > {limit}")
        self.value = value


@case(*INDICES, host=True)
def test_except_else_and_finally(x, i):
    try:
        y = x[i]
    except (KeyError, IndexError):
        print("caught")
        y = x[0]
    else:
        y = y * 2
    finally:
        x[0] = 7
    return y


@case(*INDICES, host=True)
def test_unmatched_error_goes_on_after_finally(x, i):
    try:
        x[1] = 5
        return x[i]
    except KeyError:
        return None
    finally:
        x[0] = 7


@case(*INDICES, host=True)
def test_reraise_and_raise_from(x, i):
    try:
        try:
            return x[i]
        except IndexError as error:
            if i > 0:
                raise
            raise TooLarge(i, 3) from error
    except TooLarge as error:
        return error.value, type(error.__cause__)


@case(host=True)
def test_jumps_run_finally(x):
    visited = 0
    for value in x:
        try:
            if value < 0:
                continue
            if value > 3:
                break
        finally:
            x[0] += 1
        visited += 1
    return visited


@case()
def test_return_in_finally_wins(x):
    try:
        if x[0] > 0:
            return x
    finally:
        if x[1] < 0:
            return -x
    return x * 2


@case(host=True)
def test_raise_in_a_branch_is_caught_by_a_caller(x):
    def checked(v):
        if v < 0:
            raise ValueError("negative")
        return np.sqrt(v)

    total = x[0] * 0
    for value in x:
        try:
            total = total + checked(value)
        except ValueError:
            total = total - 1
    return total


@case(np.eye(2), -np.eye(2), host=True)
def test_error_of_a_host_call_is_caught(a):
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return a * 0


@case()
def test_bare_except_does_not_hide_a_restart(x):
    try:
        for i in range(2):
            x = [np.sin, np.cos][i](x)
    except:  # noqa: E722
        return None
    return x


@case(*INDICES, host=True)
def test_suppress(x, i):
    y = x[0]
    with contextlib.suppress(IndexError):
        y = x[i]
    return y


@case()
def test_errstate_and_nullcontext_cost_nothing(x):
    with np.errstate(all="ignore"), contextlib.nullcontext(2.0) as scale:
        return np.log(x) * scale


@case(MIXED, MIXED, host=True)
def test_errstate_entered_by_host_code_on_every_call(x):
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(all="ignore"))
        return np.log(x)


@case(raises=NameError)
def test_error_after_a_write(x):
    x[0] = 9
    return x + undefined_name  # noqa: F821


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error), str(error)


@scenario
def test_class_manager_is_left_on_errors_and_returns(static):
    class Depth:
        level, seen = 0, ()

        def __enter__(self):
            self.level += 1
            return self.level

        def __exit__(self, kind, error, traceback):
            self.level -= 1
            self.seen = kind

    depth = Depth()

    @static
    def pick(x, i):
        with depth as level:
            return x[i] + level

    return [(outcome(pick, *call), depth.level, depth.seen) for call in INDICES]


@scenario
def test_generator_manager_changes_what_the_body_reads(static):
    settings = {"scale": 1.0, "training": True}

    @contextlib.contextmanager
    def scaled(by):
        settings.update(scale=by, training=False)
        try:
            yield
        finally:
            print("restored")
            settings.update(scale=1.0, training=True)

    @scaled(3.0)
    def inner(x, i):
        return x[i] * settings["scale"] if not settings["training"] else x[0]

    outer = static(lambda x, i: inner(x, i) + settings["scale"])
    return [outcome(outer, *call) for call in INDICES], settings


@scenario
def test_messages_survive(static):
    @static
    def check(x):
        if not x[0] > 0:
            raise AssertionError(f"got {x[0]:.1f}")
        if x.max() > 3:
            raise TooLarge(x.max(), 3)
        raise KeyError("always")

    return [outcome(check, x) for x in (MIXED, -MIXED, MIXED / 10)]
