"""`vitrify report`: one HTML page on a function, with the measured time of each kernel."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vitrify import InputSpec
from vitrify.api.static import StaticFunction
from vitrify.cli.arguments import Seed
from vitrify.cli.bench import amount
from vitrify.cli.failures import InputError, users_code
from vitrify.cli.output import progress, spare_inputs, write_whole
from vitrify.cli.programs import OpenArgumentWords, find_subject
from vitrify.cli.runs import quietly, run_times
from vitrify.cli.targets import TargetWord


def report(
    target: TargetWord,
    arguments: OpenArgumentWords = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The default is FUNCTION.html."),
    ] = None,
    seed: Seed = 0,
    seconds: Annotated[float, amount("How long to keep running the function.")] = 0.5,
) -> None:
    """Write a page that links source, program, graph and the time of each kernel or op.

    The function is run, unless a size is left open.

    \b
    vitrify report examples/kmeans.py:kmeans 'f64[5000,8]' 10
    """
    from vitrify.api.explaining import report_page

    subject = find_subject(target, arguments, seed)
    name, call = subject.target.name, subject.call
    output = output or Path(f"{name}.html")
    spare_inputs(output, subject.target.file, arguments)

    def run(function: Callable[..., Any]) -> list[float]:
        with users_code(f"compiled {name}", subject.target.file), quietly():
            return run_times(function, call, seconds)

    static = StaticFunction(subject.target.function, backend=None, fallback=True)
    if _is_open((call.args, call.kwargs)):
        with subject.staging():
            page = report_page(static, call.args, call.kwargs, None)
    else:
        with progress("Compiling and timing"):
            page = report_page(static, call.args, call.kwargs, run)
    try:
        write_whole(output, page.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    print(output)


def _is_open(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_is_open, value.values() if isinstance(value, dict) else value))
    return isinstance(value, InputSpec)
