"""An edited PyTorch program runs, trains and exports as the module edited by hand does."""

import copy

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from support import to_static
from support.tensors import assert_same, noise
from torch import nn

import vitrify

X = noise(3, 4) * 3


class Net(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.first, self.act, self.last = nn.Linear(4, 4), act, nn.Linear(4, 2)

    def forward(self, x):
        while x.abs().max() > 0.5:
            x = x * self.act(self.first(x)).sigmoid() / 2
        return self.last(x)


def program_of(module):
    return to_static(module).program(vitrify.InputSpec([None, 4], torch.float32))


def test_a_new_module_trains_and_exports():
    net, slope = Net(nn.ReLU()), nn.PReLU()
    twin = copy.deepcopy(net)
    twin.act = copy.deepcopy(slope)
    after = program_of(net).replace("aten.relu", slope)
    assert after.parameters["act.weight"] is slope.weight
    for function in (after, twin):
        function(X).sum().backward()
    assert_same(slope.weight.grad, twin.act.weight.grad)
    session = onnxruntime.InferenceSession(after.to_onnx().SerializeToString())
    assert_same(torch.from_numpy(session.run(None, {"x": X.numpy()})[0]), twin(X).detach())
    with torch.no_grad():
        assert_same(after.to_torch().module()(X), twin(X))


def test_an_op_in_place_gets_the_replacements_result():
    net = Net(nn.ReLU(inplace=True))
    after = program_of(net).replace("aten.relu_", torch.sin)
    net.act = nn.Identity()
    net.first.register_forward_hook(lambda _, __, v: v.sin())
    with torch.no_grad():
        assert_same(after(X), net(X))


def test_batch_norm_folds_into_a_convolution():
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU())
    net(images := noise(4, 2, 5, 5))

    def pair(x, weight, bias, mean, variance, scale, shift):
        return F.batch_norm(F.conv2d(x, weight, bias), mean, variance, scale, shift)

    def folded(x, weight, bias, mean, variance, scale, shift):
        gain = scale / (variance + 1e-5).sqrt()
        return F.conv2d(x, weight * gain[:, None, None, None], (bias - mean) * gain + shift)

    after = to_static(net.eval()).program(images).replace(pair, folded)
    assert "aten.batch_norm" not in [op.name for op in after.ops]
    assert_same(after(images), net(images))


def test_a_pattern_need_not_spell_out_defaults():
    net = nn.Conv2d(2, 3, 3)
    program = to_static(net).program(images := noise(1, 2, 5, 5))
    after = program.replace(lambda x, w, b: F.conv2d(x, w, b), lambda x, w, b: F.conv2d(x, w))
    assert_same(after(images), F.conv2d(images, net.weight))
    with pytest.raises(ValueError, match="nothing in the program matches"):
        program.replace(lambda x, w, b: F.conv2d(x, w, b, dilation=2), F.conv2d)


def test_extract_drops_later_layers_and_their_parameters():
    net = nn.Sequential(nn.Linear(4, 5), nn.ReLU(inplace=True), nn.Linear(5, 2))
    program = program_of(net)
    part = program.extract(*program.ops[:2])
    assert_same(part(X), (net[0](X), net[:2](X)))
    assert list(part.parameters) == ["0.weight", "0.bias"]


def test_code():
    net = nn.Sequential(Net(nn.GELU()), nn.LayerNorm(2), nn.Softmax(-1))
    names, program = {}, program_of(torch.no_grad()(net))
    exec(program.code, names)
    assert torch.equal(names["main"](program.parameters, X), net(X))
