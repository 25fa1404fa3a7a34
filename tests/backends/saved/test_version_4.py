"""Version 4 adds cells, and Python's own quotients and modular products."""

import numpy as np
import pytest
from backends.saved import files
from support import assert_same_calls, to_static
from support.snippets import define

import vitrify
from vitrify.backends.saved.op_table import SCHEMAS

KEPT = files.KEPT.with_name("version_4") / "cells.vit"
KEPT_INTS = KEPT.with_name("ints.vit")

# The program in that file, which is never written again.
last_before_the_error = define(
    """
last, part, seen = 0, x, [0]
try:
    for i in order:
        last, part = x[i], x[i:]
except IndexError:
    for v in x:
        seen.append(v)
return last, part, seen
""",
    ("x", "order"),
)
CALLS = [(np.arange(3.0), np.array(order, int)) for order in ([], [7], [1, 2], [2, 1, 7, 0])]


def test_every_new_op_is_in_the_kept_file():
    bodies = [files.unpack(path)[0]["body"] for path in (KEPT, KEPT_INTS)]
    new = {name for name, schema in SCHEMAS.items() if schema.version == 4}
    assert new <= {node["op"] for body in bodies for node in files.nodes(body)}


def test_the_kept_file_means_what_it_meant():
    assert_same_calls(vitrify.load(KEPT), last_before_the_error, CALLS)
    a, b, m = 2**62 + 1, 2**61 + 3, 2**60 - 93
    assert vitrify.load(KEPT_INTS)(np.array([a, b, m])) == (a * b % m, a / m)


@pytest.mark.parametrize("backend", ["reference", None])
def test_a_new_file_means_the_same(backend, tmp_path):
    specs = vitrify.InputSpec([None], float), vitrify.InputSpec([None], int)
    program = to_static(last_before_the_error, backend=backend).program(*specs)
    program.save(path := tmp_path / "program.vit")
    assert files.HEADER.unpack_from(path.read_bytes())[1] == 4
    for run in (program, vitrify.load(path)):
        assert_same_calls(run, last_before_the_error, CALLS)
