"""Signal and tracking code does in each format what it does eagerly."""

import shutil

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal
from support import to_static
from support.c_caller import Routine

import vitrify

SIGNAL = vitrify.InputSpec(["n"], np.float64)
X = np.random.default_rng(0).standard_normal(200)
BAND, (B, A) = signal.butter(4, 0.2, output="sos"), signal.butter(3, 0.3)
RUMBLE = signal.butter(4, 0.05, "high", output="sos")


def spectra(x):
    z = np.fft.rfft(x * np.hanning(len(x)))
    back = np.fft.irfft(z / (1 + 2j * np.fft.rfftfreq(len(x))), len(x))
    columns = fft.ifft(x[:12].reshape(3, 4).astype(np.float32), 5, axis=0, norm="ortho")
    shifted = np.fft.fftshift(np.fft.fft(x, norm="forward") ** 2).real
    return np.abs(z), back, columns.imag, shifted, np.fft.ifftshift(np.fft.fftfreq(len(x), 0.1))


def windows(x):
    tapers = np.blackman(len(x)) + signal.windows.hamming(len(x), sym=False)
    frames = sliding_window_view(x[:12].reshape(3, 4), (2, 3))
    return tapers, np.bartlett(len(x) - 12), sliding_window_view(x, 4)[::2].mean(1), frames


def filters(x):
    y, last = signal.lfilter(B, A, x, zi=x[:3])
    rows, state = signal.sosfilt(BAND, np.stack([x, y]), zi=np.ones((2, 2, 2)))
    short = signal.lfilter([1, x[0]], 2, x[:12].reshape(6, 2), axis=0)
    same = signal.convolve(x, x[:4], "same", "direct")
    return last, rows, state, short, signal.sosfilt(BAND, y), same


def matrices(x):
    a = x[:9].reshape(3, 3)
    root = np.linalg.cholesky((a[:, None] * a).sum(2) + np.eye(3))
    return np.linalg.solve(a, x[-3:]), np.linalg.inv(a), np.linalg.det(a), root


