"""Commands: each parses its arguments, calls the API and prints.

A command reports failure by raising `CommandError` or `StagingError`, and `main` alone prints it.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from vitrify.cli.aliases import aliases
from vitrify.cli.arguments import TAKES_ARGUMENTS
from vitrify.cli.bench import bench
from vitrify.cli.export import export
from vitrify.cli.failures import FAILED, CommandError
from vitrify.cli.flatten import flatten
from vitrify.cli.ops import ops
from vitrify.cli.report import report
from vitrify.cli.run import run
from vitrify.cli.show import show
from vitrify.errors import StagingError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # `f32[n,8]` is not markup.
)
for _command in (bench, show, report, ops, export, run):
    app.command(context_settings=TAKES_ARGUMENTS)(_command)
app.command()(flatten)
app.command()(aliases)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vitrify {metadata.version('vitrify')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compile Python array code to one static, native program."""


def main(words: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    try:
        app(words, prog_name="vitrify")
    except CommandError as error:
        _fail(" ".join(str(error).splitlines()), error.status)
    except StagingError as error:
        _fail(str(error), FAILED)


def _fail(message: str, status: int) -> NoReturn:
    print(f"vitrify: {message}", file=sys.stderr)
    sys.exit(status)
