"""`vitrify ops`: op frequency, summed over functions, saved programs and ONNX models."""

from __future__ import annotations

import importlib.util
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

import vitrify
from vitrify.cli.arguments import reject_option
from vitrify.cli.failures import CommandError, InputError
from vitrify.cli.output import console, progress
from vitrify.cli.programs import AsJson, find_program, is_saved
from vitrify.inspection.frequency import OpFrequency, total
from vitrify.inspection.onnx_models import count_onnx_ops

_LONGEST_BAR = 24
_TARGET = re.compile(r"(\.py|^[\w.]+):[\w.()]+$")


def ops(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="PROGRAM",
            help="FILE.py:FUNCTION followed by its arguments, FILE.vit, or FILE.onnx.",
        ),
    ],
    top: Annotated[int | None, typer.Option(min=1, help="Show only this many rows.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count ops and producer->consumer pairs, in one program or several.

    \b
    vitrify ops examples/heat.py:solve 'f64[n,n]' 500 model.onnx
    """
    from vitrify.api.inspecting import fused_pairs, module_counts

    counts, fused, in_modules = [], Counter[str](), Counter[str]()
    for word, *arguments in _split(words):
        if _is_onnx(word):
            counts.append(_count_model(word, arguments))
            continue
        program = find_program(word, arguments)
        with progress(f"Counting {word}"):
            counts.append(vitrify.op_frequency(program))
            fused.update(fused_pairs(program))
            in_modules.update(module_counts(program))
    singles, pairs = (rows[:top] for rows in total(counts))
    modules = in_modules.most_common(top)
    if as_json:
        shown = {name: fused[name] for name, _ in pairs if fused[name]}
        tables = {"ops": dict(singles), "pairs": dict(pairs), "fused": shown}
        print(json.dumps(tables | ({"modules": dict(modules)} if modules else {})))
    else:
        width = max((len(name) for name, _ in singles + pairs + modules), default=0)
        _print_bars("Ops", singles, {}, width)
        print()
        _print_bars("Pairs", pairs, fused, width)
        if modules:
            print()
            _print_bars("Modules", modules, {}, width)


def _is_onnx(word: str) -> bool:
    return word.lower().endswith(".onnx")


def _split(words: Sequence[str]) -> list[list[str]]:
    """Each program's word, with the arguments that follow it."""
    groups: list[list[str]] = []
    for word in map(reject_option, words):
        if not groups or _is_onnx(word) or is_saved(word) or _TARGET.search(word):
            groups.append([])
        groups[-1].append(word)
    return groups


def _count_model(filename: str, arguments: Sequence[str]) -> OpFrequency:
    if arguments:
        raise InputError(
            f"the model {filename} takes no arguments, but {arguments[0]!r} follows it"
        )
    if importlib.util.find_spec("onnx") is None:
        raise CommandError(f"reading {filename} needs vitrify's `onnx` extra")
    try:
        with progress(f"Reading {filename}"):
            return count_onnx_ops(Path(filename))
    except OSError as error:
        raise InputError(f"cannot read {filename}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {filename}: {error}") from None


def _print_bars(
    title: str, rows: Sequence[tuple[str, int]], fused: Mapping[str, int], width: int
) -> None:
    out = console()
    out.print(title, style="bold")
    block = "█" if sys.stdout.isatty() and not out.options.ascii_only else "#"
    for name, count in rows:
        most = rows[0][1]
        bar = block * max(round(_LONGEST_BAR * count / most), 1)
        remark = f"{fused[name]} fused" if fused.get(name) else ""
        out.print(f"  {name:{width}}  {count:{len(str(most))}}  ", end="")
        out.print(bar.ljust(_LONGEST_BAR + 2) if remark else bar, style="cyan", end="")
        out.print(remark, style="dim")
    if not rows:
        out.print("  none")
