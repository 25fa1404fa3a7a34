"""Keeps Python's ints in machine words where only a remainder of them is used.

    (a * b + c) & 0xFFFF    ->    the product and the sum wrap, as NumPy's do
    (a * b + c) % m         ->    (multiply_modulo(a, b, m) + c) % m

This is a review of the finished body. It changes nodes in place, since checkpoints refer to them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from vitrify import ops
from vitrify.analysis.intervals import Intervals
from vitrify.analysis.kinds import LOOPS, merges
from vitrify.analysis.uses import Uses, regions_in
from vitrify.ir import INT, Constant, Node, Region, Value, make_node
from vitrify.ops.elementwise import is_checked
from vitrify.staging.core.recovery import Reached
from vitrify.staging.core.trace import current, state

WORD, ALL = 64, 65  # bits of a value that are used
_KEEP_LOW_BITS = ("add", "subtract", "multiply", "negative", "invert", "bitwise_or", "bitwise_xor")
_KEEP_RESIDUES = ("add", "subtract", "negative", "multiply")
_DEEPEST = 8


def ask_for_review() -> None:
    current().reviews[_review] = _review


def _review(body: Region) -> None:
    if current().facts.are_new:
        return
    used = bits_used(body)
    wrapped = {node for node in body.walk() if is_checked(node) and 0 < used[node.result] <= WORD}
    inexact = {value for value, bits in used.items() if 0 < bits <= WORD and value.type == INT}
    for region in list(regions_in(body)):
        region.nodes[:] = [
            each
            for node in region.nodes
            for each in (_wrapping(node) if node in wrapped else [node])
        ]
    uses = Uses(body)
    inexact &= uses.follow((node.result for node in wrapped), lambda node: True)
    for region in list(regions_in(body)):
        inexact |= _reduce_products(region, uses)
    forget_checkpoints_with(inexact)


def forget_checkpoints_with(inexact: set[Value]) -> None:
    for reached in state(Reached).values():
        for place in [at for at, each in reached.items() if not inexact.isdisjoint(each.holes)]:
            del reached[place]


def bits_used(body: Region) -> defaultdict[Value, int]:
    """How many of each value's low bits matter."""
    used: defaultdict[Value, int] = defaultdict(int)
    sources: dict[Value, list[Value]] = {}
    pending, intervals = [(each, ALL) for each in body.results or ()], Intervals()
    for node in body.walk():
        sources.update(merges(node) if node.regions else ())
        if node.op in LOOPS:
            bounds = node.operands[:3] if node.op is ops.FOR else []
            pending += ((each, ALL) for each in [*bounds, *(node.regions[0].results or ())[:1]])
        else:
            pending += _demands(node, 0, intervals)
    while pending:
        value, bits = pending.pop()
        if min(bits, ALL) > used[value]:
            used[value] = bits = min(bits, ALL)
            pending += ((each, bits) for each in sources.get(value, ()))
            if value.producer and not value.producer.regions:
                pending += _demands(value.producer, bits, intervals)
    return used


def _demands(node: Node, bits: int, intervals: Intervals) -> Iterator[tuple[Value, int]]:
    """What a node needs of its operands, for this many bits of its result."""
    name, operands = node.op.name, node.operands
    last = operands[-1].value if operands and isinstance(operands[-1], Constant) else None
    wanted = [ALL] * len(operands)
    if node.op is ops.CAST and operands[0].type == INT and node.attributes["dtype"].kind in "iu":
        wanted = [min(bits, WORD) if node.result.type != INT else bits]
    elif len(node.results) != 1 or node.result.type != INT:
        pass
    elif name in _KEEP_LOW_BITS:
        wanted = [bits] * len(operands)
    elif name in ("left_shift", "power"):
        wanted[0] = bits
    elif name == "where":
        wanted[1:] = bits, bits
    elif name == "right_shift" and last is not None:
        wanted[0] = bits and bits + last
    elif name == "remainder" and last is not None and last > 0 and last.bit_count() == 1:
        wanted[0] = min(bits, last.bit_length() - 1)
    elif name == "bitwise_and":
        low, high = intervals.of(operands[1])
        mask = 1 if low >= 0 else 0
        low, high = intervals.of(operands[mask])
        wanted = [bits, bits]
        wanted[1 - mask] = min(bits, high.bit_length()) if low >= 0 else bits
    yield from zip(operands, wanted, strict=True)


def _wrapping(node: Node) -> list[Node]:
    """NumPy's int64 wraps. The node stays, as the last one."""
    word = make_node(ops.CAST, node.operands[:1], node.origin, dtype=INT.dtype)
    wraps = make_node(node.op, [word.result, *node.operands[1:]], node.origin)
    node.op, node.operands = ops.CAST, [wraps.result]
    node.attributes = {"dtype": INT.dtype, "python": True}
    return [word, wraps, node]


def _reduce_products(region: Region, uses: Uses) -> set[Value]:
    """The values that are now right only modulo something."""
    inexact: set[Value] = set()
    for node in [each for each in region.nodes if each.op.name == "remainder"]:
        if node.result.type != INT:
            continue
        terms = _terms(node.operands[0], region, uses, _DEEPEST)
        products = [each for each in terms if each.op.name == "multiply"]
        modulus = node.operands[1]
        if not products:
            continue
        if modulus.producer in region.nodes[min(map(region.nodes.index, products)) :]:
            _move_before(terms, node, region)
        for product in products:
            product.op = ops.MULTIPLY_MODULO
            product.operands = [*product.operands, modulus]
        inexact |= {each.result for each in terms}
    return inexact


def _terms(value: Value, region: Region, uses: Uses, depth: int) -> list[Node]:
    """The sums and products that only this value's one user needs, in order."""
    node = value.producer
    if not (depth and node and node.op.name in _KEEP_RESIDUES and value.type == INT):
        return []
    if uses.count(value) > 1 or node not in region.nodes:
        return []
    operands = dict.fromkeys(node.operands)
    return [*(each for one in operands for each in _terms(one, region, uses, depth - 1)), node]


def _move_before(moved: list[Node], place: Node, region: Region) -> None:
    """A checkpoint that followed one of them is left without a place, and so unused."""
    region.nodes[:] = [each for each in region.nodes if each not in moved]
    at = region.nodes.index(place)
    region.nodes[at:at] = moved
    for each in moved:
        state(Reached).get(region, {}).pop(each, None)
