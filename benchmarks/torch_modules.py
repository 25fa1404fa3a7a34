"""Small PyTorch modules with control flow: eager, vitrify, TorchScript and torch.compile."""

import one_thread  # noqa: F401

# isort: split
import argparse
import runpy
import statistics
import sys
import warnings
from pathlib import Path

import torch
from harness import best_times, print_table

import vitrify

MODELS = Path(__file__).parents[1] / "tests" / "support" / "models.py"
PEERS = {"TorchScript": torch.jit.script, "torch.compile": torch.compile}


def warmed_up(convert, module, calls):
    """The converted module, or None if it cannot be made or is wrong on some input."""
    try:
        version = convert(module)
        for arguments in calls * 3:
            torch.testing.assert_close(version(*arguments), module(*arguments), equal_nan=True)
    except Exception:
        return None
    return version


def microseconds(versions, calls, seconds):
    """The mean time of a call over the module's inputs, in the best of many rounds."""

    def rounds(version):
        def run():
            for arguments in calls:
                version(*arguments)

        return run

    best = best_times(list(map(rounds, versions)), list, seconds=seconds)
    return [time / len(calls) * 1e6 for time in best]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="torch.compile takes minutes")
    parser.add_argument("--grad", action="store_true", help="record for autograd, as in training")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each module")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(options.grad)
    converters = {"vitrify": vitrify.to_static, **(PEERS if options.peers else {})}
    rows, speeds = [], {name: [] for name in converters}
    for case, build in runpy.run_path(str(MODELS))["CASES"].items():
        module, calls = build()
        made = {name: warmed_up(convert, module, calls) for name, convert in converters.items()}
        if made["vitrify"] is None:
            sys.exit(f"vitrify is wrong on {case}")
        made = {name: version for name, version in made.items() if version is not None}
        eager, *others = microseconds([module, *made.values()], calls, options.seconds)
        ratios = {name: eager / time for name, time in zip(made, others, strict=True)}
        for name, ratio in ratios.items():
            speeds[name].append(ratio)
        cells = (f"{ratios[name]:.2f}" if name in ratios else "-" for name in converters)
        rows.append([case, f"{eager:.0f}", *cells])
    means = (f"{statistics.geometric_mean(found):.2f}" for found in speeds.values())
    print_table(["Module", "Eager µs", *converters], [*rows, ["Geometric mean", "", *means]])


if __name__ == "__main__":
    main()
