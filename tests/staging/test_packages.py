"""What users pass besides arrays: buffers, memmaps, and the objects of installed packages."""

import array
import contextlib
import io
import re
import sys
import textwrap
import types

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
from support import assert_same, assert_same_calls, needs_machine_code, rand, scenario

import vitrify


def python_calls(function, *args, fallback=True):
    """How many Python functions a warm call runs. Each host call is one."""
    static, events = vitrify.to_static(function, fallback=fallback), []
    for _ in range(2):
        static(*args)
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        static(*args)
    finally:
        sys.setprofile(None)
    return events.count("call")


def checksum(data):
    total = 0
    for item in data:
        total = (total * 3 + item) % 1009
    for i in range(len(data)):
        total += data[i] - data[-1]
    return total, data[0], len(data)


TEXT = bytes(range(256)) * 4
BUFFERS = {
    "bytes": TEXT,
    "bytearray": bytearray(TEXT),
    "memoryview": memoryview(TEXT),
    "strided": memoryview(TEXT).cast("h")[::-2],
    **{code: array.array(code, range(1000)) for code in "hIqfd"},
}


@pytest.mark.parametrize("data", BUFFERS.values(), ids=BUFFERS)
def test_a_loop_over_a_buffer_is_native(data):
    assert_same(vitrify.to_static(checksum)(data), checksum(data))
    assert python_calls(checksum, data) < 100


@scenario
def test_one_function_takes_every_buffer(static):
    others = array.array("Q", [2**40, 1]), memoryview(TEXT).cast("?"), b"ab", TEXT[::-1]
    return list(map(static(checksum), (*BUFFERS.values(), *others)))


@scenario
def test_writing_to_a_buffer(static):
    @static
    def fill(data, count, step):
        for i in range(count):
            data[i] = i * step

    seen = []
    for make in (bytearray, lambda b: array.array("b", b), lambda b: array.array("f", b), bytes):
        for count, step in ((20, 2), (20, 30), (41, 1), (3, 0.1), (41, -200)):
            data = make(bytes(40))
            try:
                fill(data, count, step)
            except (ValueError, OverflowError, IndexError, TypeError) as error:
                seen.append(type(error))
            seen.append(list(data))
    return seen


@scenario
def test_a_buffer_can_still_grow(static):
    @static
    def grow(data):
        data.append(data[0])
        data += b"ab"
        return data[-1], len(data), data[1:3]

    data, read = bytearray(b"xyz"), static(checksum)
    seen = [read(data), grow(data), read(data)]
    data.extend(TEXT)
    return seen, read(data), bytes(data)


@scenario
def test_long_bytes_are_still_text(static):
    @static
    def parse(data):
        return data.split(b" ")[1], data[:4] == b"GET ", {data: 1}, data.decode().upper()

    return parse(b"GET /a/long/enough/path"), parse(b"PUT /another/long/enough/path")


@pytest.fixture
def mapped(tmp_path):
    def make(name):
        made = np.memmap(tmp_path / name, np.float64, "w+", shape=(200, 3))
        made[:] = rand(200, 3)
        return made

    return make


def smooth(rows):
    out = np.zeros_like(rows)
    for i in range(1, rows.shape[0]):
        out[i] = rows[i] - rows[i - 1].mean()
        rows[i, 0] += out[i, 1]
    return sum(row @ row for row in out)


@needs_machine_code
def test_a_loop_over_a_memmap_is_native(mapped):
    ours, theirs = mapped("ours"), mapped("theirs")
    assert vitrify.to_static(smooth)(ours) == pytest.approx(smooth(theirs))
    np.testing.assert_allclose(ours, theirs)
    assert python_calls(smooth, ours) < 100


