"""The paths of PyTorch modules, with repeated layers written once.

blocks.0.gate, blocks.1.gate, blocks.2.gate, head      ->      blocks.{0..2}.gate, head
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from vitrify.inspection.dataflow import Dataflow

_INDEX = re.compile(r"(?<![^.\[])(?:0|[1-9][0-9]*)(?![^.\])])")
_DOT_OUTSIDE_BRACES = re.compile(r"\.(?![^{]*})")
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
    """The first few, with a start that they share written once."""
    split = [_DOT_OUTSIDE_BRACES.split(path) for path in condensed(paths)]
    columns = zip(*(parts[:-1] for parts in split), strict=False) if len(split) > 1 else ()
    shared = [same[0] for same in itertools.takewhile(lambda parts: len(set(parts)) == 1, columns)]
    text = ", ".join(".".join(parts[len(shared) :]) for parts in split[:_PATHS_LISTED])
    if len(split) > _PATHS_LISTED:
        text += f" and {len(split) - _PATHS_LISTED} more"
    return f"{'.'.join(shared)}.{{{text}}}" if shared else text


def names_one_layer(path: str) -> bool:
    return _INDEX.search(re.sub(r"{.*?}", "_", path)) is not None


def with_ancestors(path: str) -> list[str]:
    """`a.b` lies in `a`. The root, whose path is empty, is left out."""
    parts = path.split(".") if path else []
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def ops_by_module(flow: Dataflow) -> Counter[str]:
    """How many ops each submodule holds, with those of the modules inside it."""
    paths = (operation.nodes[0].origin.module for operation in flow.operations)
    return Counter(each for path in paths for each in with_ancestors(path))
