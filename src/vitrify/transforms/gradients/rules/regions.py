"""Nodes whose rule is a region: a user's own, or a block of a loop that is run again."""

from __future__ import annotations

from dataclasses import replace

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.analysis.uses import Uses, regions_in, used_by
from vitrify.ir import Constant, Undefined
from vitrify.ops.derivatives import ACTIVE, BEGIN, CUSTOM, END, PULL, STOP
from vitrify.transforms.emitter import cotangent_type
from vitrify.transforms.gradients.rules.step import Step, rule
from vitrify.transforms.gradients.staged_rules import Inliner
from vitrify.transforms.gradients.survey import BLOCK


@rule(CUSTOM)
def _custom(step: Step) -> None:
    node, (region,), count = step.node, step.node.regions, step.node.attributes["count"]
    inliner, uses = Inliner(step.build, keeps_origins=True), Uses(region)
    inside = {x for r in regions_in(region) for x in r.parameters} | {
        x for n in region.walk() for x in n.results
    }
    for value in dict.fromkeys(list(used_by(node))[len(node.operands) :]):
        if value not in inside and not isinstance(value, Constant | Undefined):
            inliner.replacements[value] = step.primal(value)
    for at, result in enumerate(node.results):
        cotangent = step.cotangents.take_as_value(result)
        own = (
            step.build.contents(cotangent) if is_array(cotangent) else cotangent
        )  # It may be written.
        inliner.replacements[region.parameters[at]] = step.build.conform(
            own, region.parameters[at].type
        )
        if uses.count(region.parameters[count + at]):
            inliner.replacements[region.parameters[count + at]] = step.primal(result)
    for argument, term in zip(node.operands[count:], inliner.splice(region), strict=True):
        step.add(argument, step.build.conform(term, cotangent_type(argument.type)))


@rule(BLOCK)
def _block(step: Step) -> None:
    """Leaves a span, which is expanded in its turn."""
    node, build, survey, cotangents = step.node, step.build, step.survey, step.cotangents
    written, span = node.attributes["written"], replace(survey.span, may_checkpoint=False)
    roots = {root: step.primal(root) for root in dict.fromkeys(map(survey.root, node.operands))}
    roots |= {root: build.value(ops.COPY, roots[root], order="K") for root in written}
    seeds = {each: cotangents.take(each) for each in node.results}
    seeds |= {root: cotangents.drain(root) for root in written if step.wants(root)}
    active = list(filter(step.wants, roots))

    build.node(BEGIN, span=span)
    roots |= {root: build.value(ACTIVE, roots[root], span=span) for root in active}
    inliner = Inliner(build, keeps_origins=True)
    for value in node.operands:
        viewed = step.past.viewed(survey.chain(value), roots[survey.root(value)])
        inliner.replacements[value] = (
            build.value(STOP, viewed) if survey.is_stopped(value) else viewed
        )
    outputs = roots | dict(zip(node.results, inliner.splice(node.regions[0]), strict=True))
    seeded = [each for each, seed in seeds.items() if seed is not None]
    build.node(END, *(outputs[each] for each in seeded), span=span)
    types = tuple(roots[root].type for root in active)
    pull = build.node(
        PULL, *map(seeds.get, seeded), span=span, seeded=tuple(range(len(seeded))), types=types
    )
    for root, term in zip(active, pull.results, strict=True):
        step.add(root, build.conform(term, cotangent_type(root.type)))
