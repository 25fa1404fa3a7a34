"""`explain` and the report say what the back end really did."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from support import assert_same, to_static
from support.reports import report_of

import vitrify
from vitrify.api.inspecting import fused_pairs, observe
from vitrify.backends import native

SCALE = 3


def program_of(function, *args):
    return to_static(function).program(*args)


def notes(function, *args):
    """By the text of each source line."""
    explanation = program_of(function, *args).explain()
    found = re.findall(r"^ +\d+  (.*)\n((?: {9}.*\n?)+)", explanation, re.M)
    return {line: " ".join(text.split()) for line, text in found}


def test_lines_that_fuse_share_a_kernel():
    def function(x):
        view = x[1:]
        h = np.tanh(view)
        unused = np.sin(x)
        return h * 2 + 1

    assert notes(function, np.ones(1 << 20)) == {
        "view = x[1:]": "a view: nothing is copied",
        "h = np.tanh(view)": "kernel 1 (vectorised, threaded): tanh",
        "unused = np.sin(x)": "optimised away",
        "return h * 2 + 1": "kernel 1 (vectorised, threaded): multiply, add "
        "add is stored, as it is returned",
    }
    assert "one thread" in notes(function, np.ones(100))["h = np.tanh(view)"]
    assert "when large" in notes(function, vitrify.InputSpec(["n"], "f8"))["h = np.tanh(view)"]


def test_blas_serial_loops_and_obstacles():
    def function(x):
        h = np.tanh(x)
        x[0] = 0.0
        product = (h + 1) @ x
        return np.cumsum(product, axis=1)

    found = notes(function, np.ones((100, 100)))
    assert "written before its last use" in found["h = np.tanh(x)"]
    assert "(BLAS): matmul" in found["product = (h + 1) @ x"]
    assert "not vectorised" in found["return np.cumsum(product, axis=1)"]


def test_loops_and_host_calls():
    def rows_of(x):
        for i in range(len(x)):
            yield x[i]

    def function(x):
        total = x[0, 0]
        for ufunc in (np.sin, np.cos):
            total += ufunc(total)
        for _ in range(50):
            total = np.sin(total)
        for row in rows_of(x):
            total += row[0]
        terms = [total * k for k in (1.0, 2.0)]
        total = sum(terms[0] * k for k in range(50))
        return np.partition(x, 1), total

    found = notes(function, np.ones((9, 2)))
    assert [line for line, note in found.items() if "unrolled" in note] == [
        "for ufunc in (np.sin, np.cos):",
        "terms = [total * k for k in (1.0, 2.0)]",
    ]
    assert found["for _ in range(50):"] == "native loop"
    assert found["return np.partition(x, 1), total"].startswith(
        "host call: numpy.partition runs in Python It has no native"
    )


def test_what_a_program_is_specialised_on():
    def function(x, n, rate, mode="same"):
        return x * n * rate * SCALE if mode == "same" else x

    text = program_of(function, vitrify.InputSpec(["n", 8], "f4"), 5, 0.5).explain()
    listed = re.findall(r"^  (\w.*)", text, re.M)
    assert listed == ["x: f32[?,8]", "rate: float", "n = 5", "mode = 'same'", "SCALE = 3"]


def test_fused_pairs():
    def function(x):
        h = np.tanh(x @ x)
        return (h * h)[1:].sum()

    fused = fused_pairs(program_of(function, np.ones((50, 50))))
    assert fused == {"tanh->multiply": 2, "multiply->getitem": 1, "getitem->sum": 1}


def repeated(x):
    for _ in range(7):
        x = np.tanh(x)[::-1]
    if x[0] > 5:
        x = np.partition(x, 1)
    return x


def test_clocks_count_launches_and_change_no_result():
    x = np.linspace(0, 1, 1000)
    program = program_of(repeated, x)
    timed, clocks = observe(program).with_clocks()
    assert_same(timed(x)[0], repeated(x))
    taken = {node.op.name: figures for node, figures in clocks.take().items()}
    assert taken["tanh"][0] > 0 and taken["tanh"][1] == 7 and taken["host"] == (0, 0)
    assert set(clocks.take().values()) == {(0, 0)}
    assert "clock_gettime" not in native.optimised_ir(program_of(lambda x: -x, x)._graph)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.open, self.text, self.linked = [], [], "", {}
        self.feed(text)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag != "meta":
            self.open.append(self.tags[-1])

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, data):
        self.text += data
        for _, attributes in self.open:
            for key in attributes.get("data-at", "").split():
                self.linked[key] = self.linked.get(key, "") + data


def test_the_page_links_each_form_of_a_line():
    x = np.ones(1000)
    page = Page(report_of(repeated, x))
    together = page.linked[f"0:{repeated.__code__.co_firstlineno + 2}"]
    for part in ("x = np.tanh(x)[::-1]", "tanh_var = np.tanh(x)", "= tanh(%", "7 launches"):
        assert part in together
    assert "not run" in page.text
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)


def test_users_text_stays_text():
    attack = '</div></script><img src=x onerror="alert(1)">'

    def function(given, label):
        return given[attack] + 1  # <img src=y>

    function.__name__ = attack
    args = {attack: np.ones(3)}, "<img src=z>"
    view = program_of(function, *args)._repr_html_()
    for text, scripts in ((report_of(function, *args, runs=False), 1), (view, 0)):
        page = Page(text)
        tags = [tag for tag, _ in page.tags]
        assert "img" not in tags and tags.count("script") == scripts and "svg" in tags
        assert attack in page.text


@pytest.mark.parametrize("function", [lambda x: x, lambda x: None, lambda x: 1 / 0, np.tanh])
def test_programs_with_little_in_them(function):
    program = program_of(function, np.ones(3))
    assert "Lambda(" in program.tree() and "Lambda(" in program.optimized().tree()
    assert "f64[3]" in program.explain()
    assert "f64[3]" in Page(report_of(function, np.ones(3), runs=False)).text
