"""Every name resolves to its group's object, and the best one is recommended."""

import pkgutil
import sys
import warnings

import numpy as np
import pytest
from support import to_static

import vitrify
from vitrify.aliases import Survey, recommended_name

FILES = {
    "__init__.py": """
from os.path import join
from numpy import add as plus
from shop._impl import Cart, price, price as cost, wrapped
from shop import _impl as tools
from shop.hidden import hidden
LIMIT = 3
""",
    "_impl.py": """
import functools
def price(): ...
def only_here(): ...
class Cart:
    def total(self): ...
Cart.__module__ = price.__module__ = "shop"
@functools.cache
def wrapped(): ...
""",
    "legacy/__init__.py": "from shop.sub.deep import refund\ndef old(): ...",
    "sub/__init__.py": "",
    "sub/deep.py": "def refund(): ...\nfrom shop import price",
    "hidden.py": "def hidden(): ...",
    "lazy.py": """
__all__ = ["later", "missing"]
def __getattr__(name):
    if name == "later":
        from shop import Cart
        return Cart
    raise (AttributeError if name.startswith("__") else RuntimeError)(name)
""",
    "broken.py": "print('noise')\n1 / 0",
    "exits.py": "raise SystemExit(3)",
    "__main__.py": "raise KeyboardInterrupt",
    "tests/__init__.py": "raise KeyboardInterrupt",
    "test_it.py": "raise KeyboardInterrupt",
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def groups_of(package, **options):
    with warnings.catch_warnings(action="ignore"):
        groups = vitrify.api_aliases(package, **options)
        for group in groups:
            names = {group.real, group.recommended, *group.others}
            assert len({id(pkgutil.resolve_name(name)) for name in names}) == 1, group
    return {group.real: (group.recommended, *group.others) for group in groups}


def test_groups(shop):
    assert groups_of("shop") == {
        "shop._impl.Cart": ("shop.Cart", "shop.lazy.later", "shop.tools.Cart"),
        "shop._impl.only_here": ("shop.tools.only_here",),
        "shop._impl.price": ("shop.price", "shop.cost", "shop.tools.price", "shop.sub.deep.price"),
        "shop._impl.wrapped": ("shop.wrapped", "shop.tools.wrapped"),
        "shop.hidden.hidden": ("shop.hidden.hidden",),
        "shop.legacy.old": ("shop.legacy.old",),
        "shop.sub.deep.refund": ("shop.legacy.refund",),
    }


def test_avoid_and_exclude(shop):
    excluded = groups_of("shop", exclude=["shop.legacy", "shop.co", "shop.tools"])
    assert "shop.legacy" not in sys.modules and "legacy" not in str(excluded)
    assert excluded["shop._impl.price"] == ("shop.price", "shop.cost", "shop.sub.deep.price")
    avoided = groups_of("shop", avoid="shop.legacy")
    assert avoided["shop.sub.deep.refund"] == ("shop.sub.deep.refund", "shop.legacy.refund")
    assert avoided["shop.legacy.old"] == ("shop.legacy.old",)


def test_failures_are_reported_and_prints_are_dropped(shop, capsys):
    with pytest.warns(UserWarning) as caught:
        vitrify.api_aliases("shop")
    assert [str(warning.message) for warning in caught] == [
        "skipped shop.broken, which raised ZeroDivisionError: division by zero",
        "skipped shop.exits, which raised SystemExit: 3",
    ]
    assert capsys.readouterr().out == ""


def test_a_package_that_stands_in_for_another(shop, tmp_path):
    source = "import sys, shop.sub.deep\nsys.modules[__name__] = shop.sub"
    (tmp_path / "shop" / "former.py").write_text(source)
    assert "shop.sub.deep.refund" in groups_of("shop")


def test_bad_input():
    with pytest.raises(ModuleNotFoundError):
        vitrify.api_aliases("no_such_package")
    with pytest.raises(TypeError, match="package"):
        vitrify.api_aliases(3)


def test_numpy():
    groups = groups_of(np, exclude=["numpy.distutils", "numpy.f2py"])
    assert groups["numpy._core._multiarray_umath.absolute"][:2] == ("numpy.absolute", "numpy.abs")
    assert groups["numpy._core.fromnumeric.sum"][0] == "numpy.sum"
    assert groups["numpy._core.getlimits.finfo"][0] == "numpy.finfo"
    assert groups["numpy.lib._scimath_impl.logn"][0] == "numpy.emath.logn"


def test_builtins_of_an_accelerator_module():
    assert groups_of("bisect")["bisect.bisect_right"] == ("bisect.bisect_right", "bisect.bisect")


def test_the_compilers_messages_use_the_recommended_name():
    assert recommended_name(np.concat) == "numpy.concatenate"
    assert recommended_name(lambda: None) is None
    roots = to_static(lambda x: np.emath.sqrt(x) + 1)
    assert "host call: numpy.emath.sqrt" in roots.program(np.ones(3)).explain()
    [node] = to_static(np.linalg.inv).program(np.eye(2))._graph.body.nodes
    with pytest.raises(vitrify.StagingError, match=r"^numpy\.linalg\.inv gave f32"):
        node.attributes["function"](np.eye(2, dtype="f4"))


def test_a_compiled_class_is_placed_where_its_methods_are():
    pandas = pytest.importorskip("pandas")
    [group] = Survey("pandas").groups(lambda thing: thing is pandas.Timestamp)
    assert group[:2] == ("pandas._libs.tslibs.timestamps.Timestamp", "pandas.Timestamp")
