"""`vitrify.flatten`: source that does what the given code does, one operation a statement."""

from __future__ import annotations

import ast
import inspect
import io
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType

from vitrify.errors import StagingError
from vitrify.pytorch import imported_torch
from vitrify.syntax import scopes
from vitrify.syntax.flatten import flatten_module
from vitrify.syntax.flatten.definitions import lambda_as_def
from vitrify.syntax.flatten.names import Namer
from vitrify.syntax.flatten.splice import splice
from vitrify.syntax.source import SourceFile, find_source
from vitrify.syntax.trees import (
    first_line,
    function_def,
    load,
    located,
    recompiling,
    replaced,
    signature,
)

Named = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def flatten(source_or_object: object, only: Iterable[str] | None = None) -> str:
    """Rewrite source text, a function or a class to have one operation a statement.

    `only` limits the rewrite to the functions of these names, plain (`"construct"`) or qualified
    (`"Net.construct"`). Comments, and code that needs no change, stay as they are written.
    """
    names = None if only is None else [only] if isinstance(only, str) else list(only)
    if isinstance(source_or_object, str):
        text = _flatten_text(source_or_object, names)
    elif isinstance(source_or_object, type):
        text = _flatten_part(*_find_class(source_or_object), names)
    else:
        function = _function_of(source_or_object)
        definition, file = find_source(function.__code__, function.__globals__)
        text = _flatten_part(definition.node, file, names)
    try:
        _check_syntax(text)
    except SyntaxError as error:
        raise ValueError(f"Python cannot compile this code once it is flat: {error.msg}") from error
    return text


def _check_syntax(source: str) -> None:
    with recompiling():
        compile(source, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _flatten_text(source: str, names: list[str] | None) -> str:
    source = io.StringIO(source.removeprefix("\ufeff"), newline=None).read()
    _check_syntax(source)
    if not source:
        return source
    tree = SourceFile("<source>", source).tree
    flat = flatten_module(tree, "<source>", None if names is None else _select(tree, names))
    line_count = source.removesuffix("\n").count("\n") + 1
    return splice(source, tree, flat.body, range(1, line_count + 1))


def _flatten_part(node: Named | ast.Lambda, file: SourceFile, names: list[str] | None) -> str:
    """One definition out of a file, with as much around it as it needs to keep its meaning."""
    lines = range(first_line(node), (node.end_lineno or node.lineno) + 1)
    classes = _classes_around(node, file.tree)
    namer = Namer(scopes.identifiers(node))
    if isinstance(node, ast.Lambda):
        node, lines = lambda_as_def(node, namer.new("lambda", "_fn")), range(0)

    module = ast.Module([node], [])
    only: Sequence[ast.AST] | None = None if isinstance(node, ast.ClassDef) else [node]
    if names is not None:
        only = _select(module, names, "".join(f"{owner.name}." for owner in classes))
    flat = flatten_module(module, file.filename, only, scopes.rebound_from_afar(file.tree)).body

    result = node.name
    if classes and _depends_on_class(node):
        flat, result = [replaced(classes[-1], body=flat, decorator_list=[])], classes[-1].name
    declarations = [part for part in ast.walk(node) if isinstance(part, ast.Nonlocal)]
    shared = scopes.analyse_scope(node).free & {n for part in declarations for n in part.names}
    if shared:
        body = [*flat, ast.Return(load(result))]
        maker = function_def(namer.new(f"make_{result}", "_fn"), signature(*sorted(shared)), body)
        flat = [located(maker, node)]

    text = splice(file.text, file.tree, flat, lines)
    if _postpones_annotations(file.tree) and _has_annotations(node):
        return f"from __future__ import annotations\n\n\n{text}"
    return text


def _function_of(target: object) -> FunctionType:
    """The function behind decorators, a bound method, a callable object or a PyTorch module."""
    function = inspect.unwrap(target) if callable(target) else target
    if (torch := imported_torch()) and isinstance(function, torch.nn.Module):
        function = inspect.unwrap(function.forward)
    function = getattr(function, "__func__", function)
    if callable(function) and not isinstance(function, FunctionType):
        function = inspect.unwrap(type(function).__call__)
    if not isinstance(function, FunctionType):
        raise TypeError(
            "flatten takes source text, or a function or class written in Python, "
            f"not {type(target).__name__}"
        )
    return function


def _find_class(cls: type) -> tuple[ast.ClassDef, SourceFile]:
    """By its methods, which also works in a notebook and tells classes of one name apart."""
    found = None
    for member in vars(cls).values():
        member = member.fget if isinstance(member, property) else member
        member = getattr(member, "__func__", member)
        method = inspect.unwrap(member) if isinstance(member, FunctionType) else None
        if isinstance(method, FunctionType):
            code = method.__code__
            if code.co_qualname == f"{cls.__qualname__}.{code.co_name}":
                definition, file = find_source(code, method.__globals__)
                found = _classes_around(definition.node, file.tree)[-1], file
    if found:
        return found

    try:
        lines, index = inspect.findsource(cls)
    except (OSError, TypeError):
        lines, index = [], 0
    file = SourceFile(cls.__module__, "".join(lines))
    for node in ast.walk(file.tree):
        if isinstance(node, ast.ClassDef) and first_line(node) <= index + 1 <= node.lineno:
            return node, file
    raise StagingError(
        f"The source of class {cls.__qualname__} cannot be found.", "pass its source as text."
    )


def _classes_around(node: ast.stmt | ast.expr, tree: ast.Module) -> list[ast.ClassDef]:
    """Outermost first."""
    start = node.lineno, node.col_offset
    return [
        owner
        for owner in ast.walk(tree)
        if isinstance(owner, ast.ClassDef)
        and (first_line(owner.body[0]), owner.body[0].col_offset) <= start
        and node.lineno <= (owner.end_lineno or 0)
    ]


def _depends_on_class(node: Named) -> bool:
    """Whether `node` uses `super()` or a private name."""
    if isinstance(node, ast.ClassDef):
        return False
    attributes = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    variables = scopes.identifiers(node)
    is_private = any(n.startswith("__") and not n.endswith("__") for n in variables | attributes)
    return is_private or not variables.isdisjoint(["super", "__class__"])


def _postpones_annotations(tree: ast.Module) -> bool:
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    features = [alias for node in imports if node.module == "__future__" for alias in node.names]
    return any(feature.name == "annotations" for feature in features)


def _has_annotations(node: ast.AST) -> bool:
    fields = "annotation", "returns"
    return any(getattr(part, field, None) for part in ast.walk(node) for field in fields)


def _select(tree: ast.Module, names: list[str], prefix: str = "") -> list[ast.AST]:
    """The functions that `names` refer to."""
    functions = list(_functions(tree, prefix))
    selected: list[ast.AST] = []
    for name in names:
        matches = [node for path, node in functions if f".{path}".endswith(f".{name}")]
        if not matches:
            known = ", ".join(sorted({path for path, _ in functions})) or "none"
            raise ValueError(f"there is no function named {name!r}; the functions are: {known}")
        selected += matches
    return selected


def _functions(owner: Named | ast.Module, prefix: str) -> Iterator[tuple[str, Named]]:
    for node in scopes.own_nodes(owner.body):
        if isinstance(node, Named):
            if not isinstance(node, ast.ClassDef):
                yield prefix + node.name, node
            yield from _functions(node, f"{prefix}{node.name}.")
