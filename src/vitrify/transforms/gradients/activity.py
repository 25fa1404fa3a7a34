"""Which values both depend on the inputs and have a say in the outputs. Only those get cotangents.

An array's group counts as one value. So does all that is outside, which unknown Python may reach.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from vitrify import ops
from vitrify.analysis.aliasing import stored_item
from vitrify.analysis.kinds import is_array, merges
from vitrify.errors import StagingError
from vitrify.ir import OBJECT, Constant, Node, Type, Value
from vitrify.ops.derivatives import CUSTOM, STOP
from vitrify.signature.host_kinds import Expect, Library, Message, Progress, Write, kind_of
from vitrify.transforms.gradients.survey import (
    Survey,
    inner_regions,
    may_do_anything,
    written_by_library,
)

# The derivative of these is zero wherever it exists.
_STEPS = "floor ceil trunc rint floor_divide heaviside".split()  # noqa: SIM905
# A join's elements are written again, one item at a time: see `preparation.py`.
_CONSTANT = {*map(ops.ELEMENTWISE.get, _STEPS), STOP, ops.EMPTY_LIKE, ops.EMPTY_AS, ops.LIST_JOIN}

CUSTOM_RULE = "Give it a rule with vitrify.custom_vjp, or pass it vitrify.stop_gradient(value)."


def refusal(node: Node, reason: str, way_out: str = CUSTOM_RULE) -> StagingError:
    return StagingError(reason, way_out, node.location)


def can_vary(kind: Type) -> bool:
    while hasattr(kind, "item"):
        kind = kind.item
    return kind == OBJECT or getattr(getattr(kind, "dtype", None), "kind", "c") in "fc"


def _reached(starts: Iterable[Value], edges: dict[Value, list[Value]]) -> set[Value]:
    found, pending = set(), list(starts)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found


class Activity:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._escapes = {node: self._world(node) for node in survey.nodes if self._lets_out(node)}
        onward, backward = (
            defaultdict[Value, list[Value]](list),
            defaultdict[Value, list[Value]](list),
        )
        for node in survey.nodes:
            for target, sources in self._dependences(node):
                for source in filter(self._can_vary, sources if self._can_vary(target) else ()):
                    onward[survey.group(source)].append(survey.group(target))
                    backward[survey.group(target)].append(survey.group(source))
        self._varied = _reached(map(survey.group, survey.inputs), onward)
        outputs = filter(self._can_vary, survey.body.results or ())
        self._active = self._varied & _reached(map(survey.group, outputs), backward)

    def _can_vary(self, value: Value) -> bool:
        is_fixed = isinstance(value, Constant) or self.survey.is_stopped(value)
        return can_vary(value.type) and not is_fixed

    def is_varied(self, value: Value) -> bool:
        return self._can_vary(value) and self.survey.group(value) in self._varied

    def __contains__(self, value: Value) -> bool:
        return self._can_vary(value) and self.survey.group(value) in self._active

    def _lets_out(self, node: Node) -> bool:
        survey = self.survey
        is_kept = node.op is ops.HOST and isinstance(kind_of(node), Write)
        written = {survey.group(x) for x in survey.written_arrays(node)}
        fills_an_entry = not written.isdisjoint(map(survey.group, survey.entries))
        return is_kept or may_do_anything(node) or fills_an_entry or _changes_an_object(node)

    def _world(self, node: Node) -> Value:
        return Value(OBJECT, node, "what this has let out")

    def _dependences(self, node: Node) -> Iterator[tuple[Value, list[Value]]]:
        survey, sources = self.survey, node.operands
        if node in self._escapes:
            yield self._escapes[node], sources
        if node.op is ops.HOST and _may_see_outside(node):
            time = survey.horizon(survey.outside, survey.parent[node], survey.position[node])
            outermost = [node, *survey.around(survey.parent[node])][-1]
            stop = survey.ending[outermost] if time < survey.position[node] else time
            sources = sources + [x for n, x in self._escapes.items() if survey.position[n] < stop]
        if inner_regions(node):
            yield from merges(node)
        elif node.op is CUSTOM:
            yield from ((result, sources) for result in node.results)
        elif node.op not in _CONSTANT and node.op is not ops.RECURSE:
            sources = sources[1:] if node.op is ops.FULL_LIKE else sources
            filled = node.operands[:1] if stored_item(node) is not None else []
            for target in (*node.results, *survey.written_arrays(node), *filled):
                yield target, sources

    def touches(self, node: Node) -> bool:
        """Whether it has work in the backward sweep, but for what its regions have."""
        filled = node.operands[:1] if stored_item(node) is not None else []
        parameters = (x for region in inner_regions(node) for x in region.parameters)
        changed = (*node.results, *parameters, *self.survey.written_arrays(node), *filled)
        return any(value in self for value in changed)

    def passes_through(self, node: Node) -> bool:
        """Or else its results are active only for what is written to them later."""
        is_fed = node.op not in _CONSTANT and any(each in self for each in node.operands)
        return is_fed or (node.op is ops.HOST and _may_see_outside(node))

    def refuse_what_has_no_gradient(self) -> None:
        survey = self.survey
        for node in survey.nodes:
            written = survey.written_arrays(node)
            is_opaque = any(x in self and x.type == OBJECT for x in node.results)
            if is_opaque or (node.op is ops.ENCODE and self.is_varied(node.operands[1])):
                raise no_rule(node)
            if node in self._escapes and self._escapes[node] in self and node.op is ops.HOST:
                reason = (
                    f"A value that is differentiated goes to {name_of(node)}, and may come back."
                )
                raise refusal(node, reason)
            if any(survey.is_stopped(x) and self.is_varied(survey.root(x)) for x in written):
                reason = "This writes to an array whose gradient is stopped, or is a custom one's."
                raise refusal(node, reason, "Write to a copy of it.")
            changed = (*written, *(node.operands[:1] if stored_item(node) is not None else ()))
            if any(x in self and survey.is_foreign(x) for x in changed):
                reason = "A value that is differentiated goes into memory that Python has given."
                raise refusal(node, reason, "Write to a copy of it.")
            if node.op is CUSTOM:
                self._check_custom(node)

    def _check_custom(self, node: Node) -> None:
        results = node.operands[: node.attributes["count"]]
        if any(map(self.is_varied, results)) and self.touches(node):
            reason = (
                "A function with a custom gradient uses a differentiated value from outside it."
            )
            raise refusal(node, reason, "Pass that value as an argument.")
        pairs = zip(node.results, results, strict=True)
        if any(is_array(x) and self.survey.group(x) is self.survey.group(y) for x, y in pairs):
            reason = "A function with a custom gradient gives an array that is written elsewhere."
            raise refusal(node, reason, "Return a copy of it.")


def name_of(node: Node) -> str:
    function = node.attributes.get("function")
    return f"`{getattr(function, 'public_name', None) or node.origin.name or node.op.name}`"


def no_rule(node: Node, detail: str = "") -> StagingError:
    return refusal(node, f"The gradient needs a rule for {name_of(node)}{detail}, which has none.")


def _changes_an_object(node: Node) -> bool:
    """As `log.append(x)` does, or a draw with such a parameter."""
    kind = kind_of(node)
    is_impure = node.op is ops.HOST and isinstance(kind, Library) and not node.attributes["pure"]
    if not is_impure or written_by_library(node):
        return False
    assert isinstance(kind, Library)
    return kind.row.module not in ("numpy.random", "random") and kind.row.is_method


def _may_see_outside(node: Node) -> bool:
    kind = kind_of(node)
    if isinstance(kind, Library):
        is_draw = kind.row.module in ("numpy.random", "random")
        return not is_draw and any(each.type == OBJECT for each in node.operands)
    return not isinstance(kind, Write | Expect | Message | Progress)