def test_results_from_a_memmap_have_eagers_classes(mapped):
    def results(m):
        views = m, m[1], m[:0], m[1:, 0][::2], m.T, m[..., None], np.asarray(m), m.reshape(-1)
        picks = m[2, 1], m[[0, 2]], m[m > 0], m[True], m[np.int32(1)], m[np.array(1)]
        new = m + 1, -m, m > 0, m @ m.T, np.exp(m), abs(m), np.array(m), np.sort(m), m**2
        copies = m.copy(), m.copy()[1:], np.zeros_like(m), m.astype(np.float32), np.full_like(m, 2)
        totals = m.sum(), m.sum(0), m.mean(1), np.max(m, axis=0), m.any(0), m.std(), m.std(0)
        others = m.argmax(), m.argmax(0), np.dot(m[0], m[1]), np.dot(m, m[1]), m.prod(1)
        part = m[3]
        part *= 2
        return *views, *picks, *new, *copies, *totals, *others, part

    ours, theirs = mapped("ours"), mapped("theirs")
    for found, wanted in zip(vitrify.to_static(results)(ours), results(theirs), strict=True):
        assert type(found) is type(wanted) and found.dtype == wanted.dtype
        assert (getattr(found, "mode", None)) == getattr(wanted, "mode", None)
        assert np.shares_memory(found, ours) == np.shares_memory(wanted, theirs)
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def product(matrix, x):
    y = np.zeros(matrix.shape[0])
    for row in range(matrix.shape[0]):
        for k in range(matrix.indptr[row], matrix.indptr[row + 1]):
            y[row] += matrix.data[k] * x[matrix.indices[k]]
    return y


def sparse(size, dtype=np.float64):
    return scipy.sparse.csr_array((np.maximum(rand(size, size), 0) * 9).astype(dtype))


def test_a_loop_over_a_sparse_matrix_is_native():
    static = vitrify.to_static(product)
    for matrix in (sparse(30), sparse(9), sparse(9, np.int32), scipy.sparse.csr_matrix(sparse(9))):
        x = rand(matrix.shape[0])
        np.testing.assert_allclose(static(matrix, x), product(matrix, x))
    assert python_calls(product, sparse(30), rand(30)) < 100


@scenario
def test_a_sparse_matrix_may_replace_its_arrays(static):
    def by_operator(matrix):
        before = matrix.data.copy()
        return before, (matrix > 0).nnz, matrix.data.copy()

    def by_assignment(matrix):
        before = matrix.data
        matrix.data = before.astype(np.float32)
        return before, matrix.data

    def repeated():
        return scipy.sparse.csr_array(([1.0, 2.0, 3.0], [0, 0, 1], [0, 2, 3]))

    return static(by_operator)(repeated()), static(by_assignment)(repeated())


@scenario
def test_callbacks_for_scipy(static):
    @static
    def solve(rates):
        calls = []

        def change(_, y):
            calls.append(1)
            return -rates * y

        end = scipy.integrate.solve_ivp(change, (0, 1), [1.0, 2.0]).y[:, -1]
        best = scipy.optimize.minimize(lambda p: ((p - rates) ** 2).sum(), np.zeros(2)).x
        return end, best, scipy.optimize.brentq(lambda t: t - rates[0], 0, 9), len(calls)

    return solve(np.array([0.5, 2.0])), solve(np.array([1.5, 1.0]))


