"""Where each value is used: as an operand of nodes, or as a result that a region yields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from vitrify.analysis.kinds import merges
from vitrify.ir import Node, Region, Value


def regions_in(body: Region) -> Iterator[Region]:
    """The region itself, and those inside it at any depth."""
    yield body
    for node in body.walk():
        yield from node.regions


def used_by(node: Node) -> Iterator[Value]:
    """The node's operands, and all that is used inside its regions."""
    for each in Region(nodes=[node]).walk():
        yield from each.operands
        for region in each.regions:
            yield from region.results or ()


class Uses:
    """The uses within a region, at any depth."""

    def __init__(self, body: Region) -> None:
        self._body = body
        self._users: defaultdict[Value, list[Node]] = defaultdict(list)
        self._yields: defaultdict[Value, int] = defaultdict(int)
        for node in body.walk():
            for operand in dict.fromkeys(node.operands):
                self._users[operand].append(node)
        for region in regions_in(body):
            for result in region.results or ():
                self._yields[result] += 1

    def users(self, value: Value) -> Sequence[Node]:
        """The nodes that have it as an operand, each once, in the program's order."""
        return self._users.get(value, ())

    def is_yielded(self, value: Value) -> bool:
        return value in self._yields

    def count(self, value: Value) -> int:
        """Its users, and its places among the results of regions."""
        return len(self.users(value)) + self._yields.get(value, 0)

    def follow(self, values: Iterable[Value], passes_on: Callable[[Node], bool]) -> set[Value]:
        """These values, and all that branches, loops and the chosen nodes make of them."""
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self._merged_into[value]
                onward = (node for node in self.users(value) if not node.regions)
                pending += [result for node in filter(passes_on, onward) for result in node.results]
        return found

    @cached_property
    def _merged_into(self) -> defaultdict[Value, list[Value]]:
        found = defaultdict(list)
        for node in self._body.walk():
            for merged, sources in merges(node) if node.regions else ():
                for source in sources:
                    found[source].append(merged)
        return found
