"""A file that `save` did not write gets an error that names it, or runs and does no harm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from backends.saved import files
from hypothesis import given
from hypothesis import strategies as st
from support import to_static

import vitrify
from vitrify.backends.saved import limits

WHOLE = (files.KEPT / "every_form.vit").read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("bad") / "bad.vit"


def cause(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError) as caught:
        vitrify.load(path)
    assert str(caught.value).startswith(f"cannot load {path}: ")
    assert str(caught.value).isprintable()
    return str(caught.value)


def header(text_bytes, data_bytes):
    return files.HEADER.pack(WHOLE[:8], 1, text_bytes, data_bytes)


DAMAGE = {
    "it is empty": b"",
    "not a saved vitrify program": b"PK\3\4" + bytes(100),
    "cut short, inside": WHOLE[:5],
    "cut short: it has": WHOLE[:-1],
    "was added to": WHOLE + b"\n",
    "checksum": WHOLE[:-40] + b"\1" + WHOLE[-39:],
    "version 99, which is newer": files.pack({}, version=99),
    "too large: its description": header(limits.DESCRIPTION_BYTES + 1, 0),
    "too large: its arrays": header(2, 2**63),
    "not JSON": files.pack(b'{"\\"' * 100),
    "nested more than": files.pack(b"[" * 1_000_000),
    "an object with the keys": files.pack([]),
}


@pytest.mark.parametrize("wanted", DAMAGE)
def test_names_the_cause(path, wanted):
    assert wanted in cause(path, DAMAGE[wanted])


@given(st.integers(0, len(WHOLE) - 1), st.integers(1, 255), st.booleans())
def test_any_cut_or_changed_byte_is_noticed(path, position, bits, is_cut):
    rest = b"" if is_cut else bytes([WHOLE[position] ^ bits]) + WHOLE[position + 1 :]
    assert "no valid program" not in cause(path, WHOLE[:position] + rest)


def test_what_is_no_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.vit"):
        vitrify.load(tmp_path / "absent.vit")
    with pytest.raises(ValueError, match="not a regular file"):
        vitrify.load(tmp_path)


def first(description, op):
    return next(node for node in files.nodes(description["body"]) if node["op"] == op)


def constant(description, *entry):
    description["constants"].append(list(entry))
    return len(description["constants"]) - 1


def doubling(description):
    for _ in range(30):
        constant(description, "tuple", [len(description["constants"]) - 1] * 2)


def zero_step(description):
    first(description, "for")["operands"][2] = ["constant", constant(description, "int", "0")]


def setting(op, **attributes):
    return lambda description: first(description, op)["attributes"].update(attributes)


def adding(table, *entry):
    return lambda description: description[table].append(list(entry))


def declaring(op, kind):
    return lambda description: first(description, op).update(results=[[kind, ""]])


EDITS = [
    (adding("templates", "call", "builtins.eval", [], []), "'builtins.eval'"),
    (adding("templates", "call", "numpy.load", [], []), "'numpy.load'"),
    (adding("constants", "name", "builtins.getattr"), "'builtins.getattr'"),
    (adding("templates", "attribute", 0, "__class__"), "an attribute that"),
    (adding("templates", "attribute", 0, "format"), "an attribute that"),
    (adding("constants", "record_class", "dataclass", "A", ["__array_interface__"]), "the name"),
    (adding("constants", "array", "float64", [1000], "C", True), "more data than it has"),
    (adding("constants", "array", "object", [0], "C", True), "the name of a dtype"),
    (adding("constants", "scalar", "bool", "02"), "neither 0 nor 1"),
    (adding("constants", "tuple", [10**6]), "an earlier entry"),
    (doubling, "parts"),
    (zero_step, "step is zero"),
    (setting("check", message="{0.real}"), "takes an attribute"),
    (setting("check", message="{0:{0[1]}}"), "takes an attribute"),
    (setting("size", axis=True), "a whole number"),
    (setting("size", axis=2), "no such axis"),
    (setting("transpose", axes=[0, 0]), "permutation"),
    (setting("reduce", ufunc="subtract"), "an attribute of kind"),
    (setting("copy", colour="red"), "the keys"),
    (declaring("iota", ["array", "int64", [5]]), "declares"),
    (declaring("iota", ["array", "int64", [2**60]]), "too large"),
    (declaring("iota", ["array", "int64", [4], "contiguous"]), "the type of"),
    (lambda d: first(d, "sin").update(op="system"), "the name of an op"),
    (lambda d: first(d, "sin").update(operands=[["undefined", "float"]]), "undefined value"),
    (lambda d: d["body"].update(results=[]), "a hole too many"),
    (lambda d: d.update(name="\x1b[2J"), "printable"),
]


@pytest.mark.parametrize(("edit", "wanted"), EDITS, ids=[wanted for _, wanted in EDITS])
def test_a_valid_checksum_does_not_make_a_program_valid(path, edit, wanted):
    description, data = files.unpack(files.KEPT / "every_op.vit")
    edit(description)
    assert wanted in cause(path, files.pack(description, data))


@pytest.fixture
def edited(path):
    def edited(function, edit, *arguments):
        to_static(function).program(*arguments).save(path)
        description, data = files.unpack(path)
        edit(description)
        path.write_bytes(files.pack(description, data))
        return vitrify.load(path)

    return edited


def test_an_undefined_array_that_is_read_has_memory(edited):
    def undefine(description):
        for region in first(description, "if")["regions"]:
            region["results"] = [["undefined", ["array", "float64", [300]]]]

    loaded = edited(lambda x: (x + 1 if x[0] else x - 1) * 2, undefine, np.ones(300))
    assert loaded(np.ones(300)).shape == loaded.optimized()(np.ones(300)).shape == (300,)


def test_a_step_is_checked_when_the_loop_runs(edited):
    def add_up(x):
        total = 0.0
        for i in range(3):
            total += i
        return total + len(x)

    def step_by_length(description):
        nodes = description["body"]["nodes"]
        size = dict(first(description, "size"), operands=[0])
        loop = first(description, "for")
        body = {
            "parameters": [["int", ""]],
            "nodes": [],
            "results": loop["regions"][0]["results"][:1],
        }
        nodes[:] = [size, dict(loop, operands=[1, 1, 1], regions=[body], results=[])]
        description["body"]["results"] = [1]

    loaded = edited(add_up, step_by_length, vitrify.InputSpec([None], "f8"))
    assert loaded(np.ones(2)) == 2
    with pytest.raises(ValueError, match="must not be zero"):
        loaded(np.ones(0))


def test_the_type_of_a_call_that_native_code_makes_itself_is_checked(edited):
    def misdeclare(description):
        node, wrong = first(description, "host"), ["array", "complex128", [None, None]]
        node["attributes"]["function"]["returns"] = node["results"][0][0] = wrong

    with pytest.raises(vitrify.StagingError, match="compiled for c128"):
        edited(lambda x: np.linalg.cholesky(x), misdeclare, np.eye(3))(np.eye(3))


def test_a_format_string_is_checked_when_it_is_used(edited):
    def reach(description):
        description["constants"][description["constants"].index(["str", "{}"])][1] = "{0.real}"

    with pytest.raises(ValueError, match="cannot take attributes"):
        edited(lambda x: "{}".format(x), reach, 1.0)(1.0)  # noqa: UP032


def test_objects_cannot_be_nested_without_end(edited):
    def nest(x):
        roots = np.roots(x)
        for _ in range(1000):
            roots = np.sort(roots)
        return roots

    def wrap_in_slices(description):
        for template in description["templates"]:
            if template[:2] == ["call", "numpy.sort"]:
                template[1] = "builtins.slice"

    with pytest.raises(vitrify.StagingError, match="nested too deeply"):
        edited(nest, wrap_in_slices, np.ones(3))(np.ones(3))


def test_text_from_a_file_stays_text(edited):
    def rename(description):
        text = json.dumps(description).replace("marker", "'); 1/0 # {0} @x = \\\"")
        description.update(json.loads(text), signature=None)

    def marker(table):
        return {"marker": np.sort(table["marker"])}

    key = "'); 1/0 # {0} @x = \""
    loaded = edited(marker, rename, {"marker": np.ones(2)})
    assert loaded({key: np.array([2.0, 1.0])})[key].tolist() == [1, 2]


def test_a_location_is_quoted_only_from_python_source(edited, tmp_path):
    def relocate(description):
        for location in description["locations"]:
            location[:2] = str(tmp_path / "notes.txt"), 1

    (tmp_path / "notes.txt").write_text("private")
    loaded = edited(lambda x: x + 1, relocate, 1.0)
    assert [node.location.text for node in loaded._graph.body.nodes] == [""]


def test_mutants_are_rejected_or_run_without_a_crash():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "backends.saved.fuzzing", "0", "600"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout[-200:] + ended.stderr[-2000:]
    counts = json.loads(ended.stdout.splitlines()[-1])
    assert counts["rejected"] > 300 and counts["ran"] > 20
