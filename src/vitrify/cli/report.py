"""`vitrify report`: one HTML page on a function, with the measured time of each kernel."""

from __future__ import annotations

import functools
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
from vitrify.cli.programs import (
    OpenArgumentWords,
    ProgramWord,
    Subject,
    find_program,
    find_subject,
    is_saved,
)
from vitrify.cli.run import saved_call
from vitrify.cli.runs import quietly, run_times


def report(
    target: ProgramWord,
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
    if is_saved(target):
        spare_inputs(output := output or Path(f"{Path(target).stem}.html"), target, arguments)
        page = _page_of_saved(target, arguments, seed, seconds)
    else:
        subject = find_subject(target, arguments, seed)
        output = output or Path(f"{subject.target.name}.html")
        spare_inputs(output, subject.target.file, arguments)
        page = _page_of_function(subject, seconds)
    try:
        write_whole(output, page.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    print(output)


def _page_of_saved(file: str, arguments: list[str] | None, seed: int, seconds: float) -> str:
    from vitrify.api.inspecting import program_page

    program = find_program(file, None)
    call = saved_call(program, arguments, seed) if arguments else None
    with progress("Compiling"), users_code(file, Path(file)), quietly():
        return program_page(
            program, functools.partial(run_times, call=call, seconds=seconds) if call else None
        )


def _page_of_function(subject: Subject, seconds: float) -> str:
    from vitrify.api.explaining import report_page

    target, call = subject.target, subject.call

    def run(function: Callable[..., Any]) -> list[float]:
        with users_code(f"compiled {target.name}", target.file), quietly():
            return run_times(function, call, seconds)

    static = StaticFunction(target.function, backend=None, fallback=True)
    if _is_open((call.args, call.kwargs)):
        with subject.staging():
            return report_page(static, call.args, call.kwargs, None)
    with progress("Compiling and timing"):
        return report_page(static, call.args, call.kwargs, run)


def _is_open(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_is_open, value.values() if isinstance(value, dict) else value))
    return isinstance(value, InputSpec)
