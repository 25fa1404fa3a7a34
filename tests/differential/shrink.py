"""Makes a failing program smaller, one edit of its syntax tree at a time, while it still fails."""

import ast

from differential.programs import tidy

_BLOCKS = ("body", "orelse", "finalbody")
_COMPOUND = (ast.If, ast.For, ast.While, ast.Try)


def shrink(source, still_fails):
    tried = {source}
    while True:
        before = source
        for edits in (_statement_edits, _expression_edits):
            source = _apply_each(source, edits, still_fails, tried)
        if source == before:
            return source


def _apply_each(source, edits, still_fails, tried):
    position = 0
    while position < len(possible := list(edits(tree := ast.parse(source)))):
        owner, field, value = possible[position]
        setattr(owner, field, value)
        candidate = tidy(tree)
        if candidate not in tried and _compiles(candidate) and still_fails(candidate):
            source = candidate
        else:
            position += 1
        tried.add(candidate)
    return source


def _compiles(source):
    try:
        compile(source, "<shrunk>", "exec")
    except SyntaxError:
        return False
    return True


def _without_each(owner, field, filler=()):
    items = getattr(owner, field)
    for index in reversed(range(len(items))):
        yield owner, field, items[:index] + items[index + 1 :] or list(filler)


def _functions(tree):
    return [node for node in tree.body if isinstance(node, ast.FunctionDef)]


def _statement_edits(tree):
    """Each edit is a node, one of its fields and a new value for that."""
    if len((calls := tree.body[-1].value).elts) > 1:
        yield from _without_each(calls, "elts")
    for function in _functions(tree):
        if function.name != "f":
            yield tree, "body", [node for node in tree.body if node is not function]
        for owner in ast.walk(function):
            if isinstance(owner, ast.stmt | ast.ExceptHandler | ast.match_case):
                yield from _block_edits(owner)


def _block_edits(owner):
    for field in _BLOCKS:
        block = getattr(owner, field, None)
        if not block:
            continue
        yield from _without_each(owner, field, [ast.Pass()] if field == "body" else [])
        for index, statement in enumerate(block):
            for inner in _BLOCKS if isinstance(statement, _COMPOUND) else ():
                if lifted := getattr(statement, inner, None):
                    yield owner, field, block[:index] + lifted + block[index + 1 :]


def _expression_edits(tree):
    for owner in (node for function in _functions(tree) for node in ast.walk(function)):
        if isinstance(owner, ast.List):
            yield from _without_each(owner, "elts")
        for field, held in ast.iter_fields(owner):
            if isinstance(held, list):
                for index, item in enumerate(held):
                    for part in _parts(item):
                        yield owner, field, [*held[:index], part, *held[index + 1 :]]
            elif field != "func":
                yield from ((owner, field, part) for part in _parts(held))


def _parts(node):
    """What an expression could be replaced by."""
    if isinstance(node, ast.Call):
        parts = [getattr(node.func, "value", None), *node.args]
    elif isinstance(node, ast.Dict):
        parts = [ast.Dict([key], [value]) for key, value in zip(node.keys, node.values)]
        parts = parts if len(parts) > 1 else []
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Slice):
        parts = ast.iter_child_nodes(node)
    else:
        parts = []
    return [
        part
        for part in parts
        if isinstance(part, ast.expr)
        and not isinstance(part, ast.Slice)
        and getattr(part, "id", None) != "np"
    ]
