"""Version 2 adds the ops that follow a layout at run time. Other programs keep version 1."""

import numpy as np
import pytest
from backends.saved import files
from support import assert_same_calls, to_static
from support.snippets import define

import vitrify
from vitrify.backends.saved.op_table import SCHEMAS

KEPT = files.KEPT.with_name("version_2") / "layouts.vit"

# The program in that file, which is never written again.
layouts = define('np.pad(x, 1), np.einsum("ij,ij->ij", x, x), np.asfortranarray(x)', ("x",))


def test_every_new_op_is_in_the_kept_file():
    description, _ = files.unpack(KEPT)
    new = {name for name, schema in SCHEMAS.items() if schema.version == 2}
    assert new <= {node["op"] for node in files.nodes(description["body"])}


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_kept_file_means_what_it_meant(order):
    x = np.arange(6.0).reshape(2, 3).copy(order)
    assert_same_calls(vitrify.load(KEPT), layouts, [(x,)])


@pytest.mark.parametrize(("function", "version"), [(lambda x: x + 1, 1), (layouts, 2)])
def test_a_file_has_the_oldest_version_that_holds_it(function, version, tmp_path):
    to_static(function).program(np.ones((2, 3))).save(path := tmp_path / "program.vit")
    assert files.HEADER.unpack_from(path.read_bytes())[1] == version
