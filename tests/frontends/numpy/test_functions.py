"""Every rule gives what eager NumPy gives, for each dtype, layout and kind of size."""

import random
import warnings

import numpy as np
import pytest
from frontends.numpy.tables import ARGUMENTS, NATIVE, OTHER_HOST_CALLS, TYPED_HOST_CALLS, VARIED
from support.snippets import REJECTIONS, compare, compare_on, host_calls, names_in

import vitrify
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
    compare(code, varied(dtype, layout), raises=REJECTIONS)


def with_sizes(arguments, change):
    def cut(x):
        return x[tuple(slice(change(size)) for size in x.shape)].copy()

    return {name: cut(x) if np.ndim(x) else x for name, x in arguments.items()}


@pytest.mark.parametrize("code", random.Random(0).sample(NATIVE + TYPED_HOST_CALLS, 16))
def test_machine_code(code):
    dtype, layout = random.Random(code).choice([(float, "C"), (np.float32, "F"), (int, "strided")])
    compare(code, varied(dtype, layout), is_open=layout != "C", backend=None)


@pytest.mark.parametrize("code", random.Random(1).sample(NATIVE, 30))
def test_one_program_serves_other_sizes(code):
    usual = varied(float, "C")
    compare_on(code, [usual, with_sizes(usual, lambda _: 2), usual | {"n": 2, "k": 1, "h": -2.0}])


@pytest.mark.parametrize("code", TYPED_HOST_CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_typed_host_calls(code, dtype):
    graph = compare(code, varied(dtype, "C"), is_open=dtype is np.float64)
    assert host_calls(graph)
    assert all(result.type != OBJECT for result in graph.body.results)


@pytest.mark.parametrize(
    "operands",
    ['"i,i", v, v', '"ij,ij", x.T, y.T', '"i,ij,j", v, s, v', '"i,i", v[:1], v[:1]', '"ij->", x'],
)
def test_an_optimised_einsum_gives_a_scalar_or_an_array_as_numpy_does(operands):
    assert not host_calls(compare(f"np.einsum({operands}, optimize=True)", varied(float, "C")))


def test_an_empty_array_that_changes_the_type_of_a_host_call_is_refused():
    def spread(x):
        return np.nanpercentile(x, [25, 75]) * 2

    program = vitrify.to_static(spread).program(vitrify.InputSpec([None], np.float64))
    np.testing.assert_array_equal(program(VARIED["w"]), spread(VARIED["w"]))
    with warnings.catch_warnings(action="ignore"), pytest.raises(vitrify.StagingError):
        program(np.empty(0))


@pytest.mark.parametrize("code", OTHER_HOST_CALLS)
def test_other_host_calls(code):
    compare(code, varied(float, "C"))
