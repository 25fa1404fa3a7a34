"""How often each op, and each pair of a producer and a consumer, occurs in a program's text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from vitrify.inspection.dataflow import Dataflow, Edge


class OpFrequency(NamedTuple):
    """Lists of `(name, count)`, by falling count. Ties are in the order first seen."""

    ops: list[tuple[str, int]]
    pairs: list[tuple[str, int]]


def pair_name(producer: str, consumer: str) -> str:
    return f"{producer}->{consumer}"


def count_pairs(edges: Iterable[Edge]) -> Counter[str]:
    """Inputs are no ops."""
    return Counter(pair_name(a.name, b.name) for a, b in edges if a.nodes)


def count_ops(flow: Dataflow) -> OpFrequency:
    singles = Counter(operation.name for operation in flow.operations)
    return OpFrequency(singles.most_common(), count_pairs(flow.edges).most_common())


def total(frequencies: Iterable[OpFrequency]) -> OpFrequency:
    singles, pairs = Counter[str](), Counter[str]()
    for frequency in frequencies:
        singles.update(dict(frequency.ops))
        pairs.update(dict(frequency.pairs))
    return OpFrequency(singles.most_common(), pairs.most_common())
