"""What a primitive's rule works with. It takes cotangents of results, and adds to operands'."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify.ir import Node, Op, Value
from vitrify.transforms.gradients.cotangents import Cotangents
from vitrify.transforms.gradients.staged_rules import Tools, inline_call


class Step:
    def __init__(self, node: Node, cotangents: Cotangents, tools: Tools) -> None:
        self.node, self.cotangents, self.tools = node, cotangents, tools
        self.build, self.past, self.survey = cotangents.build, cotangents.past, cotangents.survey
        self.add = cotangents.add

    def wants(self, value: Value) -> bool:
        return value in self.cotangents.activity

    def primal(self, value: Value) -> Value:
        """An operand or a result. Ask for none in vain, since it may have to be taped."""
        return self.past.of(value, self.node)

    def call(self, function: Any, *arguments: Any) -> list[Value]:
        """Inlines NumPy code. The node's own values among the arguments are as they were."""
        own = {*self.node.operands, *self.node.results}
        supply = lambda value: self.primal(value) if value in own else value  # noqa: E731
        return inline_call(self.build, self.tools, function, arguments, supply)


Rule = Callable[[Step], None]
PRIMITIVES: dict[Op, Rule] = {}


def rule(*primitives: Op) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        PRIMITIVES.update(dict.fromkeys(primitives, function))
        return function

    return register


def rule_of_result(*primitives: Op) -> Callable[[Callable[..., None]], Rule]:
    """For a function of the step, the result's cotangent, the operands and the attributes."""

    def register(function: Callable[..., None]) -> Rule:
        def apply(step: Step) -> None:
            if (cotangent := step.cotangents.take(step.node.result)) is not None:
                function(step, cotangent, *step.node.operands, **step.node.attributes)

        return rule(*primitives)(apply)

    return register
