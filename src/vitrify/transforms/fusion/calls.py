"""Replays the steps of one call of PyTorch's as primitives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import Constant, DType, Node, ScalarType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten.decomposition import sizes
from vitrify.ops.aten.decomposition.recording import Recipes
from vitrify.ops.aten.decomposition.steps import (
    Assume,
    Number,
    Place,
    Recipe,
    Step,
    Write,
    leaves,
    map_leaves,
    positional,
)
from vitrify.ops.rules import numeric
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.fusion.rules import RULES, indexing, views
from vitrify.transforms.fusion.rules.site import Autograd, Site
from vitrify.transforms.fusion.sources import Sources
from vitrify.transforms.fusion.tensors import DTYPES, Layout, Tensor, require
from vitrify.transforms.fusion.worth import is_large
from vitrify.transforms.fusion.writes import Accesses

_MOST_STEPS = 100
_SCALING = ("mul", "div")
READ_BACK = ("aten.item", "aten.is_nonzero")


@lazy_dataclass
class Context:
    """What the calls of one stretch share. Without `sources`, no gradient is wanted."""

    build: Emitter
    recipes: Recipes
    has_writes: bool
    sources: Sources | None
    accesses: Accesses = field(default_factory=Accesses)

    def site(self, node: Node, dtype: DType, operands: Sequence[Any]) -> Site:
        is_active = any(getattr(each, "sources", None) for each in operands)
        return Site(self.build, node, dtype, is_active, self.has_writes)

    def made_from(self, made: Tensor, operands: Sequence[Any]) -> Tensor:
        if self.sources is None or made.dtype.kind != "f":
            return made
        held = (getattr(each, "sources", None) for each in operands)
        return replace(made, sources=self.sources.hold(self.sources.bits(held)))


def lower_call(context: Context, node: Node, operands: list[Any]) -> list[Any]:
    call = node.attributes["call"]
    name, first = call.outcome.name, next(iter(operands), None)
    if name in READ_BACK and isinstance(first, Tensor):
        return [indexing.element(context.site(node, numeric(node.result).dtype, operands), first)]
    if name == "aten.contiguous" and isinstance(first, Tensor):
        return [views.contiguous(context.site(node, first.dtype, operands), first)]
    recipe = context.recipes.of(node)
    require(len(recipe.results) == len(node.results) and len(recipe.steps) <= _MOST_STEPS)
    require(recipe.results or call.outcome.writes)
    require(not recipe.is_narrowed and (name != "aten.ravel" or operands[0].layout is Layout.DENSE))
    replay = _Replay(context, node, recipe, operands)
    for step in recipe.steps:
        replay.run(step)
    results = list(map(replay.argument, recipe.results))
    if len(results) > 1 and any(each.sources for each in results):
        context.accesses.save(context.build, results)  # Autograd lets none of them be written.
    return results


class _Replay:
    def __init__(self, context: Context, node: Node, recipe: Recipe, operands: list[Any]) -> None:
        self.context, self.build, self.node, self.recipe = context, context.build, node, recipe
        self.operands = operands
        self.unshared: set[Place] = set()  # temporaries with no view, which need not be written
        self.held: dict[Place, Any] = dict(zip(recipe.operands, operands, strict=True))

    def symbol(self, symbol: Any) -> Value:
        require(symbol in self.recipe.symbols)
        place, axis = self.recipe.symbols[symbol]
        require(place in self.held)
        if axis is not None:
            return self.build.size(self.held[place].value, axis)
        return self.cast(self.held[place], DTYPES[place.dtype])

    def constant(self, number: Any, dtype: DType) -> Value:
        return Constant(number)

    def cast(self, number: Value, dtype: DType) -> Value:
        return self.build.conform(number, ScalarType(dtype, python=True))

    def dtype_of(self, number: Value) -> DType:
        return numeric(number).dtype

    def compute(self, ufunc: str, *numbers: Value) -> Value:
        return self.build.compute(ufunc, *numbers)

    def argument(self, leaf: Any) -> Any:
        if isinstance(leaf, Number):
            return self.cast(sizes.evaluate(leaf.expression, self), DTYPES[leaf.dtype])
        if isinstance(leaf, Place) and leaf not in self.held:
            require(leaf.dtype in DTYPES and leaf.contents is not None)
            require(not leaf.contents.requires_grad)
            contents = np.array(leaf.contents.tolist(), DTYPES[leaf.dtype]).reshape(
                leaf.contents.shape
            )
            made = Tensor(self.build.value(ops.LITERAL, contents=contents))
            self.held[leaf] = self.context.made_from(made, ())
        return self.held[leaf] if isinstance(leaf, Place) else leaf

    def run(self, step: Step | Write | Assume) -> None:
        if isinstance(step, Assume):
            site = self.context.site(self.node, np.dtype(bool), ())
            site.check(sizes.evaluate(step.condition, self))
        elif isinstance(step, Write):
            self._write(step)
        else:
            self._step(step)

    def _write(self, step: Write) -> None:
        target, value = self.argument(step.target), self.argument(step.value)
        require(np.can_cast(value.dtype, target.dtype, "same_kind"))
        require(not step.may_stretch or value.rank == target.rank)
        site = self.context.site(self.node, target.dtype, [target, value])
        for axis in range(target.rank if step.may_stretch else 0):
            pair = (self.build.size(each.value, axis) for each in (target, value))
            site.check(self.build.compute("equal", *pair))
        if step.target in self.unshared and value.dtype == target.dtype:
            self.held[step.target] = value
        else:
            indexing.assign(site, target, value)
            self._note_write(target, [value])

    def _note_write(self, target: Tensor, values: list[Tensor]) -> None:
        require(self.node.attributes["call"].outcome.writes)
        if self.context.sources and target.sources:
            self.context.sources.add_to(target.sources, (each.sources for each in values))
        others = [each for each in self.operands if isinstance(each, Tensor)]
        self.context.accesses.write(self.build, self.node, target, others)

    def _step(self, step: Step) -> None:
        context, (lower, autograd) = self.context, RULES[step.op]
        arguments = map_leaves(positional(step.op, step.args, step.kwargs), self.argument)
        tensors = [each for each in leaves(arguments) if isinstance(each, Tensor)]
        places = [place for place in step.results if place]
        require(len(places) == len(step.results) and all(x.dtype in DTYPES for x in places))
        site = context.site(
            self.node, DTYPES[places[0].dtype] if places else tensors[0].dtype, tensors
        )
        is_followed = site.is_active and site.dtype.kind == "f"
        require(not (is_followed and autograd is Autograd.OTHER))
        if (
            is_followed and autograd is not Autograd.VIEW
        ):  # Its gradient would jump about in memory.
            require(all(x.layout <= Layout.ORDERED or not is_large(x.shape) for x in tensors))
        made = leaves(lower(site, *arguments))
        if autograd is Autograd.VIEW or step.is_view:
            self.unshared.discard(step.args[0])
        else:
            self.unshared.update(places)
        if not places:
            self._note_write(tensors[0], tensors[1:])
        for place, result in zip(places, made, strict=False):
            if isinstance(result, Tensor):
                require(result.dtype == DTYPES[place.dtype] and result.rank == len(place.shape))
            if isinstance(result, Tensor) and autograd is not Autograd.VIEW:
                result = context.made_from(result, () if autograd is Autograd.CONSTANT else tensors)
            self.held[place] = result
        only_scales = step.op.overloadpacket.__name__ in _SCALING and len(tensors) == 1
        if is_followed and autograd is Autograd.SAVES and not only_scales:
            context.accesses.save(self.build, [*tensors, *made])
