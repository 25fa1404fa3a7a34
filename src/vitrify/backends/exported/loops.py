"""Loops as `while_loop`, whose carried tensors must keep their sizes.

A *probe* runs the body on fake tensors without recording it, and finds the sizes that change. A
tensor that has one is carried in a buffer that is large enough, with that size beside it:

    tokens: [1, n]    ->    buffer: [1, n0 + trips], n
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import sympy
import torch

from vitrify import ops
from vitrify.backends.exported.bounds import Bounds, Changing, Expr, evaluate
from vitrify.backends.exported.branches import require_no_raise
from vitrify.backends.exported.numbers import is_known, range_length
from vitrify.backends.exported.parts import (
    Int,
    Part,
    as_size,
    as_tensor,
    cropped,
    cropped_from_outside,
    dense_copy,
    expression,
    open_axes,
    padded,
)
from vitrify.backends.exported.regions import Captures, Inside, all_from_parts, all_parts
from vitrify.backends.exported.tracer import Tracer
from vitrify.ir import Node, Undefined
from vitrify.ops.aten import internals
from vitrify.passes.kinds import carried

Place: TypeAlias = tuple[int, int | None]  # a part and one of its axes, or None for an int


def trace_loop(tracer: Tracer, node: Node) -> list[Any]:
    span = list(map(tracer.read, node.operands[:3])) if node.op is ops.FOR else None
    count = range_length(*span) if span else None
    (body,) = node.regions
    if body.results is None:
        require_no_raise(tracer, count is not None and as_tensor(count) == 0, body)
    if body.results is None or (is_known(count) and count == 0):
        return [tracer.read(initial) for initial, _, _ in carried(node)][: len(node.results)]
    return _Loop(tracer, node, span and [count, span[0], span[2]]).trace()


def _at(parts: Sequence[Part], place: Place) -> Int:
    index, axis = place
    return parts[index] if axis is None else parts[index].shape[axis]


class _Loop:
    def __init__(self, tracer: Tracer, node: Node, span: list[Int] | None) -> None:
        """`span` is the length, start and step of a range."""
        self.tracer, self.node, self.captures = tracer, node, Captures(tracer, node)
        rows = [*((root, root, root) for root in self.captures.written), *carried(node)]
        self.values = [parameter for _, parameter, _ in rows]
        self.updates = [update for _, _, update in rows if update is not None]
        starts = [Undefined(own.type) if isinstance(x, Undefined) else x for x, own, _ in rows]
        self.initial = all_parts(map(tracer.read, starts), self.values)
        self.axes = [axes for value in self.values for axes in open_axes(value.type)]
        self.captures.mirror([*self.initial, *(span or ())])
        self.operands = self.captures.operands()
        self.count = span[0] if span else None
        self.span = span and list(map(expression, span))
        self.places: list[Place] = [
            (index, axis)
            for index, axes in enumerate(self.axes)
            for axis in ([None] if axes is None else axes)
        ]
        self.starts = {place: expression(_at(self.initial, place)) for place in self.places}
        self.shapes = [list(map(expression, getattr(part, "shape", ()))) for part in self.initial]
        self.changing = [p for p in self.places if p[1] is None or self.starts[p].is_Integer]
        self.ceilings: dict[Place, Int] = {}

    def trace(self) -> list[Any]:
        if any(axis is not None for _, axis in self.places):
            with internals.disable_proxy_modes_tracing():
                inside, ceilings = self._probe()
            self.ceilings = {place: evaluate(x, inside.outside) for place, x in ceilings.items()}
        self.tracer.context.location = self.node.location
        rooms = [self._room(index) for index in range(len(self.initial))]
        go_on = as_tensor(True, torch.bool) if self.count is None else as_tensor(self.count) > 0
        state = (go_on, as_tensor(0), *self._packed(self.tracer, self.initial, rooms))
        go_on, _, *outputs = internals.while_loop_op(_goes_on, self._body, state, self.operands)
        self.tracer.context.location = self.node.location
        self.tracer.require(~go_on, "unreachable")  # An unused loop would be dropped.
        shapes = [list(getattr(part, "shape", ())) for part in self.initial]
        parts = self._unpacked(outputs, shapes, cropped)
        for place, ceiling in self.ceilings.items():
            self.tracer.context.facts.ceilings[expression(_at(parts, place))].append(
                expression(ceiling)
            )
        held, count = all_from_parts(parts, self.values), len(self.captures.written)
        self.captures.write_back(held[:count])
        return held[count:]

    def _room(self, index: int) -> list[Int]:
        sizes = enumerate(getattr(self.initial[index], "shape", ()))
        return [self.ceilings.get((index, axis), size) for axis, size in sizes]

    def _packed(self, tracer: Tracer, parts: list[Part], rooms: list[Any]) -> list[torch.Tensor]:
        """The changing numbers, and then the tensors in their buffers."""
        numbers = [as_tensor(_at(parts, place)) for place in self.changing]
        for (index, axis), number in zip(self.changing, numbers, strict=True):
            if axis is not None:
                fits = number <= as_tensor(rooms[index][axis])
                tracer.require(fits, "a tensor or list outgrew the bound derived for the loop")
        tensors = zip(parts, rooms, self.axes, strict=True)
        return numbers + [
            dense_copy(padded(x, room)) for x, room, axes in tensors if axes is not None
        ]

    def _unpacked(
        self, packed: Sequence[torch.Tensor], shapes: list[list[Int]], crop: Any
    ) -> list[Part]:
        ints = {}
        for (index, axis), number in zip(self.changing, packed, strict=False):
            if axis is None:
                ints[index] = number.item()
            else:
                shapes[index][axis] = as_size(number)
        tensors = iter(packed[len(self.changing) :])
        return [ints[i] if i in ints else crop(next(tensors), s) for i, s in enumerate(shapes)]

    def _iterate(self, inside: Inside, trip: Int, parts: list[Part]) -> list[Part]:
        (body,) = self.node.regions
        if self.span:
            _, start, step = map(inside.number, self.span)
            inside.tracer.define(body.parameters[0], start + trip * step)
        inside.receive(self.values, parts)
        inside.tracer.region(body)
        self.tracer.context.location = self.node.location
        pairs = zip(self.values, self.updates, strict=True)
        given = [own if isinstance(update, Undefined) else update for own, update in pairs]
        return all_parts(map(inside.tracer.read, given), self.values)

    def _body(self, go_on: torch.Tensor, trip: torch.Tensor, *rest: Any) -> tuple[Any, ...]:
        count = len(rest) - len(self.operands)
        inside = Inside(self.captures, rest[count:])
        shapes = [list(map(inside.number, shape)) for shape in self.shapes]
        parts = self._unpacked(rest[:count], shapes, cropped_from_outside)
        parts = self._iterate(inside, as_size(trip), parts)
        buffers = iter(rest[len(self.changing) : count])
        rooms = [None if axes is None else next(buffers).shape for axes in self.axes]
        go_on = as_tensor(inside.tracer.read(self._go_on()), torch.bool).clone()
        if self.span:
            go_on = go_on & (trip + 1 < as_tensor(inside.number(self.span[0])))
        return (go_on, trip + 1, *self._packed(inside.tracer, parts, rooms))

    def _go_on(self) -> Any:
        return (self.node.regions[0].results or [])[0]

    def _probe(self) -> tuple[Inside, dict[Place, Expr]]:
        """Take every size to stay as it is, until a pass shows otherwise."""
        shapes = internals.detect_fake_mode().shape_env
        while True:
            with shapes.ignore_fresh_unbacked_symbols():
                inside = Inside(self.captures, self.operands)
                trip, before = as_size(as_tensor(0)), self._stand_ins(inside)
                symbols = {place: expression(_at(before, place)) for place in self.changing}
                after = self._iterate(inside, trip, before)
            changed = [
                place
                for place in self.places
                if place not in self.changing
                and expression(_at(before, place)) != expression(_at(after, place))
            ]
            if not changed:
                return inside, self._bounds(inside, shapes, trip, symbols, after)
            self.changing += changed

    def _stand_ins(self, inside: Inside) -> list[Part]:
        parts = []
        for index, (part, shape) in enumerate(zip(self.initial, self.shapes, strict=True)):
            sizes = [
                as_size(as_tensor(0)) if (index, axis) in self.changing else inside.number(size)
                for axis, size in enumerate(shape)
            ]
            parts.append(as_tensor(0).item() if self.axes[index] is None else part.new_empty(sizes))
        return parts

    def _bounds(
        self, inside: Inside, shapes: Any, trip: Int, symbols: dict[Place, Expr], after: list[Part]
    ) -> dict[Place, Expr]:
        facts = self.tracer.context.facts
        own = {facts.mirrors[symbol]: symbol for symbol in inside.outside}
        state = [
            Changing(
                symbol,
                own.get(self.starts[place], self.starts[place]),
                expression(_at(after, place)),
                place[1] is not None,
            )
            for place, symbol in symbols.items()
        ]
        bounds = Bounds(facts, shapes, set(inside.outside), state)
        limits = bounds.trips(self._go_on())
        if self.span:
            limits.append(own.get(self.span[0], self.span[0]))
            facts.ceilings[expression(trip)].append(limits[-1] - 1)
        found = bounds.ceilings(sympy.Min(*limits) if limits else None)
        if any(each.is_size and each.symbol not in found for each in state):
            self._refuse_unbounded(has_limit=bool(limits))
        return {place: found[symbol] for place, symbol in symbols.items() if symbol in found}

    def _refuse_unbounded(self, has_limit: bool) -> None:
        if has_limit:
            self.tracer.refuse(
                "An ExportedProgram needs a bound on each size that changes in this loop, and "
                "nothing limits by how much one grows in an iteration.",
                "Cut the tensor to a largest size in the loop, as with `x = x[:limit]`.",
            )
        self.tracer.refuse(
            "An ExportedProgram needs a bound on the tensor or list that grows in this loop, and "
            "nothing limits the number of iterations.",
            "Write the loop as `for _ in range(limit):`, and leave it with `break`.",
        )


def _goes_on(go_on: torch.Tensor, *rest: Any) -> torch.Tensor:
    return go_on.clone()
