"""What commands print and write. Text is never read as markup, and only a terminal gets styles."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from vitrify.cli.arguments import files_among
from vitrify.cli.failures import InputError
from vitrify.files import writing


def console(*, stderr: bool = False) -> Console:
    # Bound to the stream as it is now, since a user's prints are redirected while it is in use.
    file = sys.stderr if stderr else sys.stdout
    return Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Rows of a label, a figure and a remark."""
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right", style="bold")
    table.add_column(style="dim")
    for row in rows:
        table.add_row(*map(Text, row))
    console().print(table)


def progress(message: str) -> contextlib.AbstractContextManager[object]:
    """Show what is going on while the body runs, if someone is watching."""
    errors = console(stderr=True)
    if not errors.is_interactive:
        return contextlib.nullcontext()
    # Drawn once: a thread that animates it would disturb timings.
    return Live(
        Text(f"{message} ...", style="dim"),
        console=errors,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )


def print_code(text: str, language: str | None) -> None:
    """Piped, it is exactly the text, ending in a newline."""
    out, text = console(), text.removesuffix("\n")
    if language and out.is_terminal:
        from rich.syntax import Syntax

        out.print(Syntax(text, language, theme="ansi_dark").highlight(text), end="")
    elif text:
        print(text)


def spare_inputs(output: Path, file: str | Path, arguments: Sequence[str] | None) -> None:
    """Refuse an output that is, by any name, the command's file, an argument or imported code."""
    if not os.path.isfile(output):
        return
    # Not `getattr`, which would load lazy modules.
    modules = [inspect.getattr_static(each, "__file__", None) for each in [*sys.modules.values()]]
    for name in [file, *files_among(arguments), *modules]:
        if isinstance(name, str | Path) and os.path.exists(name) and output.samefile(name):
            raise InputError(f"the output would overwrite {output}, which this command reads")


def write_whole(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device takes the bytes as they come.
        path.write_bytes(content)
        return
    with writing(path) as draft:
        draft.write_bytes(content)
