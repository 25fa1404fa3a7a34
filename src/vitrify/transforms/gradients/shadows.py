"""Gives the forward sweep what only it can know: which array, or which item, a value is.

A shared array gets a *shadow* of zeros, which goes through the same views, branches, loops and
lists. Any other item of a list gets a *ticket*, a number that a list beside that one holds.
"""

from __future__ import annotations

from collections.abc import Hashable

from vitrify import ops
from vitrify.analysis.aliasing import stored_item
from vitrify.analysis.kinds import LOOPS, is_array
from vitrify.ir import INT, ArrayType, CellType, ListType, Node, Region, Type, Value
from vitrify.ops.derivatives import STOP
from vitrify.ops.recursion import calls_in
from vitrify.ops.rules import INDEX, array
from vitrify.transforms.emitter import Emitter, cotangent_type, number
from vitrify.transforms.gradients.activity import Activity, can_vary
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.survey import READ_AN_ITEM, RESHAPES, inner_regions, is_holder


class Shadows:
    """Making one changes the span in place."""

    def __init__(self, activity: Activity, made: set[Node]) -> None:
        self.activity, self.survey = activity, activity.survey
        self.of: dict[Value, Value] = {}
        self.tickets: dict[Node, Value] = {}  # of the item that a node stores or reads
        self.counters: dict[Hashable, Value] = {}  # of the tickets, by the type of cotangent
        self._added = Insertions(self.survey, made)
        self._region(self.survey.body)
        self._added.apply()

    def _needs_one(self, value: Value) -> bool:
        is_reference = is_holder(value) or (is_array(value) and self.survey.is_shared(value))
        return is_reference and can_vary(value.type) and self.survey.root(value) in self.activity

    def _type_for(self, kind: Type, model: Value) -> Type:
        if isinstance(kind, ListType | CellType):
            return type(kind)(self._type_for(kind.item, model))  # type: ignore[arg-type]
        if isinstance(kind, ArrayType) and self.survey.is_shared(model):
            return ArrayType(kind.dtype, kind.shape)
        return INT

    def _new(self, value: Value, producer: Node | None = None) -> Value:
        self.of[value] = Value(self._type_for(value.type, value), producer)
        return self.of[value]

    def _get(self, value: Value) -> Value:
        """What comes from before the span gets its shadow when that is first missed."""
        if value not in self.of:
            self._define(self._added.at_start(), value)
        return self.of[value]

    def _define(self, build: Emitter, value: Value) -> None:
        node = self.survey.view_of(value)
        if node is None and value.producer in self.survey.parent and value.producer.op in RESHAPES:
            node = value.producer if self._needs_one(value.producer.operands[0]) else None
        if node and node.op is not STOP:
            source = self._get(node.operands[0])
            is_mark = "span" in node.attributes
            given = source, *node.operands[1:]
            self.of[value] = source if is_mark else build.value(node.op, *given, **node.attributes)
        elif is_array(value):
            self.of[value] = build.value(ops.FULL_LIKE, value, number(0, array(value).dtype))
        else:
            assert value.producer is not None
            item = self._type_for(value.producer.attributes["item"], value)
            self.of[value] = build.value(value.producer.op, item=item)

    def _region(self, region: Region) -> None:
        for node in region.nodes:
            for operand in filter(self._needs_one, node.operands):
                self._get(operand)
            if inner_regions(node) or node.op is ops.RECURSE:
                self._control(node)
            elif node.op in READ_AN_ITEM or stored_item(node) is not None:
                self._item(node)
            else:
                for result in filter(self._needs_one, node.results):
                    self._define(self._added.after(node), result)
        for result in filter(self._needs_one, region.results or ()):
            self._get(result)

    def _item(self, node: Node) -> None:
        holder, *others = node.operands
        if not self._needs_one(holder):
            return
        build, beside = self._added.after(node), self.of[holder]
        has_tickets = beside.type.item == INT  # type: ignore[union-attr]
        if node.op in READ_AN_ITEM:
            found = build.value(node.op, beside, *others)
            if has_tickets:
                self.tickets[node] = found
            else:
                self.of[node.result] = found
            return
        if has_tickets:
            counter = self._counter(cotangent_type(holder.type.item))  # type: ignore[union-attr]
            self.tickets[node] = build.conform(build.item(counter, 0), INT)
            build.add_to(counter, number(1, INDEX), 0)
        stored = self.tickets[node] if has_tickets else self._get(others[-1])
        self._added.made.remove(build.node(node.op, beside, *others[:-1], stored))

    def _counter(self, kind: Hashable) -> Value:
        if kind not in self.counters:
            self.counters[kind] = self._added.at_start().zeros(INDEX, [1])
        return self.counters[kind]

    def _control(self, node: Node) -> None:
        """Shadows come after all the other parameters and results."""
        callee = self.survey.callee(node) if node.op is ops.RECURSE else node
        passed = [at for at, x in enumerate(callee.regions[0].parameters) if self._needs_one(x)]
        given = [at for at, x in enumerate(callee.results) if self._needs_one(x)]
        skipped = int(node.op is ops.FOR)
        if node.op in LOOPS:
            given = [at - skipped for at in passed] if node.results else []
        node.operands += [self._get(node.operands[at + 2 * skipped]) for at in passed]
        node.results += [self._new(node.results[at], node) for at in given]
        if node.op is ops.RECURSE:
            return
        for region in node.regions:
            region.parameters += [self._new(region.parameters[at]) for at in passed]
            self._region(region)
            if region.results is not None:
                start = int(node.op in LOOPS)
                region.results += [self._get(region.results[start + at]) for at in given]
        if node.op is ops.RECURSION:
            types = node.attributes["types"] + tuple(
                x.type for x in node.results[len(node.attributes["types"]) :]
            )
            for each in (node, *calls_in(node.regions[0])):
                each.attributes = each.attributes | {"types": types}
