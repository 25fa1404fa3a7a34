"""The rule for `ops.ATEN`: replays a call's steps on the translator's references.

A view stays a function of its buffer, and a write assigns that buffer, just as for NumPy's arrays.
"""

from __future__ import annotations

from typing import Any

import torch

from vitrify.analysis.aliasing import is_reference
from vitrify.backends.onnx.aten import corrections, questions, rewrites, torchlib
from vitrify.backends.onnx.aten.operands import Operand, to_array
from vitrify.backends.onnx.elementwise import compute
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, F32, I64, Tensor, dtype_named
from vitrify.ir import ArrayType, DType, ListType, Node, Value
from vitrify.ops.aten.decomposition import sizes
from vitrify.ops.aten.decomposition.recording import Recipes, Target
from vitrify.ops.aten.decomposition.steps import (
    Assume,
    Inexpressible,
    Number,
    Place,
    Recipe,
    Step,
    Write,
    leaves,
    map_leaves,
    positional,
)
from vitrify.ops.tensors import TensorCall

_ONNX = Target(
    has=lambda op: op in corrections.RULES or torchlib.has(op),
    rewrites=rewrites.RULES,
    promotion_rule=torchlib.promotion_rule,
)


class CallRule:
    """One export's rule. Layers repeat, so it remembers recipes and their translations."""

    def __init__(self, captured: dict[Value, Any]) -> None:
        self.captured = captured
        self.recipes = Recipes(_ONNX)
        self.fragments: dict[Any, torchlib.Fragment] = {}

    def __call__(self, t: Translator, node: Node, call: TensorCall) -> Any:
        try:
            if (answer := questions.answer(t, node, call, self.captured)) is not None:
                return answer
            if any(isinstance(operand.type, ListType) for operand in node.operands):
                return questions.joined(t, node)
            return self._replay(t, node, call)
        except Inexpressible as error:
            cause = f": {error}" if error.args else ""
            t.writer.refuse(
                f"ONNX cannot express this call of {call.outcome.name}{cause}.",
                "Give the sizes in the InputSpec, write it with other operations, "
                "or do it outside the model.",
            )

    def _replay(self, t: Translator, node: Node, call: TensorCall) -> list[Tensor | Reference]:
        arrays = [value for value in node.operands if isinstance(value.type, ArrayType)]
        may_share = bool(arrays) and call.form.function is not torch.tensor
        if may_share and any(map(t.sharing.is_ever_written, arrays + node.results)):
            t.writer.refuse(
                "This tensor may share its memory with an array, and one of them is written.",
                "Copy the array with torch.tensor().",
            )
        replay = _Replay(t, self.recipes.of(node), self.fragments)
        for place, operand in zip(replay.recipe.operands, node.operands, strict=True):
            if is_reference(operand):
                replay.references[place] = t.reference(operand)
            else:
                replay.define(place, t.tensor(operand))
        if replay.recipe.is_narrowed:
            t.writer.warn(
                f"The model holds {call.outcome.name} only for some of its open sizes, and fails "
                "for others. Give those sizes in the InputSpec."
            )
        for step in replay.recipe.steps:
            replay.run(step)
        if len(replay.recipe.results) != len(node.results):
            raise Inexpressible
        made = map(replay.reference, replay.recipe.results)
        results = [_result(t, *pair) for pair in zip(node.results, made, strict=True)]
        if not call.outcome.is_proven:
            for value, result in zip(node.results, results, strict=True):
                _check_sizes(t, value, result if isinstance(result, Tensor) else result.read())
        return results


def _result(t: Translator, value: Value, made: Reference) -> Tensor | Reference:
    root = t.sharing.root(value)
    if root is value or not (t.sharing.is_ever_written(value) or t.pool_of(value)):
        tensor = made.read()
        # Ops that autocast reaches only through their parts are computed in the wider dtype.
        if tensor.dtype != t.dtype_of(value) and tensor.dtype.kind not in "fV":
            raise Inexpressible
        return tensor
    if made.buffer is not t.reference(root).buffer:
        raise Inexpressible("it gives a view that is written later")
    return made


def _check_sizes(t: Translator, value: Value, tensor: Tensor) -> None:
    """Its type comes from examples, and later steps rely on it."""
    known = {axis: n for axis, n in enumerate(getattr(value.type, "shape", ())) if n is not None}
    if known:
        found = tensor.shape.op("Gather", list(known))
        t.fail_if((~found.equals(list(known.values()))).any(), "an unexpected size")


