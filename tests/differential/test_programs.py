"""Random programs, and those that once found a fault, do what they do eagerly."""

from collections import Counter
from pathlib import Path

import pytest

from differential.programs import generate
from differential.runners import RUNNERS
from differential.worker import Worker

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.py"))
SEEDS = {"flattened": range(150), "reference": range(150, 300)}
USUAL_SEEDS = range(300, 340)


@pytest.fixture(scope="module")
def worker():
    with Worker() as started:
        yield started


@pytest.mark.parametrize("runner", RUNNERS)
def test_random_programs(worker, runner):
    statuses = Counter()
    for seed in SEEDS.get(runner, USUAL_SEEDS):
        source = generate(seed)
        for verdict in worker.judge(source, [runner])[runner]:
            assert verdict.status != "fault", f"seed {seed}: {verdict.detail}\n{source}"
            statuses[verdict.status] += 1
    assert statuses["same"] >= 0.9 * statuses.total(), statuses


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(worker, path):
    for runner, verdicts in worker.judge(path.read_text(encoding="utf-8"), RUNNERS).items():
        for verdict in verdicts:
            assert verdict.status == "same", f"{runner}: {verdict.kind}\n{verdict.detail}"
