"""`static.explain` and the report say what a call really does, Python's share included."""

import gc
import weakref

import numpy as np
import pytest

import vitrify
from vitrify.api.explaining import report_page

pytestmark = pytest.mark.filterwarnings("ignore:This runs as Python")
X = np.linspace(1, 9, 1000)


def notes_of(text):
    """By the text of each source line."""
    notes = {}
    for row in text.splitlines()[1:]:
        if row[:5].strip().isdigit():
            current = notes.setdefault(row[7:], [])
        elif row.startswith(" " * 9):
            current.append(row.strip())
    return {line: "\n".join(found) for line, found in notes.items()}


def energy(x):
    total = 0.0
    for value in x:
        total += value * value
    return total


def mixed(x):
    owner = x[1:].base
    peak = 0.0
    for value in x:
        peak = max(peak * 0.5, value)
    return [each.base for each in (x[1:],)], energy(owner), peak


def test_parts_are_described_once_a_call_has_reached_them():
    static = vitrify.to_static(mixed)
    before = static.explain(X)
    assert before.startswith("mixed: runs as Python, with 1 part that no call has reached")
    assert "owns a view's memory" in notes_of(before)["owner = x[1:].base"]
    assert "Way out: Use np.shares_memory" in notes_of(before)["owner = x[1:].base"]
    assert "native" not in before
    for _ in range(2):
        static(X)
    after = notes_of(static.explain(X))
    assert "native loop" in after["for value in x:"] or "kernel" in after["total += value * value"]
    assert "compiled by itself" in after["def energy(x):"]
    assert "compiled part, lines" in after["peak = 0.0"]


def test_nothing_is_run_or_kept(capsys):
    seen = []

    def noisy(x, n):
        print("ran")
        seen.append(n)
        x += n

    static, x = vitrify.to_static(noisy), np.zeros(3)
    texts = [static.explain(x, n) for n in (1, 2)]
    assert "n = 1" in texts[0] and "n = 2" in texts[1]
    assert (capsys.readouterr().out, seen, x.any()) == ("", [], False)


def test_the_program_that_a_call_would_meet_is_described():
    static = vitrify.to_static(energy)
    assert "x: f64[3]" in static.explain(np.ones(3))
    static(np.ones(3)), static(np.ones(4))
    assert "x: f64[3]" in static.explain(np.ones(3))
    assert "x: f64[?]" in static.explain(np.ones(5))
    assert "x: f32[?]" in static.explain(vitrify.InputSpec([None], np.float32))


def test_a_refused_helper_is_named():
    def helper(x):
        return x[1:].base

    def caller(x):
        return (x * 2).sum(), helper(x)

    notes = notes_of(vitrify.to_static(caller).explain(X))
    assert "Way out" in notes["return x[1:].base"]
    assert "host call" in (line := notes["return (x * 2).sum(), helper(x)"]) and "kernel" in line


def test_one_graph_is_said_to_be_refused():
    text = vitrify.to_static(mixed, fallback=False).explain(X)
    assert text.startswith("mixed: is refused")
    assert notes_of(text)["owner = x[1:].base"].startswith("refused: ")


def test_lines_that_keep_handing_over_become_python():
    def power(x, log):
        log.append(1)
        return 2 ** int(x[0]) + x.sum()

    static, x = vitrify.to_static(power), -np.ones(100)
    assert not static.explain(x, []).startswith("power: runs as Python")
    for _ in range(20):
        static(x, [])
    assert static.explain(x, []).startswith("power: runs as Python")
    kept = weakref.ref(x)
    del x
    gc.collect()
    assert kept() is None


def test_methods_functions_without_source_and_the_switch(monkeypatch):
    class Meter:
        @vitrify.to_static
        def read(self, x):
            return np.partition(x, 1)

    assert "It has no native form" in Meter().read.explain(X)
    assert "source of <lambda> cannot" in vitrify.to_static(eval("lambda x: x")).explain(X)
    monkeypatch.setenv("VITRIFY_DISABLE", "1")
    assert "switched off" in Meter().read.explain(X)


def test_the_report_shows_pythons_share():
    def repeat(function):
        return [0.5 for _ in range(3) if function(X)]

    page = report_page(vitrify.to_static(mixed), (X,), {}, repeat)
    for part in ("Why Python runs it", "np.shares_memory", "compiled by itself", "500 ms a call"):
        assert part in page
