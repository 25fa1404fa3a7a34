"""The harness notices what it should, and excuses only what the promise allows."""

import ast

import pytest

from differential import runners
from differential.__main__ import main
from differential.audit import audit
from differential.judge import Judge, Verdict
from differential.programs import HEADER, generate
from differential.shrink import shrink
from differential.worker import Worker


def program(body):
    calls = "CALLS = [lambda: (sample('float32', (3,), 'strided'),)]"
    return "\n".join([*HEADER, "def f(x):", f"    {body}", calls])


@pytest.fixture
def verdict(monkeypatch):
    """Judges a runner that runs the body `actual` in place of `expected`."""

    def judged(expected, actual):
        monkeypatch.setitem(runners.RUNNERS, "other", lambda _: runners.eager(program(actual)))
        (only,) = Judge(program(expected)).verdicts("other")
        return only

    return judged


@pytest.mark.parametrize(
    ("expected", "actual", "kind"),
    [
        ("return x + 1", "return np.nextafter(x + 1, np.float32(9))", "value"),
        ("return x + 1", "return x + np.float64(1)", "type"),
        ("return 1", "return np.int64(1)", "type"),
        ("return x.sum()", "return np.array(x.sum())", "type"),
        ("return x + 1", "return x[None] + 1", "shape"),
        ("return [1]", "return (1,)", "type"),
        ("return [1]", "return [1, 1]", "length"),
        ("return {'a': 1, 'b': 1}", "return {'b': 1, 'a': 1}", "keys"),
        ("x[0] = 9", "pass", "value"),
        ("pass", "x.base[0] = 9", "value"),
        ("print(1)", "print(2)", "value"),
        ("return x[1:]", "return x[1:].copy()", "apart for overlapping"),
        ("return x", "return x[:]", "overlapping for one object"),
        ("return np.broadcast_to(x, 3)", "return x[:]", "writeable"),
        ("return x[9]", "return x[0]", "raises nothing for IndexError"),
        ("return x[9]", "raise ValueError", "raises ValueError in f"),
        ("return {'rounded': x / 3}", "return {'rounded': x / 3.01}", "value"),
        ("return [0]", "return [np.float32(0)]", "type"),
        ("return x / 3", "return x / np.float64(3)", "type"),
        ("return x / 3, 1", "return x / 3, 2", "value"),
        ("return x / 3", "return x / 3.01", "value"),
        ("x[0] = 9; return x / 3", "x[1] = 9; return x / 3", "value"),
        ("return 0.1 * 3 > 0.3", "return False", "value"),
        ("return x / 3", "raise IndexError", "raises IndexError in f"),
        ("return x / 3", "raise TypeError", "raises TypeError in f"),
    ],
)
def test_a_difference_is_a_fault(verdict, expected, actual, kind):
    found = verdict(expected, actual)
    assert (found.status, found.kind) == ("fault", kind)


@pytest.mark.parametrize(
    ("expected", "actual", "status"),
    [
        ("return {'rounded': x / 3}", "return {'rounded': x * (1 / 3)}", "same"),
        ("return (x / 3).sum()", "return (x / 3).sum() * np.float32(1.000001)", "same"),
        ("return (x / 3).sum() > (x / 3).sum()", "return np.True_", "fault"),
        (
            "return (x / 3).sum() > (x / 3)[0] + (x / 3)[1] + (x / 3)[2]",
            "return np.True_",
            "skipped",
        ),
        ("return x / 3", "return np.nextafter(x / 3, np.float32(9))", "fault"),
        ("return x * 0", "return x * -0.0", "fault"),
        ("return (x * 0).sum()", "return -(x * 0).sum()", "same"),
        ("return (x * np.nan).astype(int)", "return 0", "skipped"),
        ("return len(x) ** 50", "raise OverflowError", "fault"),
        ("return len(x) ** 50", "return 0", "fault"),
    ],
)
def test_only_the_promised_differences_are_allowed(verdict, expected, actual, status):
    assert verdict(expected, actual).status == status


@pytest.mark.parametrize(("body", "status"), [("return x", 0), ("while True: pass", 1)])
def test_a_long_run_fails_if_it_compares_too_little(body, status, tmp_path):
    (path := tmp_path / "program.py").write_text(program(body))
    assert main([str(path), "--runners", "flattened"]) == status


def test_an_endless_program_is_skipped():
    (found,) = audit(program("while True: pass"))
    assert found.is_too_costly


def test_a_seed_gives_one_program():
    assert generate(7) == generate(7) != generate(8)


def test_programs_cover_the_language():
    found = {type(node) for seed in range(40) for node in ast.walk(ast.parse(generate(seed)))}
    wanted = (
        "If For While Break Continue Try Raise Nonlocal Global Yield BoolOp IfExp ListComp With"
    )
    assert {getattr(ast, name) for name in wanted.split()} <= found


def test_most_calls_of_a_long_program_reach_its_end():
    judges = [Judge(generate(seed)) for seed in range(30)]
    results = [each.result for judge in judges for each in judge.expected[:2] if each]
    assert sum("'exact'" in repr(result) for result in results) > len(results) / 2


def test_shrinking_keeps_only_what_matters():
    source = program("y = x + 1\n    for i in range(3):\n        y = abs(x @ y) - i\n    return y")
    shrunk = shrink(source, lambda candidate: "@" in candidate)
    assert ast.unparse(ast.parse(shrunk).body[-2]) == "def f(x):\n    y = x @ y"


@pytest.mark.parametrize(
    ("body", "kind"),
    [("import os; os._exit(3)", "crashes with status 3"), ("any(iter(int, 1))", "hangs")],
)
def test_the_worker_outlives_its_child(body, kind):
    with Worker(cpu_seconds=0.5) as worker:
        assert worker.judge(program(body), ["flattened"]) == {"flattened": [Verdict("fault", kind)]}
        (after,) = worker.judge(program("return x"), ["flattened"])["flattened"]
    assert after.status == "same"
