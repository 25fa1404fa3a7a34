"""Which integer results of a recursion only count, as in `1 + size(left) + size(right)`.

Each call adds a little to the sum of its own calls' results, so no run lives to see one overflow.
"""

from __future__ import annotations

from collections import Counter

from vitrify import ops
from vitrify.analysis.kinds import LOOPS, merges
from vitrify.ir import INT, Constant, Node, ScalarType, Value
from vitrify.ops.recursion import calls_in

_LITTLE = 2**6


class _NoTally(Exception):
    pass


def tallies(recursion: Node) -> set[Value]:
    """The results of its calls that are such counts, and all the sums made of them."""
    (body,), found = recursion.regions, set[Value]()
    for position, result in enumerate(body.results or ()):
        search = _Search(recursion, {call.results[position] for call in calls_in(body)})
        try:
            if result.type == INT:
                search.terms(result)
                found |= search.known.keys() | search.calls
        except _NoTally:
            pass
    return {value for value in found if not isinstance(value, Constant)}


class _Search:
    def __init__(self, recursion: Node, calls: set[Value]) -> None:
        self.calls, self.known = calls, dict[Value, Counter[Value]]()
        self.sources: dict[Value, list[Value]] = {}
        self.loops: dict[Value, Node] = {}
        for node in recursion.regions[0].walk():
            if node.regions and node.op is not ops.RECURSION:
                self.sources.update(merges(node))
            if node.op in LOOPS:
                self.loops.update(dict.fromkeys(node.regions[0].parameters, node))

    def terms(self, value: Value) -> Counter[Value]:
        """The results of calls, and the carried values, that it may be the sum of. None twice."""
        if value not in self.known:
            self.known[value] = Counter([value])  # A loop's next value is found in terms of this.
            self.known[value] = self._terms(value)
        if any(count > 1 for count in self.known[value].values()):
            raise _NoTally
        return self.known[value]

    def _terms(self, value: Value) -> Counter[Value]:
        node = value.producer
        if value in self.calls:
            return Counter([value])
        if _is_little(value):
            return Counter()
        if value in self.loops and value in self.sources:
            initial, *updates = self.sources[value]
            inside = {each for n in self.loops[value].regions[0].walk() for each in n.results}
            if any(set(self.terms(each)) - inside - {value} for each in updates):
                raise _NoTally  # Each trip would add the same result again.
            return self.terms(initial) + Counter([value])
        if value in self.sources or (node and node.op is ops.WHERE):
            options = self.sources.get(value) or (node.operands[1:] if node else [])
            return Counter(dict.fromkeys((t for each in options for t in self.terms(each)), 1))
        if node and node.op.name == "add":
            return self.terms(node.operands[0]) + self.terms(node.operands[1])
        raise _NoTally


def _is_little(value: Value) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.type, ScalarType) and bool(abs(value.value) <= _LITTLE)
    source = (
        value.producer.operands[0] if value.producer and value.producer.op is ops.CAST else value
    )
    return isinstance(source.type, ScalarType) and source.type.dtype.kind == "b"
