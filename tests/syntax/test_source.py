"""Source is found by code object, and is never other than what is running."""

import ast
import doctest
import functools
import importlib.util
import inspect
import os
import posixpath
import types
import zipfile
import zipimport

import pytest

import vitrify
from vitrify.errors import StagingError
from vitrify.syntax.flatten import flatten_for_staging
from vitrify.syntax.source import compile_definition, find_definition


def definition_of(function):
    return find_definition(function.__code__, function.__globals__)


def text_of(function):
    return ast.unparse(definition_of(function).node)


def imported(path, content):
    stamp = path.stat().st_mtime + 2 if path.exists() else 1_700_000_000
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(path, (stamp, stamp))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def recompiled(function):
    definition = definition_of(function)
    flat = flatten_for_staging(definition.node).function
    code = compile_definition(flat, definition, function.__code__)
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)


def test_lambdas_on_one_line():
    first, second, outer = lambda x: x + 1, lambda x: x + 1.0, lambda: lambda: 2
    one, two = lambda k=1: k, lambda k=2: k
    assert [text_of(f) for f in (first, second, outer, outer(), one, two)] == [
        "lambda x: x + 1",
        "lambda x: x + 1.0",
        "lambda: lambda: 2",
        "lambda: 2",
        "lambda k=1: k",
        "lambda k=2: k",
    ]


def test_a_wrapper_is_not_what_it_wraps():
    def inner(): ...

    @functools.wraps(inner)
    def wrapper(): ...

    node = definition_of(wrapper).node
    assert node.name == "wrapper"
    assert node.lineno == inspect.getsourcelines(wrapper.__code__)[1] + 1


def test_asserts_that_pytest_rewrote():
    def checked(x):
        assert x + 1 > 0, "negative"
        return lambda: posixpath.join(x)

    assert "assert x + 1 > 0" in text_of(checked)


def test_frozen_module():
    assert definition_of(posixpath.join).filename == posixpath.__file__


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffdef f():\r\n\treturn 'é'\r\n".encode(),
        "# coding: latin-1\ndef f():\n    return 'é'".encode("latin-1"),
    ],
)
def test_files_as_users_save_them(tmp_path, content):
    assert text_of(imported(tmp_path / "m.py", content).f) == "def f():\n    return 'é'"


def test_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("zipped.py", "\ufeffdef f():\r\n    return 1\r\n")
    spec = zipimport.zipimporter(str(tmp_path / "a.zip")).find_spec("zipped")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert text_of(module.f) == "def f():\n    return 1"


def test_doctest():
    text = ">>> def f(): return 1\n>>> text_of(f)\n'def f():\\n    return 1'\n"
    test = doctest.DocTestParser().get_doctest(text, {"text_of": text_of}, "example", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 2)


def test_ipython_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    compiler = pytest.importorskip("IPython.core.compilerop").CachingCompiler()
    cell = "import math\ndef f(x):\n    return math.sin(x)\n"
    name, space = compiler.cache(cell), {}
    for statement in compiler.ast_parse(cell, name).body:
        exec(compiler(ast.Module([statement], []), name, "exec"), space)
    assert "math.sin(x)" in text_of(space["f"])


@pytest.mark.parametrize("edit", ["return 1.0", "return 2", "return lambda: 1", "return (", ""])
def test_edited_file_is_refused(tmp_path, edit):
    module = imported(tmp_path / "m.py", "def f():\n    return 1\n")
    (tmp_path / "m.py").write_text(f"def f():\n    {edit}\n")
    with pytest.raises(StagingError, match="has changed") as caught:
        definition_of(module.f)
    assert caught.value.location.line == 1 and caught.value.way_out


def test_reloaded_module(tmp_path):
    old = imported(tmp_path / "m.py", "def f():\n    return 1\n")
    assert text_of(old.f).endswith("1")
    new = imported(tmp_path / "m.py", "def f():\n    return 2\n")
    assert text_of(new.f).endswith("2") and text_of(old.f).endswith("1")


def test_module_that_mentions_super(tmp_path):
    source = "alias = super\nclass A:\n    def f(self): return super().f()\n"
    assert text_of(imported(tmp_path / "m.py", source).A.f).endswith("super().f()")


def test_no_source():
    with pytest.raises(StagingError, match="cannot be found"):
        definition_of(eval(compile("lambda: 1", "<nowhere>", "eval")))


def test_long_expression(tmp_path):
    module = imported(tmp_path / "m.py", "def f(x):\n    return " + " + ".join(["x"] * 1200))
    assert recompiled(module.f)(1) == 1200


class Base:
    def size(self):
        return 1


class Child(Base):
    __extra = 2

    def size(self):
        class Local:
            def method(self): ...

        def helper():
            return posixpath.basename("a/b")

        return super().size() + self.__extra, Child, Local, helper, [lambda: v for v in "a"][0]


def test_recompiled_method_keeps_its_surroundings():
    assert definition_of(Child.size).class_name == "Child"
    eager, again = Child().size(), recompiled(Child.size)(Child())
    assert again[:2] == eager[:2]
    assert [part.__qualname__ for part in again[2:]] == [part.__qualname__ for part in eager[2:]]
    assert [text_of(part) for part in again[3:]] == [text_of(part) for part in eager[3:]]
    assert definition_of(again[2].method).class_name == "Local"


def factorial(n):
    return n * factorial(n - 1) if n else 1


def test_own_name_and_extra_free_variables():
    def countdown(n):
        return countdown(n - 1) if n else "done"

    assert recompiled(factorial)(4) == 24 and recompiled(countdown)(2) == "done"
    [node] = ast.parse("def f(n): return __hook__(factorial)").body
    code = compile_definition(node, definition_of(factorial), factorial.__code__, ("__hook__",))
    assert (code.co_name, code.co_freevars) == ("factorial", ("__hook__",))


def test_code_that_was_given_another_name():
    def wrapper(x, scale=lambda: 2):
        return x * scale()

    wrapper.__code__ = wrapper.__code__.replace(co_name="no_grad", co_qualname="no_grad")
    assert find_definition(wrapper.__code__).node.name == "wrapper"
    assert vitrify.to_static(wrapper, fallback=False)(1.5) == 3.0
