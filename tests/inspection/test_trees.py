"""Drawings are tight and connected, and a program's tree says what the program does."""

import re
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static

from vitrify.inspection.drawing import draw, draw_within, width_of
from vitrify.inspection.expressions import (
    Compiled,
    Data,
    Intrinsic,
    Lambda,
    Placement,
    Selection,
    Struct,
)
from vitrify.tree import Block, Call, Reference

WEIGHTS = np.ones((3, 3))


def picture(text):
    return textwrap.dedent(text).strip("\n")


def test_every_kind_of_node():
    pair = Struct([("k", Compiled("gelu")), (None, Placement())])
    block = Block([("t", Call(Intrinsic("mix"), pair))], Selection(Call(Data("rng")), 1))
    assert draw(Lambda("w", Call(block, Reference("w")))) == picture(r"""
                        Lambda(w)
                        |
                        Call
                       /    \
                  Block      Ref(w)
                 /     \______________________________
         [t=Call]                                     Sel(1)
           /    \                                     |
        mix      Struct                               Call
                 |                                   /
                 [k=Compiled(gelu), Placement]    rng
    """)


def test_subtrees_tuck_under_their_neighbours():
    wide = Struct([Data("one"), Data("two"), Data("three")])
    assert draw(Struct([("a", wide), Reference("b"), ("c", Lambda("x", Data("y")))])) == picture("""
        Struct
        |
        [a=Struct, Ref(b),    c=Lambda(x)]
           |                    |
           [one, two, three]    y
    """)


def test_an_edge_runs_on_to_a_child_that_had_to_move():
    assert draw(Call(Struct([]), Call(Reference("a")))) == picture(r"""
               Call
              /    \_
        Struct       Call
        |           /
        []    Ref(a)
    """)


names = st.text("abc", min_size=1, max_size=9)
leaves = st.one_of(st.builds(Reference, names), st.builds(Data, names), st.builds(Placement))
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(Call, inner, st.none() | inner),
        st.builds(Lambda, names, inner),
        st.builds(Selection, inner, st.integers(0, 12)),
        st.builds(Struct, st.lists(st.tuples(st.none() | names, inner), max_size=3)),
        st.builds(Block, st.lists(st.tuples(names, inner), max_size=3), inner),
    ),
    max_leaves=14,
)


def read(rows, row, column):
    """The tree whose label starts here, found by following the edges."""
    label = re.match(r"\w+(\(\w+\))?", rows[row][column:])[0]
    below = rows[row + 1] if row + 1 < len(rows) else ""

    def items(row, start):
        found = re.finditer(r"(?:(\w+)=)?(\w+(?:\(\w+\))?)", rows[row][start:].partition("]")[0])
        return [(item[1], read(rows, row, start + item.start(2))) for item in found]

    if label in ("Call", "Block"):
        assert below[column - 1] == "/"
        left = rows[row + 2][: column - 1]
        if label == "Block":
            assert left.endswith("]")
            parts = [items(row + 2, left.rindex("["))]
        else:
            parts = [read(rows, row + 2, re.search(r"\w+(\(\w+\))?$", left).start())]
        if edge := re.match(r"\\_*", below[column + len(label) :]):
            parts.append(read(rows, row + 2, column + len(label) + edge.end()))
        return label, parts
    if label.startswith(("Struct", "Lambda", "Sel")):
        assert below[column] == "|"
        return label, [items(row + 2, column) if label == "Struct" else read(rows, row + 2, column)]
    return label, []


def shape(node):
    if isinstance(node, tuple):
        return [(name, shape(item)) for name, item in node]
    return node.label, [shape(branch) for branch in node.branches]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(trees)
def test_a_drawing_can_be_read_back_along_its_edges(node):
    rows = draw(node).split("\n")
    assert read(rows, 0, rows[0].index(node.label)) == shape(node)
    assert all(row == row.rstrip() for row in rows) and any(row[0] != " " for row in rows)


@pytest.mark.parametrize(
    "wrap, rows", [(lambda x: Selection(x, 0), 2), (Call, 2), (lambda x: Struct([x]), 2)]
)
def test_depth_has_no_limit(wrap, rows):
    node = Data("x")
    for _ in range(1500):
        node = wrap(node)
    assert draw(node).count("\n") == 1500 * rows
    assert draw_within(node, 0).endswith("x") and repr(node).startswith("<tree")


def test_labels_keep_to_one_line_and_wide_letters_line_up():
    top, edges, bottom = draw(Call(Data("変数\n"), Data("y"))).split("\n")
    assert bottom.startswith("変数\\n") and width_of(bottom[:-1]) == edges.index("\\") + 1


@pytest.mark.parametrize(
    "make", [lambda: draw("x"), lambda: Call("f"), lambda: Struct([1]), lambda: Block([], None)]
)
def test_only_nodes_are_taken(make):
    with pytest.raises(TypeError, match="node"):
        make()


def tree_of(function, *args, optimized=False):
    program = to_static(function).program(*args)
    return (program.optimized() if optimized else program).tree()


def test_a_wide_tree_is_indented(monkeypatch):
    def layer(x):
        h = x @ WEIGHTS
        return h * h[::-1]

    monkeypatch.setenv("COLUMNS", "200")
    assert "/    \\" in tree_of(layer, np.ones(3))
    monkeypatch.setenv("COLUMNS", "30")
    assert tree_of(layer, np.ones(3)) == picture("""
        Lambda(x)
        `- Block
           |- %0=Call matmul
           |  |- Ref(x)
           |  `- WEIGHTS
           `- Call multiply
              |- Ref(%0)
              `- Call index[::-1]
                 `- Ref(%0)
    """)


def test_a_value_is_not_inlined_past_a_write_or_into_a_loop():
    def past_write(x):
        before = np.tanh(x)
        x[...] = 0.0
        return before

    def into_loop(x):
        step = np.tanh(x)
        for _ in range(3):
            x = x + step
        return x

    for function in (past_write, into_loop):
        assert "%0=Call" in tree_of(function, np.ones(3))


def test_host_calls_results_and_kernels():
    def factor(x):
        q, r = np.linalg.qr(x)
        return np.tanh(q) + r

    staged, fused = (tree_of(factor, np.ones((3, 3)), optimized=flag) for flag in (False, True))
    for part in ("numpy.linalg.qr", "Sel(0)", "Sel(1)"):
        assert part in staged and part in fused
    assert "Placement" in staged and "Placement" not in fused
    assert "Compiled" not in staged and "Compiled(kernel 1: tanh, add)" in fused


def test_a_long_chain_stays_narrow():
    def chain(x):
        for function in [np.sin, np.cos] * 600:
            x = function(x)
        return x

    drawing = tree_of(chain, np.ones(3))
    assert drawing.count("sin") == 600 and max(map(len, drawing.split("\n"))) <= 80