class _Replay:
    def __init__(self, t: Translator, recipe: Recipe, fragments: dict[Any, Any]) -> None:
        self.t, self.recipe, self.fragments = t, recipe, fragments
        self.references: dict[Place, Reference] = {}

    def define(self, place: Place, tensor: Tensor) -> None:
        self.references[place] = Reference(Buffer(tensor.cast(dtype_named(place.dtype))))

    def reference(self, place: Place) -> Reference:
        if place not in self.references:
            self.define(place, self.constant(to_array(place.contents), dtype_named(place.dtype)))
        return self.references[place]

    def symbol(self, symbol: Any) -> Tensor:
        if symbol not in self.recipe.symbols:
            raise Inexpressible
        place, axis = self.recipe.symbols[symbol]
        reference = self.reference(place)
        return reference.read() if axis is None else reference.handle().size(axis)

    def constant(self, number: Any, dtype: DType) -> Tensor:
        return self.t.writer.constant(number, dtype)

    def cast(self, number: Tensor, dtype: DType) -> Tensor:
        return number.cast(dtype)

    def dtype_of(self, number: Tensor) -> DType:
        return number.dtype

    def compute(self, ufunc: str, *numbers: Tensor) -> Tensor:
        return compute(ufunc, *numbers)

    def argument(self, leaf: Any) -> Any:
        if isinstance(leaf, Place):
            return _operand(self.reference(leaf).read(), leaf.shape)
        if isinstance(leaf, Number):
            number = sizes.evaluate(leaf.expression, self)
            return _operand(number.cast(dtype_named(leaf.dtype)), ())
        return leaf

    def run(self, step: Step | Write | Assume) -> None:
        if isinstance(step, Assume):
            holds = sizes.evaluate(step.condition, self)
            self.t.fail_if(~holds, f"sizes for which not {step.condition}")
        elif isinstance(step, Write):
            self.write(step)
        elif step.is_view:
            self.view(step)
        else:
            args, kwargs = map_leaves((step.args, step.kwargs), self.argument)
            for place, tensor in zip(step.results, self.lower(step, args, kwargs), strict=False):
                if place is not None:
                    self.define(place, tensor)

    def write(self, step: Write) -> None:
        target = step.target
        reference, tensor = self.reference(target), self.reference(step.value).read()
        if step.may_stretch and None in target.shape:
            self.t.fail_if((~tensor.shape.equals(reference.handle().shape)).any(), "RuntimeError")
        reference.write(tensor.cast(dtype_named(target.dtype)))

    def view(self, step: Step) -> None:
        source = step.args[0]
        args, kwargs = map_leaves((step.args[1:], step.kwargs), self.argument)
        writer = self.t.writer

        def views_of(x: Tensor) -> list[Tensor]:
            operand = _operand(x, source.shape)
            return writer.once(
                (views_of, x.name), lambda: self.lower(step, (operand, *args), kwargs)
            )

        for index, place in enumerate(step.results):
            if place is None or place.dtype != source.dtype:
                raise Inexpressible("it reads a tensor's bytes as another dtype")
            viewed = self.reference(source).view(lambda x, i=index: views_of(x)[i])  # type: ignore[misc]
            viewed.handle()  # A bad index fails the run even if nothing reads the view.
            self.references[place] = viewed

    def lower(self, step: Step, args: Any, kwargs: Any) -> list[Tensor]:
        if not step.is_view and step.op not in corrections.MOVE_ELEMENTS:
            args, kwargs = map_leaves((args, kwargs), _widened)
        if rule := corrections.RULES.get(step.op):
            made = rule(corrections.Site(self.t, step), *positional(step.op, args, kwargs))
            if made is not NotImplemented:
                return made if isinstance(made, list) else [made]
        try:
            return self.translated(step, args, kwargs)
        except Inexpressible:  # Few of ONNX's ops take bools.
            return self.translated(step, *map_leaves((args, kwargs), _as_numbers))

    def translated(self, step: Step, args: Any, kwargs: Any) -> list[Tensor]:
        tensors = (leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Operand))
        key = step, tuple(tensor.dtype for tensor in tensors)
        if key not in self.fragments:
            self.fragments[key] = torchlib.translate(step, args, kwargs)
        return torchlib.splice(self.t.writer, self.fragments[key], (args, kwargs))


def _operand(tensor: Tensor, known: tuple[int | None, ...]) -> Operand:
    return Operand(tensor.writer, tensor.name, tensor.dtype, sizes=known)


def _widened(leaf: Any) -> Any:
    """Few runtimes compute on bfloat16. PyTorch too works in float32, and rounds each result."""
    if isinstance(leaf, Operand) and leaf.dtype.name == "bfloat16":
        return _operand(leaf.cast(F32), leaf.sizes)
    return torch.float32 if leaf is torch.bfloat16 else leaf


def _as_numbers(leaf: Any) -> Any:
    is_bool = isinstance(leaf, Operand) and leaf.dtype == BOOL
    return _operand(leaf.cast(I64), leaf.sizes) if is_bool else leaf
