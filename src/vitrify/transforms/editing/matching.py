"""Finds where a program does what a pattern does.

Names and wiring give the candidates. The pattern is then staged for the types found there, and must
give the very same operations.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from vitrify import ops
from vitrify.analysis.aliasing import Memory, written_operands
from vitrify.analysis.kinds import is_array
from vitrify.ir import Graph, Node, Region, TensorType, Type, Value, with_open_sizes
from vitrify.transforms.editing.occurrences import Occurrence

_MOST_GUESSES, _LONGEST_CHAIN = 300, 8


class Match(NamedTuple):
    root: Occurrence  # gives the result
    inputs: Sequence[Value]
    inner: Sequence[Occurrence] = ()


class Pattern(NamedTuple):
    """A function, staged for some types."""

    parameters: Sequence[Value | None]
    result: Value
    occurrences: Sequence[Occurrence]


def _makers(occurrences: Sequence[Occurrence]) -> dict[Value, Occurrence]:
    return {value: each for each in occurrences for value in each.outputs}


def find_matches(
    graph: Graph,
    occurrences: Sequence[Occurrence],
    count: int,
    staged_for: Callable[[tuple[Type, ...]], Pattern | None],
) -> Iterator[Match]:
    """`count` is the number of the pattern's parameters."""
    makers, memory = _makers(occurrences), Memory(graph)
    guesses = itertools.islice(_likely_types(occurrences, count), _MOST_GUESSES)
    if (outline := next(filter(None, map(staged_for, guesses)), None)) is None:
        return
    for root in occurrences:
        found = _Unifier(outline, makers, is_exact=False).match(root)
        exact = found and staged_for(tuple(each.type for each in found.inputs))
        found = exact and _Unifier(exact, makers, is_exact=True).match(root)
        if found and not _crosses_a_write(found, memory):
            yield found


def _likely_types(occurrences: Sequence[Occurrence], count: int) -> Iterator[tuple[Type, ...]]:
    """What goes into a chain of the program's operations, and then any mix of its kinds."""
    makers, seen = _makers(occurrences), set()
    for last in occurrences:
        leaves = list(dict.fromkeys(last.inputs))
        for _ in range(_LONGEST_CHAIN):
            if len(leaves) == count and (types := tuple(x.type for x in leaves)) not in seen:
                seen.add(types)
                yield types
            if not leaves or leaves[0] not in makers:
                break
            leaves = list(dict.fromkeys([*makers[leaves[0]].inputs, *leaves[1:]]))
    kinds = dict.fromkeys(with_open_sizes(x.type) for each in occurrences for x in each.inputs)
    yield from ((kind,) * count for kind in kinds)
    yield from itertools.product(kinds, repeat=count)


class _Unifier:
    def __init__(self, pattern: Pattern, makers: dict[Value, Occurrence], is_exact: bool) -> None:
        self.pattern, self.makers, self.is_exact = pattern, makers, is_exact
        self.own_makers = _makers(pattern.occurrences)
        self.bound: dict[Value, Value] = {}
        self.matched: dict[Occurrence, None] = {}

    def match(self, root: Occurrence) -> Match | None:
        self.region = root.region
        if len(root.outputs) != 1 or not self.same(self.pattern.result, root.outputs[0]):
            return None
        inputs = [self.bound[x] for x in self.pattern.parameters if x in self.bound]
        inner = [each for each in self.matched if each is not root]
        return Match(root, inputs, inner) if len(inputs) == len(self.pattern.parameters) else None

    def same(self, own: Value, value: Value) -> bool:
        if own in self.pattern.parameters or own in self.bound:
            return self.bound.setdefault(own, value) is value
        wanted, found = self.own_makers.get(own), self.makers.get(value)
        if not (wanted and found and found.region is self.region and wanted.name == found.name):
            return False
        self.bound[own], self.matched[found] = value, None
        return (
            len(wanted.inputs) == len(found.inputs)
            and wanted.outputs.index(own) == found.outputs.index(value)
            and (not self.is_exact or wanted.key() == found.key())
            and all(map(self.same, wanted.inputs, found.inputs))
        )


def _crosses_a_write(match: Match, memory: Memory) -> bool:
    """The replacement reads all its inputs where the last operation stood."""
    nodes, parts = match.root.region.nodes, [match.root, *match.inner]
    first = min(nodes.index(each.nodes[0]) for each in parts)
    between = Region(nodes=nodes[first : nodes.index(match.root.nodes[0])])
    read = [value for each in parts for value in each.inputs]
    return any(may_change(node, read, memory) for node in between.walk())


def may_change(node: Node, values: Sequence[Value], memory: Memory) -> bool:
    if node.op is ops.HOST and not node.attributes["pure"]:
        return True
    if node.op is ops.ATEN:  # Nothing says what tensors share.
        return bool(written_operands(node)) and any(isinstance(x.type, TensorType) for x in values)
    written = set(map(memory.of, written_operands(node)))
    return any(memory.of(x) in written for x in values if is_array(x) or x in written)
