"""Version 5 adds tables, lists of lists and recursion."""

import numpy as np
import pytest
from backends.saved import files
from support import assert_same_calls, host_calls_made, rand, to_static
from support.snippets import define

import vitrify
from vitrify.backends.saved.op_table import SCHEMAS

KEPT = files.KEPT.with_name("version_5") / "tables.vit"
SPEC = vitrify.InputSpec([None], int)

# The program in that file, which is never written again.
divisors_and_groups = define(
    """
def divisor(a, b):
    return a if b == 0 else divisor(b, a % b)

counts, seen, places = {}, set(), {}
for i, v in enumerate(x):
    key = divisor(v, x[0]), i % 2
    counts[key] = counts.get(key, 0) + 1
    seen.add(v % 4)
    places.setdefault(v % 3, []).append(i)
    if v < 0:
        del counts[key]
return counts, len(seen), sum(row[-1] for row in places.values())
""",
    ("x",),
)
CALLS = [(np.array(items, int),) for items in ([], [7], [12, 18, -4, 9, 18, 0, 12])]


def test_every_new_op_is_in_the_kept_file():
    new = {name for name, schema in SCHEMAS.items() if schema.version == 5}
    assert new <= {node["op"] for node in files.nodes(files.unpack(KEPT)[0]["body"])}


def test_the_kept_file_means_what_it_meant():
    assert_same_calls(vitrify.load(KEPT), divisors_and_groups, CALLS)


def test_a_new_file_means_the_same(tmp_path):
    to_static(divisors_and_groups).program(SPEC).save(path := tmp_path / "program.vit")
    assert files.HEADER.unpack_from(path.read_bytes())[1] == 5
    assert_same_calls(vitrify.load(path), divisors_and_groups, CALLS)


def distinct(x):
    return len({v % 7 for v in x})


def halvings(x):
    return 0 if x.max() < 1 else 1 + halvings(x // 2)


@pytest.mark.parametrize(("function", "lack"), [(distinct, "dict or set"), (halvings, "recursion")])
def test_onnx_refuses_them(function, lack):
    pytest.importorskip("onnx")
    with pytest.raises(vitrify.StagingError, match=lack) as refusal:
        to_static(function).program(SPEC).to_onnx()
    assert refusal.value.location.file == __file__


def test_a_loaded_program_calls_the_library_without_python(tmp_path):
    def summary(x):
        return np.median(x), np.argsort(x), np.linalg.inv(np.diag(x[:3]))

    to_static(summary).program(vitrify.InputSpec([None], float)).save(path := tmp_path / "a.vit")
    assert_same_calls(loaded := vitrify.load(path), summary, [(rand(9),), (rand(40),)])
    assert not host_calls_made(loaded, rand(9))
