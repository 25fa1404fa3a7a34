"""A guess at what a program saves against eager code, and at what its host calls add.

The figures are nanoseconds for small data. With large data the saving only grows, and a host call's
own work costs the same either way.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import field

from vitrify import ops
from vitrify.analysis.kinds import REPEATING
from vitrify.ir import OBJECT, ArrayType, Constant, Graph, Node, Origin, Region, ScalarType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.host_kinds import (
    Hold,
    Library,
    Progress,
    kind_of,
    may_do_anything,
    reads_again,
)
from vitrify.signature.templates import Hole

_HOST_CALL, _PYTHON_OPERATION, _SCALAR_OPERATION, _ARRAY_OPERATION = 110, 25, 60, 500
_COPY_OF_TEXT = 1000
_USUAL_TRIPS = 32
_FEW_HOST_CALLS, _HOST_CALLS_FOR_A_TENSOR_OP = 48, 4
_ELEMENT_ACCESS = (ops.LOAD, ops.STORE, ops.SIZE, ops.DECODE, ops.ENCODE)


@lazy_dataclass
class Gain:
    saved: float = 0
    spent: float = 0
    can_grow: bool = False  # It has whole-array work, or a loop that pays.
    host_calls: list[Node] = field(default_factory=list)  # outside all loops
    has_loop: bool = False  # that pays
    losses: list[Node] = field(default_factory=list)  # the host calls for which loops do not pay

    def add(self, other: Gain, times: float) -> None:
        self.saved += other.saved * times
        self.spent += other.spent * times
        self.can_grow |= other.can_grow
        self.has_loop |= other.has_loop
        self.host_calls += other.host_calls
        self.losses += other.losses


def gain_of(graph: Graph) -> Gain:
    return _of_region(graph.body)


def is_mostly_host_calls(nodes: Iterable[Node]) -> bool:
    """For a program with tensors, which saves no more than the Python between their ops."""
    counts = Counter(node.op for node in nodes)
    return counts[ops.HOST] > _FEW_HOST_CALLS + _HOST_CALLS_FOR_A_TENSOR_OP * counts[ops.ATEN]


def _of_region(region: Region, disturber: Node | None = None) -> Gain:
    """`disturber` is the latest call before it that may have changed any outside object."""
    gain = Gain()
    savings: dict[Origin, int] = {}  # An operation of the user's may be many nodes.
    for node in region.nodes:
        if isinstance(kind_of(node), Hold):
            continue
        if node.op in REPEATING and not node.origin.name:
            gain.add(_of_trip(node.regions[0], disturber), _trips(node))
        elif node.op is ops.HOST and not _may_be_native(node):
            gain.spent += _COPY_OF_TEXT if _may_extend_text(node) else _HOST_CALL
            gain.host_calls.append(node)
            disturber = node if may_do_anything(node) else disturber
        elif node.regions:
            ways = node.regions if node.op is ops.IF else node.regions[:1]
            usual = [way for way in ways if way.results is not None]
            for way in usual:
                gain.add(_of_region(way, disturber), 1 / len(usual))
        else:
            savings[node.origin] = max(savings.get(node.origin, 0), _saving(node))
    gain.saved += sum(savings.values())
    gain.can_grow |= _ARRAY_OPERATION in savings.values()
    return gain


def _of_trip(body: Region, disturber: Node | None) -> Gain:
    gain = _of_region(body, disturber)
    gain.saved += _PYTHON_OPERATION
    if gain.host_calls and gain.spent > gain.saved:
        gain.losses += _sources_of_objects(gain.host_calls, body, disturber) or gain.host_calls
    elif not gain.losses:
        gain.can_grow = gain.has_loop = True
    gain.host_calls = []
    return gain


def _sources_of_objects(calls: list[Node], body: Region, disturber: Node | None) -> list[Node]:
    """The calls before a loop that give it opaque objects. Entered after them, it has real ones."""
    inside = set(body.walk())
    operands = (each for call in calls for each in call.operands if each.type == OBJECT)
    found = dict.fromkeys(_maker(each) for each in operands if each.producer not in inside)
    makers = [maker for maker in found if maker and maker.op is ops.HOST]
    # What is read again would have been looked into, but for the call that may have changed it.
    if disturber and any(map(reads_again, (*calls, *makers))):
        return [disturber, *(maker for maker in makers if not reads_again(maker))]
    return makers


def _maker(value: Value) -> Node | None:
    """An iterator is as good as what it goes through."""
    maker = value.producer
    if maker and isinstance(kind := kind_of(maker), Library) and kind.row.function is iter:
        return next((each.producer for each in maker.operands), None)
    return maker


def _trips(loop: Node) -> int:
    bounds = [each.value for each in loop.operands[:3] if isinstance(each, Constant)]
    is_known = loop.op is ops.FOR and len(bounds) == 3
    return len(range(*bounds)[:_USUAL_TRIPS]) if is_known else _USUAL_TRIPS


def _may_be_native(node: Node) -> bool:
    """Or else it is slow enough by itself to hide what a host call adds."""
    if isinstance(kind := kind_of(node), Progress):
        return True
    return isinstance(kind, Library) and kind.row.module.startswith(("numpy", "scipy", "random"))


def _may_extend_text(call: Node) -> bool:
    """CPython does `text += more` in place. A host call copies all that a loop has gathered."""
    kind = kind_of(call)
    if not isinstance(kind, Library) or kind.row.function not in (operator.add, operator.iadd):
        return False
    first = call.operands[0] if isinstance(kind.args[0], Hole) else None
    return bool(
        first and first.type == OBJECT and not (first.producer and first.producer.op is ops.HOST)
    )


def _saving(node: Node) -> int:
    if node.op is ops.RECURSE:
        return _SCALAR_OPERATION
    types = [value.type for value in (*node.operands, *node.results)]
    if node.op not in _ELEMENT_ACCESS and any(isinstance(kind, ArrayType) for kind in types):
        return _ARRAY_OPERATION
    if not node.origin.name:
        return 0
    is_python = all(kind.python for kind in types if isinstance(kind, ScalarType))
    return _PYTHON_OPERATION if is_python else _SCALAR_OPERATION


def is_consequence(call: Node) -> bool:
    """Whether it is a host call only for an earlier one, which gave or may have changed a value."""
    if reads_again(call):
        return True
    kind = kind_of(call)
    callee = getattr(call.attributes["function"].template.function, "value", None)
    module = kind.row.module if isinstance(kind, Library) else getattr(callee, "__module__", "")
    is_computed = any(each.type == OBJECT and each.producer for each in call.operands)
    return is_computed and module in ("operator", "_operator", "numpy")
