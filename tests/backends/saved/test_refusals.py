"""What a file cannot hold is refused with the user's line, and leaves the folder as it was."""

import enum
import random
import types

import numpy as np
import pytest
from support import to_static

import vitrify

STATE = np.zeros(3)
TAIL = STATE[1:]
HISTORY = []
COUNTER = types.SimpleNamespace(calls=0)
GENERATOR = np.random.default_rng(0)
HALVES = np.zeros(3, np.float16)


class OwnError(Exception):
    pass


class Colour(enum.Enum):
    RED = 1


class Box:
    def __init__(self, content):
        self.content = content


@vitrify.not_to_static
def in_python(x):
    return x


def own_error(x):
    if x[0] < 0:
        raise OwnError("negative")
    return x


def own_error_with_a_value(x):
    if x[0] < 0:
        raise OwnError(x[0])
    return x


def leaves_the_process(x):
    if x[0] < 0:
        raise SystemExit(1)
    return x


def attribute_in_a_format_string(x):
    if x[0] < 0:
        raise ValueError("{0.shape}".format(x))  # noqa: UP030, UP032
    return x


CASES = [
    (own_error, "raise OwnError", "exception class OwnError"),
    (own_error_with_a_value, "raise OwnError", "exception class OwnError"),
    (leaves_the_process, "raise SystemExit", "exception class SystemExit"),
    (attribute_in_a_format_string, "{0.shape}", "format strings"),
    (lambda x: HISTORY.append(x), "HISTORY.append", "writes to `HISTORY`"),
    (lambda x: print(x), "print(x)", "calls print"),
    (lambda x: x + np.random.rand(3), "np.random.rand", "random numbers"),
    (lambda x: x + GENERATOR.normal(), "GENERATOR.normal", "random numbers"),
    (lambda x: x + random.random(), "random.random", "random numbers"),
    (lambda x: in_python(x), "in_python(x)", "not_to_static"),
    (lambda x: np.save("x.npy", x), "np.save", "save"),
    (lambda x: np.apply_along_axis(lambda r: r, 0, x), "apply_along_axis", "apply_along_axis"),
    (lambda x: x + HALVES, "x + HALVES", "`HALVES`"),
    (lambda x: (x + STATE, TAIL[::-1]), "TAIL[::-1]", "overlaps `STATE`"),
    (lambda x: Box(x), "Box(x)", "`Box`"),
    (lambda x: (x, Colour.RED), "Colour.RED", "class Colour"),
    (lambda x: lambda: x, "lambda: x", "holds a function"),
]


def refusal_of(program, folder):
    (folder / "old.vit").write_text("old")
    with pytest.raises(vitrify.StagingError) as caught:
        program.save(folder / "old.vit")
    assert [file.read_text() for file in folder.iterdir()] == ["old"]
    assert caught.value.location.file == __file__ and caught.value.way_out
    return caught.value


@pytest.mark.parametrize(("function", "line", "reason"), CASES, ids=[case[2] for case in CASES])
def test_refuses_with_the_line(function, line, reason, tmp_path):
    refusal = refusal_of(to_static(function).program(np.ones(3)), tmp_path)
    assert reason in refusal.reason and line in refusal.location.text


@pytest.mark.parametrize(
    ("argument", "reason"),
    [(Box(np.ones(3)), "is a Box object"), (Colour.RED, "class Colour"), (HALVES, "ndarray")],
)
def test_refuses_arguments_that_it_could_not_check(argument, reason, tmp_path):
    refusal = refusal_of(to_static(lambda thing: 1).program(argument), tmp_path)
    assert reason in refusal.reason and "`thing`" in refusal.reason


def test_refuses_one_list_as_two_arguments(tmp_path):
    items = [np.ones(3)]
    program = to_static(lambda a, b: a[0] + b[0]).program(items, items)
    assert "`b` is the same object as `a`" in refusal_of(program, tmp_path).reason


def test_a_write_that_fails_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "old.vit").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        to_static(lambda x: x + 1).program(1.0).save(tmp_path / "old.vit")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
