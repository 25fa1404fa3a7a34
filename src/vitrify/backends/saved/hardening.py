"""Makes a loaded program safe to run where no verifier could tell that it is.

Staging promises that an undefined value is never looked at, that a loop's step is not zero, and
that a pure call writes nothing. Types do not show these, so a file's word is not taken for them:

    yield undefined f32[3]      ->    yield a new f32[3], made on entry
    for(start, stop, step)      ->    check(step != 0); for(start, stop, step)
    host(sort, pure=True)       ->    host(sort, pure=False)

CPython and NumPy also hash and free some nested objects with no limit on recursion, so the objects
that host calls give are checked to be shallow.
"""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.backends.saved import limits, names
from vitrify.backends.saved.copying import GraphCopy
from vitrify.backends.saved.template_table import is_refusal
from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, Node, Origin, Undefined, Value, make_node
from vitrify.signature import builders, raising
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.signature.templates import Fixed, Hole, Sequence, Template

_ERROR_HELPERS = (builders.f_string, names.format_text, raising.raised_anew, raising.as_raised)


def harden(graph: Graph) -> Graph:
    copy = _Hardened()
    hardened = copy.graph(graph)
    hardened.body.nodes[:0] = copy.stand_ins
    return hardened


class _Hardened(GraphCopy):
    def __init__(self) -> None:
        super().__init__()
        self.stand_ins: list[Node] = []

    def use(self, value: Value) -> Value:
        if not isinstance(value, Undefined):
            return super().use(value)
        kind = value.type
        if isinstance(kind, ir.ScalarType):  # Native code takes it for zero.
            return value
        if isinstance(kind, ir.ObjectType):
            return Constant.object(None)
        assert not isinstance(kind, ir.CellType), "the verifier lets none be undefined"
        if isinstance(kind, ir.ListType):
            node = make_node(ops.LIST_NEW, [], Origin(None), item=kind.item)
        elif isinstance(kind, ir.TableType):
            node = make_node(ops.TABLE_NEW, [], Origin(None), key=kind.key)
        else:
            sizes = [Constant(size or 0) for size in kind.shape]
            node = make_node(ops.EMPTY, sizes, Origin(None), dtype=kind.dtype)
            node.result.type = kind
        self.stand_ins.append(node)
        return node.result

    def node(self, node: Node) -> list[Node]:
        (new,) = super().node(node)
        if new.op is ops.FOR and not isinstance(step := new.operands[2], Constant):
            test = make_node(ops.ELEMENTWISE["not_equal"], [step, Constant(0)], new.origin)
            problem = {"error": ValueError, "message": "range() arg 3 must not be zero"}
            return [test, make_node(ops.CHECK, [test.result], new.origin, (), **problem), new]
        if new.op is not ops.HOST:
            return [new]
        if not _is_as_declared(new):
            # A bare method tells native code nothing, so it makes the call and checks the result.
            call = new.attributes["function"].__call__
            new.attributes = new.attributes | {"function": call, "pure": False}
        objects = [result for result in new.results if result.type == ir.OBJECT]
        if objects:
            check = {"function": _require_shallow, "types": (), "pure": True}
            return [new, make_node(ops.HOST, objects, new.origin, (), **check)]
        return [new]


def _is_as_declared(node: Node) -> bool:
    """Whether this call is known to be pure, and to have its type if native code works it out."""
    call = node.attributes["function"].template
    callee = getattr(call.function, "value", None)
    if not all(map(_calls_nothing, [*call.args, *(value for _, value in call.kwargs)])):
        return False
    if isinstance(kind := kind_of(node), Library) and kind.row.module.startswith(
        ("numpy", "scipy")
    ):
        return _follows_its_row(node, kind)
    # Calls on the way to a `raise` must not slow down the loop that they are in.
    is_error = isinstance(callee, type) and issubclass(callee, BaseException)
    return is_error or is_refusal(callee) or any(callee is helper for helper in _ERROR_HELPERS)


def _follows_its_row(node: Node, call: Library) -> bool:
    """Whether the table, given these numbers and arrays, says of the call what the file does."""

    def described(template: Template) -> Any:
        if isinstance(template, Sequence):
            return template.kind(map(described, template.items))
        given = node.operands[template.index] if isinstance(template, Hole) else template
        return given.value if isinstance(given, Constant | Fixed) else given.type  # type: ignore[union-attr]

    args = list(map(described, call.args))
    kwargs = {name: described(each) for name, each in call.kwargs.items()}
    are_numeric = all(isinstance(x.type, ir.ScalarType | ir.ArrayType) for x in node.operands)
    if not (are_numeric and call.row.is_pure) or call.row.may_write(args, kwargs):
        return False
    try:
        result = call.row.result_type(args, kwargs)
    except Exception:  # A file may hold arguments that staging would never have asked about.
        return False
    types = list(result) if isinstance(result, tuple) else [result]
    is_typed = all(isinstance(each, ir.ScalarType | ir.ArrayType) for each in types)
    declared = [each.type for each in node.results]
    return is_typed and len(types) == len(declared) and all(map(ir.covers, declared, types))


def _calls_nothing(template: Template) -> bool:
    if isinstance(template, Sequence):
        return all(map(_calls_nothing, template.items))
    return isinstance(template, Hole | Fixed)


def _require_shallow(*level: Any) -> tuple[()]:
    for _ in range(2 * limits.TERM_DEPTH):
        inside = {id(part): part for thing in level for part in _parts(thing)}
        level = tuple(inside.values())
        if not level:
            return ()
    raise StagingError("A loaded program made a value that is nested too deeply.", "Flatten it.")


def _parts(thing: Any) -> tuple[Any, ...]:
    dtype = thing.dtype if isinstance(thing, np.ndarray | np.generic) else thing
    if isinstance(dtype, np.dtype) and dtype.kind in "OV":
        raise StagingError(
            "A loaded program cannot make an array of objects or records.", "Use a numeric dtype."
        )
    if isinstance(thing, types.GenericAlias | types.UnionType):
        return thing.__args__
    if isinstance(thing, slice):
        return thing.start, thing.stop, thing.step
    return thing if isinstance(thing, tuple) else ()
