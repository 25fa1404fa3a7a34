"""Modules of working size, in inference and for a training step: eager, vitrify and its peers."""

import argparse
import statistics
import warnings

import torch
from harness import best_times, print_table
from torch import nn

import vitrify

PEERS = {"TorchScript": torch.jit.script, "torch.compile": torch.compile}


class GatedCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(48, 64)

    def forward(self, xs):
        state = xs.new_zeros(xs.size(1), 32)
        for t in range(xs.size(0)):
            gate, update = self.mix(torch.cat([xs[t], state], 1)).chunk(2, 1)
            state = torch.lerp(state, update.tanh(), gate.sigmoid())
        return state


class Pendulums(nn.Module):
    def __init__(self):
        super().__init__()
        self.drag = nn.Parameter(torch.tensor(0.1))

    def forward(self, angle):
        speed = torch.zeros_like(angle)
        for _ in range(50):
            speed = speed - 0.01 * (angle.sin() + self.drag * speed)
            angle = angle + 0.01 * speed
        return angle


class NormedGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(256))

    def forward(self, x):
        x = x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * self.scale
        return x + 0.5 * x * (1 + (0.8 * (x + 0.04 * x**3)).tanh())


CASES = {GatedCell: (20, 8, 16), Pendulums: (256,), NormedGate: (2048, 256)}


def step(version, module, x):
    y = version(x)
    return torch.autograd.grad(y.square().mean(), [*module.parameters()]) if y.requires_grad else y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="torch.compile takes minutes")
    converters = {"vitrify": vitrify.to_static, **(PEERS if parser.parse_args().peers else {})}
    warnings.simplefilter("ignore")
    for is_training in (False, True):
        torch.set_grad_enabled(is_training)
        rows, speeds = [], []
        for build, shape in CASES.items():
            module, x = build(), torch.randn(shape)
            versions = [module, *(convert(module) for convert in converters.values())]
            for version in versions * 3:
                found, wanted = step(version, module, x), step(module, module, x)
                torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-5)
            runs = [lambda m, x, each=each: step(each, m, x) for each in versions]
            eager, *others = best_times(runs, lambda m=module, x=x: [m, x], seconds=1)
            speeds.append([eager / each for each in others])
            rows.append([build.__name__, f"{eager * 1e6:.0f}", *(f"{s:.1f}" for s in speeds[-1])])
        means = (f"{statistics.geometric_mean(each):.1f}" for each in zip(*speeds, strict=True))
        headings = ["Training" if is_training else "Inference", "Eager µs", *converters]
        print_table(headings, [*rows, ["Geometric mean", "", *means]])


if __name__ == "__main__":
    main()
