"""`vitrify run`: a saved program, from `.npy` files to one `.npz` file."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from vitrify import Program, ir
from vitrify.backends.saved.surroundings import writes_to
from vitrify.cli.arguments import ArgumentWords, Call, Seed, parse_arguments, reject_option
from vitrify.cli.failures import CommandError, InputError, users_code
from vitrify.cli.output import print_rows, progress, spare_inputs, write_whole
from vitrify.cli.programs import find_program, is_saved
from vitrify.cli.verification import graph_inputs, parts_of
from vitrify.signature.patterns import Equal


def run(
    model: Annotated[
        str, typer.Argument(metavar="FILE.vit", callback=reject_option, help="A saved program.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.npz", help="Where the results go.")
    ],
    arguments: ArgumentWords = None,
    seed: Seed = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="NEXT.vit", help="Save the program with its new state.")
    ] = None,
) -> None:
    """Run a saved program, and write its results to a .npz file.

    \b
    vitrify run heat.vit grid.npy -o out.npz
    """
    if not is_saved(model):
        raise InputError(f"{model} is not a saved program, whose name ends in .vit")
    for written in filter(None, (output, save)):
        spare_inputs(written, model, arguments)
    if save and (not is_saved(str(save)) or _are_one(save, output)):
        raise InputError(f"--save takes a file of its own whose name ends in .vit, not {save}")
    program = find_program(model, None)
    call = saved_call(program, arguments, seed)
    inputs = graph_inputs(program, call)
    with progress("Running"), users_code(model, Path(model)):
        leaves = list(_leaves(program(*call.args, **call.kwargs)))
    arrays = {"output" if len(leaves) == 1 else f"output_{i}": x for i, x in enumerate(leaves)}
    arrays |= {f"{name}_final": inputs[name] for name in _written(program)}
    archive = io.BytesIO()
    try:
        np.savez(archive, allow_pickle=False, **arrays)
        write_whole(output, archive.getvalue())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CommandError(f"cannot write {output}: {cause}") from None
    if save:
        try:
            program.save(save)
        except OSError as error:
            raise CommandError(f"cannot write {save}: {error.strerror}") from None
    print_rows((name, str(array.dtype), str(array.shape)) for name, array in arrays.items())


def saved_call(program: Program, arguments: list[str] | None, seed: int) -> Call:
    call = _with_constants(program, parse_arguments(arguments, seed))
    _require_fit(program, call)
    return call


def _with_constants(program: Program, call: Call) -> Call:
    """The constants that the program was saved for need not be given again."""
    args, kwargs, patterns = list(call.args), dict(call.kwargs), program._patterns
    for name, pattern in patterns.positional[len(args) :]:
        if name not in kwargs and not isinstance(pattern, Equal):
            raise InputError(f"{program._graph.name} needs an argument for {name}")
        args.append(kwargs.pop(name, getattr(pattern, "value", None)))
    constants = {name: p.value for name, p in patterns.keywords if isinstance(p, Equal)}
    return Call(tuple(args), constants | kwargs)


def _require_fit(program: Program, call: Call) -> None:
    try:
        args, kwargs = program._arguments.arrange(call.args, call.kwargs)
        if program._entry.mismatch(args, kwargs):
            program._reject(*args, **kwargs)
    except TypeError as error:
        raise InputError(str(error)) from None


def _leaves(value: Any) -> Iterator[Any]:
    parts = parts_of(value)
    if parts is None or (isinstance(value, list) and all(map(np.isscalar, parts))):
        if value is not None:
            yield np.asarray(value)
        return
    for part in parts:
        yield from _leaves(part)


def _written(program: Program) -> list[str]:
    inputs = zip(program._graph.body.parameters, program._ports.inputs, strict=True)
    arrays = {v: p.name for v, p in inputs if p.is_argument and isinstance(v.type, ir.ArrayType)}
    return [name for name, _ in writes_to(program._graph, arrays)]


def _are_one(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()
