"""Adds up the cotangent of each active value, until the backward sweep reaches its definition.

A cotangent has the shape and dtype of its value. For complex ones it is dL/dre + i dL/dim.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.ir import INT, ArrayType, Constant, Node, NumericType, ScalarType, Value
from vitrify.ops.derivatives import ACTIVE
from vitrify.ops.rules import array, numeric
from vitrify.transforms.emitter import ALL, Emitter, cotangent_type, number, rank
from vitrify.transforms.gradients.activity import Activity
from vitrify.transforms.gradients.past import Past
from vitrify.transforms.gradients.shadows import Shadows
from vitrify.transforms.gradients.sizes import SizeNames

_READ_ONLY = (ops.BROADCAST_TO, ops.DIAGONAL)


class Cotangents:
    def __init__(self, activity: Activity, shadows: Shadows, past: Past, runs_once: bool) -> None:
        self.activity, self.survey, self.shadows, self.past = (
            activity,
            activity.survey,
            shadows,
            past,
        )
        self.runs_once, self.names = runs_once, SizeNames()
        self._of_items: dict[Hashable, Value] = {}

    @property
    def build(self) -> Emitter:
        return self.past.scope.build

    def is_passed(self, value: Value) -> bool:
        """Whether its cotangent crosses the edge of a region as a value."""
        is_numeric = isinstance(value.type, ScalarType | ArrayType)
        return is_numeric and value in self.activity and not self.survey.is_shared(value)

    def add(self, value: Value, term: Value) -> None:
        if value not in self.activity:
            return
        survey, scope, view = self.survey, self.past.scope, self.survey.view_of(value)
        is_here = not survey.is_written(value) and survey.home(survey.root(value)) is scope.region
        if not is_array(value) or (is_here and not view):
            scope.pending.setdefault(value, []).append(term)
        elif view and view.op is ops.BROADCAST_TO:
            self.add_summed(view.operands[0], term, value)
        elif view and is_here and (whole := self._unviewed(view, term)):
            self.add(view.operands[0], whole)
        else:
            with self.updating(value) as place:
                self.build.add_to(place, term)

    def _unviewed(self, view: Node, term: Value) -> Value | None:
        """For a view of all its source, which then needs no memory for its cotangent."""
        if view.op is ops.TRANSPOSE:
            axes = view.attributes["axes"]
            return self.build.value(ops.TRANSPOSE, term, axes=tuple(map(axes.index, sorted(axes))))
        if view.op is ops.INDEX and len(view.operands) == 1 and rank(view.operands[0]):
            return self.build.index(
                term, *(0 if x == "new" else ALL for x in view.attributes["pattern"])
            )
        return term if view.op is ACTIVE else None

    def add_summed(self, value: Value, term: Value, wider: Value) -> None:
        """`value` was broadcast to the shape of `wider`, which is that of the term."""
        if value not in self.activity:
            return
        build, shape = self.build, numeric(value).shape
        term = build.sum(term, range(rank(term) - len(shape)))
        ones = [a for a, size in enumerate(shape) if size == 1 and array(term).shape[a] != 1]
        term = build.sum(term, ones, keepdims=True)
        for axis in (a - len(shape) for a, size in enumerate(shape) if size is None):
            if rank(wider) < -axis or self.names.of(value, axis) != self.names.of(wider, axis):
                term = self._summed_if_stretched(
                    term, self.past.size(value, axis), len(shape) + axis
                )
        self.add(value, term)

    def _summed_if_stretched(self, term: Value, size: Value, axis: int) -> Value:
        build = self.build
        arms = lambda: [build.sum(term, [axis], keepdims=True)], lambda: [term]
        return build.choose(build.compute("equal", size, 1), *arms)[0]

    @contextmanager
    def updating(self, value: Value) -> Iterator[Value]:
        """An array to add the terms of this one's cotangent to."""
        chain = self.survey.chain(value)
        last = max((at for at, view in enumerate(chain) if view.op in _READ_ONLY), default=None)
        if last is None:
            yield self.place(value)
            return
        view = chain[last]
        whole = self.zeros(view.result)
        yield self.past.viewed(chain[last + 1 :], whole)
        if view.op is ops.BROADCAST_TO:
            self.add(view.result, whole)
            return
        with self.updating(view.operands[0]) as matrices:
            build, count = self.build, rank(matrices)
            along = build.value(ops.IOTA, build.size(whole, -1))
            target = build.value(
                ops.TRANSPOSE, matrices, axes=(count - 2, count - 1, *range(count - 2))
            )
            terms = build.value(ops.TRANSPOSE, whole, axes=(count - 2, *range(count - 2)))
            build.node(ops.SCATTER, target, terms, along, along, combine="add")

    def place(self, value: Value) -> Value:
        """The memory of its cotangent."""
        if self.survey.is_shared(value):
            return self.past.reference(self.shadows.of[value])
        home = self.past.home(root := self.survey.root(value))
        if root not in home.buffers:
            home.buffers[root] = home.build.zeros(array(root).dtype, self.past.sizes(root))
        return self.past.viewed(self.survey.chain(value), home.buffers[root])

    def zeros(self, value: Value) -> Value:
        return self.build.zeros(numeric(value).dtype, self.past.sizes(value))

    def take(self, value: Value) -> Value | None:
        """All of it, for a scalar or a root. None if it is zero."""
        if value not in self.activity:
            return None
        scope = self.past.scope
        if is_array(value) and self.survey.is_shared(value):
            return (
                self.drain(value) if not self.runs_once else self.build.contents(self.place(value))
            )
        terms = scope.pending.pop(value, [])
        terms += [self.build.item(scope.buffers.pop(value))] if value in scope.buffers else []
        return (
            functools.reduce(functools.partial(self.build.compute, "add"), terms) if terms else None
        )

    def take_as_value(self, value: Value) -> Value:
        """To cross the edge of a region."""
        kind, found = cotangent_type(value.type), self.take(value)
        if found is None:
            return self.zeros(value) if kind.shape else number(0, kind.dtype)
        is_view = is_array(found) and self.survey.view_of(found)
        return self.build.conform(self.build.contents(found) if is_view else found, kind)

    def drain(self, value: Value) -> Value:
        """That of contents which have been overwritten."""
        found = self.build.contents(place := self.place(value))
        self.build.put(place, number(0, array(value).dtype))
        return found

    # Items of lists

    def _of_all_items(self, kind: NumericType) -> Value:
        """By ticket: an array if their shape is known, and else a list of arrays that broadcast."""
        if kind not in self._of_items:
            build, counter = (
                self.past.scopes[self.survey.body].build,
                self.shadows.counters.get(kind),
            )
            count = build.item(counter, 0) if counter else Constant(0)
            if None not in kind.shape:
                self._of_items[kind] = build.zeros(kind.dtype, [count, *kind.shape])
                return self._of_items[kind]
            items = build.value(ops.LIST_NEW, item=ArrayType(kind.dtype, (None,) * len(kind.shape)))
            zero = build.zeros(kind.dtype, [1] * len(kind.shape))
            with build.nested() as body:
                build.parameter(INT)
                build.node(ops.LIST_APPEND, items, zero)
                body.results = [Constant(True)]
            build.node(ops.FOR, 0, count, 1, regions=[body])
            self._of_items[kind] = items
        return self._of_items[kind]

    def _ticket(self, node: Node) -> tuple[Value, Value]:
        store = self._of_all_items(cotangent_type(node.operands[0].type.item))  # type: ignore[union-attr]
        return store, self.past.reference(self.shadows.tickets[node])

    def add_to_item(self, read: Node, term: Value) -> None:
        build, (store, ticket) = self.build, self._ticket(read)
        if is_array(store):
            build.add_to(store, term, ticket)
        else:
            total = build.compute("add", build.value(ops.LIST_GET, store, ticket), term)
            build.node(ops.LIST_SET, store, ticket, total)

    def of_item(self, write: Node) -> Value:
        build, (store, ticket) = self.build, self._ticket(write)
        if is_array(store):
            return build.item(store, ticket)
        return build.broadcast(
            build.value(ops.LIST_GET, store, ticket), self.past.sizes(write.operands[-1])
        )
