"""Files of a released version open for ever, and mean what they meant."""

import dataclasses

import numpy as np
import pytest
from backends.saved import files, specimens
from support import assert_same

import vitrify
from vitrify import ops
from vitrify.backends import reference
from vitrify.backends.saved import names
from vitrify.backends.saved.op_table import NAMES, SCHEMAS


def test_every_op_has_a_name_and_is_in_the_kept_file():
    never_in_a_snapshot = {ops.TEXT_CODES, ops.TEXT_OF, ops.DECODE, ops.ENCODE}
    assert set(NAMES) == set(ops.ALL.values()) - never_in_a_snapshot
    description, _ = files.unpack(files.KEPT / "every_op.vit")
    assert {node["op"] for node in files.nodes(description["body"])} == {
        name for name, schema in SCHEMAS.items() if schema.version == 1
    }


def test_every_op_means_what_it_meant():
    wanted = reference.compile_graph(specimens.every_op())(*specimens.OP_INPUTS)
    found = vitrify.load(files.KEPT / "every_op.vit")(*specimens.OP_INPUTS)
    assert_same(found, wanted)


def test_every_form_means_what_it_meant():
    def outcome(function, first):
        args, kwargs = specimens.form_arguments(np.array([first, 2.0, 0.5, 3.0]))
        try:
            result = function(*args, **kwargs)
        except (ValueError, KeyError) as error:
            return repr(error), repr(error.__cause__)
        span, point, ordered, extras = result["records"]
        return result | {"records": (repr(span), dataclasses.asdict(point), ordered, repr(extras))}

    loaded = vitrify.load(files.KEPT / "every_form.vit")
    for first in (1.5, 0.25, -1.5, -3.0):
        assert_same(outcome(loaded, first), outcome(specimens.every_form, first))


@pytest.mark.filterwarnings("error")
def test_every_name_stands_for_something_that_is_written_as_itself():
    for name in names.ALL:
        thing = names.resolve(name)
        assert names.resolve(names.name_of(thing)) is thing, name


def test_no_name_leaves_the_table_and_none_joins_it_unnoticed():
    first = set((files.KEPT / "names.txt").read_text().split())
    signal = """
        fftconvolve oaconvolve convolve correlate convolve2d correlate2d lfilter sosfilt filtfilt
        sosfiltfilt savgol_filter detrend medfilt hilbert resample find_peaks
        windows.hann windows.hamming windows.blackman windows.bartlett
    """
    later = {f"scipy.signal.{name}" for name in signal.split()}
    later.add("numpy.lib.stride_tricks.sliding_window_view")
    assert set(names.ALL) == first | later | {
        f"vitrify.{name}" for name in ("mixed_numbers", "mixed_rows", "dict_of", "set_of")
    }
