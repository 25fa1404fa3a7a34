"""Cuts a loop whose tape would be large into blocks, which the backward sweep runs again.

    for i in range(n): body    ->    for first in range(0, n, b):
                                         block: for i in range(first, first + b): body

With `b` near the root of `n`, there are `b` checkpoints, and a tape for `b` trips at a time.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from vitrify import ops
from vitrify.analysis.aliasing import is_new_memory
from vitrify.analysis.kinds import LOOPS, carried, is_array
from vitrify.ir import (
    FLOAT,
    INT,
    ArrayType,
    Constant,
    Node,
    Origin,
    Region,
    ScalarType,
    Value,
)
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.gradients.survey import BLOCK, Survey
from vitrify.transforms.gradients.tapes import Tapes, known_trips

_MOST_BYTES = 64 << 20
_TRIPS_IF_UNKNOWN = 100


def large_loops(tapes: Tapes) -> set[Origin]:
    """Those whose tape is much more than their checkpoints would be."""
    survey, found = tapes.survey, set()
    for loop, size in tapes.bytes.items():
        state = [*_written_roots(survey, loop), *(x for x in loop.results if is_array(x))]
        blocks = math.isqrt(known_trips(loop) or _TRIPS_IF_UNKNOWN**2 // 10)
        if size > max(_MOST_BYTES, 2 * blocks * sum(map(tapes.likely_bytes, state))):
            found.add(loop.origin)
    return found


def cut_into_blocks(survey: Survey, origins: Collection[Origin], made: set[Node]) -> None:
    for loop in survey.nodes:
        is_outermost = not any(each.op in LOOPS for each in survey.around(survey.parent[loop]))
        if (
            loop.op in LOOPS
            and loop.origin in origins
            and is_outermost
            and _can_run_again(survey, loop)
        ):
            nodes, build = survey.parent[loop].nodes, Emitter([], made, loop.origin)
            _build_blocks(build, survey, loop)
            nodes[nodes.index(loop) : nodes.index(loop) + 1] = build.region.nodes


def _written_roots(survey: Survey, loop: Node) -> list[Value]:
    roots = (survey.root(x) for node in survey.inside(loop) for x in survey.written_arrays(node))
    return [root for root in dict.fromkeys(roots) if not survey.is_within(root, loop)]


def _can_run_again(survey: Survey, loop: Node) -> bool:
    """It has no effects but on arrays, and copying its state changes nothing."""
    (body,), free = loop.regions, survey.free_values(loop, lambda _: True)
    if body.results is None or (loop.op is ops.FOR and not isinstance(loop.operands[2], Constant)):
        return False
    are_numeric = all(isinstance(x.type, ScalarType | ArrayType) for x in (*free, *body.parameters))
    hosts = (node for node in _usual_nodes(body) if node.op is ops.HOST)
    are_pure = all(n.attributes["pure"] and isinstance(kind_of(n), Library) for n in hosts)
    start, stop = survey.position[loop], survey.ending[loop]
    shared = [x for x in free if is_array(x) and survey.is_shared(x)]
    if not (are_numeric and are_pure) or any(
        survey.is_written_between(x, start, stop) for x in shared
    ):
        return False
    rows = [row for row in carried(loop) if is_array(row[1]) and survey.is_shared(row[1])]
    firsts, parameters, updates = ({row[at] for row in rows} for at in range(3))

    def is_handed_over(first: Any) -> bool:
        is_used = any(
            survey.root(x) is first
            for n in survey.nodes
            if survey.position[n] > start
            for x in n.operands
        )
        is_elsewhere = survey.uses.is_yielded(first) or any(
            n.regions and n is not loop for n in survey.uses.users(first)
        )
        return is_new_memory(first) and not (is_used or is_elsewhere or survey.is_outside(first))

    are_own = all(
        x in parameters or (x and is_new_memory(x) and survey.home(x) is body) for x in updates
    )
    return len(firsts) == len(updates) == len(rows) and are_own and all(map(is_handed_over, firsts))


def _usual_nodes(region: Region) -> list[Node]:
    inner = (each for node in region.nodes for each in node.regions if each.results is not None)
    return [*region.nodes, *(node for each in inner for node in _usual_nodes(each))]


def _build_blocks(build: Emitter, survey: Survey, loop: Node) -> None:
    (body,), rows, is_counted = loop.regions, carried(loop), loop.op is ops.FOR
    free, written = survey.free_values(loop, lambda _: True), _written_roots(survey, loop)
    assert body.results is not None
    goes_on = body.results[0]
    if is_counted:
        start, stop, step = (build.conform(each, INT) for each in loop.operands[:3])
        root = build.compute("sqrt", build.conform(build.trip_count(start, stop, step), FLOAT))
        stride = build.compute("multiply", build.compute("add", build.conform(root, INT), 1), step)
    else:
        body.parameters.insert(0, Value(INT))
    body.parameters.append(Value(goes_on.type))
    body.results.append(goes_on)
    with build.nested() as blocks:
        bounds: list[Value] = [Constant(0), Constant(_TRIPS_IF_UNKNOWN), Constant(1)]
        if is_counted:
            nearer = "minimum" if loop.operands[2].value > 0 else "maximum"  # type: ignore[attr-defined]
            first = build.parameter(INT)
            bounds = [first, build.compute(nearer, build.compute("add", first, stride), stop), step]
        state = [build.parameter(parameter.type) for _, parameter, _ in rows]
        with build.nested() as block:
            own = [
                build.value(ops.COPY, value, order="K") if survey.is_shared(parameter) else value
                for value, (_, parameter, _) in zip(state, rows, strict=True)
            ]
            always = Constant(goes_on.type.python_class(True))  # type: ignore[union-attr]
            block.results = list(build.node(ops.FOR, *bounds, *own, always, regions=[body]).results)
        used = [x for x in (*bounds, *state, *free) if not isinstance(x, Constant)]
        *state, flag = build.node(BLOCK, *used, regions=[block], written=written).results
        blocks.results = [goes_on if isinstance(goes_on, Constant) else flag, *state]
    given = [*((start, stop, stride) if is_counted else ()), *(first for first, _, _ in rows)]
    outer = build.node(loop.op, *given, regions=[blocks])
    outer.results = loop.results
    for result in outer.results:
        result.producer = outer
