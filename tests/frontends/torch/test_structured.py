"""Code that was written for PyTorch's own compilers is staged as the Python that it stands for."""

import warnings

import pytest
import torch
from support.tensors import check, noise

X = noise(3, 4)


def test_cond():
    def either(x):
        return torch.cond(x.mean() > 0, lambda v: v.sin(), lambda v: v.cos(), (x,))

    check(either, [X, -X])


def test_while_loop():
    def halve(x):
        start = torch.tensor(0), x
        return torch.while_loop(
            lambda i, v: v.abs().max() > 0.1, lambda i, v: (i + 1, v / 2), start
        )

    check(halve, [X, X * 9])


def test_a_slice_of_layers_after_dynamo_has_run():
    torch.cond(X.sum() > 0, torch.sin, torch.cos, (X,))
    layers = torch.nn.ModuleList([torch.nn.Tanh(), torch.nn.ReLU(), torch.nn.Sigmoid()])

    def first_two(x):
        for layer in layers[:2]:
            x = layer(x)
        return x

    check(first_two, [X])


def trimmed(x, margin: int = 1):
    return x[:, margin : x.size(1) - margin]


def stepped(x, rate: float):
    rows = []
    for i in range(x.size(0)):
        if bool(x[i].sum() > 0):
            rows.append(torch.softmax(x[i] * rate, dim=0))
        else:
            rows.append(torch.zeros(x.shape[1:], dtype=x.dtype))
    while x.abs().max() > 0.5:
        x = x / 2
    return torch.stack(rows), x, rate / 2


def fifth(x):
    assert x.dim() == 2
    return x[4]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this release has no scripting")
@pytest.mark.parametrize(
    ("plain", "rest"), [(trimmed, ()), (trimmed, (0,)), (stepped, (2,)), (fifth, ())]
)
def test_a_scripted_function(plain, rest):
    with warnings.catch_warnings(action="ignore"):
        scripted = torch.jit.script(plain)
    calls = [noise(5, 3), X]
    static = check(lambda x: scripted(x, *rest), calls, host=True)
    assert any(op.name.startswith("aten.") for op in static.program(calls[0]).ops)


def test_a_slice_by_a_tensor_of_one_element():
    check(lambda x, n: x[:n], [(X, torch.tensor([2])), (X, torch.tensor([1]))])
