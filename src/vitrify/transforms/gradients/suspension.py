"""A pullback that outlives its program, as that of `vjp` does when Python calls it.

The program keeps copies of what the span starts from, and a log of its host calls. The pullback is
a second program, which runs the span again on those with the log in place of Python, and goes back.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.analysis.uses import regions_in, used_by
from vitrify.ir import OBJECT, Builder, Constant, Graph, Node, Region, Undefined, Value
from vitrify.ops.derivatives import PULL
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.emitter import cotangent_type
from vitrify.transforms.gradients.survey import Survey, may_do_anything, written_by_library


def _copies(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x.copy("K") if type(x) is np.ndarray else x for x in values)


def _new_log() -> tuple[Any]:
    return (defaultdict(list),)


def _record(function: Any, count: int, log: Any, *operands: Any) -> Any:
    """The operands after the function's own are the arrays that it may write."""
    try:
        results = function(*operands[:count])
    except BaseException as error:
        log[function].append(error)
        raise
    log[function].append((_copies(results), _copies(operands[count:])))
    return results


def _replay(function: Any, count: int, log: dict[Any, Iterator[Any]], *operands: Any) -> Any:
    if isinstance(entry := next(log[function]), BaseException):
        raise entry
    for array, contents in zip(operands[count:], entry[1], strict=True):
        array[...] = contents
    return _copies(entry[0])


def _through_log(body: Region, chosen: set[Any], how: Any, log: Value, arrays: list[Value]) -> None:
    for node in body.walk():
        if node.op is ops.HOST and (function := node.attributes["function"]) in chosen:
            written = (
                [*arrays, *filter(is_array, node.operands)]
                if may_do_anything(node)
                else written_by_library(node)
            )
            logged = functools.partial(how, function, len(node.operands))
            node.operands = [log, *node.operands, *written]
            node.attributes = node.attributes | {"function": logged, "pure": False}


def _pullback(compiled: Callable[[], Any], log: Any, *start: Any) -> tuple[Any]:
    def pull(cotangents: Sequence[Any]) -> Any:
        entries = {function: iter(calls) for function, calls in log.items()}
        return compiled()(entries, *_copies(start), *cotangents)

    return (pull,)


def suspend(
    survey: Survey,
    mark: Node,
    expand: Callable[[Graph], Graph],
    compile_graph: Callable[[Graph], Any],
) -> None:
    """Changes the span in place, and makes the mark a host call that gives the pullback."""
    body = survey.body
    inside = {x for r in regions_in(body) for x in r.parameters} | {
        x for n in body.walk() for x in n.results
    }
    used = dict.fromkeys(
        [*(x for node in body.nodes for x in used_by(node)), *(body.results or ())]
    )
    free = [x for x in used if x not in inside and not isinstance(x, Constant | Undefined)]
    hosts = (node for node in body.walk() if node.op is ops.HOST)
    chosen = {
        node.attributes["function"]
        for node in hosts
        if not node.attributes["pure"] or any(x.type == OBJECT for x in node.operands)
    }

    copier = Rewriter()
    build = copier.builder
    build.parameter(OBJECT)
    copier.replacements = {value: build.parameter(value.type) for value in free}
    seeds = [build.parameter(cotangent_type(x.type)) for x in body.results or ()]
    copier.inline(body)
    types, seeded = tuple(x.type for x in survey.inputs), tuple(range(len(seeds)))
    build.region.results = build.node(
        PULL, *seeds, span=survey.span, seeded=seeded, types=types
    ).results
    backward = expand(Graph("pullback", build.region))
    log, *start = backward.body.parameters[: len(free) + 1]
    _through_log(backward.body, chosen, _replay, log, list(filter(is_array, start)))

    build = Builder()
    log = build.value(ops.HOST, function=_new_log, types=(OBJECT,), pure=False)
    kept = [build.value(ops.COPY, x, order="K") if is_array(x) else x for x in free]
    _through_log(body, chosen, _record, log, list(filter(is_array, free)))
    body.nodes[:0] = build.region.nodes
    function = functools.partial(_pullback, functools.cache(lambda: compile_graph(backward)))
    mark.op, mark.operands = ops.HOST, [log, *kept]
    mark.attributes = {"function": function, "types": (OBJECT,), "pure": False}
