"""The paths of PyTorch modules, with repeated layers written once.

blocks.0.gate, blocks.1.gate, blocks.2.gate, head      ->      blocks.{0..2}.gate, head
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from vitrify.inspection.dataflow import Dataflow

_INDEX = re.compile(r"(?<![^.\[])(?:0|[1-9][0-9]*)(?![^.\])])")
_PATHS_LISTED = 4


def condensed(paths: Iterable[str]) -> list[str]:
    """Paths that differ only in their first index become one."""
    groups: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for path in paths:
        if index := _INDEX.search(path):
            groups[path[: index.start()], path[index.end() :]].add(int(index[0]))
        else:
            groups.setdefault((path, ""), set())
    return [f"{start}{_numbers(sorted(found))}{end}" for (start, end), found in groups.items()]


def _numbers(numbers: list[int]) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{{{numbers[0]}..{numbers[-1]}}}"
    text = ",".join(map(str, numbers))
    return f"{{{text}}}" if len(numbers) > 1 else text


def listed(paths: Iterable[str]) -> str:
    short = condensed(paths)
    more = len(short) - _PATHS_LISTED
    return ", ".join(short[:_PATHS_LISTED]) + (f" and {more} more" if more > 0 else "")


def with_ancestors(path: str) -> list[str]:
    """`a.b` lies in `a`. The root, whose path is empty, is left out."""
    parts = path.split(".") if path else []
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def ops_by_module(flow: Dataflow) -> Counter[str]:
    """How many ops each submodule holds, with those of the modules inside it."""
    paths = (operation.nodes[0].origin.module for operation in flow.operations)
    return Counter(each for path in paths for each in with_ancestors(path))