@scenario
def test_data_frames_go_through(static):
    pandas = pytest.importorskip("pandas")

    @static
    def summary(frame, weights):
        frame["w"] = weights
        level = 0.0
        for value in frame["v"].to_numpy():
            level = 0.5 * level + value
        shares = (frame.v / frame["w"].sum()).values
        return level, shares, len(frame), pandas.Series(weights).max(), list(frame.columns)

    columns = [1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [1, 2], [1.0, 2.0]
    return [summary(pandas.DataFrame({"v": each}), np.ones(2)) for each in columns]


@needs_machine_code
def test_a_loop_under_a_progress_bar_is_native():
    tqdm = pytest.importorskip("tqdm")

    def total(x, limit):
        result = 0.0
        for i in tqdm.trange(len(x), desc="rows"):
            for value in tqdm.tqdm(x[i], disable=True):
                result += value * i
        with tqdm.tqdm(x) as bar:
            for row in bar:
                result += sum(value for value in row)
                if row[0] > limit:
                    break
        for row in tqdm.tqdm(x):
            if row[0] > limit:
                break
        return result

    def shown(function, limit):
        with contextlib.redirect_stderr(io.StringIO()) as text:
            result = function(np.arange(2000.0).reshape(10, 200), limit)
        lines = text.getvalue().split("\n")
        return result, [re.findall(r"\d+/10", line)[-1:] for line in lines]

    for limit in (500.0, 1e9):
        assert shown(vitrify.to_static(total), limit) == shown(total, limit)
    assert python_calls(total, np.ones((10, 2000)), 5.0) < 2000


@needs_machine_code
def test_a_package_is_entered_only_for_arrays(tmp_path, monkeypatch):
    source = """
        def total(x):
            return sum(value for value in x)

        def triangle(n):
            return sum(range(n))
    """
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed_sums.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(folder)
    package = pytest.importorskip("installed_sums")
    called = set()
    static = vitrify.to_static(lambda x: (package.total(x), package.triangle(5)))
    static(np.ones(3))
    sys.setprofile(lambda frame, event, arg: called.add(frame.f_code.co_name))
    try:
        assert static(np.ones(3)) == (3, 10)
    finally:
        sys.setprofile(None)
    assert "triangle" in called and "total" not in called


@vitrify.not_to_static
def through_python(value):
    return value


@needs_machine_code
def test_what_a_host_call_returns_is_typed_once_it_has_been_seen():
    def total(x):
        values, scale = through_python((x, 2.0))
        result = 0.0
        for i in range(len(values)):
            result += scale * values[i]
        return result

    assert python_calls(total, np.ones(2000)) < 100
    assert python_calls(total, np.ones(2000), fallback=False) < 100


@needs_machine_code
def test_a_loop_over_a_column_is_native():
    pandas = pytest.importorskip("pandas")

    def totals(frame):
        found = []
        for _, rows in frame.groupby("key"):
            found.append(sum(value * value for value in rows["v"].to_numpy()))
        return found, sum(value for value in frame["v"].values)

    frame = pandas.DataFrame({"key": np.arange(20_000) % 2, "v": 1.0})
    assert python_calls(totals, frame, fallback=False) < 5000


def uses_in_many_ways(thing):
    x = through_python(thing)
    total = 0
    for item in x:
        total = total + item
    first, *others = x
    out = np.zeros(len(x))
    for i, item in enumerate(x):
        out[i] = np.sum(item)
    return total, first, others, out, list(x), f"{x}", x is thing, [*x], np.asarray(x).T, x


def is_the_same_as_another(thing):
    x, y = through_python(thing), through_python(thing)
    return x is y, sum(a * b for a, b in zip(x, y))


def updates_in_place(thing):
    x = through_python(thing)
    for i in range(len(x)):
        x[i] = x[i] * 2
    return thing


@pytest.mark.parametrize("function", [uses_in_many_ways, is_the_same_as_another, updates_in_place])
@pytest.mark.parametrize("fallback", [False, True])
def test_a_host_call_may_return_another_type_than_before(function, fallback):
    things = np.ones(3), np.arange(4), [1, 2.5], np.ones((2, 2)), np.float32([1, 2]), np.ones(2)
    calls = [(thing,) for thing in things for _ in range(2)]
    assert_same_calls(vitrify.to_static(function, fallback=fallback), function, calls)


@needs_machine_code
def test_draws_stay_typed_after_unknown_python():
    def walk(holder):
        through_python(None)
        return sum(step for step in holder.rng.standard_normal(2000))

    assert python_calls(walk, types.SimpleNamespace(rng=np.random.default_rng(0))) < 100


def test_two_mappings_of_one_file_share_their_memory(tmp_path):
    def count(written, read):
        total = 0.0
        for _ in range(300):
            written[0] += 1
            total += read[0]
        return total

    def mappings(*names):
        return [np.memmap(tmp_path / name, float, "w+", shape=4) for name in names]

    static = vitrify.to_static(count)
    for names in ["ab", "aa", "bb", "ba"]:
        assert_same(static(*mappings(*names)), count(*mappings(*names)))
