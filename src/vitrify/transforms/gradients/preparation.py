"""Changes a span in place, so that the backward sweep can follow it. What it computes stays."""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.ir import INT, Constant, Node, Region, ScalarType, Undefined, Value
from vitrify.ops.rules import array
from vitrify.transforms.emitter import ALL, Emitter
from vitrify.transforms.gradients.activity import can_vary
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.survey import Survey


def may_stop_early(loop: Node) -> bool:
    results = loop.regions[0].results or ()
    return loop.op is ops.WHILE or not getattr(next(iter(results), None), "value", False)


def prepare(survey: Survey, made: set[Node]) -> None:
    added = Insertions(survey, made)
    for node in survey.nodes:
        if node.op is ops.LIST_JOIN and can_vary(node.result.type):
            _write_items_again(added.after(node), node)
        if node.regions or node.op is ops.RECURSE:
            node.operands = [_defined(added.before(node), each) for each in node.operands]
    for region in survey.owner:
        if region.results:
            region.results = [_defined(added.at_end(region), each) for each in region.results]
    added.apply()


def _defined(build: Emitter, value: Value) -> Value:
    """A path that never looks at a value may still ask for its size, or tape it."""
    if not isinstance(value, Undefined):
        return value
    if isinstance(value.type, ScalarType):
        return Constant(value.type.python_class(0), value.type)
    if is_array(value):
        return build.zeros(array(value).dtype, [size or 0 for size in array(value).shape])
    return build.value(ops.LIST_NEW, item=value.type.item) if hasattr(value.type, "item") else value


def _write_items_again(build: Emitter, join: Node) -> None:
    (items,), lead = join.operands, [ALL] * join.attributes["axis"]
    count = build.value(ops.LIST_LENGTH, items)
    with build.nested() as body:
        number, start = build.parameter(INT), build.parameter(INT)
        item, stop = build.value(ops.LIST_GET, items, number), start
        if not join.attributes["stack"]:
            stop = build.compute("add", start, build.size(item, len(lead)))
        if is_array(item):
            place = number if join.attributes["stack"] else slice(start, stop)
            build.put(build.index(join.result, *lead, place), item)
        else:
            build.put(join.result, item, number)
        body.results = [Constant(True), stop]
    build.node(ops.FOR, 0, count, 1, 0, regions=[body])


def count_trips(survey: Survey, made: set[Node]) -> None:
    """A loop that may stop early gets its count as a last result, and a `try` its success."""
    added = Insertions(survey, made)
    for node in survey.nodes:
        if node.op is ops.TRY and (node.regions[0].results, node.regions[1].results) != (
            None,
            None,
        ):
            for region, outcome in zip(node.regions, (True, False), strict=True):
                region.results = (
                    None if region.results is None else [*region.results, Constant(outcome)]
                )
            node.results.append(Value(Constant(True).type, node))
        elif node.op in (ops.FOR, ops.WHILE) and may_stop_early(node) and node.regions[0].results:
            _count(node, node.regions[0], added.at_end(node.regions[0]))
    added.apply()


def _count(loop: Node, body: Region, build: Emitter) -> None:
    body.parameters.append(done := Value(INT))
    body.results = [*(body.results or ()), build.compute("add", done, 1)]
    loop.operands.append(Constant(0))
    loop.results.append(Value(INT, loop))
