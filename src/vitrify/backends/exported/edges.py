"""The arguments and results of the module that is exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from vitrify.backends.exported.numbers import is_known
from vitrify.backends.exported.parts import Items, as_number, as_tensor
from vitrify.backends.exported.tracer import Tracer
from vitrify.errors import StagingError
from vitrify.ir import ScalarType, TensorType, Value
from vitrify.ops.aten import internals
from vitrify.signature import patterns, templates
from vitrify.signature.namespace import Namespace
from vitrify.signature.ports import Port

_CONSTANTS = (bool, int, float, type(None))
_RESULTS = (torch.Tensor, torch.SymInt, torch.SymFloat, *_CONSTANTS)


def example(pattern: patterns.Pattern, inputs: Sequence[tuple[Value, Port]], size: int) -> Any:
    """An argument that fits a pattern, with this number for each open size."""
    match pattern:
        case patterns.Unused():
            return None
        case patterns.Equal(value) if type(value) in (*_CONSTANTS, str):
            return value
        case patterns.Input(positions):
            value, port = inputs[positions[0]]
            if isinstance(kind := value.type, TensorType):
                shape = [size if known is None else known for known in kind.shape]
                return torch.zeros(shape, dtype=kind.dtype, device=kind.device)
            if isinstance(kind, ScalarType) and type(port.number) in _CONSTANTS:
                return port.number
        case patterns.Parts(type() as container, keys, _, parts):
            items = [example(part, inputs, size) for part in parts]
            return container(
                zip(keys, items, strict=True) if issubclass(container, dict) else items
            )
    raise StagingError(
        "An ExportedProgram cannot take one of these arguments.",
        "Pass tensors, numbers and strings, in tuples, lists and dicts.",
    )


def bind(pattern: patterns.Pattern, argument: Any, found: dict[int, Any]) -> None:
    """Note the part of an argument that each input of the graph is."""
    if isinstance(pattern, patterns.Input):
        found |= dict.fromkeys(pattern.positions, argument)
    elif isinstance(pattern, patterns.Parts):
        for key, part in zip(pattern.keys or range(len(pattern.parts)), pattern.parts, strict=True):
            bind(part, argument[key], found)


def result(tracer: Tracer, template: templates.Template, held: list[Any]) -> Any:
    match template:
        case templates.Hole(index):
            if isinstance(held[index], Items):
                tracer.refuse(
                    "An ExportedProgram cannot return a list whose length is decided at run time.",
                    "Return torch.stack or torch.cat of the list.",
                )
            return held[index]
        case templates.Fixed(value) if type(value) in _CONSTANTS:
            return value
        case templates.Fixed(tuple() as value):
            return tuple(result(tracer, templates.Fixed(item), held) for item in value)
        case templates.Sequence(kind, items):
            return kind(result(tracer, item, held) for item in items)
        case templates.Pick():
            return result(tracer, _usual_option(tracer, template, held), held)
        case templates.Make() if (parts := templates.data_parts(template)) is not None:
            return _record(tracer, template, parts, held)
    tracer.refuse(
        "An ExportedProgram cannot return part of this result.",
        "Return tensors and numbers, in tuples, lists, dicts or dataclasses.",
    )


def _record(
    tracer: Tracer, call: templates.Make, parts: Sequence[templates.Template], held: list[Any]
) -> Any:
    """The object if a saved program can name its class, and otherwise its items or fields."""
    built = {
        arg: result(tracer, arg, held)
        for arg in call.args
        if arg in parts or not isinstance(arg, templates.Fixed)
    }
    args = tuple(templates.Fixed(built[arg]) if arg in built else arg for arg in call.args)
    names = Namespace()
    lines = templates.render(templates.Make(call.function, args), names)
    exec("def build():\n " + "\n ".join(lines), names)
    items = tuple(built[part] for part in parts)
    if len(call.args) == 1:  # `torch.Size` and the named results of ops are made from one tuple.
        return items[0]
    record = names["build"]()
    if _can_be_saved(record):
        return record
    return dict(record) if isinstance(record, dict) else items


def _can_be_saved(record: Any) -> bool:
    leaves, structure = internals.tree_flatten(record)
    try:
        internals.treespec_dumps(structure)
    except (NotImplementedError, TypeError):
        return False
    return all(isinstance(leaf, _RESULTS) for leaf in leaves)


def _usual_option(tracer: Tracer, pick: templates.Pick, held: list[Any]) -> templates.Template:
    """The tensor, of a result that is None until a loop fills it. None then fails the run."""
    tag = result(tracer, pick.tag, held)
    if is_known(tag):
        return pick.options[int(not tag) if pick.tag_is_bool else tag]
    usual = [i for i, x in enumerate(pick.options) if getattr(x, "value", x) is not None]
    if len(usual) != 1:
        tracer.refuse(
            "The function returns values of different types, and an ExportedProgram has one.",
            "Return the same dtypes, ranks and structure on every path.",
        )
    wanted = int(usual[0] == 0) if pick.tag_is_bool else usual[0]
    tracer.require(as_tensor(tag) == wanted, "the result would be None")
    return pick.options[usual[0]]


def as_output(value: Value, held: Any) -> Any:
    if isinstance(value.type, ScalarType):
        return held if value.type.dtype == bool else as_number(held)  # No SymBool can be saved.
    return held
