"""Loops as `while_loop`, whose carried tensors must keep their sizes.

A *probe* runs the body on fake tensors without recording it, and finds the sizes that change. A
tensor that has one is carried in a buffer that is large enough, with that size beside it:

    tokens: [1, n]    ->    buffer: [1, n0 + trips], n

PyTorch takes two symbols that meet in an op to be equal. So where a size starts as 1 and is then
broadcast, the first iteration gets a loop of its own, in which that size is the number 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import sympy
import torch

from vitrify import ops
from vitrify.analysis.kinds import carried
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
    detached,
    expression,
    open_axes,
    padded,
)
from vitrify.backends.exported.regions import Captures, Inside, all_from_parts, all_parts
from vitrify.backends.exported.tracer import Tracer
from vitrify.ir import Node, Undefined
from vitrify.ops.aten import internals

Place: TypeAlias = tuple[int, int | None]  # a part and one of its axes, or None for an int


def trace_loop(tracer: Tracer, node: Node) -> list[Any]:
    (body,), span, count = node.regions, None, None
    if node.op is ops.FOR:
        start, stop, step = map(tracer.read, node.operands[:3])
        span = [count := range_length(start, stop, step), start, step]
    held = [
        tracer.read(Undefined(parameter.type) if isinstance(initial, Undefined) else initial)
        for initial, parameter, _ in carried(node)
    ]
    if body.results is None:
        require_no_raise(tracer, count is not None and as_tensor(count) == 0, body)
    if body.results is None or (is_known(count) and count == 0):
        return held[: len(node.results)]
    go_on = as_tensor(True, torch.bool) if count is None else as_tensor(count) > 0
    loop, trip = _Loop(tracer, node, span, held), as_tensor(0)
    if loop.broadcasts_at_first:
        trip, held = _Loop(tracer, node, span, held, is_first=True).trace(go_on, trip)
        loop, go_on = _Loop(tracer, node, span, held), trip > 0
    return loop.trace(go_on, trip)[1]


def _at(parts: Sequence[Part], place: Place) -> Int:
    index, axis = place
    return parts[index] if axis is None else parts[index].shape[axis]


def _shape(part: Part) -> list[Int]:
    return list(getattr(part, "shape", ()))


class _Loop:
    """One `while_loop`. It carries whether to go on, the number of trips, and then the parts."""

    def __init__(
        self,
        tracer: Tracer,
        node: Node,
        span: list[Int] | None,
        held: list[Any],
        is_first: bool = False,
    ) -> None:
        """`span` is a range's length, start and step. With `is_first`, one iteration runs."""
        self.tracer, self.node, self.is_first = tracer, node, is_first
        self.captures, (self.body,) = Captures(tracer, node), node.regions
        self.go_on, *updates = self.body.results or []
        self.values = [*self.captures.written, *(parameter for _, parameter, _ in carried(node))]
        self.updates = [*self.captures.written, *updates]
        self.initial = all_parts([*map(tracer.read, self.captures.written), *held], self.values)
        self.shapes = [list(map(expression, _shape(part))) for part in self.initial]
        self.axes = [axes for value in self.values for axes in open_axes(value.type)]
        self.captures.mirror([*self.initial, *(span or ())])
        self.operands = self.captures.operands()
        self.span = span and list(map(expression, span))
        self.starts: dict[Place, Expr] = {
            (index, axis): expression(_at(self.initial, (index, axis)))
            for index, axes in enumerate(self.axes)
            for axis in ([None] if axes is None else axes)
        }
        self.changing = [p for p, start in self.starts.items() if p[1] is None or start.is_Integer]
        self.ceilings: dict[Place, Int] = {}
        self.broadcasts_at_first = False
        if any(axis is not None for _, axis in self.starts):
            with internals.disable_proxy_modes_tracing():
                inside, ceilings = self._probe()
            self.ceilings = {place: evaluate(x, inside.outside) for place, x in ceilings.items()}

    def trace(self, go_on: torch.Tensor, trip: torch.Tensor) -> tuple[torch.Tensor, list[Any]]:
        """The count of trips, which for a first iteration is 0 if it is the last, and results."""
        rooms = [
            [self.ceilings.get((index, axis), size) for axis, size in enumerate(_shape(part))]
            for index, part in enumerate(self.initial)
        ]
        packed = map(detached, self._packed(self.tracer, self.initial, rooms))
        state, context = (go_on, trip, *packed), self.tracer.context
        go_on, trip, *outputs = internals.while_loop_op(_goes_on, self._step, state, self.operands)
        context.location = self.node.location
        self.tracer.require(~go_on, "unreachable")  # An unused loop would be dropped.
        parts = self._unpacked(outputs, list(map(_shape, self.initial)), is_inside=False)
        for place, ceiling in self.ceilings.items():
            context.facts.ceilings[expression(_at(parts, place))].append(expression(ceiling))
        held, count = all_from_parts(parts, self.values), len(self.captures.written)
        self.captures.write_back(held[:count])
        return trip, held[count:]

    def _packed(self, tracer: Tracer, parts: list[Part], rooms: list[Any]) -> list[torch.Tensor]:
        """The changing numbers, and then the tensors in their buffers."""
        packed = [as_tensor(_at(parts, place)) for place in self.changing]
        for (index, axis), number in zip(self.changing, packed, strict=True):
            if axis is not None:
                fits = number <= as_tensor(rooms[index][axis])
                tracer.require(fits, "a tensor or list outgrew the bound derived for the loop")
        for part, room, axes in zip(parts, rooms, self.axes, strict=True):
            if axes is not None:
                packed.append(dense_copy(padded(part, room)))
        return packed

    def _unpacked(
        self, packed: Sequence[torch.Tensor], shapes: list[list[Int]], is_inside: bool
    ) -> list[Part]:
        ints = {}
        for (index, axis), number in zip(self.changing, packed, strict=False):
            if axis is None:
                ints[index] = number.item()
            elif not (is_inside and self.is_first):
                shapes[index][axis] = as_size(number)
        tensors = iter(packed[len(self.changing) :])
        crop = cropped_from_outside if is_inside else cropped
        return [ints[i] if i in ints else crop(next(tensors), s) for i, s in enumerate(shapes)]

    def _iterate(self, inside: Inside, trip: Int, parts: list[Part]) -> list[Part]:
        if self.span:
            _, start, step = map(inside.number, self.span)
            inside.tracer.define(self.body.parameters[0], start + trip * step)
        inside.receive(self.values, parts)
        inside.tracer.region(self.body)
        self.tracer.context.location = self.node.location
        pairs = zip(self.values, self.updates, strict=True)
        given = [own if isinstance(update, Undefined) else update for own, update in pairs]
        return all_parts(map(inside.tracer.read, given), self.values)

    def _step(self, go_on: torch.Tensor, trip: torch.Tensor, *rest: Any) -> tuple[Any, ...]:
        count = len(rest) - len(self.operands)
        inside = Inside(self.captures, rest[count:])
        shapes = [list(map(inside.number, shape)) for shape in self.shapes]
        parts = self._unpacked(rest[:count], shapes, is_inside=True)
        parts = self._iterate(inside, as_size(trip), parts)
        buffers = iter(rest[len(self.changing) : count])
        rooms = [None if axes is None else next(buffers).shape for axes in self.axes]
        go_on, trip = as_tensor(inside.tracer.read(self.go_on), torch.bool).clone(), trip + 1
        if self.span:
            go_on = go_on & (trip < as_tensor(inside.number(self.span[0])))
        if self.is_first:
            go_on, trip = as_tensor(False, torch.bool), go_on.long()
        return (go_on, trip, *self._packed(inside.tracer, parts, rooms))

    def _probe(self) -> tuple[Inside, dict[Place, Expr]]:
        """Take every size to stay as it is, until a pass shows otherwise."""
        shapes = internals.detect_fake_mode().shape_env
        while True:
            with shapes.ignore_fresh_unbacked_symbols():
                inside, trip = Inside(self.captures, self.operands), _new_size()
                numbers = {
                    (index, axis): as_tensor(0).item() if axis is None else _new_size()
                    for index, axis in self.changing
                }
                symbols = {place: expression(number) for place, number in numbers.items()}
                before = self._stand_ins(inside, numbers)
                after = self._iterate(inside, trip, before)
            changed = [
                place
                for place in self.starts
                if place not in self.changing
                and expression(_at(before, place)) != expression(_at(after, place))
            ]
            if not changed:
                break
            self.changing += changed
        ones = [
            s for place, s in symbols.items() if place[1] is not None and self.starts[place] == 1
        ]
        mirrors = self.tracer.context.facts.mirrors
        self.broadcasts_at_first = any(_is_equated(symbol, shapes, mirrors) for symbol in ones)
        return inside, self._bounds(inside, shapes, trip, symbols, after)

    def _stand_ins(self, inside: Inside, numbers: dict[Place, Int]) -> list[Part]:
        parts, open_sizes = [], {} if self.is_first else numbers
        for index, (part, shape) in enumerate(zip(self.initial, self.shapes, strict=True)):
            sizes = [
                open_sizes.get((index, axis), inside.number(x)) for axis, x in enumerate(shape)
            ]
            parts.append(
                numbers[index, None] if self.axes[index] is None else part.new_empty(sizes)
            )
        return parts

    def _bounds(
        self, inside: Inside, shapes: Any, trip: Int, symbols: dict[Place, Expr], after: list[Part]
    ) -> dict[Place, Expr]:
        facts = self.tracer.context.facts
        mirrors = {facts.mirrors[symbol]: symbol for symbol in inside.outside}
        own = {expr: mirrors[equal] for expr, equal in self.captures.equals.items()}
        state = []
        for place, symbol in symbols.items():
            start, updated = self.starts[place], expression(_at(after, place))
            state.append(Changing(symbol, own.get(start, start), updated, place[1] is not None))
        bounds = Bounds(facts, shapes, set(inside.outside), state)
        limits = [sympy.Integer(1)] if self.is_first else bounds.trips(self.go_on)
        if self.span:
            limits.append(own.get(self.span[0], self.span[0]))
            facts.ceilings[expression(trip)].append(limits[-1] - 1)
        found = bounds.ceilings(sympy.Min(*limits) if limits else None)
        if any(each.is_size and each.symbol not in found for each in state):
            self._refuse_unbounded(has_limit=bool(limits))
        return {place: found[symbol] for place, symbol in symbols.items() if symbol in found}

    def _refuse_unbounded(self, has_limit: bool) -> NoReturn:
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


def _new_size() -> Int:
    return as_size(as_tensor(0))


def _is_equated(symbol: Expr, shapes: Any, mirrors: dict[Expr, Expr]) -> bool:
    """Whether tracing took a size, or a mirror of it, to equal another."""
    same = {symbol}
    for mirror, outside in mirrors.items():
        if outside in same:
            same.add(mirror)
    checks = (check.expr for found in shapes.deferred_runtime_asserts.values() for check in found)
    sides = [*shapes.replacements.items(), *(each.args for each in checks if each.is_Equality)]
    return any(not same.isdisjoint(pair) for pair in sides)


def _goes_on(go_on: torch.Tensor, *rest: Any) -> torch.Tensor:
    return go_on.clone()
