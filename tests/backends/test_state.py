"""What a function keeps in outside objects, every form of its program keeps too."""

import pickle

import numpy as np
import pytest
from support import to_static
from support.comparison import assert_same

import vitrify

SIGNAL = vitrify.InputSpec(["n"], np.float64)
CHUNKS = [np.arange(4.0), np.arange(0.0), np.arange(7.0) - 3, np.ones(2)]


class Smoother:
    def __init__(self):
        self.level, self.seen, self.is_started = 0, 0, False

    def push(self, x):
        y = np.empty_like(x)
        for i in range(len(x)):
            self.level = 0.5 * self.level + 0.5 * x[i] if self.is_started else x[i]
            self.is_started, y[i] = True, self.level
        self.seen += len(x)
        return y + self.seen


class Ring:
    def __init__(self):
        self.recent, self.at = np.zeros(3), 0

    def push(self, x):
        for value in x:
            self.recent[self.at] = value
            self.at = (self.at + 1) % 3
        return self.recent * 1


class Framer:
    def __init__(self):
        self.rest = np.zeros(0)

    def push(self, x):
        self.scratch = np.concatenate([self.rest, x])
        whole = len(self.scratch) // 3 * 3
        self.rest = self.scratch[whole:]
        return self.scratch[:whole] * 2


def as_loaded(program, folder):
    program.save(folder / "kept.vit")
    return vitrify.load(folder / "kept.vit")


def as_onnx(program, folder):
    onnxruntime = pytest.importorskip("onnxruntime")
    session, state = onnxruntime.InferenceSession(program.to_onnx().SerializeToString()), {}
    names = [each.name.removesuffix("_final") for each in session.get_outputs()]

    def push(x):
        state.update(zip(names, session.run(None, {"x": x, **state}), strict=True))
        return state.pop("output")

    return push


FORMS = [lambda program, folder: program, as_loaded, as_onnx]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cls", [Smoother, Ring, Framer])
def test_state_starts_as_it_is_when_exported(cls, form, tmp_path):
    own, twin = cls(), cls()
    program = to_static(own.push).program(SIGNAL)
    own.push(CHUNKS[0]), twin.push(CHUNKS[0])
    push = form(program, tmp_path)
    for chunk in CHUNKS:
        assert_same(push(chunk), twin.push(chunk), memory=False)


def test_a_loaded_program_saves_the_state_that_it_has_reached(tmp_path):
    loaded, twin = as_loaded(to_static(Smoother().push).program(SIGNAL), tmp_path), Smoother()
    loaded(CHUNKS[0]), twin.push(CHUNKS[0])
    assert_same(pickle.loads(pickle.dumps(loaded))(CHUNKS[2]), twin.push(CHUNKS[2]))


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("first", [None, 0.1])
def test_state_that_changes_its_type_is_refused(first, form, tmp_path):
    class Latest:
        def push(self, x):
            before, self.value = self.value, np.float32(x.sum())
            return x if before is None else x + before

    (own := Latest()).value = first
    with pytest.raises(vitrify.StagingError, match=r"writes to `self\.value`"):
        form(to_static(own.push).program(SIGNAL), tmp_path)


@pytest.mark.parametrize("form", FORMS[1:])
def test_written_arrays_that_overlap_are_refused(form, tmp_path):
    whole = np.zeros(4)
    part = whole[:2]

    def push(x):
        whole[0] += x.sum()
        return part * 2

    with pytest.raises(vitrify.StagingError, match="overlaps"):
        form(to_static(push).program(SIGNAL), tmp_path)


def test_a_program_takes_its_own_result():
    program = to_static(lambda level: level * 2).program(np.array(1.5))
    assert program(program(np.array(1.5))) == 6
