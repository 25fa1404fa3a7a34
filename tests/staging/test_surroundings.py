"""Imports, hooks and frames: what Python runs or shows on a function's behalf."""

import enum
import inspect
import logging
import os
import sys
import traceback
import types
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_same, to_static

import vitrify

pytestmark = pytest.mark.filterwarnings("ignore:This runs as Python")
X = np.arange(1.0, 5)
SETTINGS = {"digits": 1}


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    source = "import os\nprint('loaded')\nFACTOR = int(os.environ.get('PLUG_IN_FACTOR', 1))"
    (tmp_path / "plug_in.py").write_text(source)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PLUG_IN_FACTOR", "1")
    yield str(tmp_path)
    sys.modules.pop("plug_in", None)


def test_a_first_import_comes_after_the_effects_before_it(plug_in):
    def function(x, folder):
        sys.path.insert(0, folder)
        os.environ["PLUG_IN_FACTOR"] = "3"
        from plug_in import FACTOR

        return x * FACTOR

    with pytest.raises(vitrify.StagingError, match="first import of plug_in"):
        to_static(function)(X, plug_in)
    assert_same(vitrify.to_static(function)(X, plug_in), X * 3)


def test_an_import_that_is_not_reached_is_not_made(plug_in, capsys):
    def function(x):
        if x[0] < 0:
            import plug_in

            return x * plug_in.FACTOR
        return x + 1

    sys.path.insert(0, plug_in)
    static = vitrify.to_static(function)
    assert_same(static(X), X + 1)
    assert capsys.readouterr().out == ""
    assert_same(static(-X), -X)
    assert capsys.readouterr().out == "loaded\n"


def test_a_module_may_come_and_go(plug_in, monkeypatch):
    def function(x):
        try:
            import plug_in
        except ImportError:
            return -x
        return x * plug_in.FACTOR

    static = to_static(function)
    assert_same(static(X), -X)
    sys.path.insert(0, plug_in)
    assert_same(static(X), X)
    monkeypatch.setitem(sys.modules, "plug_in", None)
    assert_same(static(X), -X)
    sys.modules["plug_in"] = types.SimpleNamespace(FACTOR=4)
    assert_same(static(X), X * 4)


def test_the_path_may_be_set_before_an_import(plug_in):
    def function(x):
        sys.path.append(plug_in)
        import plug_in as found

        return x * found.FACTOR

    assert_same(vitrify.to_static(function)(X), X)


def test_a_missing_package_is_no_refusal_after_a_print():
    def function(x):
        print("starting")
        try:
            import no_such_package as xp
        except ImportError:
            xp = np
        return xp.sum(x * x)

    assert_same(vitrify.grad(function)(X), 2 * X)


def test_a_modules_getattr_runs_in_its_turn(monkeypatch):
    module = types.ModuleType("computed")
    module.__getattr__ = lambda name: SETTINGS["digits"]
    monkeypatch.setitem(SETTINGS, "digits", 1)

    def function(x):
        SETTINGS["digits"] += 1
        return x * module.DIGITS

    static = to_static(function)
    assert_same([static(X), static(X)], [X * 2, X * 3])


def test_a_patched_getenv_leaves_environ_alone(monkeypatch):
    monkeypatch.setattr(os, "getenv", lambda *args: "5")
    assert_same(to_static(lambda x: x * int(os.environ.get("NO_SUCH_NAME", "2")))(X), X * 2)


class Level(enum.Enum):
    LOW, HIGH = 1, 2

    def __str__(self):
        return self.name[: SETTINGS["digits"]]

    @classmethod
    def _missing_(cls, value):
        return cls(SETTINGS["digits"])


def test_a_members_own_text_may_be_a_key():
    weights = {"L": 2.0, "w_L": 3.0}
    gradient = vitrify.grad(
        lambda x: (x * weights[str(Level.LOW)] * weights[f"w_{Level.LOW}"]).sum()
    )
    assert_same(gradient(X), np.full(4, 6.0))


class Share(NamedTuple):
    part: float

    def __str__(self):
        return f"{self.part:.{SETTINGS['digits']}f}"


@pytest.mark.parametrize(
    "compute",
    [
        lambda: f"{Level.LOW}",
        lambda: str(Level.LOW),
        lambda: "%s" % Level.LOW,  # noqa: UP031
        lambda: "{}".format(Level.LOW),  # noqa: UP032
        lambda: f"{Share(1 / 3)}",
        lambda: str(Share(1 / 3)),
        lambda: Level("auto"),
    ],
)
def test_own_methods_of_constants_run_on_each_call(compute, monkeypatch):
    static = to_static(lambda x: (x + 1, compute()))
    for digits in (1, 2):
        monkeypatch.setitem(SETTINGS, "digits", digits)
        assert static(X)[1] == compute()


@pytest.mark.parametrize(
    "look",
    [
        lambda: inspect.currentframe().f_back.f_code.co_name,
        lambda: sys._getframe(1).f_locals["total"],
        lambda: traceback.extract_stack()[-2].name,
    ],
)
def test_a_callee_sees_its_callers_frame(look):
    def function(x):
        total = (x * x).sum()  # noqa: F841
        seen = look()
        return seen

    static = vitrify.to_static(function)
    assert [static(X), static(X)] == [function(X)] * 2


def test_messages_name_the_function_line_and_module(caplog):
    def tell(level):
        logging.warning("a", stacklevel=level)
        warnings.warn("a", UserWarning, level)

    def function(x):
        tell(1)
        tell(2)
        return x + 1

    def places(run):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="ignore") as caught:
            warnings.filterwarnings("always", module=__name__)
            run(X)
        return [(x.funcName, x.lineno) for x in caplog.records], [x.lineno for x in caught]

    assert places(to_static(function)) == places(function)
    assert len(places(function)[1]) == 2
