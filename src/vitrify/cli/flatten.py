"""`vitrify flatten`: a source file with one operation a statement."""

from __future__ import annotations

import difflib
import io
import sys
import tokenize
from pathlib import Path
from typing import Annotated

import typer

import vitrify
from vitrify.cli.failures import InputError
from vitrify.cli.output import print_code, progress


def flatten(
    file: Annotated[str, typer.Argument(metavar="FILE.py", help="`-` reads standard input.")],
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this function, such as Net.forward. Repeatable."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Print the changes as a diff.")] = False,
) -> None:
    """Print a source file with one operation a statement. The file is neither run nor changed."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        source = io.TextIOWrapper(io.BytesIO(data), encoding).read()
        with progress("Flattening"):
            flat = vitrify.flatten(source, only)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except SyntaxError as error:
        place = f"{file}:{error.lineno}" if error.lineno else file
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}") from None
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{file}: {error}") from None

    text = _diff(source, flat, file) if diff else flat
    if sys.stdout.isatty():
        print_code(text, "diff" if diff else "python")
    else:
        # A coding line is kept, so the bytes must be in the coding that it names.
        sys.stdout.buffer.write(text.encode(encoding.removesuffix("-sig"), "backslashreplace"))


def _diff(before: str, after: str, file: str) -> str:
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, file, file, lineterm=""))
