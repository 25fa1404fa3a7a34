"""One function's source, as a file that holds nothing else, for another process to compile.

The function keeps its lines and columns, since its code object is matched by them.

    class Net:
        KEY = "secret"                   class Net:
        @retry(KEY)                ->        @...
        def f(self): return np.e             def f(self): return np.e
"""

from __future__ import annotations

import ast

from vitrify.syntax import scopes
from vitrify.syntax.source import Definition, SourceFile
from vitrify.syntax.trees import first_line


def excerpt(definition: Definition, file: SourceFile) -> tuple[str, str, tuple[str, ...]]:
    """What `receive_source` takes."""
    node, owner = definition.node, definition.class_name
    header = f"class {owner}:" if owner else ""
    lines = file.text.encode().split(b"\n")[node.lineno - 1 : node.end_lineno]
    lines[-1] = lines[-1][: node.end_col_offset]
    indent, lines[0] = lines[0][: node.col_offset], lines[0][node.col_offset :]
    text = b"\n".join(lines).decode()
    before = [""] * node.lineno
    above = max(first_line(node) - 2, 0)
    if isinstance(node, ast.Lambda):
        before[above if owner else -1], text = f"{header}(", f"{text})"
        before[-1] = before[-1].ljust(node.col_offset)
    else:
        before[above] = header or "if True:" * bool(indent)
        before[-1] = indent.decode()
        for decorator in node.decorator_list:
            before[decorator.lineno - 1] = f"{before[-1]}@..."
    # These change how CPython compiles the function's calls.
    imported = file.imported & {"super", *scopes.identifiers(node)}
    return (
        file.filename,
        "\n".join([*before[:-1], f"{before[-1]}{text}\n"]),
        tuple(sorted(imported)),
    )
