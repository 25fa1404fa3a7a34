"""Results have the strides that eager NumPy gives them, whatever the order of the input."""

import itertools

import numpy as np
import pytest
from support import assert_same_calls, to_static
from support.snippets import define, host_calls

import vitrify

LAYOUTS = [
    lambda t: t,
    lambda t: t.copy("F"),
    lambda t: np.moveaxis(np.moveaxis(t, 0, -1).copy(), -1, 0),
    lambda t: np.repeat(t, 2, 0).copy("F")[::2],
    lambda t: np.broadcast_to(t[:, :1].copy("F"), t.shape),
]
CASES = [
    "np.pad(t, 1), np.pad(t, 2, 'wrap'), np.pad(t.T, 1), np.pad(t.T * 2, 1, 'edge')",
    "np.pad(t[0].T, 1), np.pad(t[..., 1:], 1), np.pad(t[1:], 1), np.pad(t[0, :, :1].T, 1)",
    "np.delete(t, 1, 1), np.delete(t.T, slice(1), 2), np.delete(t, [0, 1], 1)",
    "np.roll(t, 1, 0), np.roll(t, (5, 2), (0, 2)), np.roll(t.T, 1, 1), np.roll(t, 1)",
    "np.einsum('bij,bkj->bik', t, t), np.einsum('bij,kj->kbi', t, t[0])",
    "np.einsum('ij,kj->ki', t[0], t[1]), np.einsum('ji,jk->ik', t[0], t[1])",
    "np.einsum('bij->jb', t), np.einsum('ij,kl->kilj', t[0], t[1])",
    "np.einsum('bij,bij->ji', t, t), np.einsum('ij,kj', t[0], t[1], optimize=True)",
    "np.unwrap(t * 9.0), np.unwrap(t * 9.0, axis=0), np.unwrap(t.T, period=2.0)",
    "np.select([t > 0], [t]), np.cross(t, t + 1), np.round(t, 1), t.imag, np.isreal(t)",
    "np.cumulative_sum(t, axis=1, include_initial=True), np.asfortranarray(t)",
    "np.round(t.astype(complex), 1), np.round(t.astype(int))",
    "np.round(t.astype(int), -1), np.round(t)",
    "np.cumulative_prod(t[:0], axis=0, include_initial=True), np.asfortranarray(t.T * 2)",
    "np.einsum('bij,bij->bij', t, t[:, :1]), np.einsum('ij,jk,kl', t[0], t[1].T, t[0])",
    "np.einsum('ii,ij->ji', t[0, :3], t[1, :3]), np.einsum('...j,j->...', t, t[0, 0])",
    "np.einsum('ij,kj,bkl->bil', t[0], t[1], t, optimize=True), np.einsum('ij,->ji', t[0], 2.0)",
    "np.delete(t, np.arange(len(t) - 1), 1), np.delete(t, -1, 0)",
    "*np.nonzero(t > 0), *np.where(t[0]), *np.triu_indices(len(t)), np.argwhere(t)",
    "*np.unravel_index((t > 0) * 1, (2, 3)), *np.unravel_index((t > 0) * 1, 6)",
]
# Staging knows nothing of the order of an array that a loop carries.
CARRIED = "for _ in range(2):\n    t = t.transpose(0, 2, 1)\nreturn "


