import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitrify import InputSpec
from vitrify.cli.arguments import DTYPES_BY_NAME, parse_arguments
from vitrify.cli.failures import InputError
from vitrify.ir import type_of


def value_of(word, **options):
    [value] = parse_arguments([word], **options).args
    return value


@pytest.mark.parametrize("name", DTYPES_BY_NAME)
@pytest.mark.parametrize("sizes", ["", "0", "7", "2,0,3", "40,3"])
def test_an_array_has_the_type_that_programs_print(name, sizes):
    assert str(type_of(value_of(f"{name}[{sizes}]"))) == f"{name}[{sizes}]"


@pytest.mark.parametrize("name", DTYPES_BY_NAME)
def test_values_follow_the_seed_and_differ_between_arguments(name):
    words = [f"{name}[64]"] * 2
    first, second = parse_arguments(words, seed=1).args
    assert np.array_equal(first, parse_arguments(words, seed=1).args[0])
    assert not np.array_equal(first, parse_arguments(words, seed=2).args[0])
    assert not np.array_equal(first, second)
    assert first.imag.any() == (first.dtype.kind == "c")


LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(LITERALS)
def test_a_literal_is_read_back(value):
    assert repr(value_of(repr(value))) == repr(value)


def test_keywords_and_nested_arrays():
    call = parse_arguments(["1-2j", "'a=b'", "low=-inf", "w={'b': [f32[2, 1_000]]}"])
    assert call.args == (1 - 2j, "a=b")
    assert call.kwargs["low"] == -math.inf
    assert call.kwargs["w"]["b"][0].shape == (2, 1000)


def test_open_sizes():
    assert value_of("f32[n,8]", open_sizes=True) == InputSpec(("n", 8), np.float32)


@pytest.mark.parametrize(
    "word, cause",
    [
        ("f16[3]", "f16 is not one of the dtypes bool i8"),
        ("f32[n,8]", "the size n"),
        ("f32[-1]", "the size -1"),
        ("f32[1.5]", "the size 1.5"),
        ("f32[True]", "the size True"),
        ("f32[3", "expected an array like"),
        ("", "expected an array like"),
        ("hello", "a string needs quotes"),
        ("print(1)", "expected an array like"),
        ("{[1]: 2}", "expected an array like"),
        ("{**{}}", "expected an array like"),
        ("f64[1000000,1000000]", "too large"),
        (f"f64[0,{10**30}]", "dimension"),
        ("missing.npy", "No such file"),
        ("--fast", "no option --fast"),
    ],
)
def test_a_wrong_word_is_named(word, cause):
    with pytest.raises(InputError, match=cause) as caught:
        value_of(word)
    assert word in str(caught.value)


def test_a_repeated_keyword():
    with pytest.raises(InputError, match="n is given twice"):
        parse_arguments(["n=1", "n=2"])


def test_a_file_keeps_its_values_dtype_and_layout(folder):
    saved = np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3))
    np.save("my data.npy", saved)
    loaded = value_of("my data.npy")
    np.testing.assert_array_equal(loaded, saved, strict=True)
    assert loaded.strides == saved.strides


def test_pickles_and_damaged_files_are_refused(folder):
    np.save("objects.npy", np.array([{}, None]))
    np.save("whole.npy", np.arange(100))
    whole = (folder / "whole.npy").read_bytes()
    damaged = {"empty": b"", "text": b"1,2,3\n", "cut": whole[:-8]}
    damaged["header"] = whole.replace(b"(100,)", b"((100,")
    for name, content in damaged.items():
        (folder / f"{name}.npy").write_bytes(content)
    for name in ["objects", *damaged]:
        with pytest.raises(InputError, match="cannot load it as a .npy file"):
            value_of(f"{name}.npy")
