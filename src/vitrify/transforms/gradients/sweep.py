"""One backward sweep: the nodes of a span in reverse, with a region for each of theirs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from vitrify import ops
from vitrify.analysis.kinds import LOOPS, carried, is_array
from vitrify.ir import INT, Constant, Node, Origin, Region, ScalarType, Value
from vitrify.transforms.emitter import Emitter, cotangent_type
from vitrify.transforms.gradients import rules
from vitrify.transforms.gradients.activity import no_rule, refusal
from vitrify.transforms.gradients.cotangents import Cotangents
from vitrify.transforms.gradients.past import Scope
from vitrify.transforms.gradients.preparation import may_stop_early
from vitrify.transforms.gradients.rules.step import Step
from vitrify.transforms.gradients.staged_rules import Tools
from vitrify.transforms.gradients.survey import goes_on_after_errors, inner_regions
from vitrify.transforms.gradients.tapes import Reader, trip_of

Seeds = Iterable[tuple[Value, Value | None]]


class Sweep:
    def __init__(self, cotangents: Cotangents, tools: Tools, made: set[Node]) -> None:
        self.cotangents, self.tools, self.made = cotangents, tools, made
        self.past, self.survey, self.activity = (
            cotangents.past,
            cotangents.survey,
            cotangents.activity,
        )

    @property
    def build(self) -> Emitter:
        return self.past.scope.build

    def run(self, seeds: Seeds, origin: Origin) -> Region:
        """Its results are new arrays, or numbers, of the inputs' types."""
        with self._reversing(self.survey.body, origin) as region:
            self._go_back(seeds)
            region.results = [self._gradient(each) for each in self.survey.inputs]
        return region

    def _gradient(self, value: Value) -> Value:
        scope = self.past.scope
        is_own = value in scope.buffers and value not in scope.pending
        found = self.cotangents.take_as_value(value)
        return self.build.conform(
            found if is_own or not is_array(found) else self.build.contents(found), value.type
        )

    @contextmanager
    def _reversing(self, region: Region, origin: Origin | None = None) -> Iterator[Region]:
        build = Emitter([], self.made, origin or self.build.origin)
        build.keeps_zeros = self.survey.span.keeps_zeros
        now = self.survey.ending[region.nodes[-1]] if region.nodes else 0
        self.past.scopes[region] = Scope(Reader(region, build), now)
        yield build.region
        del self.past.scopes[region]

    def _go_back(self, seeds: Seeds) -> None:
        scope = self.past.scope
        for value, term in seeds:
            if term is not None:
                self.cotangents.add(value, term)
        for node in filter(self._has_work, reversed(scope.region.nodes)):
            name = node.origin.name and f"{node.origin.name}.backward"
            scope.build.origin, scope.now = (
                replace(node.origin, name=name),
                self.survey.ending[node],
            )
            if self.past.is_undone(node):
                self.past.undo(node)
            if inner_regions(node) or node.op is ops.RECURSE:
                self._control(node)
            elif self.activity.touches(node):
                scope.now = self.survey.position[node]
                self._apply_rule(node)
            scope.now = self.survey.position[node]

    def _has_work(self, node: Node) -> bool:
        return any(
            self.activity.touches(each)
            or self.past.is_undone(each)
            or (each.op is ops.RECURSE and self.survey.callee(each).regions[0] in self.past.scopes)
            for each in self.survey.inside(node)
        )

    def _apply_rule(self, node: Node) -> None:
        if node.results and (
            self.survey.view_of(node.results[0]) or node.results[0] in self.survey.inputs
        ):
            return
        if node.results and not self.activity.passes_through(node):
            for result in filter(self.survey.is_shared, filter(is_array, node.results)):
                self.cotangents.take(result)  # So that the next sweep finds zeros.
            return
        if node.op not in rules.PRIMITIVES:
            raise no_rule(node)
        rules.PRIMITIVES[node.op](Step(node, self.cotangents, self.tools))

    # Regions

    def _control(self, node: Node) -> None:
        if node.op in LOOPS:
            self._loop(node)
        elif node.op in (ops.RECURSION, ops.RECURSE):
            self._recursion(node)
        else:
            self._branch(node)

    def _free_scalars(self, node: Node) -> list[Value]:
        """A reversed region gives their cotangents. Those of arrays it adds to in place."""
        return self.survey.free_values(
            node, lambda x: isinstance(x.type, ScalarType) and x in self.activity
        )

    def _finish(self, reverse: Node, values: Sequence[Value]) -> None:
        for value, term in zip(values, reverse.results, strict=True):
            self.cotangents.add(value, term)

    def _branch(self, node: Node) -> None:
        if goes_on_after_errors(node):
            self._check_attempt(node)
        if all(region.results is None for region in node.regions):
            return
        condition = self.past.reference(node.operands[0] if node.op is ops.IF else node.results[-1])
        terms = [
            self.cotangents.take(x) if self.cotangents.is_passed(x) else None for x in node.results
        ]
        free, arms = self._free_scalars(node), []
        for region in node.regions:
            with self._reversing(region) as arm:
                if region.results is not None:
                    self._go_back(zip(region.results, terms, strict=True))
                arm.results = list(map(self.cotangents.take_as_value, free))
            arms.append(arm)
        self._finish(self.build.node(ops.IF, condition, regions=arms), free)

    def _check_attempt(self, attempt: Node) -> None:
        """The backward sweep passes over a block that failed, so that must have left nothing."""
        for node in filter(self._has_work, attempt.regions[0].nodes):
            if (
                node.regions
                or node.op is ops.RECURSE
                or not node.results
                or node.op is ops.LIST_POP
            ):
                reason = (
                    "For a gradient, a `try` that handles an error can only compute new values."
                )
                raise refusal(node, reason, "Test for the error beforehand, with `if`.")

    def _loop(self, loop: Node) -> None:
        (body,), cotangents, build = loop.regions, self.cotangents, self.build
        if body.results is None:
            return self._pass_by(loop)
        rows = [(*row, result) for row, result in zip(carried(loop), loop.results, strict=True)]
        rows, free = [row for row in rows if cotangents.is_passed(row[1])], self._free_scalars(loop)
        initial = [cotangents.take_as_value(result) for *_, result in rows]
        initial += list(map(cotangents.take_as_value, free))
        zero, one = Constant(0), Constant(1)
        bounds = [zero, zero, one] if loop.op is ops.WHILE else loop.operands[:3]
        start, stop, step = (build.conform(self.past.reference(each), INT) for each in bounds)
        is_counted = not may_stop_early(loop)
        count = (
            build.trip_count(start, stop, step)
            if is_counted
            else self.past.reference(loop.results[-1])
        )
        end, back = build.compute("subtract", start, step), build.compute("negative", step)
        last = build.compute("add", end, build.compute("multiply", count, step))
        with self._reversing(body) as reverse:
            scope, counter = self.past.scope, self.build.parameter(INT)
            scope.reader.trip = trip_of(self.build, counter, start, step)
            scope.known |= {body.parameters[0]: counter} if loop.op is ops.FOR else {}
            seeded = [*(update for _, _, update, _ in rows), *free]
            passed = [*(parameter for _, parameter, _, _ in rows), *free]
            terms = [self.build.parameter(cotangent_type(each.type)) for each in passed]
            self._go_back(zip(seeded, terms, strict=True))  # type: ignore[arg-type]
            reverse.results = [Constant(True), *map(cotangents.take_as_value, passed)]
        node = build.node(ops.FOR, last, end, back, *initial, regions=[reverse])
        return self._finish(node, [*(first for first, *_ in rows), *free])

    def _pass_by(self, loop: Node) -> None:
        """A run that gets past a loop whose body always raises has made no trip."""
        for (initial, _, _), result in zip(carried(loop), loop.results, strict=False):
            if self.cotangents.is_passed(result) and (term := self.cotangents.take(result)):
                self.cotangents.add(initial, term)

    def _recursion(self, node: Node) -> None:
        callee, cotangents = (
            self.survey.callee(node) if node.op is ops.RECURSE else node,
            self.cotangents,
        )
        (body,), free = callee.regions, self._free_scalars(callee)
        given = [
            at
            for at, each in enumerate(body.results or ())
            if cotangents.is_passed(callee.results[at])
        ]
        taken = [at for at, each in enumerate(body.parameters) if cotangents.is_passed(each)]
        passed = [*(body.parameters[at] for at in taken), *free]
        kinds = [cotangent_type(callee.results[at].type) for at in given]
        terms = [cotangents.take_as_value(node.results[at]) for at in given]
        attributes, regions = (
            node.attributes | {"types": tuple(cotangent_type(x.type) for x in passed)},
            [],
        )
        if node is callee:
            with self._reversing(body) as reverse:
                results = [(body.results or [])[at] for at in given]
                self._go_back(list(zip(results, map(self.build.parameter, kinds), strict=True)))
                reverse.results = list(map(cotangents.take_as_value, passed))
            regions.append(reverse)
        call = self.build.node(node.op, *terms, regions=regions, **attributes)
        self._finish(call, [*(node.operands[at] for at in taken), *free])
