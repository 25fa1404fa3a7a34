"""`vitrify bench`: no time is printed for a compiled function that differs from the eager one."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vitrify.api.static import StaticFunction, with_open_sizes
from vitrify.cli import tensors
from vitrify.cli.arguments import ArgumentWords, Call, Seed, parse_arguments
from vitrify.cli.comparison import Tolerance, first_difference
from vitrify.cli.failures import CommandError, InputError, users_code
from vitrify.cli.output import console, print_rows, progress
from vitrify.cli.programs import ProgramWord, find_program, is_saved
from vitrify.cli.run import saved_call
from vitrify.cli.runs import (
    RandomState,
    Run,
    eagerly,
    quietly,
    run_once,
    run_times,
    seed_global_generators,
)
from vitrify.cli.targets import Target, load_target
from vitrify.inspection.durations import format_seconds
from vitrify.lazy_dataclasses import lazy_dataclass


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number.")
    return value


def amount(description: str) -> Any:
    return typer.Option(min=0, callback=_finite, metavar="NUMBER", help=description)


def bench(
    target: ProgramWord,
    arguments: ArgumentWords = None,
    seed: Seed = 0,
    seconds: Annotated[float, amount("How long to time each side.")] = 1.0,
    rtol: Annotated[float | None, amount("Relative tolerance for floats.")] = None,
    atol: Annotated[float | None, amount("Absolute tolerance for floats.")] = None,
    check: Annotated[bool, typer.Option(help="Compare with the eager run.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compile a function, check it against the eager run, and time both.

    \b
    vitrify bench examples/heat.py:solve 'f64[256,256]' 500
    """
    if os.environ.get("VITRIFY_DISABLE", "") not in ("", "0"):
        raise InputError("VITRIFY_DISABLE is set, so nothing would be compiled; unset it")
    if is_saved(target):
        return _bench_saved(target, arguments, seed, seconds, as_json)
    call = parse_arguments(arguments, seed)
    seed_global_generators(seed)
    loaded = load_target(target, call, seed)
    timings = measure(
        loaded, loaded.fitted(call), seconds, Tolerance(rtol, atol) if check else None
    )
    if as_json:
        print(json.dumps({"target": target, "checked": check, **timings.summary()}))
    else:
        verdict = "matches the eager run" if check else "was not checked against the eager run"
        console().print(f"{target} {verdict}")
        print_rows(timings.rows())
        if timings.pythons_share:
            console().print(f"{loaded.name} {timings.pythons_share}; `vitrify report` says why")


def _bench_saved(
    file: str, words: list[str] | None, seed: int, seconds: float, as_json: bool
) -> None:
    """There is no eager function to compare it with."""
    call = saved_call(program := find_program(file, None), words, seed)
    with progress("Timing"), users_code(file, Path(file)), quietly():
        first, times = run_once(program, call).seconds, run_times(program, call, seconds)
    best, compiling = min(times), max(first - min(times), 0.0)
    if as_json:
        summary = {"compiled_seconds": best, "compile_seconds": compiling}
        return print(json.dumps({"target": file, "checked": False, **summary}))
    row = ("compiled", format_seconds(best), f"best of {len(times)}")
    print_rows([row, ("compile time", format_seconds(compiling), "once")])


@lazy_dataclass(frozen=True)
class Timings:
    eager: list[float]
    compiled: list[float]
    with_open_sizes: list[float]
    first_call: float
    pythons_share: str | None

    def summary(self) -> dict[str, float]:
        eager, compiled = min(self.eager), min(self.compiled)
        return {
            "eager_seconds": eager,
            "compiled_seconds": compiled,
            "open_sizes_seconds": min(self.with_open_sizes),
            "compile_seconds": max(self.first_call - compiled, 0.0),
            "ratio": eager / compiled,
        }

    def rows(self) -> list[tuple[str, str, str]]:
        eager, compiled, opened, compiling, ratio = self.summary().values()
        return [
            ("eager", format_seconds(eager), f"best of {len(self.eager)}"),
            ("compiled", format_seconds(compiled), f"best of {len(self.compiled)}"),
            ("open sizes", format_seconds(opened), f"best of {len(self.with_open_sizes)}"),
            ("compile time", format_seconds(compiling), "once"),
            ("ratio", f"{ratio:.2f}x", "eager / compiled"),
        ]


def measure(target: Target, call: Call, seconds: float, tolerance: Tolerance | None) -> Timings:
    """Check the target, unless `tolerance` is None, and time it."""
    from vitrify.api.explaining import pythons_share

    static = StaticFunction(target.function, backend=None, fallback=True)
    opened = with_open_sizes(target.function)
    draws, restore_buffers = RandomState(), tensors.state_restorer(target.function)

    def checked_run(function: Callable[..., Any]) -> Run:
        draws.restore()
        restore_buffers()
        run = run_once(function, call).detached()
        buffers = tensors.buffers_of(target.function)
        return Run(run.seconds, run.values | {f"buffer {k}": v for k, v in buffers.items()})

    def eager_run() -> Run:
        with users_code(target.name, target.file), eagerly(), quietly():
            return checked_run(target.function)

    with progress("Running eagerly"):
        wanted = eager_run()
    with progress("Compiling"), users_code(f"compiled {target.name}", target.file), quietly():
        found, found_open = checked_run(static), checked_run(opened)
    if tolerance:
        with users_code(f"comparing the results of {target.name}", target.file):
            for each in (found, found_open):
                _check(target.name, wanted, each, tolerance, eager_run)
    first_call = found.seconds
    del wanted, found, found_open

    with progress("Timing"), users_code(f"a later run of {target.name}", target.file), quietly():
        with eagerly():
            eager = run_times(target.function, call, seconds)
        compiled, open_times = (run_times(f, call, seconds / 2) for f in (static, opened))
        share = pythons_share(static, call.args, call.kwargs)
        return Timings(eager, compiled, open_times, first_call, share)


def _check(
    name: str, wanted: Run, found: Run, tolerance: Tolerance, eager_run: Callable[[], Run]
) -> None:
    difference = first_difference(wanted.values, found.values, tolerance)
    if difference is None:
        return
    if first_difference(wanted.values, eager_run().values, tolerance):
        raise CommandError(
            f"{name} cannot be checked, because two eager runs differ: it keeps state, reads the "
            "clock or makes an unseeded generator; --no-check times it anyway"
        )
    raise CommandError(f"compiled {name} differs from the eager run: {difference}")
