"""Ops that move elements: reads, writes, copies, joins, and the items of lists."""

from __future__ import annotations

from typing import Any

from vitrify import ops
from vitrify.ir import Constant, Node, Value
from vitrify.ops.derivatives import ACTIVE
from vitrify.ops.rules import array
from vitrify.transforms.emitter import ALL, number, rank
from vitrify.transforms.gradients.activity import no_rule
from vitrify.transforms.gradients.rules.step import Step, rule, rule_of_result
from vitrify.transforms.gradients.survey import READ_AN_ITEM, RESHAPES


@rule_of_result(ops.COPY, ACTIVE)
def _copy(step: Step, cotangent: Value, source: Value, **_: Any) -> None:
    step.add(source, cotangent)


@rule_of_result(ops.FULL, ops.FULL_LIKE)
def _full(step: Step, cotangent: Value, *operands: Value) -> None:
    step.cotangents.add_summed(operands[step.node.op is ops.FULL_LIKE], cotangent, step.node.result)


@rule(*RESHAPES)
def _reshape(step: Step) -> None:
    """If it was a view, a shadow's elements leave and come back to the same places."""
    source, result, cotangents = step.node.operands[0], step.node.result, step.cotangents
    cotangent = (
        cotangents.drain(result) if step.survey.is_shared(result) else cotangents.take(result)
    )
    if cotangent is not None and step.wants(source):
        step.add(source, step.build.reshape(cotangent, step.past.sizes(source)))


@rule_of_result(ops.PACK)
def _pack(step: Step, cotangent: Value, *items: Value) -> None:
    for position, item in enumerate(items):
        step.add(item, step.build.item(cotangent, position))


@rule_of_result(ops.CONCATENATE)
def _concatenate(step: Step, cotangent: Value, *parts: Value, axis: int) -> None:
    start: Value = Constant(0)
    for part in parts:
        stop = step.build.compute("add", start, step.past.size(part, axis))
        step.add(part, step.build.index(cotangent, *[ALL] * axis, slice(start, stop)))
        start = stop


@rule_of_result(ops.LOAD)
def _load(step: Step, cotangent: Value, source: Value, *indices: Value) -> None:
    with step.cotangents.updating(source) as place:
        step.build.add_to(place, cotangent, *map(step.primal, indices))


@rule_of_result(ops.GATHER)
def _gather(step: Step, cotangent: Value, source: Value, *indices: Value) -> None:
    if step.wants(source):
        with step.cotangents.updating(source) as place:
            step.build.node(
                ops.SCATTER, place, cotangent, *map(step.primal, indices), combine="add"
            )


@rule_of_result(ops.COMPRESS)
def _compress(step: Step, cotangent: Value, source: Value, mask: Value) -> None:
    if step.wants(source):
        with step.cotangents.updating(source) as place:
            build, mask = step.build, step.primal(mask)
            total = build.compute("add", build.value(ops.COMPRESS, place, mask), cotangent)
            build.node(ops.ASSIGN_MASKED, place, total, mask)


def _update_in(step: Step) -> Node | None:
    """For `target += x` or `-=`, which leave the target's cotangent as it is."""
    survey, (target, value, *indices) = step.survey, step.node.operands
    if (update := value.producer) not in survey.position or update.op.name not in (
        "add",
        "subtract",
    ):
        return None
    old = update.operands[0]
    reader = update if old is target else old.producer
    is_loaded = reader and reader.op is ops.LOAD and step.node.op is ops.STORE
    if not (
        old is target or (reader and is_loaded and _are_same(reader.operands, [target, *indices]))
    ):
        return None
    start, stop = survey.position.get(reader, 0), survey.position[step.node]  # type: ignore[arg-type]
    is_near = survey.parent.get(reader) is survey.parent[update] is survey.parent[step.node]  # type: ignore[arg-type]
    is_disturbed = any(
        survey.is_written_between(x, start, stop) for x in (target, value, update.operands[1])
    )
    return update if is_near and not is_disturbed else None


def _are_same(left: list[Value], right: list[Value]) -> bool:
    return [getattr(x, "value", x) for x in left] == [getattr(x, "value", x) for x in right]


@rule(ops.STORE, ops.ASSIGN)
def _write(step: Step) -> None:
    build, (target, value, *indices) = step.build, step.node.operands
    if value is target:
        return
    place, indices = step.cotangents.place(target), list(map(step.primal, indices))
    cotangent = build.item(place, *indices) if indices else build.contents(place)
    if update := _update_in(step):
        value = update.operands[1]
        cotangent = cotangent if update.op.name == "add" else build.compute("negative", cotangent)
    else:
        build.put(place, number(0, array(target).dtype), *indices)
    step.cotangents.add_summed(value, cotangent, target)


@rule(ops.ASSIGN_MASKED)
def _assign_masked(step: Step) -> None:
    build, (target, value, mask) = step.build, step.node.operands
    place, mask = step.cotangents.place(target), step.primal(mask)
    cotangent = build.value(ops.COMPRESS, place, mask)
    build.node(ops.ASSIGN_MASKED, place, number(0, array(target).dtype), mask)
    step.cotangents.add_summed(value, cotangent, cotangent)


@rule(ops.SCATTER)
def _scatter(step: Step) -> None:
    build, (target, value, *indices), combine = (
        step.build,
        step.node.operands,
        step.node.attributes["combine"],
    )
    if combine not in (None, "add", "subtract"):
        raise no_rule(step.node, f" with `{combine}`")
    place, indices = step.cotangents.place(target), list(map(step.primal, indices))
    cotangent, zero = build.value(ops.GATHER, place, *indices), number(0, array(target).dtype)
    if combine is None and step.wants(value):
        cotangent = build.compute(
            "where", _are_last(step, cotangent, place, indices), cotangent, zero
        )
    if combine is None:
        build.node(ops.SCATTER, place, zero, *indices, combine=None)
    cotangent = build.compute("negative", cotangent) if combine == "subtract" else cotangent
    step.cotangents.add_summed(value, cotangent, cotangent)


def _are_last(step: Step, selected: Value, place: Value, indices: list[Value]) -> Value:
    """Which of the selected elements no later index names again."""
    build, sizes = step.build, step.build.sizes(selected)
    count = rank(selected) - (rank(place) - len(indices))
    total: Value = Constant(1)
    for size in sizes[:count]:
        total = build.compute("multiply", total, size)
    order = build.reshape(build.value(ops.IOTA, total), sizes[:count])
    latest = build.value(ops.EMPTY, *build.sizes(place)[: len(indices)], dtype=array(order).dtype)
    build.node(ops.SCATTER, latest, order, *indices, combine=None)
    are_last = build.compute("equal", build.value(ops.GATHER, latest, *indices), order)
    return build.index(are_last, *[ALL] * count, *[None] * (len(sizes) - count))


@rule(*READ_AN_ITEM)
def _read_item(step: Step) -> None:
    node, cotangents = step.node, step.cotangents
    is_plain = cotangents.is_passed(node.result)
    if is_plain and (cotangent := cotangents.take(node.result)):
        cotangents.add_to_item(node, cotangent)


@rule(ops.LIST_APPEND, ops.LIST_SET, ops.CELL_SET)
def _write_item(step: Step) -> None:
    if step.node in step.cotangents.shadows.tickets and step.wants(item := step.node.operands[-1]):
        step.add(item, step.cotangents.of_item(step.node))
