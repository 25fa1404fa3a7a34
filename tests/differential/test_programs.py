"""Random programs, and those that once found a fault, do what they do eagerly."""

from collections import Counter
from pathlib import Path

import pytest

from differential import gradients
from differential.judge import is_mostly_same
from differential.programs import LONG, SHORT, generate
from differential.runners import RUNNERS
from differential.worker import Worker

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.py"))
# How many programs of each length a runner gets.
COUNTS = {"flattened": {SHORT: 40, LONG: 20}, "reference": {SHORT: 140, LONG: 16}}
USUAL_COUNTS = {SHORT: 30, LONG: 4}


@pytest.fixture(scope="module")
def worker():
    with Worker() as started:
        yield started


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("statements", [SHORT, LONG], ids=["short", "long"])
def test_random_programs(worker, runner, statements):
    statuses, first = Counter(), 1000 * list(RUNNERS).index(runner)
    for seed in range(first, first + COUNTS.get(runner, USUAL_COUNTS)[statements]):
        source = generate(seed, statements)
        for verdict in worker.judge(source, [runner])[runner]:
            assert verdict.status != "fault", f"seed {seed}: {verdict.detail}\n{source}"
            statuses[verdict.status] += 1
    assert is_mostly_same(statuses), statuses


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(worker, path):
    for runner, verdicts in worker.judge(path.read_text(encoding="utf-8"), RUNNERS).items():
        for verdict in verdicts:
            assert verdict.status == "same", f"{runner}: {verdict.kind}\n{verdict.detail}"


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_gradients(first):
    found = Counter(x for seed in range(first, first + 20) for x in gradients.outcomes(seed))
    assert found["same"] > found.total() / 4
