"""Runs an exported file and the eager function on the same sample arguments.

On each sample both must give the same values or both must fail, and on one they must not fail.
"""

from __future__ import annotations

import copy
import dataclasses
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import vitrify
from vitrify import InputSpec, Program, ir
from vitrify.cli.arguments import RANDOM_BYTES_LIMIT, RANDOM_INTEGERS_BELOW, Call, random_values
from vitrify.cli.comparison import Tolerance, first_difference
from vitrify.cli.failures import CommandError, users_code
from vitrify.cli.programs import Staged
from vitrify.cli.runs import eagerly, quietly
from vitrify.cli.tensors import as_array, state_restorer
from vitrify.signature import templates
from vitrify.signature.record_layouts import layout_of

Values: TypeAlias = dict[str, Any]

# The first open size, and how much larger each further one is. Some functions need them equal.
_SIZE_CHOICES = ((5, 1), (16, 0), (3, 0))
# Integer tensors are mostly indices or masks, so later samples keep them smaller.
_TENSOR_INTEGERS_BELOW = dict(zip(_SIZE_CHOICES, (RANDOM_INTEGERS_BELOW, 4, 2), strict=True))
_LONGEST_CAUSE = 200


def verify_file(staged: Staged, file: Path, suffix: str, seed: int, tolerance: Tolerance) -> int:
    """The number of samples on which the two agree."""
    name, count, failure = staged.target.name, 0, None
    is_saved = suffix == ".vit"
    with users_code("opening the exported model", file):
        if suffix == ".onnx":
            model: _OnnxModel | _SavedModel | _TorchModel = _OnnxModel(file, staged.program)
        else:
            model = _SavedModel(file) if is_saved else _TorchModel(file)
    restore_buffers = state_restorer(staged.target.function)
    for sizes, call in _samples(staged.call, seed):
        restore_buffers()
        used, own = copy.deepcopy(call), copy.deepcopy(call)
        with eagerly():
            result, error = _attempt(staged.target.function, *used.args, **used.kwargs)
        found, own_error = _attempt(model.run, own)
        if error is None and own_error is None:
            with users_code(f"comparing the results of {name}", staged.target.file):
                problem = first_difference(model.wanted(result, used, found), found, tolerance)
            count += 1
        elif (
            error is None or own_error is None or (is_saved and type(error) is not type(own_error))
        ):
            problem = f"it {_ending(own_error)}, but eagerly {name} {_ending(error)}"
        else:
            problem, failure = None, error
        if problem:
            where = f" with {', '.join(f'{key}={size}' for key, size in sizes.items())}"
            raise CommandError(
                f"the exported {name} differs from the eager run{where * bool(sizes)}: {problem}; "
                "nothing was written"
            )
    if not count:
        raise CommandError(
            f"{name} cannot be verified, because it {_ending(failure)} on the sample arguments; "
            "give .npy files that suit it, or --no-verify"
        )
    return count


