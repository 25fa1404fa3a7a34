"""What a function keeps in outside objects, every form of its program keeps too."""

import pickle
import shutil

import numpy as np
import pytest
from support import to_static
from support.c_caller import Routine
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


class Swapper:
    def __init__(self):
        self.old, self.new = np.zeros(3), np.ones(3)

    def push(self, x):
        for value in x:
            self.new[:] = self.old / 2 + value
            self.old, self.new = self.new, self.old
        return self.old - self.new


class Rotator:
    def __init__(self):
        self.phase, self.last, self.total = 1j, np.zeros(2, complex), np.ones(2, complex)
        self.turns = np.array([1j, 2 - 1j])

    def push(self, x):
        before, self.last = self.last, self.turns * x.sum() * self.phase
        self.phase *= 0.5j
        self.total += before
        return (self.total * self.phase).imag


class Follower:
    def __init__(self):
        self.place, self.before = np.zeros(2), np.zeros(2)

    def push(self, x):
        self.place += x.sum()
        step, self.before = self.place - self.before, self.place
        return step


class Viewer:
    def __init__(self):
        self.whole, self.head = np.zeros(4), np.zeros(1)

    def push(self, x):
        self.whole[:] += x.sum()
        head, self.head = self.head.copy(), self.whole[:1]
        return head


class Relay:
    """What two attributes share is written a call later, through a third."""

    def __init__(self):
        self.first, self.twin, self.second, self.other = (np.zeros(2) for _ in range(4))

    def push(self, x):
        self.second[0] += 1
        seen, self.second, self.other = self.other.copy(), self.first, self.twin
        self.first = self.twin = np.full(2, x.sum())
        return seen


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


def as_c(program, folder):
    routine = Routine(program, folder) if shutil.which("cc") else pytest.skip("needs a C compiler")
    return lambda x: routine(x)[0]


FORMS = [lambda program, folder: program, as_loaded, as_onnx, as_c]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cls", [Smoother, Ring, Framer, Swapper, Rotator])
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


@pytest.mark.parametrize("cls", [Follower, Viewer, Relay])
def test_attributes_that_come_to_share_memory(cls, tmp_path):
    program, twin = to_static(cls().push).program(SIGNAL), cls()
    loaded = as_loaded(program, tmp_path)
    for chunk in CHUNKS:
        assert_same(loaded(chunk), twin.push(chunk), memory=False)
    for form in (as_c, as_onnx):
        with pytest.raises(vitrify.StagingError, match="sharing memory"):
            form(program, tmp_path)


@pytest.mark.parametrize("form", FORMS[2:])
def test_sharing_on_some_paths_fails_those_runs(form, tmp_path):
    class Sometimes(Follower):
        def push(self, x):
            self.place += 1
            step, self.before = self.place - self.before, self.place if len(x) > 4 else -self.place
            return step

    push, twin = form(to_static(Sometimes().push).program(SIGNAL), tmp_path), Sometimes()
    for chunk in CHUNKS[:2]:
        assert_same(push(chunk), twin.push(chunk), memory=False)
    with pytest.raises(Exception, match=r"refusal|sharing memory"):
        push(CHUNKS[2])


@pytest.mark.parametrize("form", FORMS[2:])
def test_items_of_a_list_may_be_one_array(form, tmp_path):
    class Ends(Follower):
        def push(self, x):
            self.place += 1
            step, rows = self.place - self.before, [np.full(2, value) for value in x]
            self.place, self.before = rows[0], rows[-1]
            return step

    with pytest.raises(vitrify.StagingError):
        form(to_static(Ends().push).program(SIGNAL), tmp_path)
