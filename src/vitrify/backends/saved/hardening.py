"""Makes a loaded program safe to run where no verifier could tell that it is.

Staging promises that an undefined value is never looked at and that a loop's step is not zero.
Both rest on values at run time, so a file's word is not taken for them:

    yield undefined f32[3]      ->    yield a new f32[3], made on entry
    for(start, stop, step)      ->    check(step != 0); for(start, stop, step)

CPython and NumPy also hash and free some nested objects with no limit on recursion, so the objects
that host calls give are checked to be shallow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.backends.saved import limits
from vitrify.backends.saved.copying import GraphCopy
from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, Node, Origin, Undefined, Value, make_node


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
        if isinstance(kind, ir.ListType):
            node = make_node(ops.LIST_NEW, [], Origin(None), item=kind.item)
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
        objects = [result for result in new.results if result.type == ir.OBJECT]
        if new.op is ops.HOST and objects:
            call = {"function": _require_shallow, "types": (), "pure": True}
            return [new, make_node(ops.HOST, objects, new.origin, (), **call)]
        return [new]


def _require_shallow(*level: Any) -> tuple[()]:
    for _ in range(2 * limits.TERM_DEPTH):
        inside = {id(part): part for thing in level for part in _parts(thing)}
        level = tuple(inside.values())
        if not level:
            return ()
    raise StagingError("A loaded program made a value that is nested too deeply.", "Flatten it.")


def _parts(thing: Any) -> tuple[Any, ...]:
    if isinstance(thing, np.ndarray | np.generic) and thing.dtype.hasobject:
        raise StagingError(
            "A loaded program cannot make an array of Python objects.", "Use a numeric dtype."
        )
    if isinstance(thing, slice):
        return thing.start, thing.stop, thing.step
    return thing if isinstance(thing, tuple) else ()