def filled(x):
    y, rows, level = np.zeros(len(x)), np.zeros((5, 2)), 0.0
    for i in range(len(x) - 12):
        level = 0.9 * level + x[i]
        y[-i], rows[i % 5] = level, x[i : i + 2]
        y[i // 2] = -level
    return y, rows


def long_filters(x):
    x = np.tile(x, 9)
    low, last = signal.sosfilt(RUMBLE, np.stack([x, -x]), zi=np.ones((2, 2, 2)))
    taps, tail = signal.lfilter(x[:5], 2, x.reshape(-1, 3), axis=0, zi=np.ones((4, 3)))
    modes = (signal.fftconvolve(x, X, mode) for mode in ("full", "same", "valid"))
    return low, last, taps, tail, *modes, signal.convolve(x[:4], x, "same")


def ordered(x):
    table, changed = x[:12].reshape(3, 4), x.copy()
    changed.sort()
    sorts = changed, np.sort(table, 0), np.sort(table, None), x.round().argsort(kind="stable") * 1.0
    parts = np.percentile(x, 30), np.quantile(table, [0, 0.6, 1], axis=1)
    return *sorts, np.median(x), np.median(table.astype(np.int32), 0), *parts


def collected(x):
    chunks, rows = [], []
    for i in range(len(x) - 3):
        rows.append(x[i : i + 2] * i)
        if x[i] > 0:
            chunks.append(np.outer(x[: i % 3], rows[-1]))
    return np.concatenate(chunks), np.array(rows), np.stack(rows, 1), rows[len(rows) // 2]


def as_saved(program, folder):
    program.save(folder / "signal.vit")
    return vitrify.load(folder / "signal.vit")


def as_onnx(program, folder):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(program.to_onnx().SerializeToString())
    return lambda x: session.run(None, {"x": x})


def as_c(program, folder):
    return Routine(program, folder) if shutil.which("cc") else pytest.skip("needs a C compiler")


@pytest.mark.parametrize("form", [as_saved, as_onnx, as_c])
@pytest.mark.parametrize(
    "function", [spectra, windows, filters, matrices, filled, long_filters, ordered, collected]
)
def test_each_format_agrees(function, form, tmp_path):
    shipped = form(to_static(function).program(SIGNAL), tmp_path)
    for x in (X[:12], X[:13], X[:64], X[1:]):
        for got, want in zip(shipped(x), function(x), strict=True):
            tolerance = 1000 * np.finfo(want.dtype).eps
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("form", [as_onnx, as_c])
def test_a_singular_matrix_fails_the_run(form, tmp_path):
    shipped = form(to_static(lambda x: np.linalg.inv(x.reshape(2, 2))).program(SIGNAL), tmp_path)
    with pytest.raises(Exception, match=r"test_compositions\.py:\d+"):
        shipped(np.ones(4))


def test_a_window_over_an_array_that_changes_is_refused(tmp_path):
    def changed(x):
        view = sliding_window_view(x, 2)
        x[0] = 1
        return view.sum()

    with pytest.raises(vitrify.StagingError, match="sliding_window_view"):
        as_c(to_static(changed).program(SIGNAL), tmp_path)


def test_peaks_are_saved(tmp_path):
    def peaks(x):
        return signal.find_peaks(x, height=0.5)[0]

    loaded = as_saved(to_static(peaks).program(SIGNAL), tmp_path)
    np.testing.assert_array_equal(loaded(X), peaks(X))


def test_a_filled_array_is_not_carried_by_its_loop():
    pytest.importorskip("onnx")
    [loop] = (
        x for x in to_static(filled).program(SIGNAL).to_onnx().graph.node if x.op_type == "Loop"
    )
    assert not any("Scatter" in node.op_type for node in loop.attribute[0].g.node)


@pytest.mark.parametrize("form", [as_onnx, as_c])
@pytest.mark.parametrize("function", [filters, ordered])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_odd_value_spreads_as_in_eager(function, form, odd, tmp_path):
    shipped, x = form(to_static(function).program(SIGNAL), tmp_path), X.copy()
    x[[5, 150]] = odd, -odd
    for got, want in zip(shipped(x), function(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("order, cutoff", [(2, 1e-4), (4, 0.01), (8, 0.05), (12, 0.5)])
def test_a_filter_in_bulk_is_as_accurate_as_scipys(order, cutoff):
    (b, a), x = signal.butter(order, cutoff), np.random.default_rng(order).standard_normal(5000)
    exact = signal.lfilter(*(each.astype(np.longdouble) for each in (b, a, x)))
    [got] = as_onnx(to_static(lambda x: signal.lfilter(b, a, x)).program(SIGNAL), None)(x)
    assert np.abs(got - exact).max() <= 4 * np.abs(signal.lfilter(b, a, x) - exact).max()


def test_a_list_whose_arrays_change_is_not_copied(tmp_path):
    def repeated(x):
        rows, row = [], np.zeros(2)
        for value in x:
            row += value
            rows.append(row)
        return np.stack(rows)

    with pytest.raises(vitrify.StagingError, match="list of arrays"):
        as_c(to_static(repeated).program(SIGNAL), tmp_path)


def test_no_rows_fail_the_run(tmp_path):
    shipped = as_c(to_static(lambda x: np.array([x[:2] * v for v in x])).program(SIGNAL), tmp_path)
    with pytest.raises(Exception, match="usually an array"):
        shipped(X[:0])


@pytest.mark.parametrize("form", [as_onnx, as_c])
@pytest.mark.parametrize(
    "make",
    [
        lambda table: np.sort(table, 0),
        lambda table: signal.lfilter(B, A, table),
        lambda table: np.concatenate([(table + row).T for row in table]),
    ],
)
def test_a_layout_that_would_show_is_refused(make, form, tmp_path):
    def written(x):
        made = make(x.reshape(-1, 3))
        made.reshape(-1)[0] = 99
        return made

    with pytest.raises(vitrify.StagingError, match="layout"):
        form(to_static(written).program(SIGNAL), tmp_path)
