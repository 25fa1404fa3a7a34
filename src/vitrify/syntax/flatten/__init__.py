"""Flattening: the same program, with one operation a statement.

    return relu(conv(x)) + 1        conv_var = conv(x)
                                    relu_var = relu(conv_var)
                                    return relu_var + 1

One flattener serves people and staging. It is built in layers, each a subclass of the one before:
emitter, expressions, conditions, comprehensions, assignments, statements, definitions.
"""

from __future__ import annotations

import ast
from collections.abc import Collection

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax import scopes
from vitrify.syntax.flatten.definitions import Flattener, lambda_as_def
from vitrify.syntax.flatten.emitter import Job
from vitrify.syntax.flatten.names import Namer
from vitrify.syntax.grammar import require_known
from vitrify.syntax.patterns import STAGING_BUILTINS, STAGING_BUILTINS_NAME
from vitrify.syntax.trees import copy_tree, deep_recursion, replaced

__all__ = [
    "STAGING_BUILTINS",
    "STAGING_BUILTINS_NAME",
    "Flattened",
    "flatten_for_staging",
    "flatten_module",
]


@lazy_dataclass(frozen=True)
class Flattened:
    function: ast.FunctionDef
    """A fresh tree. Each node has the position of the user's code that it came from."""
    temporaries: set[str]
    """The names that flattening made up, those in and of `synthetic` included."""
    synthetic: set[ast.FunctionDef]
    """The nested functions that flattening made. They are flat too."""


def flatten_for_staging(node: ast.FunctionDef | ast.Lambda) -> Flattened:
    """Flatten the body of a function, but not those of the functions and classes in it.

    Beyond what `flatten_module` does, every test, iterable, context manager, callee and returned
    value is a name or a constant, and `assert`, `match` and decorators are spelled out. Temporaries
    are not deleted. The type of an `except` clause is a dotted name, a tuple of them, or a call
    of a synthetic function.
    """
    namer = Namer(scopes.identifiers(node))
    job = Job(staging=True, rebound=scopes.rebound_from_afar(node))
    function = lambda_as_def(node, "lambda_fn") if isinstance(node, ast.Lambda) else node
    with deep_recursion():
        body = Flattener(job, function, namer).body()
    function = copy_tree(replaced(function, body=body))
    synthetic = {
        nested
        for statement in function.body
        for nested in ast.walk(statement)
        if isinstance(nested, ast.FunctionDef) and nested.name in namer.made
    }
    return Flattened(function, namer.made, synthetic)


def flatten_module(
    module: ast.Module,
    filename: str,
    only: Collection[ast.AST] | None = None,
    rebound: Collection[str] = (),
) -> ast.Module:
    """Flatten all of `module`, or `only` some functions in it. The result shares nodes with it.

    `rebound` names the variables that code outside `module` declares `global` or `nonlocal`.
    """
    require_known(module, filename, "<module>", "Flatten the functions that do without it.")
    job = Job(staging=False, rebound={*rebound, *scopes.rebound_from_afar(module)}, only=only)
    with deep_recursion():
        flattener = Flattener(job, module, Namer(scopes.identifiers(module)))
        return replaced(module, body=flattener.body())
