"""Static modules run and train as the modules that they were made from."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from support import BACKENDS, host_calls, models, to_static
from support.tensors import SAMPLES, assert_same, case, check, noise, observe
from torch import nn

import vitrify


def assert_trains_alike(module, calls, host=False, backend=None):
    """Outputs, gradients and the whole state agree over steps of an optimiser."""
    twin = copy.deepcopy(module)
    static = to_static(twin, backend=backend)
    optimisers = [
        torch.optim.SGD([*m.parameters(), torch.zeros(1)], lr=0.1) for m in (static, module)
    ]
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    for arguments in calls * 2:
        got, want = observe(static, arguments), observe(module, arguments)
        assert_same(got, want)
        for result, optimiser in zip((got.result, want.result), optimisers):
            first = result[0] if isinstance(result, tuple) else result
            optimiser.zero_grad()
            if first.requires_grad:
                first.square().mean().backward()
                optimiser.step()
        assert_same([p.grad for p in static.parameters()], [p.grad for p in module.parameters()])
        assert_same(static.state_dict(), module.state_dict())
        static.load_state_dict(module.state_dict())  # Or rounding would grow from step to step.
    assert host or not host_calls(static.program(*calls[0]))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", models.CASES)
def test_control_flow(name, backend):
    assert_trains_alike(*models.CASES[name](), backend=backend)


IMAGES = [noise(2, 3, 8, 8), noise(3, 3, 10, 10, seed=1)]
SEQUENCES = [noise(3, 2, 4), noise(5, 3, 4, seed=1)]
LAYERS = {
    "convolutions": lambda: (
        nn.Sequential(
            *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True)),
            *(nn.MaxPool2d(2), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2), nn.Dropout2d()),
            *(nn.ConvTranspose2d(4, 2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        ),
        IMAGES,
    ),
    "cumulative batch norm": lambda: (nn.BatchNorm1d(4, momentum=None), SAMPLES[:3]),
    "lstm": lambda: (nn.LSTM(4, 3, num_layers=2, bidirectional=True), SEQUENCES),
    "gru": lambda: (nn.GRU(4, 3, batch_first=True), SEQUENCES),
    "encoder": lambda: (nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), SEQUENCES),
    "weight norm": lambda: (nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)), SAMPLES),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_of_pytorch(name, training):
    module, calls = LAYERS[name]()
    assert_trains_alike(module.train(training), calls)


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 3)
        self.experts = nn.ModuleDict({name: nn.Linear(4, 4) for name in "abc"})
        self.scales = nn.ParameterList([torch.ones(4) for _ in range(3)])

    def forward(self, x, *, floor=0.0):
        weights, chosen = self.gate(x).softmax(-1).max(-1)
        out = torch.zeros_like(x)
        for index, expert in enumerate(self.experts.values()):
            (rows,) = torch.where((chosen == index) & (weights > floor))
            if rows.numel() == 0:
                continue
            out.index_add_(0, rows, expert(x[rows]) * weights[rows, None] * self.scales[index])
        return out


def test_expert_routing():
    assert_trains_alike(Router(), SAMPLES)


def test_keyword_arguments():
    module = Router()
    static = to_static(module)
    for floor in (0.0, 0.5, 0.9):
        assert_same(static(x=SAMPLES[0], floor=floor), module(SAMPLES[0], floor=floor))


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("steps", torch.tensor(0))
        self.calls, self.latest = 0, None

    def forward(self, x):
        if self.training and x.std() > 0.9:
            self.steps += 1
            self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        self.calls += 1
        self.latest = x.detach()
        return (x - self.mean) * self.calls


def test_buffers_and_attributes_are_written():
    assert_trains_alike(Averaging(), SAMPLES, host=True)


def test_the_static_module_is_the_same_module():
    module = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(4))
    static, x = to_static(module), SAMPLES[0]
    assert isinstance(static, nn.Sequential) and static.__wrapped__ is module
    assert list(map(id, static.parameters())) == list(map(id, module.parameters()))
    assert list(static.program(x).parameters.keys() ^ module.state_dict().keys()) == []
    assert not torch.equal(static(x), static(x))
    changes = [
        static.eval,
        module.double,
        lambda: static.load_state_dict({k: v + 1 for k, v in module.state_dict().items()}),
        lambda: setattr(module[0], "bias", None),
        lambda: module.append(nn.Tanh()),
        lambda: module.requires_grad_(False),
        lambda: setattr(module[0], "forward", lambda x: x * 2),
    ]
    for change in changes:
        change()
        x = x.to(module[0].weight.dtype)
        assert_same(static(x), module(x))
        assert_same(static.forward(x), module(x))


def test_copies_are_static_and_separate():
    static = to_static(Router())
    for other in (copy.deepcopy(static), pickle.loads(pickle.dumps(static))):
        assert other.gate.weight is not static.gate.weight and hasattr(other, "program")
        assert_same(other(SAMPLES[0]), static(SAMPLES[0]))


def test_static_modules_nest():
    inner = nn.Linear(4, 4)
    assert_trains_alike(nn.Sequential(to_static(inner), nn.ReLU()), SAMPLES)


def test_a_decorated_forward():
    class Halving(nn.Linear):
        @to_static
        def forward(self, x):
            while x.norm() > 1:
                x = x / 2
            return super().forward(x)

    module = Halving(4, 2)
    assert_same(module(SAMPLES[0]), Halving.forward.__wrapped__(module, SAMPLES[0]))


def test_hooks_come_and_go():
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    static, x, seen = to_static(module), SAMPLES[0], []
    assert_same(static(x), module(x))
    adders = [
        lambda: module[0].register_forward_hook(lambda m, args, y: -y if y.sum() > 0 else None),
        lambda: module[1].register_forward_pre_hook(lambda m, args: args[0] * 2),
        lambda: static.register_forward_hook(lambda m, args, y: seen.append(y.shape)),
        lambda: module[1].register_full_backward_hook(lambda m, i, o: seen.append("back")),
        lambda: nn.modules.module.register_module_forward_hook(lambda m, args, y: y + 1),
    ]
    for add in adders:
        with add():
            outcomes = []
            for function in (static, module):
                (y := function(x)).sum().backward()
                outcomes.append((y, seen[:]))
                seen.clear()
            assert_same(*outcomes)
        assert_same(static(x), module(x))


WEIGHT = nn.Parameter(noise(4, 4))


@torch.autocast("cpu", dtype=torch.bfloat16)
def in_low_precision(x):
    return x @ WEIGHT


@case()
def test_modes_as_blocks_and_decorators(x):
    with torch.no_grad():
        frozen = x @ WEIGHT
        with torch.enable_grad():
            live = x @ WEIGHT
        while frozen.norm() > 1:
            frozen = frozen @ WEIGHT / 9
    with torch.set_grad_enabled(bool(x.dim() == 1)), torch.autocast("cpu"):
        cast = x @ WEIGHT
        with torch.autocast("cpu", enabled=False):
            exact = x @ WEIGHT
    with torch.inference_mode():
        inferred = x @ WEIGHT
    low = in_low_precision(x)
    return (
        frozen,
        live,
        cast,
        cast.dtype,
        exact,
        inferred.is_inference(),
        low,
        low.dtype,
        x @ WEIGHT,
    )


@case(*SAMPLES, host=True)
def test_host_calls_see_the_mode(x):
    with torch.no_grad():
        inside = vitrify.not_to_static(torch.is_grad_enabled)()
    torch.set_grad_enabled(False)
    switched = x @ WEIGHT, torch.is_grad_enabled()
    torch.set_grad_enabled(True)
    return inside, switched, x @ WEIGHT


class Rounding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, step):
        ctx.save_for_backward(x)
        ctx.step = step
        return (x / step).round() * step

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].abs().lt(2), None


class Clipping(Rounding):
    @staticmethod
    def forward(ctx, x, step):
        ctx.save_for_backward(x)
        return x / x.max() if x.max() > step else x.clone()


class Halving(Rounding):
    @classmethod
    def apply(cls, x, step):
        return super().apply(x / 2, step)


class Custom(nn.Linear):
    def forward(self, x):
        y = self.function.apply(super().forward(x), 0.5)
        return y if y.sum() > 0 else -y


@pytest.mark.parametrize("function, host", [(Rounding, False), (Halving, False), (Clipping, True)])
def test_custom_gradients(function, host):
    module = Custom(4, 4)
    module.function = function
    assert_trains_alike(module, SAMPLES, host)


class Slope(nn.Linear):
    def forward(self, x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(super().forward(x).tanh().sum(), x, create_graph=True)
        return slope if slope.sum() > 0 else slope * 2


def test_gradients_taken_inside():
    assert_trains_alike(Slope(4, 2), SAMPLES, host=True)


def test_a_whole_training_step():
    def train(decorate):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 1))
        optimiser = torch.optim.Adam(model.parameters())

        @decorate
        def step(x):
            optimiser.zero_grad()
            loss = model(x).square().mean()
            if loss > 0.01:
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimiser.step()
            return loss.item()

        return [step(x) for x in SAMPLES], model.state_dict()

    assert_same(train(to_static), train(lambda f: f))


def test_modules_made_on_the_way():
    layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def forward(x):
        for layer in layers[1:]:
            x = nn.Softmax(dim=-1)(layer(x))
        for index in range(len(layers)):
            x = layers[index](x)
        return x, isinstance(layers[0].weight, nn.Parameter), isinstance(x, nn.Parameter)

    check(forward, SAMPLES)


def test_a_refusal_names_the_users_line_and_not_pytorchs():
    class Recursive(nn.Module):
        def forward(self, x):
            return self(x / 2) if x.norm() > 1 else x

    with pytest.raises(vitrify.StagingError, match="recursion") as raised:
        to_static(Recursive())(SAMPLES[0])
    assert raised.value.location.file == __file__
    with pytest.warns(UserWarning, match="runs as Python"):
        assert_same(to_static(Recursive(), fallback=True)(SAMPLES[0]), Recursive()(SAMPLES[0]))


def test_numpy_programs_do_not_import_pytorch():
    code = "import sys, numpy, vitrify; vitrify.to_static(numpy.negative)(numpy.ones(2)); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_each_kind_of_call_is_staged_once():
    static = to_static(lambda x: x + 1)
    for _ in range(2):
        for x in (1.0, noise(2), noise(3), noise(2).numpy(), noise(2, 2), noise(4)):
            assert_same(static(x), x + 1)
    assert static._dispatcher.count == 5


def test_a_loop_differentiates_in_every_way_after_a_run_without_gradients():
    def shrink(x):
        while x.norm() > 1:
            x = x.sin() / 2
        return x.add_(1)

    def derivatives(function):
        x = SAMPLES[0]
        plain = function(x)
        with torch.autograd.forward_ad.dual_level():
            dual = function(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)))
            tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
        leaf = x.clone().requires_grad_()
        backward = torch.autograd.grad(function(leaf).sum(), leaf)
        return (
            plain,
            plain._version,
            tangent,
            backward,
            torch.func.grad(lambda x: function(x).sum())(x),
        )

    assert_same(derivatives(to_static(shrink)), derivatives(shrink))
