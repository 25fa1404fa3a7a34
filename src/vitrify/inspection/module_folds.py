"""Which submodules a tree draws as one call: the deep ones, and layers that repeat another."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from vitrify.ir import Node, Region

_FEWEST_OPS = 8  # A shorter layer is clearer drawn out.


def folds(body: Region, depth: int | None) -> Iterator[tuple[str, list[Node]]]:
    """A label for each run of nodes."""
    pending, firsts = [(body.nodes, 1)], dict[tuple[str, ...], str]()
    for nodes, level in pending:
        for path, run in _runs(nodes, level):
            shape = (re.sub(r"\b\d+$", "*", path), *(node.origin.name for node in run))
            if not path:
                pending += [(region.nodes, level) for node in run for region in node.regions]
            elif depth is not None and level >= depth:
                yield path, run
            elif (first := firsts.setdefault(shape, path)) != path and len(run) >= _FEWEST_OPS:
                yield f"{path}, like {first}", run
            else:
                pending.append((run, level + 1))


def _runs(nodes: Sequence[Node], level: int) -> Iterator[tuple[str, list[Node]]]:
    def prefix(node: Node) -> str:
        if node.regions and not node.origin.module:
            inner = {prefix(x) for x in Region(nodes=[node]).walk() if x.origin.module}
            return inner.pop() if len(inner) == 1 else ""
        parts = re.findall(r"[^.]+(?:\.\d+(?![^.]))?", node.origin.module)  # `layers.0` is one.
        return ".".join(parts[:level]) if len(parts) >= level else ""

    return ((path, list(run)) for path, run in itertools.groupby(nodes, prefix))
