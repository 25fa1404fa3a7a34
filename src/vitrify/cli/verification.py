"""Runs an exported file and the eager function on the same sample arguments.

On each sample both must give the same values or both must fail, and on one they must not fail.
"""

from __future__ import annotations

import abc
import copy
import dataclasses
import functools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import vitrify
from vitrify import InputSpec, Program, ir
from vitrify.analysis.aliasing import Memory
from vitrify.cli.arguments import RANDOM_BYTES_LIMIT, RANDOM_INTEGERS_BELOW, Call, random_values
from vitrify.cli.comparison import Tolerance, first_difference
from vitrify.cli.failures import CommandError, InputError, users_code
from vitrify.cli.programs import Staged
from vitrify.cli.runs import eagerly, quietly, run_times
from vitrify.cli.tensors import as_array, state_restorer
from vitrify.signature import templates
from vitrify.signature.record_layouts import layout_of

Values: TypeAlias = dict[str, Any]

# The first open size, and how much larger each further one is. Some functions need them equal.
_SIZE_CHOICES = ((5, 1), (16, 0), (3, 0))
# Integer tensors are mostly indices or masks, so later samples keep them smaller.
_TENSOR_INTEGERS_BELOW = dict(zip(_SIZE_CHOICES, (RANDOM_INTEGERS_BELOW, 4, 2), strict=True))
_LARGE_SAMPLE, _LARGEST_SIZE = 2**14, 4096  # elements of an array, and along one axis
_LONGEST_CAUSE, _CALLS_WITH_STATE = 200, 3


class Verdict(NamedTuple):
    """How many samples agree, and the seconds that the last of them takes."""

    samples: int
    eager: float
    exported: float


def verify_file(
    staged: Staged, file: Path, suffix: str, seed: int, tolerance: Tolerance, given: Sequence[Any]
) -> Verdict:
    """`given` has a sample for each argument with open sizes, or is empty."""
    name, count, failure = staged.target.name, 0, None
    is_saved = suffix == ".vit"
    with users_code("opening the exported model", file):
        model = _MODELS[suffix](file, staged.program)
    restore_buffers = state_restorer(staged.target.function)
    good = staged.call
    samples = [({}, _with_samples(staged.call, given))] if given else [*_samples(staged.call, seed)]
    if len(samples) == 1 and has_state(staged.program):
        samples *= _CALLS_WITH_STATE
    for sizes, call in samples:
        restore_buffers()
        used, own = copy.deepcopy(call), copy.deepcopy(call)
        with eagerly():
            result, error = _attempt(staged.target.function, *used.args, **used.kwargs)
        found, own_error = _attempt(model.run, own)
        if error is None and own_error is None:
            with users_code(f"comparing the results of {name}", staged.target.file):
                problem = first_difference(model.wanted(result, used, found), found, tolerance)
            count, good = count + (not count or call is not good), call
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
            "give .npy files that suit it, with --sample where sizes are open, or --no-verify"
        )
    with quietly(), users_code(f"a later run of {name}", staged.target.file):
        exported = run_times(model.call, good, 0)
        with eagerly():
            return Verdict(count, min(run_times(staged.target.function, good, 0)), min(exported))


def has_state(program: Program) -> bool:
    memory = Memory(program._graph, separate_inputs=True)
    inputs = zip(program._graph.body.parameters, program._ports.inputs, strict=True)
    captured = (value for value, port in inputs if not port.is_argument)
    return bool(program._ports.states) or any(map(memory.is_stored_to, captured))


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


def _filled(call: Call, fill: Callable[[InputSpec], Any]) -> Call:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return type(value)(map(filled, value))
        return fill(value) if isinstance(value, InputSpec) else value

    return Call(*filled((call.args, call.kwargs)))


def _specs(call: Call) -> list[InputSpec]:
    specs: list[InputSpec] = []
    _filled(call, specs.append)
    return specs


def _with_samples(call: Call, given: Sequence[Any]) -> Call:
    if len(given) != (count := len(_specs(call))):
        raise InputError(f"--sample is given {len(given)} times, for {count} open arguments")
    rest = iter(given)
    return _filled(call, lambda spec: next(rest))


