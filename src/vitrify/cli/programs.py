"""The program that a command looks into: a target staged for its arguments, or a saved file."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

import vitrify
from vitrify import Program, to_static
from vitrify.cli.arguments import Call, parse_arguments, reject_option
from vitrify.cli.failures import InputError, users_code
from vitrify.cli.output import progress
from vitrify.cli.runs import seed_global_generators
from vitrify.cli.targets import Target, load_target
from vitrify.lazy_dataclasses import lazy_dataclass

ProgramWord = Annotated[
    str,
    typer.Argument(
        metavar="FILE.py:FUNCTION",
        callback=reject_option,
        help="A function, decorated or not, a PyTorch module, or a saved program: FILE.vit.",
    ),
]
OpenArgumentWords = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ARG",
        help="f32[1000,8] for an array, torch.float32[1000,8] for a tensor, f32[n,8] or f32[?,8] "
        "to leave a size open, a Python literal, or a .npy or .pt file. NAME=ARG passes a keyword.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@lazy_dataclass(frozen=True)
class Subject:
    target: Target
    call: Call

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        with (
            progress("Staging"),
            users_code(f"staging {self.target.name}", self.target.file),
            contextlib.redirect_stdout(sys.stderr),
        ):
            yield


@lazy_dataclass(frozen=True)
class Staged(Subject):
    program: Program


def is_saved(word: str) -> bool:
    return word.lower().endswith(".vit")


def find_subject(word: str, arguments: Sequence[str] | None, seed: int = 0) -> Subject:
    call = parse_arguments(arguments, seed, open_sizes=True)
    seed_global_generators(seed)
    target = load_target(word, call, seed)
    return Subject(target, target.fitted(call))


def stage(word: str, arguments: Sequence[str] | None, seed: int = 0) -> Staged:
    subject = find_subject(word, arguments, seed)
    target, call = subject.target, subject.call
    with subject.staging():
        return Staged(target, call, to_static(target.function).program(*call.args, **call.kwargs))


def find_program(word: str, arguments: Sequence[str] | None) -> Program:
    if not is_saved(word):
        return stage(word, arguments).program
    if arguments:
        raise InputError(f"the saved program {word} takes no arguments here")
    try:
        return vitrify.load(word)
    except OSError as error:
        raise InputError(f"cannot read {word}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(str(error)) from None
