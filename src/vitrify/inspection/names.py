"""One name for each operation, however the user spelled it: `a * b` and `a *= b` are `multiply`."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from vitrify import ops
from vitrify.ir import Node

_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "inv": "invert",
    "not": "logical_not",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
# Aliases of one object already share a `__name__`. These are separate objects that do one thing.
_SYNONYMS = {
    **{f"i{key}": name for key, name in _OPERATORS.items() if hasattr(operator, f"__i{key}__")},
    **_OPERATORS,
    **{"amax": "max", "amin": "min", "around": "round", "conj": "conjugate"},
    **{"cumulative_sum": "cumsum", "cumulative_prod": "cumprod", "matrix_transpose": "transpose"},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"radians": "deg2rad", "degrees": "rad2deg"},
    **{"add.reduce": "sum", "multiply.reduce": "prod"},
    **{"maximum.reduce": "max", "minimum.reduce": "min"},
    **{"logical_and.reduce": "all", "logical_or.reduce": "any"},
    **{"add.accumulate": "cumsum", "multiply.accumulate": "cumprod"},
}
_SIZE_QUESTIONS = ("len", "getattr", "shape", "size", "numel", "nelement")
_UFUNC_METHODS = {"reduce": "ufunc", "accumulate": "ufunc", "at": "combine"}


def operation_name(nodes: Sequence[Node]) -> str:
    """For the nodes of one origin. It is empty for the compiler's glue and for reading a size."""
    name = nodes[0].origin.name
    if nodes[0].op is ops.ATEN:
        return name
    arms = (region for node in nodes if name for region in node.regions)
    if any(inner.op is ops.ATEN for arm in arms for inner in arm.walk()):
        return ""  # It only chooses among tensor ops, which count themselves.
    if name in _SIZE_QUESTIONS and any(n.op is ops.SIZE for n in nodes):
        return ""
    if name == "getattr" and nodes[-1].op is not ops.HOST:
        return _attribute_name(nodes[-1])
    if key := _UFUNC_METHODS.get(name):
        ufuncs = [node.attributes[key] for node in nodes if node.attributes.get(key)]
        name = f"{ufuncs[0]}.{name}" if ufuncs else name
    return _SYNONYMS.get(name.strip("_"), name)


def _attribute_name(node: Node) -> str:
    if node.op is ops.COMPLEX_PART:
        return str(node.attributes["part"])
    return "imag" if node.op is ops.FULL_LIKE else node.op.name


def host_name(node: Node) -> str:
    """The function that a host call runs, with its package if it is a library's."""
    function = node.attributes["function"]
    return str(getattr(function, "public_name", None) or node.origin.name or function)
