"""`vitrify show`: a function at one step of its way to machine code."""

from __future__ import annotations

import enum
from typing import Annotated

import typer

import vitrify
from vitrify import Program
from vitrify.cli.arguments import Call
from vitrify.cli.failures import InputError
from vitrify.cli.output import print_code, progress
from vitrify.cli.programs import (
    OpenArgumentWords,
    ProgramWord,
    find_program,
    find_subject,
    is_saved,
)
from vitrify.cli.targets import load_target
from vitrify.ops.tensors import uses_tensors


class Form(enum.StrEnum):
    code = enum.auto()
    ir = enum.auto()
    tree = enum.auto()
    optimized = enum.auto()
    fused = enum.auto()
    explain = enum.auto()
    llvm = enum.auto()
    asm = enum.auto()


_LANGUAGES = {Form.code: "python", Form.llvm: "llvm", Form.asm: "gas"}


def show(
    target: ProgramWord,
    arguments: OpenArgumentWords = None,
    form: Annotated[Form, typer.Option("--as", help="The step to show.")] = Form.ir,
    depth: Annotated[int | None, typer.Option(min=1, help="Levels of a tree to draw.")] = None,
    shapes: Annotated[bool, typer.Option("--shapes", help="Put types in a tree.")] = False,
) -> None:
    """Show a function's flat code, program, tree, kernels or machine code. Nothing is run.

    \b
    vitrify show examples/heat.py:solve 'f64[n,n]' 500 --as explain
    """
    if form is Form.code:
        text = _code(target, arguments or [])
    elif form is Form.explain and not is_saved(target):
        subject = find_subject(target, arguments)
        with subject.staging():
            static = vitrify.to_static(subject.target.function)
            text = static.explain(*subject.call.args, **subject.call.kwargs)
    else:
        program = find_program(target, arguments)
        with progress("Compiling"):
            text = _text(program, form, depth, shapes)
    print_code(text, _LANGUAGES.get(form))


def _code(target: str, arguments: list[str]) -> str:
    """The arguments are not read: their number tells a factory from a function."""
    if is_saved(target):
        raise InputError(f"the saved program {target} has no source; try --as ir")
    try:
        return vitrify.flatten(load_target(target, Call(tuple(arguments), {})).function)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def _text(program: Program, form: Form, depth: int | None, shapes: bool) -> str:
    match form:
        case Form.ir:
            return str(program)
        case Form.tree:
            return program.tree(depth=depth, shapes=shapes)
        case Form.optimized:
            return str(program.optimized())
        case Form.fused:
            return program.optimized().tree(depth=depth, shapes=shapes)
        case Form.explain:
            return program.explain()
    if uses_tensors(program._graph):
        raise InputError(
            f"{program._graph.name} runs on PyTorch's operators, so it has no {form}; try --as ir"
        )
    from vitrify.backends import native  # LLVM loads only when it is needed.

    return (native.optimised_ir if form is Form.llvm else native.assembly)(program._graph)
