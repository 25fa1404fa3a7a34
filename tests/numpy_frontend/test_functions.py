"""Every rule gives what eager NumPy gives, for each dtype, layout and kind of size."""

import numpy as np
import pytest
from numpy_frontend.comparison import compare, host_calls, names_in
from numpy_frontend.tables import ARGUMENTS, NATIVE, OTHER_HOST_CALLS, TYPED_HOST_CALLS, VARIED

from vitrify.ir import OBJECT

LAYOUTS = {
    "C": lambda x: x,
    "F": lambda x: x.copy("F"),
    "strided": lambda x: np.repeat(np.flip(x), 2, -1)[(slice(None, None, -1),) * x.ndim][..., ::2],
}


def varied(dtype, layout):
    def convert(x):
        x = x + 1j * np.flip(x) if np.dtype(dtype).kind == "c" else x
        x = abs(x) if np.dtype(dtype).kind == "u" else x > 0 if dtype is bool else x
        x = np.array(x).astype(dtype)
        return LAYOUTS[layout](x) if x.ndim else x

    return ARGUMENTS | {name: convert(x) for name, x in VARIED.items()}


@pytest.mark.parametrize("code", NATIVE)
def test_native_with_known_sizes(code):
    assert not host_calls(compare(code, varied(float, "C")))


@pytest.mark.parametrize("code", NATIVE)
def test_native_with_open_sizes(code):
    assert not host_calls(compare(code, varied(np.float32, "strided"), is_open=True))


@pytest.mark.parametrize("code", [code for code in NATIVE if names_in(code) & VARIED.keys()])
@pytest.mark.parametrize(
    ("dtype", "layout"), [(bool, "C"), (np.uint8, "F"), (np.int64, "C"), (np.complex64, "F")]
)
def test_other_dtypes(code, dtype, layout):
    compare(code, varied(dtype, layout))


@pytest.mark.parametrize("code", TYPED_HOST_CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_typed_host_calls(code, dtype):
    graph = compare(code, varied(dtype, "C"), is_open=dtype is np.float64)
    assert host_calls(graph)
    assert all(result.type != OBJECT for result in graph.body.results)


@pytest.mark.parametrize("code", OTHER_HOST_CALLS)
def test_other_host_calls(code):
    compare(code, varied(float, "C"))
