"""The syntax that the rewriters know. Whatever else a newer Python has is refused, with its line.

A rewriter that meets a node it does not know fails, but one that meets a new field would drop it.
So each kind of node is listed with its fields, and with what else a field may hold than plain
nodes: `?` for None, and `*` for a starred expression.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from vitrify.errors import StagingError
from vitrify.location import Location

_GRAMMAR = """
    Module: body type_ignores
    FunctionDef AsyncFunctionDef: name args body decorator_list returns? type_comment? type_params
    ClassDef: name bases* keywords body decorator_list type_params
    arguments: posonlyargs args vararg? kwonlyargs kw_defaults? kwarg? defaults
    arg: arg annotation?* type_comment?
    TypeAlias: name type_params value
    TypeVar ParamSpec TypeVarTuple: name bound? default_value?*
    Assign: targets value type_comment?
    AugAssign: target op value
    AnnAssign: target annotation value? simple
    Delete: targets
    For AsyncFor: target iter body orelse type_comment?
    If While IfExp: test body orelse
    With AsyncWith: items body type_comment?
    withitem: context_expr optional_vars?
    Try TryStar: body handlers orelse finalbody
    ExceptHandler: type? name? body
    Raise: exc? cause?
    Assert: test msg?
    Import ImportFrom: module? names level is_lazy?
    alias: name asname?
    Global Nonlocal: names
    Return Yield: value?
    Expr Await YieldFrom MatchValue: value
    Pass Break Continue Load Store Del And Or Not Invert UAdd USub:
    Add Sub Mult MatMult Div FloorDiv Mod Pow LShift RShift BitOr BitXor BitAnd:
    Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn:
    Constant: value? kind?
    Name: id ctx
    Attribute: value attr ctx
    Subscript: value slice ctx
    Slice: lower? upper? step?
    Starred: value ctx
    List Tuple Set: elts* ctx
    Dict: keys? values
    BoolOp: op values
    BinOp: left op right
    UnaryOp: op operand
    Compare: left ops comparators
    NamedExpr: target value
    Lambda: args body
    Call: func args* keywords
    keyword: arg? value
    ListComp SetComp GeneratorExp: elt* generators
    DictComp: key value? generators
    comprehension: target iter ifs is_async
    JoinedStr TemplateStr: values
    FormattedValue Interpolation: value str conversion format_spec?
    Match: subject cases
    match_case: pattern guard? body
    MatchSingleton: value?
    MatchSequence MatchOr: patterns
    MatchMapping: keys patterns rest?
    MatchClass: cls patterns kwd_attrs kwd_patterns
    MatchStar MatchAs: pattern? name?
"""

# By kind of node, the marks of each field.
KNOWN = {
    kind: {field.rstrip("?*"): field[len(field.rstrip("?*")) :] for field in fields.split()}
    for kinds, _, fields in (row.partition(":") for row in _GRAMMAR.splitlines())
    for kind in kinds.split()
}


def require_known(root: ast.AST, filename: str, function: str, way_out: str) -> None:
    waiting = [(root, 1)]
    while waiting:
        node, line = waiting.pop()
        line = getattr(node, "lineno", line)
        for novelty in _novelties(node):
            reason = f"vitrify does not know this syntax ({novelty})."
            raise StagingError(reason, way_out, Location(filename, line, function))
        waiting += ((child, line) for child in reversed(list(ast.iter_child_nodes(node))))


def _novelties(node: ast.AST) -> Iterator[str]:
    kind = type(node).__name__
    if kind not in KNOWN:
        yield kind
        return
    for name, value in ast.iter_fields(node):
        if (marks := KNOWN[kind].get(name)) is None:
            is_known = not value  # Code that does not use a new field leaves it empty.
        else:
            items = value if isinstance(value, list) else [value]
            is_known = all(_mark_of(item) in marks for item in items)
        if not is_known:
            yield f"{kind}.{name}"


def _mark_of(item: object) -> str:
    return "?" if item is None else "*" if isinstance(item, ast.Starred) else ""
