"""A model's outputs: the numbers, arrays and lists in a result, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vitrify import ir
from vitrify.backends.onnx.translator import Translator
from vitrify.ir import Constant, ShapedType, Value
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
            yield from output_values(t, _usual_option(t, template, results), results)


def _usual_option(
    t: Translator, pick: templates.Pick, results: Sequence[Value]
) -> templates.Template:
    """An array that is None, a number or empty until a loop fills it. Those cases fail the run."""
    arrays = [
        index
        for index, option in enumerate(pick.options)
        if isinstance(option, templates.Hole) and _has_elements(results[option.index])
    ]
    are_simple = all(isinstance(o, templates.Hole | templates.Fixed) for o in pick.options)
    has_text = any(isinstance(getattr(option, "value", None), str) for option in pick.options)
    if len(arrays) != 1 or not are_simple or has_text:
        t.writer.refuse(
            "The function returns values of different types, and a model's outputs have one type.",
            "Return the same dtypes, ranks and structure on every path.",
        )
    (tag,) = map(t.tensor, output_values(t, pick.tag, results))
    is_usual = tag.equals(arrays[0] == 0 if pick.tag_is_bool else arrays[0])
    t.fail_if(~is_usual, "a result of another type")
    return pick.options[arrays[0]]


def _has_elements(value: Value) -> bool:
    return isinstance(value.type, ShapedType) and 0 not in value.type.shape
