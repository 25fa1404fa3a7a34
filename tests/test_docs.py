"""Runs the examples in the README and docs/, each page in order and in one namespace.

A ```python block is executed. A ```pycon block is a doctest, in which `...` matches anything. Each
piece of code gets a file of its own, at its line of the page, so that vitrify finds its source.
Without PyTorch or ONNX Runtime, a page is run up to the first block that imports it.
"""

import builtins
import doctest
import importlib.util
import re
import sys
import types
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import vitrify

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().parse(page.read_text(encoding="utf-8"))


def run_page(page, folder, monkeypatch):
    """The reports of the doctests that fail."""
    module = types.ModuleType(f"page_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def compile_from_file(source, lines_before, mode):
        file = folder / str(lines_before) / f"{page.stem}.py"
        file.parent.mkdir()
        file.write_text("\n" * lines_before + source, encoding="utf-8")
        return builtins.compile(file.read_bytes(), file, mode, dont_inherit=True)

    class Runner(doctest.DocTestRunner):
        def report_start(self, out, test, example):
            # Doctest's own source is visible only while its block runs, and has no line numbers.
            def compile(source, filename, mode, *flags):
                return compile_from_file(source, test.lineno + example.lineno, mode)

            monkeypatch.setattr(doctest, "compile", compile, raising=False)

    reports = []
    for block in tokens(page):
        needed = re.findall(r"import (torch|onnxruntime)", block.content)
        if block.type == "fence" and not all(map(importlib.util.find_spec, needed)):
            break
        if block.type == "fence" and block.info == "python":
            exec(compile_from_file(block.content, block.map[0] + 1, "exec"), vars(module))
        elif block.type == "fence" and block.info == "pycon":
            parser = doctest.DocTestParser()
            test = parser.get_doctest(block.content, {}, page.name, str(page), block.map[0] + 1)
            test.globs = vars(module)  # The constructor would copy it.
            runner = Runner(verbose=False, optionflags=doctest.ELLIPSIS)
            runner.run(test, out=reports.append, clear_globs=False)
    return reports


@each_page
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        reports = run_page(page, tmp_path, monkeypatch)
    finally:
        vitrify.enable_to_static(True)
    assert not reports, "".join(reports)


def test_blocks_share_their_functions_and_a_wrong_output_is_caught(tmp_path, monkeypatch):
    blocks = [
        ("pycon", ">>> import vitrify\n>>> def f(x):\n...     return x + 1"),
        ("python", "@vitrify.to_static\ndef g(x):\n    return f(x) * 2"),
        ("pycon", ">>> g(1.0)\n4.0\n>>> g(2.0)\n7.0"),
    ]
    page = tmp_path / "page.md"
    page.write_text("".join(f"```{kind}\n{code}\n```\n" for kind, code in blocks))
    [report] = run_page(page, tmp_path, monkeypatch)
    assert "line 14" in report and "6.0" in report


@each_page
def test_links_lead_somewhere(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    local = [link.partition("#")[0] for link in links if link and "://" not in link]
    assert [link for link in local if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text(encoding="utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8")
