"""Changes a span in place, so that the backward sweep can follow it. What it computes stays."""

from __future__ import annotations

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import is_array
from vitrify.errors import StagingError
from vitrify.ir import INT, Constant, Node, Region, ScalarType, Undefined, Value
from vitrify.library_calls import Does, LibraryCall
from vitrify.ops.rules import array
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.transforms.gradients import checks
from vitrify.transforms.gradients.activity import Activity, can_vary
from vitrify.transforms.gradients.emitter import ALL, Emitter
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.staged_rules import Tools, inline_call
from vitrify.transforms.gradients.survey import RESHAPES, Survey, may_do_anything

_SORTS = ("numpy.sort", "numpy.argsort", "numpy.partition", "numpy.argpartition")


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


def add_checks(activity: Activity, memory: Memory, tools: Tools, made: set[Node]) -> None:
    """What the survey has taken for granted about memory is checked by each run."""
    survey = activity.survey
    added, written = Insertions(survey, made), _stored_to(survey)

    def unmarked(value: Value) -> Value:
        return value.producer.operands[0] if value.producer and value in survey.inputs else value

    def require(build: Emitter, node: Node, test: object, given: list[Value], reason: str) -> None:
        (holds,) = inline_call(build, tools, test, given, lambda value: value)
        error = lambda text: StagingError(text, "Use a copy of it.", node.location)  # noqa: E731
        made.remove(build.node(ops.CHECK, holds, error=error, message=reason))

    def require_apart(build: Emitter, node: Node, first: Value, second: Value) -> None:
        reason = "For a gradient, an array that is written must overlap no other that is used."
        require(build, node, checks.are_apart, [first, second], reason)

    for number, entry in enumerate(survey.entries):
        for other in survey.entries[:number]:
            writer = written.get(survey.group(entry)) or written.get(survey.group(other))
            if writer and memory.of(entry) is memory.of(other):
                require_apart(added.at_start(), writer, *map(unmarked, (entry, other)))
    for node in survey.nodes:
        arrays = list(filter(is_array, node.operands))
        if node.op in RESHAPES and node.result in activity and survey.is_shared(node.result):
            for entry in (
                x for x in survey.entries if survey.group(x) is survey.group(node.result)
            ):
                reason = "For a gradient, an array that is reshaped and written must be contiguous."
                require(added.at_start(), node, checks.is_dense, [unmarked(entry)], reason)
        for value in filter(activity.__contains__, arrays if may_do_anything(node) else ()):
            before = added.before(node).value(ops.COPY, value, order="K")
            reason = "Python has changed an array that is differentiated."
            require(added.after(node), node, checks.are_same, [before, value], reason)
        for result in filter(is_array, node.results if _may_give_a_view(node) else ()):
            for value in arrays:
                if survey.group(result) in written or survey.group(value) in written:
                    require_apart(added.after(node), node, result, value)
    added.apply()


def _stored_to(survey: Survey) -> dict[Value, Node]:
    return {survey.group(x): node for node in survey.nodes for x in survey.written_arrays(node)}


def _may_give_a_view(node: Node) -> bool:
    kind = kind_of(node)
    return isinstance(kind, Library) and not (Does.DRAW in kind.row.does or _computes(kind.row))


def _computes(row: LibraryCall) -> bool:
    """Whether its results are new, whatever it is given."""
    is_numerical = (
        row.module.endswith((".linalg", ".fft", ".special")) and "transpose" not in row.name
    )
    return is_numerical or isinstance(row.function, np.ufunc) or row.name in _SORTS
