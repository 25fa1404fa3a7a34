"""Fused stretches: control flow, sharing, autograd's bookkeeping, and PyTorch's modes."""

import random
import threading

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static
from support.fusion import compare, define, floats, fusing_everything
from support.tensor_programs import arguments, program
from support.tensors import assert_same
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import vitrify

X, W = floats(3, 4), floats(4, 4, seed=1)


def settle(x, w):
    for _ in range(x.size(0) * 20):
        x = (x @ w).tanh() * 0.5
        if x.abs().max() < 1e-3:
            break
    return x.exp()


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_random_programs(seed):
    draw = random.Random(seed)
    function = define(program(draw), "a", "b", "c", "n")
    compare(function, [arguments(draw) for _ in range(3)], raises=(RuntimeError, IndexError))


def test_a_loop_is_one_autograd_node():
    static = to_static(settle)
    assert type(static(X, W).grad_fn).__name__ == "FusedOpsBackward"
    assert "native loop" in static.explain(X, W) and "fused: " in static.explain(X, W)


def test_the_reference_back_end_keeps_eagers_bits():
    assert torch.equal(to_static(settle, backend="reference")(X, W), settle(X, W))


def test_the_same_arguments_give_the_same_bits():
    static = to_static(settle)
    first = static(X, W)
    for rows in (5, 1, 2):
        static(floats(rows, 4), W)
    assert torch.equal(static(X, W), first)


def test_a_branch_that_is_not_taken_gives_no_gradient():
    def gate(x, w):
        return (x @ w).tanh() if x.sum() > 0 else x.detach().exp()

    assert compare(gate, [(X.abs().detach(), W), (-X.abs().detach(), W)])["forward"] == 2


def test_results_that_are_arguments_or_each_other():
    def choose(x, n):
        y = z = x
        row = x[0]
        for _ in range(n):
            y = z = y * 2
            row = row + 1
        return y, z, row

    compare(choose, [(X, n) for n in (2, 3, 0, 1)])


@pytest.mark.parametrize("x", [floats(4, 3).T, floats(3, 8)[:, ::2], floats(4).expand(3, 4)])
def test_any_strides(x):
    function = define("(x * 2).exp(), x.sum(0), x @ w", "x", "w")
    with fusing_everything():
        assert_same(to_static(function)(x.detach(), W.detach()), function(x.detach(), W.detach()))


def test_a_result_can_be_resized():
    with torch.no_grad():
        assert to_static(settle)(X, W).resize_(100).shape == (100,)


def test_a_hook_on_one_result_sees_the_others():
    def both(x):
        features = x.tanh() * 2
        return features, features.exp().sum()

    with fusing_everything():
        pairs = [function(X) for function in (to_static(both), both)]
    assert_same(*(torch.autograd.grad(total, features) for features, total in pairs))


@pytest.mark.parametrize("code", ["(x + 1).tanh() * 2", "x.sin() * 2", "(x * 2).tanh()"])
@pytest.mark.parametrize("written", ["argument", "result"])
def test_writes_between_forward_and_backward(code, written):
    def train(function):
        def step(leaf):
            y = function(x := leaf * 1)
            (x if written == "argument" else y).mul_(3)
            return y

        return step

    function = define(code, "x")
    compare(train(function), [(X,)] * 2, RuntimeError, train(to_static(function)))


def test_second_derivatives():
    def twice(function):
        return lambda x, w: torch.autograd.grad(function(x, w).sum(), (x, w), create_graph=True)

    compare(twice(settle), [(X, W)], static=twice(to_static(settle)))


def test_a_gradient_with_a_nan_is_pytorchs():
    compare(
        define("x.sqrt().logsumexp(1) * x.std()", "x"), [(torch.zeros_like(X, requires_grad=True),)]
    )


def test_no_grad_inside_a_loop():
    def scaled(x):
        for _ in range(20):
            with torch.no_grad():
                size = x.abs().max()
            x = x.sin() / size
        return x

    assert compare(scaled, [(X,)]) == {"forward": 1, "backward": 1}


@pytest.mark.parametrize(
    "around",
    [
        lambda f: checkpoint(f, X, W, use_reentrant=False),
        lambda f: checkpoint(f, X, W, use_reentrant=True),
        lambda f: torch.autograd.functional.jacobian(f, (X, W), vectorize=True)[0],
        lambda f: torch.autograd.functional.jvp(f, (X, W), (X, W))[1],
        lambda f: f(torch._neg_view(X), W),
    ],
)
def test_autograds_own_tools(around):
    def outcome(function):
        X.grad = W.grad = None
        if (y := around(function)).requires_grad:
            y.sum().backward()
        return y.detach(), X.grad

    got, want = outcome(to_static(settle)), outcome(settle)
    X.grad = W.grad = None
    torch.testing.assert_close(got, want)


def test_a_dispatch_mode_sees_each_op():
    static, counts = to_static(settle), []
    static(X, W)
    for function in (static, settle):
        with FlopCounterMode(display=False) as mode:
            function(X, W)
        counts.append(mode.get_total_flops())
    assert counts[0] == counts[1] > 0


def test_a_custom_function_keeps_its_gradient():
    class Straight(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, g):
            return g

    compare(lambda x: Straight.apply(x * 2).exp(), [(X,)])


def test_long_sums_down_columns_stay_accurate():
    x = torch.rand(300_000, 2) + 1
    with fusing_everything():
        got = to_static(lambda x: (x * 3).sum(0))(x)
    torch.testing.assert_close(got, (x.double() * 3).sum(0).float(), rtol=1e-6, atol=0)


def test_an_error_has_the_users_line():
    def walk(x, n):
        total = x[0]
        for i in range(n):
            total = total + x[i]
        return total

    with pytest.raises(IndexError) as raised:
        to_static(walk).program(X, vitrify.InputSpec([], torch.int64))(X, torch.tensor(9))
    assert str(raised.traceback[-1].statement).strip() == "total = total + x[i]"


def test_threads():
    static, found = to_static(settle), []
    threads = [threading.Thread(target=lambda: found.append(static(X, W))) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert_same([each.detach() for each in found], [settle(X, W).detach() for _ in threads])
