"""Where each node and value of a span stands, and which of its arrays are one memory.

An array that is no view is a *root*. What a branch, loop, list or reshape gives is a root too, and
counts as a copy of its source unless a write could tell. Then the two are one *group*.

| A root that is    | Has its cotangent in                      | Gives old contents by   |
| never written     | plain values, or an array made on demand  | itself                  |
| written, alone    | an array made on demand                   | undoing the writes      |
| written, `shared` | a shadow that the forward sweep passes on | copies made beforehand  |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from vitrify import ops
from vitrify.analysis.aliasing import is_new_memory, stored_item
from vitrify.analysis.kinds import LOOPS, REPEATING, STRIDED_VIEWS, carried, is_array, merges
from vitrify.analysis.uses import Uses
from vitrify.ir import OBJECT, Constant, Effect, HolderType, Node, Op, Region, Value
from vitrify.library_calls import Does
from vitrify.ops.derivatives import ACTIVE, CUSTOM, STOP, Span
from vitrify.ops.recursion import calls_in
from vitrify.signature.host_kinds import Library, Opaque, kind_of
from vitrify.signature.templates import Hole

# A stretch of a loop, which the backward sweep runs again. Its operands are all that it uses, and
# it writes the roots in `written`. Nothing here looks inside it.
BLOCK = Op("block", lambda *_, regions, written: tuple(x.type for x in regions[0].results), print)

VIEWS = STRIDED_VIEWS | {ops.COMPLEX_PART, STOP, ACTIVE}
RESHAPES = (ops.RESHAPE, ops.CONTIGUOUS)
READ_AN_ITEM = (ops.LIST_GET, ops.LIST_POP, ops.CELL_GET)
UNDOABLE = (ops.STORE, ops.ASSIGN, ops.SCATTER, ops.ASSIGN_MASKED)


def is_holder(value: Value) -> bool:
    return isinstance(value.type, HolderType)


def inner_regions(node: Node) -> list[Region]:
    return [] if node.op in (BLOCK, CUSTOM) else node.regions


def may_do_anything(node: Node) -> bool:
    if node.op is not ops.HOST or node.attributes["pure"]:
        return False
    kind = kind_of(node)
    return Does.ANYTHING in kind.row.does if isinstance(kind, Library) else isinstance(kind, Opaque)


def written_by_library(node: Node) -> list[Value]:
    kind = kind_of(node)
    if not isinstance(kind, Library) or node.attributes["pure"]:
        return []
    named = [each for each in kind.row.written(kind.args, kind.kwargs) if isinstance(each, Hole)]
    if not named and kind.row.may_write(kind.args, kind.kwargs):
        return list(filter(is_array, node.operands))
    return [node.operands[each.index] for each in named if is_array(node.operands[each.index])]


class Survey:
    """A node writes at its `position` plus 1, so a time is even."""

    def __init__(self, span: Span, body: Region) -> None:
        self.span, self.body, self.uses = span, body, Uses(body)
        self.nodes: list[Node] = []
        self.position: dict[Node, int] = {}
        self.ending: dict[Node, int] = {}
        self.parent: dict[Node, Region] = {}
        self.owner: dict[Region, Node] = {}
        self._homes: dict[Value, Region] = {}
        self._number(body)
        self.inputs = [
            n.result for n in body.nodes if n.attributes.get("span") is span and n.results
        ]
        given = (x for node in self.nodes for x in node.operands if not self._is_own_mark(node))
        used = (*given, *(x for region in (body, *self.owner) for x in region.results or ()))
        roots = (self.root(x) for x in used if is_array(x))
        self.entries = [*dict.fromkeys(x for x in roots if self.is_outside(x))]
        self.entries += filter(is_array, self.inputs)
        self.outside = Value(OBJECT, name="outside")
        self._groups: dict[Value, Value] = {}
        self._merged: set[Value] = set()
        self.writes: defaultdict[Value, list[tuple[int, Node]]] = defaultdict(list)
        self._find_groups()

    def _number(self, region: Region) -> None:
        self._homes.update(dict.fromkeys(region.parameters, region))
        for node in region.nodes:
            self.nodes.append(node)
            self.position[node], self.parent[node] = 2 * len(self.nodes), region
            self._homes.update(dict.fromkeys(node.results, region))
            for inner in inner_regions(node):
                self.owner[inner] = node
                self._number(inner)
            self.ending[node] = 2 * len(self.nodes) + 2

    def _is_own_mark(self, node: Node) -> bool:
        return node.op is ACTIVE and node.attributes["span"] is self.span

    # Places

    def is_outside(self, value: Value) -> bool:
        return value not in self._homes and not isinstance(value, Constant)

    def home(self, value: Value) -> Region:
        return self._homes.get(value, self.body)

    def adopt(self, value: Value, region: Region) -> None:
        self._homes[value] = region

    def around(self, region: Region) -> Iterator[Node]:
        """The nodes that hold this region, from the innermost."""
        while region is not self.body:
            yield (node := self.owner[region])
            region = self.parent[node]

    def inside(self, node: Node) -> list[Node]:
        """The node itself too."""
        return self.nodes[self.position[node] // 2 - 1 : self.ending[node] // 2 - 1]

    def is_within(self, value: Value, node: Node) -> bool:
        return node in self.around(self.home(value))

    def callee(self, call: Node) -> Node:
        recursions = [each for each in self.around(self.parent[call]) if each.op is ops.RECURSION]
        callee: Node = recursions[call.attributes["level"]]
        return callee

    # Memory

    def view_of(self, value: Value) -> Node | None:
        node = value.producer
        is_view = node and node.op in VIEWS and is_array(value) and not self._is_own_mark(node)
        return node if is_view else None

    def chain(self, value: Value) -> list[Node]:
        """The views that lead to it from its root."""
        found = []
        while node := self.view_of(value):
            found.append(node)
            value = node.operands[0]
        return found[::-1]

    def root(self, value: Value) -> Value:
        chain = self.chain(value)
        return chain[0].operands[0] if chain else value

    def is_stopped(self, value: Value) -> bool:
        return any(node.op is STOP for node in self.chain(value))

    def group(self, value: Value) -> Value:
        value = self.root(value)
        while value in self._groups:
            value = self._groups[value]
        return value

    def is_written(self, value: Value) -> bool:
        return bool(self.writes.get(self.group(value)))

    def is_shared(self, value: Value) -> bool:
        return self.group(value) in self._merged and self.is_written(value)

    def is_foreign(self, value: Value) -> bool:
        """Whether Python, or a list from before the span, may give the same memory again."""
        return self.group(value) is self.group(self.outside)

    def can_undo(self, value: Value) -> bool:
        def is_plain(node: Node) -> bool:
            may_be_cut_short = any(map(goes_on_after_errors, self.around(self.parent[node])))
            indexes_itself = any(self.group(x) is self.group(value) for x in node.operands[2:])
            return node.op in (*UNDOABLE, ops.RECURSE) and not (may_be_cut_short or indexes_itself)

        writers = (node for _, node in self.writes.get(self.group(value), ()))
        return self.group(value) not in self._merged and all(map(is_plain, writers))

    def horizon(self, value: Value, region: Region, time: int) -> int:
        """From here on stand all the writes that may follow this time, in later trips too."""
        is_alone = self.group(value) not in self._merged
        for node in self.around(region):
            if is_alone and self.is_within(self.root(value), node):
                break
            time = min(time, self.position[node]) if node.op in REPEATING else time
        return time

    def is_written_between(self, value: Value, start: float, stop: float) -> bool:
        return any(start < time < stop for time, _ in self.writes.get(self.group(value), ()))

    def is_written_after(self, value: Value, region: Region, time: int) -> bool:
        return self.is_written_between(value, self.horizon(value, region, time), float("inf"))

    def written_arrays(self, node: Node) -> list[Value]:
        if node.op is BLOCK:
            return list(node.attributes["written"])
        if node.op is ops.HOST:
            return written_by_library(node)
        return list(filter(is_array, node.operands[:1])) if Effect.WRITES in node.op.effects else []

    def _unite(self, first: Value, second: Value) -> bool:
        first, second = self.group(first), self.group(second)
        if first is not second:
            self._groups[second] = first
            self._merged.add(first)
            self.writes[first] += self.writes.pop(second, [])
        return first is not second

    def _find_groups(self) -> None:
        flows: list[tuple[Value, Value, Region, int]] = []
        for node in self.nodes:
            for target, source, region, time in self._flows(node):
                if is_holder(target) and is_holder(source):
                    self._unite(target, source)
                elif is_array(target) or is_array(source):
                    flows.append((target, source, region, time))
            self._note_writes(node)
        for node in reversed(self.nodes):
            if node.op is ops.RECURSION:
                self._note_calls(node)
        has_changed = True
        while has_changed:
            has_changed = False
            for target, source, region, time in flows:
                if self.is_written(target) or self.is_written_after(source, region, time):
                    has_changed |= self._unite(target, source)

    def _flows(self, node: Node) -> Iterator[tuple[Value, Value, Region, int]]:
        """Each value that may be another, with where it becomes so."""
        here = self.parent[node], self.position[node]
        if node.op in LOOPS:
            for (initial, parameter, update), result in zip(carried(node), node.results):  # noqa: B905
                yield parameter, initial, *here
                yield result, parameter, self.parent[node], 0
                yield parameter, update or parameter, node.regions[0], self.ending[node]
        elif node.op is ops.RECURSION:
            yield from ((to, x, here[0], 0) for to, sources in merges(node) for x in sources)
        elif inner_regions(node):
            for region in node.regions:
                pairs = zip(node.results, region.results or (), strict=False)
                time = self.ending[region.nodes[-1]] if region.nodes else here[1]
                yield from ((to, source, region, time) for to, source in pairs)
        elif node.op in RESHAPES:
            yield node.result, node.operands[0], *here
        elif node.op in READ_AN_ITEM:
            yield node.result, node.operands[0], here[0], 0
        elif (item := stored_item(node)) is not None:
            yield node.operands[0], item, *here
        elif node.op is CUSTOM:
            for to, source in zip(node.results, node.operands, strict=False):
                if self.is_stopped(source) or not is_new_memory(self.root(source)):
                    yield to, source, *here

    def _note_writes(self, node: Node) -> None:
        written = self.written_arrays(node)
        if may_do_anything(node):
            written += [self.outside, *self.entries, *filter(is_array, node.operands)]
        elif not set(map(self.root, written)).isdisjoint(self.entries):
            written.append(self.outside)
        for value in written:
            self.writes[self.group(value)].append((self.position[node] + 1, node))
        if node.op is ops.HOST and not isinstance(kind_of(node), Library):
            foreign = list(filter(is_array, node.results))
        else:
            foreign = [x for x in node.operands if is_holder(x) and self.is_outside(x)]
        for value in foreign:
            self._unite(self.outside, value)

    def _note_calls(self, recursion: Node) -> None:
        start, stop = self.position[recursion], self.ending[recursion]
        calls = [(self.position[call] + 1, call) for call in calls_in(recursion.regions[0])]
        for group, writes in self.writes.items():
            is_own = group not in self._merged and self.is_within(group, recursion)
            if not is_own and any(start < time < stop for time, _ in writes):
                writes += calls

    def free_values(self, node: Node, wanted: Callable[[Value], bool]) -> list[Value]:
        """What its regions, and the recursions that they call, use of the code around it."""
        found: list[Value] = []
        for each in self.inside(node):
            found += each.operands if each is not node else ()
            found += [x for region in inner_regions(each) for x in region.results or ()]
            if each.op is ops.RECURSE and self.position[self.callee(each)] < self.position[node]:
                found += self.free_values(self.callee(each), wanted)
        outer = (x for x in dict.fromkeys(found) if not isinstance(x, Constant))
        return [x for x in outer if wanted(x) and not self.is_within(x, node)]


def goes_on_after_errors(node: Node) -> bool:
    return node.op is ops.TRY and node.regions[1].results is not None
