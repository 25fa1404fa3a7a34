"""A model's outputs: the numbers, arrays and lists in a result, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vitrify import ir
from vitrify.backends.onnx.translator import Translator
from vitrify.ir import Constant, Value
from vitrify.signature import templates


def output_values(
    t: Translator, template: templates.Template, results: Sequence[Value]
) -> Iterator[Value]:
    match template:
        case templates.Hole(index):
            yield results[index]
        case templates.Fixed(value):
            if isinstance(ir.type_of(value), ir.ScalarType):
                yield Constant(value)
        case templates.Sequence(_, parts):
            for part in parts:
                yield from output_values(t, part, results)
        case templates.Make():
            if (items := templates.data_parts(template)) is None:
                t.writer.refuse(
                    "A model's outputs cannot hold part of this result.",
                    "Return numbers and arrays, in tuples, lists, dicts or dataclasses.",
                )
            for part in items:
                yield from output_values(t, part, results)
        case templates.Pick():
            t.writer.refuse(
                "The function returns values of different types, and a model's outputs have one.",
                "Return the same dtypes, ranks and structure on every path.",
            )
