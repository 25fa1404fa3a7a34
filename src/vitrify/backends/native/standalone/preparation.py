"""A program with no Python in it. Where it would raise, it has the text of the error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import (
    ArrayType,
    Builder,
    Constant,
    Effect,
    Graph,
    Node,
    Region,
    ScalarType,
    Value,
    type_of,
)
from vitrify.location import Location
from vitrify.passes import optimize
from vitrify.passes.c_order import promising_c_order
from vitrify.passes.cells import without_cells
from vitrify.passes.checked_blocks import branch_on_checks
from vitrify.passes.one_type import with_one_type, with_usual_options
from vitrify.passes.rewriter import Rewriter
from vitrify.passes.separate_state import with_separate_state
from vitrify.signature import templates
from vitrify.signature.host_kinds import Write, call_in, kind_of
from vitrify.signature.ports import Ports, refusal_of_write


def refuse(reason: str, way_out: str, where: Location | None) -> NoReturn:
    raise StagingError(reason, way_out, where)


def prepare(graph: Graph, ports: Ports, in_c_order: Sequence[bool]) -> Graph:
    """It gives the numbers and arrays of the result in order, and then the next states."""
    graph, result = with_one_type(branch_on_checks(without_cells(graph)), ports.result)
    graph, result = with_usual_options(graph, result)
    body = with_separate_state(_WithoutPython().run(graph), ports).body
    if body.results is None:
        where = body.nodes[-1].location
        refuse("The function always raises for such arguments.", "Export it for others.", where)
    builder = Builder(Region(body.parameters, list(body.nodes)))
    leaves = [
        *_leaves(result, body.results, ports),
        *(body.results[x.result] for x in ports.states),
    ]
    builder.region.results = [
        builder.value(ops.CONTIGUOUS, x) if isinstance(x.type, ArrayType) else x for x in leaves
    ]
    graph = Graph(graph.name, builder.region)
    return optimize(promising_c_order(graph, in_c_order))


def _leaves(part: templates.Template, results: Sequence[Value], ports: Ports) -> Iterator[Value]:
    inner = templates.data_parts(part) if isinstance(part, templates.Make) else None
    if isinstance(part, templates.Sequence) or inner is not None:
        for each in getattr(part, "items", inner or ()):
            yield from _leaves(each, results, ports)
    elif isinstance(part, templates.Fixed):
        yield from [Constant(part.value)] if isinstance(type_of(part.value), ScalarType) else []
    elif isinstance(part, templates.Hole) and isinstance(
        results[part.index].type, ScalarType | ArrayType
    ):
        yield results[part.index]
    else:
        way_out = (
            "Return numbers and arrays, of the same types on every path. `np.array` takes a list."
        )
        refuse("C has no type for part of this result.", way_out, ports.returned_at)


def describe(error: Any, where: Location | None) -> str:
    """Of an exception, or of its class if its message is known only at run time."""
    cls = error if isinstance(error, type) else type(error)
    message = "" if error is cls else getattr(error, "reason", None) or str(error)
    return (
        cls.__name__ + f" at {where and where.brief}" * bool(where) + f": {message}" * bool(message)
    )


def _raised(region: Region) -> Any:
    """The exception, or else the class, that a region makes on its way to `raise`."""
    calls = (call_in(node) for node in region.walk())
    parts = (part for call in calls if call for part in (call.function, *call.args))
    known = [getattr(each, "value", None) for each in (*parts, *region.nodes[-1].operands)]
    errors = (x for x in known if issubclass(x if isinstance(x, type) else type(x), BaseException))
    return next(errors, Exception)


def _without_making_the_error(nodes: Sequence[Node]) -> list[Node]:
    """From the first use of Python on, only writes to arrays are kept, and what they need."""
    kept, needed = list[Node](), set[Value]()
    makers = (at for at, node in enumerate(nodes) if node.op in (ops.HOST, ops.BOX))
    first = next(makers, len(nodes))
    for node in reversed(nodes[first:]):
        inner = list(Region(nodes=[node]).walk())
        if needed & {*node.results} or any(map(_writes_an_array, inner)):
            kept.append(node)
            needed.update(x for each in inner for x in each.operands)
            needed.update(x for each in inner for r in each.regions for x in r.results or ())
    return [*nodes[:first], *reversed(kept)]


def _writes_an_array(node: Node) -> bool:
    return Effect.WRITES in node.op.effects and isinstance(node.operands[0].type, ArrayType)


class _WithoutPython(Rewriter):
    def inline(self, old: Region) -> None:
        if old.results is not None or old.nodes[-1].op is not ops.RAISE:
            return super().inline(old)
        super().inline(Region(nodes=_without_making_the_error(old.nodes[:-1])))
        self.builder.origin = (last := old.nodes[-1]).origin
        self.copy(last, [Constant.object(describe(_raised(old), last.location))])

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.TRY:
            if node.regions[1].results is not None:
                way_out = "Test the condition with `if` before the operation that can fail."
                refuse(
                    "C code cannot go on after an error, as this `try` does.",
                    way_out,
                    node.location,
                )
            self.inline(node.regions[0])
            return self.lookup_all(node.regions[0].results or ())
        if isinstance(kind := kind_of(node), Write):
            refuse(*refusal_of_write(kind.label), node.location)
        if node.op is ops.HOST:
            refuse(
                f"This calls Python ({node.attributes['function']}), which C code cannot do.",
                "Move it out of the exported function, or write it with array operations.",
                node.location,
            )
        return super().rewrite(node)