def _attempt(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    try:
        with quietly():
            return function(*args, **kwargs), None
    except Exception as error:
        return None, error


def _ending(error: BaseException | None) -> str:
    if error is None:
        return "gives a result"
    return f"raises {type(error).__name__} ({textwrap.shorten(str(error), _LONGEST_CAUSE)})"


def _samples(call: Call, seed: int) -> Iterator[tuple[dict[Any, int], Call]]:
    random = np.random.default_rng(seed)

    def filled(value: Any, sizes: dict[Any, int], first: int, step: int) -> Any:
        if isinstance(value, InputSpec):
            shape = tuple(
                size if isinstance(size, int) else sizes.setdefault(size, first + step * len(sizes))
                for size in value.shape
            )
            if np.prod(shape, dtype=float) * value.dtype.itemsize > RANDOM_BYTES_LIMIT:
                raise CommandError(f"a sample of shape {shape} is too large; give --no-verify")
            if isinstance(value.dtype, np.dtype):
                return random_values(random, shape, value.dtype)
            return random_values(random, shape, value.dtype, _TENSOR_INTEGERS_BELOW[first, step])
        if isinstance(value, dict):
            return {key: filled(item, sizes, first, step) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return type(value)(filled(item, sizes, first, step) for item in value)
        return value

    for first, step in _SIZE_CHOICES:
        sizes: dict[Any, int] = {}
        yield sizes, Call(*filled((call.args, call.kwargs), sizes, first, step))
        if not sizes:
            return


def parts_of(value: Any) -> list[Any] | None:
    """What a container or a record holds, in order."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, tuple | list):
        return list(value)
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return None


def graph_inputs(program: Program, call: Call) -> dict[str, Any]:
    """The arrays and numbers in a call, by the names of the program's inputs."""
    args, kwargs = program._arguments.arrange(call.args, call.kwargs)
    fetch = program._entry.bind(lambda *inputs: inputs, program._reject, finish="return results")
    pairs = zip(program._ports.inputs, fetch(*args, **kwargs), strict=True)
    return {port.name: value for port, value in pairs if port.is_argument}


class _SavedModel:
    def __init__(self, file: Path) -> None:
        self.program = vitrify.load(file)

    def run(self, call: Call) -> Values:
        return self.wanted(self.program(*call.args, **call.kwargs), call, {})

    def wanted(self, result: Any, call: Call, found: Values) -> Values:
        arguments = [*enumerate(call.args, 1), *call.kwargs.items()]
        return {"result": _plain(result)} | {f"argument {key}": value for key, value in arguments}


def _plain(value: Any) -> Any:
    """With dicts for records, since a loaded program has classes of its own for them."""
    if layout := layout_of(type(value)):
        fields = {field: _plain(getattr(value, field)) for field in layout.fields}
        return {"__name__": layout.name} | fields
    if isinstance(value, dict):
        return type(value)((key, _plain(item)) for key, item in value.items())
    return type(value)(map(_plain, value)) if isinstance(value, tuple | list) else value


class _TorchModel:
    def __init__(self, file: Path) -> None:
        import torch

        with file.open("rb") as stream:
            self.module = torch.export.load(stream).module()
        self.restore_buffers = state_restorer(self.module)

    def run(self, call: Call) -> Values:
        self.restore_buffers()
        return self.wanted(self.module(*call.args, **call.kwargs), call, {})

    def wanted(self, result: Any, call: Call, found: Values) -> Values:
        arguments = [*enumerate(call.args, 1), *call.kwargs.items()]
        values = {"result": result} | {f"argument {key}": value for key, value in arguments}
        return {name: _as_arrays(value) for name, value in values.items()}


def _as_arrays(value: Any) -> Any:
    """With lists for containers, since an exported program may have a tuple for a record."""
    parts = parts_of(value)
    return as_array(value) if parts is None else list(map(_as_arrays, parts))


class _OnnxModel:
    def __init__(self, file: Path, program: Program) -> None:
        import onnxruntime  # type: ignore[import-untyped, unused-ignore]

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # A failed run is reported here, in one line.
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self.program = program

    def run(self, call: Call) -> Values:
        inputs = graph_inputs(self.program, call)
        feeds = {port.name: as_array(inputs[port.name]) for port in self.session.get_inputs()}
        names = [port.name for port in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feeds), strict=True))
        finals = {f"{name}_final": value for name, value in feeds.items()}
        return outputs | {name: outputs.get(name, value) for name, value in finals.items()}

    def wanted(self, result: Any, call: Call, found: Values) -> Values:
        finals = {f"{key}_final": value for key, value in graph_inputs(self.program, call).items()}
        names = [name for name in found if name not in finals]
        leaves = list(_leaves(self.program._ports.result, result))
        if len(leaves) != len(names):
            raise CommandError(
                f"the model has {len(names)} outputs for the {len(leaves)} values of the result; "
                "nothing was written"
            )
        eager = dict(zip(names, leaves, strict=True)) | finals
        return {name: _as_output(eager[name], output) for name, output in found.items()}


def _leaves(template: templates.Template, value: Any) -> Iterator[Any]:
    """The parts of an eager result that are a model's outputs."""
    parts = parts_of(value) or []
    match template:
        case templates.Fixed(constant):
            if isinstance(ir.type_of(constant), ir.ScalarType):
                yield value
        case templates.Make(_, args) if isinstance(value, list):
            columns = sum(isinstance(arg, templates.Hole) for arg in args)
            rows = [
                [item] if isinstance(item, list) else parts_of(item) or [item] for item in parts
            ]
            yield from ([row[column] for row in rows] for column in range(columns))
        case templates.Sequence(_, inside) | templates.Make(_, inside):
            for pair in zip(inside[len(inside) - len(parts) :], parts, strict=False):
                yield from _leaves(*pair)
        case _:
            yield value


def _as_output(value: Any, output: Any) -> Any:
    if isinstance(output, list):
        return list(map(as_array, value))
    return (
        np.asarray(value, output.dtype)
        if isinstance(value, list) and not value
        else as_array(value)
    )
