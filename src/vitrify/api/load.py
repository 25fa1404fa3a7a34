"""`load`: a saved program as a `Program`, with the same checks of its arguments."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from vitrify.api.entries import Entry
from vitrify.api.program import Arguments, Program
from vitrify.backends.saved import document
from vitrify.backends.saved.fields import Unreadable, printable
from vitrify.frontends.numpy import LIBRARY
from vitrify.staging.capture import Capture, require_usable_settings

_LONGEST_CAUSE = 400


def load(path: str | os.PathLike[str]) -> Program:
    """The program that `Program.save` wrote. No code from the file is run.

    Raises ValueError if the file is damaged, foreign, too large or of a newer format.
    """
    try:
        contents = document.load(path)
    except Unreadable as problem:
        cause = printable(str(problem)[:_LONGEST_CAUSE])
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None
    guards, ports = contents.guards(), contents.ports
    require_usable_settings(guards, LIBRARY)
    return Program(
        contents.graph,
        Entry.of(Capture(guards, contents.graph, ports.result, {})),
        Arguments(contents.signature),
        ports,
        _backend=None,
        _patterns=contents.patterns,
        _is_loaded=True,
    )


def from_bytes(saved: bytes) -> Program:
    """What a pickled program is rebuilt with."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "program.vit")).write_bytes(saved)
        return load(path)
