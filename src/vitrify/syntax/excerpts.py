"""One function's source, as a file that holds nothing else, for another process to compile.

The function keeps its lines and columns, since its code object is matched by them.

    import numpy as np
    class Net:                           class Net:
        KEY = "secret"
        @retry(KEY)                ->        @...
        def f(self): return np.e             def f(self): return np.e
                                         import np
"""

from __future__ import annotations

import ast

from vitrify.syntax import scopes
from vitrify.syntax.source import Definition, SourceFile


def excerpt(definition: Definition, file: SourceFile) -> str:
    node, owner = definition.node, definition.class_name
    header = f"class {owner}:" if owner else ""
    lines = file.text.encode().split(b"\n")[node.lineno - 1 : node.end_lineno]
    lines[-1] = lines[-1][: node.end_col_offset]
    indent, lines[0] = lines[0][: node.col_offset], lines[0][node.col_offset :]
    text = b"\n".join(lines).decode()
    before = [""] * node.lineno
    if isinstance(node, ast.Lambda):
        before[0], text = f"{header}(", f"{text})"
        before[-1] = before[-1].ljust(node.col_offset)
    else:
        before[0] = header or "if True:" * bool(indent)
        before[-1] = indent.decode()
        for decorator in node.decorator_list:
            before[decorator.lineno - 1] = f"{before[-1]}@..."
    # These change how CPython compiles the function's calls.
    imported = file.imported & {"super", *scopes.identifiers(node)}
    return "\n".join(before) + text + "".join(f"\nimport {name}" for name in sorted(imported))
