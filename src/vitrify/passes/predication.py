"""Computes on whole arrays what was computed on the elements that a mask picks out of them.

    x[m] = f(x[m], y[m])    ->    x[...] = where(m, f(x, y), x)
    x[m].sum()              ->    where(m, x, 0).sum()
    len(x[m])               ->    m.sum()

Nothing is packed or unpacked, and what is left fuses. The picked elements must reach nothing but
such uses, under a mask that is not written meanwhile, by way of ops that cannot raise.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, is_array
from vitrify.ir import Constant, DType, Graph, Node, Region, Value
from vitrify.ops.elementwise import may_see_negative_power
from vitrify.ops.rules import INDEX, array, numeric
from vitrify.passes.rewriter import Rewriter

# A mask, and how many writes to it came before.
Choice: TypeAlias = tuple[Value, int]

# These take one element at a time, which is too slow to spend on those that the mask leaves out.
_SLOW = frozenset(
    ["cbrt", "arcsinh", "arccosh", "arctanh", "erfc", "nextafter", "ldexp", "gcd", "lcm"]
)
_QUICK_ON_COMPLEX = frozenset(
    """add subtract multiply divide negative square absolute conjugate real imag cast where equal
    not_equal""".split()  # noqa: SIM905
)


def spread_masked_work(graph: Graph) -> Graph:
    if not any(node.op is ops.COMPRESS for node in graph.body.walk()):
        return graph
    masks = _find_spreadable(graph)
    return _Spreader(masks).run(graph) if masks else graph


def _neutral(ufunc: str, dtype: DType) -> Any:
    """What stands in for an element that is left out, or None if nothing can."""
    if ufunc in ("maximum", "minimum") and dtype.kind in "iuf":
        ends = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return dtype.type(ends[ufunc == "minimum"])
    if ufunc in ("add", "logical_or", "logical_and") or (ufunc == "multiply" and dtype.kind != "c"):
        return dtype.type(ops.UFUNCS[ufunc].identity)
    return None


def _may_cover(mask: Value, source: Value) -> bool:
    own, other = array(mask).shape, array(source).shape
    return len(own) == len(other) and all(
        None in sizes or sizes[0] == sizes[1] for sizes in zip(own, other, strict=True)
    )


def _is_harmless(node: Node) -> bool:
    if node.op.name in _SLOW or may_see_negative_power(node):
        return False
    return numeric(node.operands[0]).dtype.kind != "c" or node.op.name in _QUICK_ON_COMPLEX


def _find_spreadable(graph: Graph) -> dict[Value, Value]:
    """The arrays of picked elements that need never exist, each with its mask."""
    memory = Memory(graph)
    versions: Counter[Value] = Counter()
    masks: dict[Value, Value] = {}
    linked: defaultdict[Value, list[Value]] = defaultdict(list)
    must_exist: list[Value] = []

    def choice(mask: Value) -> Choice:
        return mask, versions[memory.of(mask)]

    def can_spread(node: Node, picked: dict[Value, Choice]) -> bool:
        arrays = list(filter(is_array, node.operands))
        if node.op is ops.ASSIGN_MASKED:
            target, value, mask = node.operands
            is_apart = target not in masks and mask not in masks
            return is_apart and picked.get(value) == choice(mask) and _may_cover(mask, target)
        choices = {picked.get(operand) for operand in arrays}
        if len(choices) != 1 or (only := choices.pop()) is None:
            return False
        if node.op in ELEMENTWISE:
            return _is_harmless(node)
        if node.op is ops.REDUCE and not is_array(node.result):
            neutral = _neutral(node.attributes["ufunc"], numeric(node.result).dtype)
            return neutral is not None and only == choice(only[0])
        if node.op is ops.SIZE:
            return only == choice(only[0])
        return node.op is ops.ASSIGN and len(arrays) == 2

    def scan(region: Region) -> None:
        picked: dict[Value, Choice] = {}
        for node in region.nodes:
            for inner in node.regions:
                scan(inner)
            arrays = list(filter(is_array, node.operands))
            if not can_spread(node, picked):
                must_exist.extend(arrays)
            elif node.op in ELEMENTWISE or node.op is ops.ASSIGN:
                for value in [*arrays, *node.results]:
                    picked[value] = picked[arrays[0]]
                    linked[value].append(arrays[0])
                    linked[arrays[0]].append(value)
            if node.op is ops.COMPRESS and _may_cover(node.operands[1], node.operands[0]):
                picked[node.result] = choice(node.operands[1])
            masks.update((value, picked[value][0]) for value in node.results if value in picked)
            versions.update(memory.written_by(node))
        must_exist.extend(region.results or ())

    scan(graph.body)
    while must_exist:
        if masks.pop(value := must_exist.pop(), None):
            must_exist += linked[value]
    return masks


class _Spreader(Rewriter):
    """Each array of picked elements is replaced by one that has the mask's shape."""

    def __init__(self, masks: dict[Value, Value]) -> None:
        super().__init__()
        self.masks = masks

    def rewrite(self, node: Node) -> Sequence[Value]:
        mask = next((self.masks[v] for v in node.results + node.operands if v in self.masks), None)
        if mask is None:
            return super().rewrite(node)
        build, mask = self.builder, self.defined(self.lookup(mask))
        operands = [self.defined(operand) for operand in self.lookup_all(node.operands)]
        if node.op in ELEMENTWISE:
            return build.node(node.op, *operands, **node.attributes).results
        if node.op is ops.COMPRESS:
            return [build.value(ops.COPY, self.covered(mask, operands[0]), order="K")]
        if node.op is ops.SIZE:
            count = self.reduce("add", build.value(ops.CAST, mask, dtype=INDEX))
            return [build.value(ops.CAST, count, dtype=INDEX, python=True)]
        if node.op is ops.REDUCE:
            return [self.reduce_picked(node.attributes["ufunc"], operands[0], mask)]
        target, value = operands[:2]
        if node.op is ops.ASSIGN:
            self.replacements[node.operands[0]] = value  # It has no views, so its name is enough.
            return []
        if None in array(target).shape + array(mask).shape:
            is_writable = build.value(ops.HAS_FLAG, target, flag="writeable")  # It is asked first.
            message = "assignment destination is read-only"
            build.node(ops.CHECK, is_writable, error=ValueError, message=message)
        target = self.covered(mask, target)
        build.node(ops.ASSIGN, target, build.value(ops.WHERE, mask, value, target))
        return []

    def reduce(self, ufunc: str, source: Value) -> Value:
        axes = tuple(range(len(array(source).shape)))
        return self.builder.value(ops.REDUCE, source, ufunc=ufunc, axes=axes, keepdims=False)

    def reduce_picked(self, ufunc: str, source: Value, mask: Value) -> Value:
        if ops.UFUNCS[ufunc].identity is None:
            message = f"zero-size array to reduction operation {ufunc} which has no identity"
            has_any = self.reduce("logical_or", mask)
            self.builder.node(ops.CHECK, has_any, error=ValueError, message=message)
        neutral = Constant(_neutral(ufunc, array(source).dtype))
        return self.reduce(ufunc, self.builder.value(ops.WHERE, mask, source, neutral))

    def covered(self, mask: Value, source: Value) -> Value:
        """The part of the source under the mask. To NumPy, a mask's size of 0 matches any other."""
        if None not in array(mask).shape + array(source).shape:
            return source
        build, equal, sizes = self.builder, ops.ELEMENTWISE["equal"], []
        for axis in range(len(array(mask).shape)):
            wanted, size = (build.value(ops.SIZE, value, axis=axis) for value in (source, mask))
            message = (
                f"boolean index did not match indexed array along axis {axis}; "
                "size of axis is {} but size of corresponding boolean axis is {}"
            )
            ways = [build.value(equal, size, other) for other in (wanted, Constant(0))]
            matches = build.value(ops.ELEMENTWISE["logical_or"], *ways)
            build.node(ops.CHECK, matches, wanted, size, error=IndexError, message=message)
            sizes.append(size)
        return build.value(ops.INDEX, source, *sizes, pattern=(ops.Slice(stop=True),) * len(sizes))
