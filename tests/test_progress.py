"""A long task shows on a terminal, and leaves nothing behind."""

import io
import sys

import pytest

from vitrify import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wait", "shows"),
    [(Terminal, 0, True), (Terminal, 99, False), (io.StringIO, 0, False)],
)
def test_progress(monkeypatch, stream, wait, shows):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_SECONDS_UNSEEN", wait)
    with progress.task("staging"):
        progress.reach("layers.\x1b0")
    text = sys.stderr.getvalue()
    assert ("vitrify: staging, 0 s: layers.0" in text) is shows
    assert text.endswith(" \r") if shows else not text