def cube(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("code", CASES)
@pytest.mark.parametrize("start", ["return ", CARRIED], ids=["given", "carried"])
def test_one_function_follows_each_order(code, start):
    function = define(start + code, ("t",))
    compiled = to_static(function, backend="reference")
    for shape in (2, 4, 3), (3, 5, 3):
        for layout in LAYOUTS:
            assert_same_calls(compiled, function, [(layout(cube(*shape)),)])


@pytest.mark.parametrize("code", CASES)
def test_a_program_follows_each_order(code):
    function = define("return " + code, ("t",))
    program = to_static(function).program(vitrify.InputSpec((None, None, 3), float))
    assert "optimize" in code or not host_calls(program._graph)
    for shape in (2, 4, 3), (3, 3, 3):
        for layout in LAYOUTS[1:]:
            assert_same_calls(program, function, [(layout(cube(*shape)),)])


@pytest.mark.parametrize("backend", ["reference", None])
def test_a_broadcast_operand_that_is_cast_has_no_say_in_the_order(backend):
    code = (
        "u = np.broadcast_to((t[0, 0] > 0) * 1, t.shape)\n"
        "return t * 1j, u * t, u / 2, np.logical_not(t), np.where(t, 1, u), np.nan_to_num(t),"
        " special.erf(t), u < t.astype(np.int8), *np.divmod(u, 2.0)"
    )
    function = define(code, ("t",))
    compiled = to_static(function, backend=backend)
    for layout in LAYOUTS[1], LAYOUTS[-1], lambda t: np.broadcast_to(t[:1], t.shape):
        assert_same_calls(compiled, function, [(layout(cube(2, 4, 3)),)])


@pytest.mark.parametrize("backend", ["reference", None])
@pytest.mark.parametrize(
    "code",
    [
        "return u.cumsum(1), u.sum(2), u.mean(1), u.any(1, keepdims=True), u.sum((1, 2))",
        "return np.broadcast_to(t[0] + 0j, t.shape).real * 1j,",
        "v = u.copy()\nfor _ in range(2):\n    w = v * 0.5\n    v = u\nreturn w,",
        "items = []\nfor n in range(len(t)):\n    if t[n, 0, 0] < 9:\n        items.append(u)\n"
        "return items[-1] * 0.5,",
    ],
    ids=["reduced", "real part", "carried", "listed"],
)
def test_a_cast_of_a_broadcast_view_is_found(code, backend):
    function = define("u = np.broadcast_to((t[0] > 0).astype(np.int8), t.shape)\n" + code, ("t",))
    compiled = to_static(function, backend=backend)
    for layout in LAYOUTS[:2]:
        assert_same_calls(compiled, function, [(layout(cube(2, 4, 3)),)])


def repeating(a, axis, order):
    return np.broadcast_to(np.take(a, [0], axis).copy(order), a.shape)


CONVERTING = [
    "t * 0.5, t + u, np.where(t, u, 1), np.logical_or(t, u), np.ldexp(u, t), *np.divmod(t, u)",
    "u**t, t**u, np.float_power(t, u), t.astype(np.uint64) < t, t < u.astype(np.uint64)",
    "t.astype(float) * u, np.asarray(t, float), np.isclose(u, t), np.linspace(t, u, 3)",
    "t.sum(1), t.cumsum(2), t.any(3, keepdims=True), t.prod(()), t.max((), initial=1)",
    "t.sum(1, where=u > 1), t.mean(2, where=u[0] > 0), t.std(3, where=u[0] > 0)",
    "u[0, 0, 0][t], u[0, 0][t, t], np.take_along_axis(u, t, 1), np.kron(t, 0.5)",
    "t @ u[0, 0].T, np.matvec(t, u[0, 0, 0]), np.vecdot(t, u), np.dot(t, u[0, 0].T)",
    "np.nansum(u, 1), np.nancumsum(u, 2), np.nanmean(u, 3), np.nanvar(u, 0)",
]


@pytest.mark.parametrize("code", CONVERTING)
@pytest.mark.parametrize("backend", ["reference", None])
def test_a_program_is_given_broadcast_views(code, backend):
    function = define(code, ("t", "u"))
    t, u = (cube(2, 2, 4, 3) > 0).astype(np.int32), abs(cube(2, 2, 4, 3)) + 0.5
    program = to_static(function, backend=backend).program(t, u)
    assert not host_calls(program._graph)
    for pair in (
        (repeating(t, 0, "C"), repeating(u, 0, "C")),
        (repeating(t, 1, "F"), u.copy("F")),
        (repeating(t, 3, "C"), u.copy("F")),
        (t.copy("F"), repeating(u, 2, "C")),
    ):
        assert_same_calls(program, function, [pair])


@pytest.mark.parametrize("backend", ["reference", None])
def test_a_host_call_gives_a_broadcast_view(backend):
    code = (
        "rows, columns = np.meshgrid(t, t[1:], copy=False)\n"
        "strided = np.lib.stride_tricks.as_strided(t, (3, 4), (0, t.itemsize))\n"
        "halves = rows * 0.5\n"
        "halves.reshape(-1)[0] = 7\n"
        "return halves, columns / 2, np.sqrt(strided), np.where(strided, 1.0, 2.0)"
    )
    function = define(code, ("t",))
    assert_same_calls(to_static(function, backend=backend), function, [(np.arange(4),)])


@pytest.mark.parametrize("start", ["t.T * 2", "np.zeros(t.shape).T", "t.sum(1, keepdims=True).T"])
def test_strides_that_are_arbitrary_leave_later_layouts_alone(start):
    code = (
        f"a = {start}\n"
        "other = np.ones((*a.shape[:2], 3), order='F')\n"
        "return a, a.sum(2), np.concatenate([a, other], 2), a[..., None, :] @ a[..., None]"
    )
    function = define(code, ("t",))
    program = to_static(function).program(vitrify.InputSpec((None,) * 3, float))
    for shape in itertools.product((0, 1, 2), (0, 1, 3), (0, 1, 4)):
        t = cube(*shape)
        assert_same_calls(program, function, [(t,)])
        for actual, expected in zip(program(t), function(t), strict=True):
            assert actual.flags.fnc == expected.flags.fnc


def test_a_write_through_a_reshape_lands_where_it_does_eagerly():
    code = CARRIED.removesuffix("return ") + (
        "padded, (rows, _) = np.pad(t, 1), np.nonzero(t[0])\n"
        "padded.reshape(-1)[0] = rows.ravel()[0] = 7\n"
        "return padded, rows"
    )
    function = define(code, ("t",))
    compiled = to_static(function)
    for layout in LAYOUTS[:2]:
        assert_same_calls(compiled, function, [(layout(cube(2, 4, 3)),)])