def _samples(call: Call, seed: int) -> Iterator[tuple[dict[Any, int], Call]]:
    random, specs, choices = np.random.default_rng(seed), _specs(call), list(_SIZE_CHOICES)

    def sample(sizes: dict[Any, int], first: int, step: int, spec: InputSpec) -> Any:
        shape = tuple(
            size if isinstance(size, int) else sizes.setdefault(size, first + step * len(sizes))
            for size in spec.shape
        )
        if np.prod(shape, dtype=float) * spec.dtype.itemsize > RANDOM_BYTES_LIMIT:
            raise CommandError(f"a sample of shape {shape} is too large; give --no-verify")
        if isinstance(spec.dtype, np.dtype):
            return random_values(random, shape, spec.dtype)
        return random_values(random, shape, spec.dtype, _TENSOR_INTEGERS_BELOW[first, step])

    def fits(size: int, spec: InputSpec) -> bool:
        count = math.prod(n if isinstance(n, int) else size for n in spec.shape)
        return isinstance(spec.dtype, np.dtype) and count <= _LARGE_SAMPLE

    large = (_LARGEST_SIZE >> halvings for halvings in range(8))
    choices += [(size, 0) for size in large if all(fits(size, spec) for spec in specs)][:1]
    for first, step in choices:
        sizes: dict[Any, int] = {}
        yield sizes, _filled(call, functools.partial(sample, sizes, first, step))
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
    def __init__(self, file: Path, program: Program) -> None:
        self.call = vitrify.load(file)

    def run(self, call: Call) -> Values:
        return self.wanted(self.call(*call.args, **call.kwargs), call, {})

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
    def __init__(self, file: Path, program: Program) -> None:
        import torch

        with file.open("rb") as stream:
            self.call = torch.export.load(stream).module()
        self.restore_buffers = state_restorer(self.call)

    def run(self, call: Call) -> Values:
        self.restore_buffers()
        return self.wanted(self.call(*call.args, **call.kwargs), call, {})

    def wanted(self, result: Any, call: Call, found: Values) -> Values:
        arguments = [*enumerate(call.args, 1), *call.kwargs.items()]
        values = {"result": result} | {f"argument {key}": value for key, value in arguments}
        return {name: _as_arrays(value) for name, value in values.items()}


def _as_arrays(value: Any) -> Any:
    """With lists for containers, since an exported program may have a tuple for a record."""
    parts = parts_of(value)
    return as_array(value) if parts is None else list(map(_as_arrays, parts))


class _FlatModel(abc.ABC):
    """It takes and gives separate numbers and arrays."""

    program: Program

    @abc.abstractmethod
    def call(self, /, *args: Any, **kwargs: Any) -> tuple[Values, Values]:
        """The inputs and the outputs."""

    def run(self, call: Call) -> Values:
        feeds, outputs = self.call(*call.args, **call.kwargs)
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


class _OnnxModel(_FlatModel):
    def __init__(self, file: Path, program: Program) -> None:
        import onnxruntime  # type: ignore[import-untyped, unused-ignore]

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # A failed run is reported here, in one line.
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self.program, self.state = program, dict[str, Any]()
        self.kept = {f"{x.name}_final": x.name for x in self.session.get_overridable_initializers()}

    def call(self, /, *args: Any, **kwargs: Any) -> tuple[Values, Values]:
        inputs = graph_inputs(self.program, Call(args, kwargs))
        feeds = {port.name: as_array(inputs[port.name]) for port in self.session.get_inputs()}
        names = [port.name for port in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feeds | self.state), strict=True))
        self.state = {name: outputs.pop(final) for final, name in self.kept.items()}
        return feeds, outputs


class _CModel(_FlatModel):
    def __init__(self, file: Path, program: Program) -> None:
        from vitrify.backends.native.standalone.loading import Routine

        self.program, graph = program, program._without_python()
        self.routine = Routine(file.read_bytes(), file.stem, graph, program._ports.now())

    def call(self, /, *args: Any, **kwargs: Any) -> tuple[Values, Values]:
        results, finals = self.routine(graph_inputs(self.program, Call(args, kwargs)))
        return finals, {
            each.name: x for each, x in zip(self.routine.interface.results, results, strict=True)
        }


_MODELS: dict[str, Callable[[Path, Program], _FlatModel | _SavedModel | _TorchModel]] = {
    ".onnx": _OnnxModel,
    ".o": _CModel,
    ".vit": _SavedModel,
    ".pt2": _TorchModel,
}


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
