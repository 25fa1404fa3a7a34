"""Rules that load when they are first missed are the same as if all had loaded at once."""

import subprocess
import sys

import pytest

_LATER_RULES = """
import importlib, pkgutil, sys
package, home, name = sys.argv[1:]
path = importlib.import_module(package).__path__
table = getattr(importlib.import_module(f"{package}.{home}"), name)
early = dict(table.so_far)
for module in table.later:
    importlib.import_module(module)
    assert all(table.so_far[key] is rule for key, rule in early.items()), f"{module} replaces one"
    assert all(map(table.may_be_later, table.so_far.keys() - early.keys())), f"{module} hides one"
    early = dict(table.so_far)
for module in pkgutil.walk_packages(path, f"{package}."):
    importlib.import_module(module.name)
    assert table.so_far == early, f"{module.name} is not listed"
"""

_BUILTIN_ROWS = """
import importlib
from vitrify.library_calls import ROWS, table
for row in ROWS.values():
    importlib.import_module(row.module)
    if hasattr(row.owner, row.member) and table.is_builtin(row.function):
        assert row.module in ("builtins", "operator"), row.name
"""

_FEW_RULES = """
import sys, numpy as np, vitrify
static = vitrify.to_static(lambda x: x[1:] * 2)
assert static(np.ones(3)).sum() == 4
assert not [name for name in sys.modules if name.endswith((".einsum", "array_calls", ".products"))]
assert vitrify.to_static(lambda x: np.einsum("i,i", x, np.sort(x)), fallback=False)(np.ones(3)) == 3
"""

_FIRST_USE = """
import sys, numpy as np, vitrify
grid, joined = lambda x: np.mgrid[0:2, 0:3][1] + x, lambda x: np.r_[x, 1]
assert " 0 host calls" in str(vitrify.to_static(globals()[sys.argv[1]]).explain(np.ones(3)))
"""

_MOCKED = """
import numpy as np, vitrify
from unittest import mock
with mock.patch("numpy.sum", mock.Mock(return_value=30)):
    assert vitrify.to_static(lambda x: np.max(x) + np.sum(x), fallback=False)(np.ones(3)) == 31
"""


def run(tmp_path, code, *arguments):
    (tmp_path / "script.py").write_text(code)
    command = [sys.executable, tmp_path / "script.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    "table",
    [
        "vitrify.frontends.numpy core.registry RULES",
        "vitrify.frontends.numpy core.indexing SUBSCRIPTED",
        "vitrify.backends.native.library forms FORMS",
        "vitrify.backends.native.lowering walker RULES",
        "vitrify.library_calls table ROWS",
    ],
)
def test_each_rule_is_found_whatever_has_loaded(table, tmp_path):
    assert run(tmp_path, _LATER_RULES, *table.split()) == (0, "")


def test_builtins_need_no_other_table(tmp_path):
    assert run(tmp_path, _BUILTIN_ROWS) == (0, "")


def test_a_program_loads_the_rules_that_it_uses(tmp_path):
    assert run(tmp_path, _FEW_RULES) == (0, "")


def test_a_mock_does_not_get_the_rule_of_what_it_replaces(tmp_path):
    assert run(tmp_path, _MOCKED) == (0, "")


@pytest.mark.parametrize("name", ["grid", "joined"])
def test_a_subscripted_object_is_native_at_its_first_use(name, tmp_path):
    assert run(tmp_path, _FIRST_USE, name) == (0, "")
