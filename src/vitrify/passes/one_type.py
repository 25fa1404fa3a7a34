"""Gives each result one type, for formats that have no other way.

    return total if ... else 0      ->      return total if ... else float64(0)

A merge loses nothing. Where an integer could be too large for the float that it becomes, a check
fails the run instead.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import (
    BOOL,
    INT,
    OBJECT,
    ArrayType,
    Builder,
    Constant,
    Graph,
    ListType,
    NumericType,
    Region,
    ScalarType,
    ShapedType,
    Value,
    fits_exactly,
    type_of,
)
from vitrify.ops.rules import numeric
from vitrify.signature import builders, templates
from vitrify.signature.templates import NEVER, Fixed, Hole, Make, Pick, Template

_LOSS = "an integer is too large for the float that this result is exported as"


def with_one_type(graph: Graph, result: Template) -> tuple[Graph, Template]:
    return _through(_Merger, graph, result)


def with_usual_options(graph: Graph, result: Template) -> tuple[Graph, Template]:
    """For an array that is None, a number or empty until a loop fills it. Those fail the run."""
    return _through(_Chooser, graph, result)


def _through(cls: type[_Merger], graph: Graph, result: Template) -> tuple[Graph, Template]:
    body = graph.body
    if body.results is None:
        return graph, result
    merger = cls(Region(body.parameters, list(body.nodes), list(body.results)))
    return Graph(graph.name, merger.builder.region), merger.template(result)


def _common_type(values: Sequence[Value]) -> NumericType | None:
    kinds = [value.type for value in values if isinstance(value.type, ScalarType | ArrayType)]
    outlines = {(type(kind), len(kind.shape), kind.dtype.kind == "b") for kind in kinds}
    if len(kinds) < len(values) or len(outlines) > 1:
        return None
    staged = [numeric(value).dtype for value in values if not isinstance(value, Constant)]
    dtype = np.result_type(*staged or [kind.dtype for kind in kinds])
    for value in values:
        if isinstance(value, Constant) and not fits_exactly(value.value, dtype):
            dtype = np.result_type(dtype, numeric(value).dtype)
    if isinstance(kinds[0], ArrayType):
        return ArrayType(dtype, (None,) * len(kinds[0].shape))
    return ScalarType(dtype, all(getattr(kind, "python", False) for kind in kinds))


class _Merger:
    def __init__(self, body: Region) -> None:
        self.builder, self.results = Builder(body), body.results or []
        body.results = self.results
        self.template = functools.cache(self._template)

    def _template(self, part: Template) -> Template:
        match part:
            case templates.Sequence(kind, items):
                return templates.Sequence(kind, tuple(map(self.template, items)))
            case Pick(tag, tag_is_bool, options):
                return self.pick(Pick(tag, tag_is_bool, tuple(map(self.template, options))))
            case Make(Fixed(builders.mixed_numbers), (Fixed(classes), *columns)):
                return self.numbers(classes, columns) or part
            case Make(function, args, kwargs):
                return Make(function, tuple(map(self.template, args)), kwargs)
        return part

    def value(self, part: Template) -> Value:
        if isinstance(part, Hole):
            return self.results[part.index]
        return Constant(part.value) if isinstance(part, Fixed) else Value(OBJECT)

    def hole(self, value: Value) -> Hole:
        self.results.append(value)
        return Hole(len(self.results) - 1)

    def pick(self, pick: Pick) -> Template:
        tag = self.value(pick.tag)
        if isinstance(tag, Constant):
            return pick.options[int(not tag.value) if pick.tag_is_bool else tag.value]
        options = {
            at: self.value(each) for at, each in enumerate(pick.options) if each is not NEVER
        }
        empty = [at for at, value in options.items() if 0 in getattr(value.type, "shape", ())]
        filled = {at: value for at, value in options.items() if at not in empty}
        if len(empty) > 1 or len(filled) <= len(empty):
            return pick
        if (kind := _common_type(list(filled.values()))) is None:
            return pick
        merged = self.hole(self.merged(tag, filled, kind))
        if not empty:
            return merged
        is_empty = self.hole(self.compute("equal", tag, Constant(empty[0])))
        return Pick(is_empty, True, (pick.options[empty[0]], merged))

    def numbers(self, classes: tuple[type, ...], columns: list[Template]) -> Template | None:
        tags, *lists = map(self.value, columns)
        kind = _common_type([Value(type_of(cls())) for cls in classes])
        if not isinstance(kind, ScalarType) or not isinstance(tags.type, ListType):
            return None
        builder = self.builder
        merged, count = builder.value(ops.LIST_NEW, item=kind), builder.value(ops.LIST_LENGTH, tags)
        with builder.nested() as body:
            index = builder.parameter(INT)
            tag, *items = (builder.value(ops.LIST_GET, each, index) for each in (tags, *lists))
            builder.node(ops.LIST_APPEND, merged, self.merged(tag, dict(enumerate(items)), kind))
            body.results = [Constant(True)]
        builder.node(ops.FOR, Constant(0), count, Constant(1), regions=[body])
        return self.hole(merged)

    def merged(self, tag: Value, options: dict[int, Value], kind: NumericType) -> Value:
        builder, (first, *others) = self.builder, options
        if not others:
            return self.converted(options[first], kind)
        is_first = tag if tag.type == BOOL else self.compute("equal", tag, Constant(first))
        arms = []
        for indices in ([first], others):
            with builder.nested() as arm:
                arm.results = [self.merged(tag, {at: options[at] for at in indices}, kind)]
            arms.append(arm)
        return builder.node(ops.IF, is_first, regions=arms).result

    def compute(self, name: str, *operands: Value) -> Value:
        return self.builder.value(ops.ELEMENTWISE[name], *operands)

    def converted(self, value: Value, kind: NumericType) -> Value:
        own = numeric(value)
        if isinstance(value, Constant) and fits_exactly(value.value, kind.dtype):
            return Constant(kind.python_class(value.value))
        if own.dtype.kind in "iu" and kind.dtype.kind in "fc" and own.dtype.itemsize == 8:
            self.require_exact(value)
        if own == kind or (own.shape and own.dtype == kind.dtype):
            return value
        python = isinstance(kind, ScalarType) and kind.python
        return self.builder.value(ops.CAST, value, dtype=kind.dtype, python=python)

    def require_exact(self, integers: Value) -> None:
        own = numeric(integers)
        low, high = (
            Constant(own.dtype.type(n)) for n in (-(2**53) * (own.dtype.kind == "i"), 2**53)
        )
        fits = self.compute("equal", self.compute("clip", integers, low, high), integers)
        if axes := tuple(range(len(own.shape))):
            fits = self.builder.value(
                ops.REDUCE, fits, ufunc="logical_and", axes=axes, keepdims=False
            )
        self.builder.node(ops.CHECK, fits, error=OverflowError, message=_LOSS)


class _Chooser(_Merger):
    def pick(self, pick: Pick) -> Template:
        kinds = [self.value(each).type for each in pick.options]
        arrays = [
            at for at, x in enumerate(kinds) if isinstance(x, ShapedType) and 0 not in x.shape
        ]
        are_simple = all(isinstance(each, Hole | Fixed) for each in pick.options)
        has_text = any(isinstance(getattr(each, "value", None), str) for each in pick.options)
        if len(arrays) != 1 or not are_simple or has_text:
            return pick
        (at,), tag = arrays, self.value(pick.tag)
        usual = Constant(numeric(tag).python_class(at == 0 if pick.tag_is_bool else at))
        refusal = functools.partial(StagingError, way_out="Return one type on every path.")
        message = "The result is None, a number or empty, where it is usually an array."
        self.builder.node(
            ops.CHECK, self.compute("equal", tag, usual), error=refusal, message=message
        )
        return pick.options[at]
