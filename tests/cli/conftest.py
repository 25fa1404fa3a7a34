import sys
import textwrap
from collections import namedtuple

import pytest

from vitrify.cli import main

Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(tmp_path) in (vars(sys.modules[name]).get("__file__") or ""):
            del sys.modules[name]


@pytest.fixture
def write(folder):
    def write(source, name="user.py"):
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")

    return write


@pytest.fixture
def command(folder, capsys):
    def command(*words):
        with pytest.raises(SystemExit) as ended:
            main(words)
        return Outcome(ended.value.code, *capsys.readouterr())

    return command
