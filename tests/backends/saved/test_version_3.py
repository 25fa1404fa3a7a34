"""Version 3 tells the casts that NumPy makes inside a call from those of `astype`."""

import numpy as np
import pytest
from backends.saved import files
from support import assert_same_calls, to_static
from support.snippets import define

import vitrify

KEPT = files.KEPT.with_name("version_3") / "casts.vit"

# The program in that file, which is never written again.
casts = define("x * 0.5, x.astype(float) * 0.5", ("x",))


def test_the_kept_file_means_what_it_meant():
    x = np.broadcast_to(np.arange(3), (2, 3))
    assert_same_calls(vitrify.load(KEPT), casts, [(x,)])


@pytest.mark.parametrize(
    ("code", "version"), [("x * 0.5", 3), ("x[0] * 0.5, x.mean(0), x.astype(float), x @ [1.0]", 1)]
)
def test_only_a_cast_that_bears_on_a_layout_needs_it(code, version, tmp_path):
    program = to_static(define(code, ("x",))).program(vitrify.InputSpec([2, None], int))
    program.save(path := tmp_path / "program.vit")
    assert files.HEADER.unpack_from(path.read_bytes())[1] == version
