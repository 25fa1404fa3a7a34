"""How a command fails: one line that names the cause, and an exit status."""

from __future__ import annotations

import contextlib
import os
import textwrap
import traceback
from collections.abc import Iterator
from pathlib import Path

from vitrify.errors import StagingError

FAILED = 1
BAD_INPUT = 2

_LONGEST_CAUSE = 300


class CommandError(Exception):
    """The command could not do its job."""

    status = FAILED


class InputError(CommandError):
    """What the user typed or named is wrong."""

    status = BAD_INPUT


@contextlib.contextmanager
def users_code(what: str, file: Path, failure: type[CommandError] = CommandError) -> Iterator[None]:
    """Report whatever the body raises as "`what` raised ...", with the last line run in `file`."""
    try:
        yield
    except (StagingError, CommandError):
        raise
    except (Exception, SystemExit) as error:
        raise failure(f"{what} raised {_cause(error)}{_place(error, file)}") from error


def _cause(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    text = textwrap.shorten(text or "", _LONGEST_CAUSE, placeholder=" ...")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _place(error: BaseException, file: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f" (at {os.path.basename(error.filename)}:{error.lineno})"
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == str(file)]
    return f" (at {file.name}:{lines[-1]})" if lines else ""
