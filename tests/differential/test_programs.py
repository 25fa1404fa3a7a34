"""Random programs, and those that once found a fault, do what they do eagerly."""

from collections import Counter
from pathlib import Path

import pytest

from differential.judge import is_mostly_same
from differential.programs import generate
from differential.runners import RUNNERS
from differential.worker import Worker

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.py"))
SEEDS = {"flattened": range(150), "reference": range(150, 400)}
USUAL_SEEDS = range(400, 460)


@pytest.fixture(scope="module")
def worker():
    with Worker() as started:
        yield started


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("parity", [0, 1], ids=["one type", "mixed types"])
def test_random_programs(worker, runner, parity):
    statuses = Counter()
    for seed in SEEDS.get(runner, USUAL_SEEDS)[parity::2]:
        source = generate(seed)
        for verdict in worker.judge(source, [runner])[runner]:
            assert verdict.status != "fault", f"seed {seed}: {verdict.detail}\n{source}"
            statuses[verdict.status] += 1
    assert is_mostly_same(statuses), statuses


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(worker, path):
    for runner, verdicts in worker.judge(path.read_text(encoding="utf-8"), RUNNERS).items():
        for verdict in verdicts:
            assert verdict.status == "same", f"{runner}: {verdict.kind}\n{verdict.detail}"
