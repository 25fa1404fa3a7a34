"""Makes each run check what the survey has taken for granted about memory."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import is_array
from vitrify.errors import StagingError
from vitrify.ir import Node, Value
from vitrify.library_calls import Does
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.transforms.emitter import Emitter, rank
from vitrify.transforms.gradients.activity import Activity
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.staged_rules import Tools, inline_call
from vitrify.transforms.gradients.survey import RESHAPES, may_do_anything

_OVERLAPS = "For a gradient, an array that is written must overlap no other that is used."
_IS_STRIDED = "For a gradient, an array that is reshaped and written must be contiguous."
_IS_CHANGED = "Python has changed an array that is differentiated."
_SORTS = ("numpy.sort", "numpy.argsort", "numpy.partition", "numpy.argpartition")


def _are_apart(first: Any, second: Any) -> Any:
    return not np.shares_memory(first, second)


def _are_same(before: Any, after: Any) -> Any:
    return bool(np.all((before == after) | (before != before)))


def _is_dense(build: Emitter, value: Value) -> Value:
    turned = build.value(ops.TRANSPOSE, value, axes=tuple(range(rank(value)))[::-1])
    ways = (build.value(ops.HAS_FLAG, each, flag="f_contiguous") for each in (value, turned))
    return build.compute("logical_or", *ways)


def _may_give_a_view(node: Node) -> bool:
    if not isinstance(kind := kind_of(node), Library) or isinstance(kind.row.function, np.ufunc):
        return False
    is_numerical = kind.row.module.endswith((".linalg", ".fft", ".special"))
    return not (is_numerical or Does.DRAW in kind.row.does or kind.row.name in _SORTS)


def add_checks(activity: Activity, memory: Memory, tools: Tools, made: set[Node]) -> None:
    survey = activity.survey
    added = Insertions(survey, made)
    writers = {survey.group(x): node for node in survey.nodes for x in survey.written_arrays(node)}

    def unmarked(value: Value) -> Value:
        return value.producer.operands[0] if value.producer and value in survey.inputs else value

    def require(build: Emitter, node: Node, holds: Value, reason: str) -> None:
        error = functools.partial(StagingError, way_out="Use a copy of it.", location=node.location)
        build.node(ops.CHECK, holds, error=error, message=reason)

    def require_apart(build: Emitter, *pair: Value) -> None:
        if writer := next(filter(None, (writers.get(survey.group(x)) for x in pair)), None):
            (holds,) = inline_call(build, tools, _are_apart, list(map(unmarked, pair)))
            require(build, writer, holds, _OVERLAPS)

    for number, entry in enumerate(survey.entries):
        for other in (x for x in survey.entries[:number] if memory.of(x) is memory.of(entry)):
            require_apart(added.at_start(), entry, other)
    for node in survey.nodes:
        arrays, start = list(filter(is_array, node.operands)), added.at_start()
        if node.op in RESHAPES and node.result in activity and survey.is_shared(node.result):
            for entry in survey.entries:
                if survey.group(entry) is survey.group(node.result):
                    require(start, node, _is_dense(start, unmarked(entry)), _IS_STRIDED)
        for value in filter(activity.__contains__, arrays if may_do_anything(node) else ()):
            pair = added.before(node).value(ops.COPY, value, order="K"), value
            (holds,) = inline_call(added.after(node), tools, _are_same, pair)
            require(added.after(node), node, holds, _IS_CHANGED)
        for result in filter(survey.uses.count, node.results if _may_give_a_view(node) else ()):
            for value in arrays if is_array(result) else ():
                require_apart(added.after(node), result, value)
    added.apply()
