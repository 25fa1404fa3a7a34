"""The ops of the format: each one's name in a file, attributes, regions and first version.

The names are written out, not taken from `vitrify.ops`, so that the IR can change without the
format changing. An attribute's kind says how it is stored and which values are let in.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import TypeAlias

from vitrify import ops
from vitrify.ir import Graph, ListType, Node, Op
from vitrify.lazy_dataclasses import lazy_dataclass

AttributeKind: TypeAlias = str | tuple[str | None, ...]  # a name, or the values that it may have

_ELEMENTWISE = """
    add subtract multiply divide floor_divide remainder fmod power negative positive absolute
    fabs sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p logaddexp
    logaddexp2 sin cos tan arcsin arccos arctan arctan2 hypot sinh cosh tanh arcsinh arccosh
    arctanh floor ceil trunc rint copysign nextafter signbit heaviside ldexp deg2rad rad2deg isnan
    isinf isfinite maximum minimum fmax fmin equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    left_shift right_shift bitwise_count gcd lcm conjugate clip where complex real imag erf erfc
"""
_REDUCERS = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "logical_and", "logical_or"),
    *("logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
_COMBINERS = (None, "add", "subtract", "multiply", "maximum", "minimum")


@lazy_dataclass(frozen=True)
class Schema:
    op: Op
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)
    regions: int = 0
    version: int = 1


SCHEMAS = {
    **{name: Schema(ops.ELEMENTWISE[name]) for name in _ELEMENTWISE.split()},
    "quotient": Schema(ops.QUOTIENT, version=4),
    "multiply_modulo": Schema(ops.MULTIPLY_MODULO, version=4),
    "cast": Schema(
        ops.CAST, {"dtype": "dtype", "python": "optional flag", "implicit": "optional flag"}
    ),
    # Views
    "index": Schema(ops.INDEX, {"pattern": "pattern"}),
    "size": Schema(ops.SIZE, {"axis": "axis"}),
    "has_flag": Schema(ops.HAS_FLAG, {"flag": ("writeable", "f_contiguous")}, version=2),
    "transpose": Schema(ops.TRANSPOSE, {"axes": "axes"}),
    "reshape": Schema(ops.RESHAPE),
    "contiguous": Schema(ops.CONTIGUOUS),
    "broadcast_to": Schema(ops.BROADCAST_TO),
    "diagonal": Schema(ops.DIAGONAL),
    "complex_part": Schema(ops.COMPLEX_PART, {"part": ("real", "imag")}),
    # New arrays
    "empty": Schema(ops.EMPTY, {"dtype": "dtype"}),
    "full": Schema(ops.FULL),
    "empty_like": Schema(ops.EMPTY_LIKE, {"dtype": "dtype"}),
    "empty_as": Schema(ops.EMPTY_AS, {"dtype": "dtype", "order": ("A", "K")}, version=2),
    "full_like": Schema(ops.FULL_LIKE),
    "iota": Schema(ops.IOTA),
    "literal": Schema(ops.LITERAL, {"contents": "array"}),
    "pack": Schema(ops.PACK),
    "copy": Schema(ops.COPY, {"order": ("C", "K")}),
    "concatenate": Schema(ops.CONCATENATE, {"axis": "axis"}),
    # Chosen elements
    "load": Schema(ops.LOAD),
    "store": Schema(ops.STORE),
    "assign": Schema(ops.ASSIGN),
    "gather": Schema(ops.GATHER),
    "scatter": Schema(ops.SCATTER, {"combine": _COMBINERS}),
    "compress": Schema(ops.COMPRESS),
    "assign_masked": Schema(ops.ASSIGN_MASKED),
    "nonzero": Schema(ops.NONZERO),
    # Along axes
    "reduce": Schema(ops.REDUCE, {"ufunc": _REDUCERS, "axes": "axes", "keepdims": "flag"}),
    "arg_reduce": Schema(ops.ARG_REDUCE, {"kind": ("argmax", "argmin"), "axis": "axis"}),
    "accumulate": Schema(ops.ACCUMULATE, {"ufunc": _REDUCERS, "axis": "axis"}),
    "matmul": Schema(ops.MATMUL),
    # Lists
    "list_new": Schema(ops.LIST_NEW, {"item": "list item"}),
    "list_append": Schema(ops.LIST_APPEND),
    "list_length": Schema(ops.LIST_LENGTH),
    "list_get": Schema(ops.LIST_GET),
    "list_set": Schema(ops.LIST_SET),
    "list_pop": Schema(ops.LIST_POP),
    "list_join": Schema(ops.LIST_JOIN, {"axis": "axis", "stack": "flag"}),
    # Tables
    "table_new": Schema(ops.TABLE_NEW, {"key": "key"}, version=5),
    "table_length": Schema(ops.TABLE_LENGTH, version=5),
    "table_find": Schema(ops.TABLE_FIND, version=5),
    "table_put": Schema(ops.TABLE_PUT, version=5),
    # Cells
    "cell_new": Schema(ops.CELL_NEW, {"item": "item type"}, version=4),
    "cell_set": Schema(ops.CELL_SET, version=4),
    "cell_get": Schema(ops.CELL_GET, version=4),
    # Control
    "if": Schema(ops.IF, regions=2),
    "for": Schema(ops.FOR, regions=1),
    "while": Schema(ops.WHILE, regions=1),
    "try": Schema(ops.TRY, regions=2),
    "recursion": Schema(ops.RECURSION, {"types": "types"}, regions=1, version=5),
    "recurse": Schema(
        ops.RECURSE, {"level": "count", "frames": "count", "types": "types"}, version=5
    ),
    "raise": Schema(ops.RAISE),
    "check": Schema(ops.CHECK, {"error": "error", "message": "message"}),
    "box": Schema(ops.BOX),
    "host": Schema(ops.HOST, {"function": "call", "pure": "flag"}),
}
NAMES = {schema.op: name for name, schema in SCHEMAS.items()}


def _first_version(node: Node) -> int:
    if isinstance(node.attributes.get("item"), ListType):
        return 5
    return 3 if "implicit" in node.attributes else SCHEMAS[NAMES[node.op]].version


def version_for(graph: Graph) -> int:
    """The oldest version that has every op and attribute of this program."""
    return max(map(_first_version, graph.body.walk()), default=1)
