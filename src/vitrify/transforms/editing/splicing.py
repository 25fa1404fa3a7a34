"""Puts a staged function in the place of some operations, or after one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vitrify.analysis.uses import Uses
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Graph, Node, Origin, Region, ScalarType, Type, Value, covers, join
from vitrify.location import Location
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.editing.occurrences import Occurrence
from vitrify.transforms.emitter import Emitter


class Splice(NamedTuple):
    """`operands` are values of the program, one for each parameter of the `body`."""

    at: Occurrence
    body: Region
    operands: Sequence[Value]
    defined_at: Location | None
    keeps_operation: bool = False
    covered: Sequence[Occurrence] = ()  # These go, unless something else needs them.


def splice(graph: Graph, splices: Sequence[Splice], added: Sequence[Value]) -> Graph:
    """`added` are further inputs of the program."""
    body = Region([*graph.body.parameters, *added], graph.body.nodes, graph.body.results)
    last = {each.at.nodes[-1]: each for each in splices}
    return _Splicer(last, _unneeded(body, splices)).run(Graph(graph.name, body))


def _unneeded(body: Region, splices: Sequence[Splice]) -> set[Node]:
    uses, kept = Uses(body), {value for each in splices for value in each.operands}
    gone = {
        x
        for each in splices
        if not each.keeps_operation
        for x in Region(nodes=each.at.nodes).walk()
    }
    covered = {inner.nodes[0]: inner for each in splices for inner in each.covered}
    for inner in (covered[node] for node in reversed(list(body.walk())) if node in covered):
        own = set(Region(nodes=inner.nodes).walk())
        is_needed = (
            x in kept or uses.is_yielded(x) or set(uses.users(x)) - gone - own
            for x in inner.outputs
        )
        gone |= set() if any(is_needed) else own
    return gone


class _Splicer(Rewriter):
    def __init__(self, last: Mapping[Node, Splice], gone: set[Node]) -> None:
        super().__init__()
        self.last, self.gone = last, gone

    def inline(self, old: Region) -> None:
        for node in old.nodes:
            if node not in self.gone:
                super().inline(Region(nodes=[node]))
            if node in self.last:
                self.put(self.last[node])

    def put(self, edit: Splice) -> None:
        moved = functools.cache(functools.partial(_within, edit.at.origin))
        inliner, outputs = Rewriter(self.builder, moved), edit.at.outputs
        inliner.replacements |= zip(
            edit.body.parameters, self.lookup_all(edit.operands), strict=True
        )
        inliner.inline(edit.body)
        results = inliner.lookup_all(edit.body.results or ())
        if outputs and len(results) != len(outputs):
            raise misfit(edit, f"gives {len(results)} values, where the program has {len(outputs)}")
        build = Emitter(self.builder.region.nodes, set(), replace(edit.at.origin, name=""))
        for old, new in zip(outputs, results, strict=False):
            if not _fits(new.type, old.type):
                raise misfit(edit, f"gives {new.type}, where the program has {old.type}")
            is_numpy = isinstance(old.type, ScalarType | ArrayType)
            self.replacements[old] = build.conform(new, old.type) if is_numpy else new


def _fits(new: Type, old: Type) -> bool:
    """A size that only the new array leaves open is checked on each run."""
    if not (isinstance(new, ScalarType | ArrayType) and isinstance(old, ScalarType | ArrayType)):
        return covers(old, new)
    sizes = zip(new.shape, old.shape, strict=False)
    is_alike = join(ArrayType(new.dtype, new.shape), ArrayType(old.dtype, old.shape)) is not None
    return is_alike and all(a == b or None in (a, b) for a, b in sizes)


def misfit(edit: Splice, problem: str) -> StagingError:
    return StagingError(
        f"The function at {edit.defined_at} {problem} from this {edit.at.name}.",
        "Give it the dtypes and shapes of what it replaces.",
        edit.at.origin.location,
    )


def _within(outer: Origin, own: Origin) -> Origin:
    """The new operations run as if they were called from the old one's line."""
    module = ".".join(filter(None, (outer.module, own.module)))
    where = _called_from(own.location, outer.location)
    return Origin(where, own.name, module, outer.modes + own.modes)


def _called_from(inner: Location | None, outer: Location | None) -> Location | None:
    return outer if inner is None else replace(inner, caller=_called_from(inner.caller, outer))
