"""One node without regions, as a Python expression."""

from __future__ import annotations

import keyword
import operator
from typing import Any

from vitrify import ops
from vitrify.ir import BOOL, INT, Constant, Node, ScalarType
from vitrify.ops.tensors import Form, Slot, substitute
from vitrify.signature.namespace import Namespace

_INFIX = {
    **{operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/"},
    **{operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="},
    **{operator.eq: "==", operator.ne: "!=", operator.and_: "&", operator.or_: "|"},
}
# Python's own numbers need no NumPy for these.
_ON_NUMBERS = {
    **{"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"},
    **{"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}"},
    **{"greater": "{} > {}", "greater_equal": "{} >= {}", "not_equal": "{} != {}"},
    "where": "{1} if {0} else {2}",
}
_ON_BOOLS = {
    **{"logical_and": "{} and {}", "logical_or": "{} or {}", "logical_not": "not {}"},
    **{"bitwise_and": "{} & {}", "bitwise_or": "{} | {}", "equal": "{} == {}"},
    "where": _ON_NUMBERS["where"],
}
_ON_INTS = {
    **{"maximum": "max({}, {})", "minimum": "min({}, {})"},
    **{"quotient": "{} / {}", "multiply_modulo": "{} * {}"},
}
_BY_CONSTANT = {"floor_divide": "{} // {}", "remainder": "{} % {}", "divide": "{} / {}"}
_ON_LISTS = {
    ops.CELL_NEW: "[]",
    ops.LIST_NEW: "[]",
    ops.LIST_APPEND: "{}.append({})",
    ops.LIST_LENGTH: "len({})",
    ops.LIST_GET: "{}[{}]",
}


def call_text(form: Form, operands: list[str], names: Namespace) -> str:
    def text(nest: Any) -> str:
        if type(nest) is Slot:
            return operands[nest.index]
        if not _has_slot(nest):
            return names.name_of(nest)
        if type(nest) is slice:
            return f"slice({text(nest.start)}, {text(nest.stop)}, {text(nest.step)})"
        if type(nest) is dict:
            return f"{{{', '.join(f'{text(key)}: {text(item)}' for key, item in nest.items())}}}"
        items = "".join(f"{text(item)}, " for item in nest)
        return f"[{items}]" if type(nest) is list else f"({items})"

    args = list(map(text, form.args))
    if form.function is operator.getitem:
        return "{}[{}]".format(*args)
    if symbol := _INFIX.get(form.function):
        return f"{args[0]} {symbol} {args[1]}"
    for name, item in form.kwargs.items():
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        args.append(f"{name}={text(item)}" if is_plain else f"**{{{text(name)}: {text(item)}}}")
    return f"{names.name_of(form.function)}({', '.join(args)})"


def _has_slot(nest: Any) -> bool:
    slots: list[Slot] = []
    substitute(nest, slots.append)
    return bool(slots)


def inline_text(node: Node, operands: list[str]) -> str | None:
    """Plain Python for an op on sizes, lists or Python's numbers, where that is the same."""
    if node.op is ops.SIZE:
        return f"{operands[0]}.shape[{node.attributes['axis']:d}]"
    if node.op in _ON_LISTS:
        return _ON_LISTS[node.op].format(*operands)
    kinds = [value.type for value in (*node.operands, *node.results)]
    if node.op is not ops.CAST and node.op.name not in ops.ELEMENTWISE:
        return None
    if not all(isinstance(kind, ScalarType) and kind.python for kind in kinds):
        return None
    last, name = node.operands[-1], node.op.name
    if node.op is ops.CAST and (node.result.type != INT or last.type == BOOL):
        cls = getattr(node.result.type, "python_class").__name__  # noqa: B009
        return f"{cls}({operands[0]})" if last.type in (BOOL, INT) else None
    table = _ON_BOOLS if last.type == BOOL else _ON_NUMBERS
    if last.type == INT:
        table = table | _ON_INTS
    if last.type != BOOL and isinstance(last, Constant) and last.value:
        table = table | _BY_CONSTANT
    return table[name].format(*operands) if name in table else None
