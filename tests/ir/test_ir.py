"""Types, the verifier and the printer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitrify import ir, ops
from vitrify.ir import BOOL, INT, ArrayType, Builder, Constant, Graph, InvalidProgram, Region
from vitrify.ops.rules import broadcast_shape, may_not_broadcast

F64 = np.dtype(np.float64)
shapes = st.lists(st.integers(0, 3), max_size=3).map(tuple)


def partly_known(shape):
    return st.tuples(*(st.sampled_from([size, None]) for size in shape))


def absolute_value():
    builder = Builder()
    x = builder.parameter(INT, "x")
    negative = builder.value(ops.ELEMENTWISE["less"], x, Constant(0))
    with builder.nested() as then:
        then.results = [builder.value(ops.ELEMENTWISE["negative"], x)]
    builder.region.results = builder.node(
        ops.IF, negative, regions=[then, Region(results=[x])]
    ).results
    return Graph("magnitude", builder.region)


def test_printer():
    graph = absolute_value()
    ir.verify(graph)
    assert ir.format_graph(graph).splitlines() == [
        "program magnitude(%x: int):",
        "  %0: bool = less(%x, 0)",
        "  %1: int = if(%0)",
        "    then:",
        "      %2: int = negative(%x)",
        "      yield %2",
        "    else:",
        "      yield %x",
        "  return %1",
    ]


def escape_a_region(body):
    body.results = body.nodes[1].regions[0].results


def mistype_a_result(body):
    body.nodes[0].result.type = INT


def mix_dtypes(body):
    body.nodes[0].operands[1] = Constant(0.5)


def disagree_between_arms(body):
    body.nodes[1].regions[1].results = [Constant(True, BOOL)]


def drop_results(body):
    body.results = None


def compute_on_undefined(body):
    body.nodes[0].operands[0] = ir.Undefined(INT)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (escape_a_region, "not in scope"),
        (lambda body: body.nodes.reverse(), "not in scope"),
        (lambda body: body.nodes.insert(0, body.nodes[0]), "defined twice"),
        (mistype_a_result, "declares"),
        (mix_dtypes, "share one dtype"),
        (disagree_between_arms, "the regions give"),
        (drop_results, "does not end by raising"),
        (compute_on_undefined, "undefined value"),
    ],
)
def test_verifier_rejects(damage, message):
    graph = absolute_value()
    damage(graph.body)
    with pytest.raises(InvalidProgram, match=message):
        ir.verify(graph)


@given(st.data(), shapes, shapes)
def test_broadcast_rules_agree_with_numpy(data, left, right):
    known = [data.draw(partly_known(left)), data.draw(partly_known(right))]
    try:
        real = np.broadcast_shapes(left, right)
    except ValueError:
        assert may_not_broadcast(known)
    else:
        assert ArrayType(F64, broadcast_shape(known)).accepts(np.empty(real))


@given(shapes.flatmap(partly_known), shapes.flatmap(partly_known))
def test_a_join_covers_both_types(left, right):
    types = ArrayType(F64, left, contiguous=True), ArrayType(F64, right)
    joined = ir.join(*types)
    assert (joined is not None) == (len(left) == len(right))
    assert joined is None or all(ir.covers(joined, kind) for kind in types)


@pytest.mark.parametrize(
    "value",
    [
        2**63,
        np.ones(2, np.float16),
        np.ones(2, ">f8"),
        np.ma.ones(2),
        np.ones(2).view(np.recarray),
        "text",
    ],
)
def test_what_native_code_cannot_hold_is_an_object(value):
    assert ir.type_of(value) == ir.OBJECT
