"""`vitrify export`: a file takes its place only after it has matched the eager function."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from vitrify import Program
from vitrify.cli.arguments import Seed, parse_arguments
from vitrify.cli.bench import amount
from vitrify.cli.comparison import Tolerance
from vitrify.cli.failures import CommandError, InputError
from vitrify.cli.output import console, print_rows, progress, spare_inputs
from vitrify.cli.programs import OpenArgumentWords, stage
from vitrify.cli.targets import TargetWord
from vitrify.cli.verification import verify_file
from vitrify.files import writing
from vitrify.inspection.durations import format_seconds


def export(
    target: TargetWord,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="model.onnx, .vit, .pt2 or .o.")
    ],
    arguments: OpenArgumentWords = None,
    verify: Annotated[bool, typer.Option(help="Compare the file with the eager run.")] = True,
    sample: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG", help="Check on this; once for each argument with open sizes."),
    ] = None,
    seed: Seed = 0,
    rtol: Annotated[float | None, amount("Relative tolerance for floats.")] = None,
    atol: Annotated[float | None, amount("Absolute tolerance for floats.")] = None,
) -> None:
    """Write a function as an ONNX model, a saved program, an ExportedProgram or an object file.

    \b
    vitrify export examples/heat.py:solve 'f64[n,n]' 500 -o heat.vit
    """
    _check_destination(output, verify)
    staged = stage(target, arguments, seed)
    suffix = output.suffix.lower()
    beside = {".o": [f"{output.stem}.h"], ".onnx": [f"{output.name}.data"]}.get(suffix, [])
    for written in (output, *map(output.with_name, beside)):
        spare_inputs(written, staged.target.file, [*(arguments or ()), *(sample or ())])
    samples, rows = parse_arguments(sample, seed).args, []
    verdict = "it was not checked against the eager run"
    try:
        with writing(output) as draft:
            with progress("Writing"):
                _write(staged.program, draft, suffix)
            if verify:
                with progress("Verifying"):
                    tolerance = Tolerance(rtol, atol)
                    count, *times = verify_file(staged, draft, suffix, seed, tolerance, samples)
                rows = list(zip(("eager", "exported"), map(format_seconds, times), strict=True))
                verdict = f"it matches the eager run on {count} sample{'s' * (count != 1)}"
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror or error}") from None
    console().print(f"wrote {output}; {verdict}")
    print_rows((*row, "on the last sample") for row in rows)


def _write(program: Program, file: Path, suffix: str) -> None:
    if suffix == ".pt2":
        exported = program.to_torch()
        import torch

        with file.open("wb") as stream:
            torch.export.save(exported, stream)
    elif suffix == ".o":
        try:
            program.to_c(file)
        except ValueError as error:
            raise InputError(str(error)) from None
    else:
        program.save(file) if suffix == ".vit" else program.to_onnx(file)


def _check_destination(output: Path, verify: bool) -> None:
    if output.suffix.lower() not in (".onnx", ".vit", ".pt2", ".o"):
        raise InputError(f"the output {output} must end in .o, .pt2, .onnx or .vit")
    if output.exists() and not output.is_file():
        raise InputError(f"cannot write {output}: it is not a regular file")
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {output.parent}")
    if output.suffix.lower() != ".onnx":
        return
    if importlib.util.find_spec("onnx") is None:
        raise CommandError("exporting to ONNX needs the `onnx` extra: pip install 'vitrify[onnx]'")
    if verify and importlib.util.find_spec("onnxruntime") is None:
        raise CommandError(
            "verifying an ONNX model needs ONNX Runtime: pip install onnxruntime, "
            "or give --no-verify"
        )
