"""One rule for each op without regions. A rule gives tensors, or a reference for a view."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from vitrify import ops
from vitrify.analysis.aliasing import is_reference
from vitrify.backends.onnx import elementwise, reductions
from vitrify.backends.onnx.filling import indexed
from vitrify.backends.onnx.floats import where
from vitrify.backends.onnx.library_calls import host_call
from vitrify.backends.onnx.loops import loop
from vitrify.backends.onnx.memory import Reference, Transform
from vitrify.backends.onnx.translator import Rule, Translator
from vitrify.backends.onnx.writer import BOOL, I64, Tensor
from vitrify.ir import INT_MAX, Constant, DType, Node, Op, Shape, Value
from vitrify.ops.elementwise import is_checked, may_see_negative_power
from vitrify.ops.rules import array, numeric
from vitrify.ops.views import Pattern, index_key

RULES: dict[Op, Rule] = {ops.HOST: host_call, ops.FOR: loop, ops.WHILE: loop}

_SHORT_SUM = 16


def rule(*primitives: Op) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def _operands(t: Translator, node: Node, start: int = 0) -> list[Tensor]:
    return [t.tensor(value) for value in node.operands[start:]]


def _shape(t: Translator, value: Value) -> Tensor:
    return t.reference(value).handle().shape


def _refuse_clashing_sizes(t: Translator, *shapes: tuple[int | None, ...]) -> None:
    """A runtime will not load a model that broadcasts them, even in a branch that is not taken."""
    for sizes in itertools.zip_longest(*map(reversed, shapes)):
        if len(known := sorted({size for size in sizes if size is not None} - {1})) > 1:
            t.writer.refuse(
                f"This always raises, since sizes {known[0]} and {known[1]} do not broadcast.",
                "Export the function for other shapes, or leave these sizes open.",
            )


# Elementwise


_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


@rule(*ops.ELEMENTWISE.values())
def _elementwise(t: Translator, node: Node) -> Tensor:
    _refuse_clashing_sizes(t, *(numeric(operand).shape for operand in node.operands))
    operands = _operands(t, node)
    if may_see_negative_power(node):
        t.fail_if((operands[1] < 0).any(), "ValueError")
    if is_checked(node) and t.intervals.may_wrap(node):
        t.fail_if(elementwise.overflows(node.op.name, *operands), "OverflowError")
    if node.op.name in ("signbit", "copysign"):
        is_hidden = operands[-1].op("IsNaN")
        is_needed = is_hidden if len(operands) == 1 else is_hidden & ~operands[0].op("IsNaN")
        t.fail_if(is_needed.any(), "the sign of a NaN, which ONNX cannot read")
    if (place := _seemingly_neutral(node, operands)) is None:
        return elementwise.compute(node.op.name, *operands)
    rank = len(numeric(node.result).shape)
    operands[place] = operands[place].reshape([1] * (rank + 1))
    return elementwise.compute(node.op.name, *operands).op("Squeeze", [0])


def _seemingly_neutral(node: Node, operands: list[Tensor]) -> int | None:
    """ONNX Runtime drops `+ 1e-100`, and regroups `1 / y * z`, unless the constant adds an axis."""
    if (neutral := _NEUTRAL.get(node.op.name)) is None or operands[0].dtype.kind != "f":
        return None
    for place, value in enumerate(node.operands):
        if set(numeric(value).shape) <= {1} and operands[place].may_pass_for(neutral):
            return place
    return None


@rule(ops.CAST)
def _cast(t: Translator, node: Node, dtype: DType, **flags: bool) -> Tensor:
    (source,) = _operands(t, node)
    return elementwise.truth(source) if dtype == BOOL else source.cast(dtype)


@rule(ops.CHECK)
def _check(t: Translator, node: Node, error: Any, message: str) -> None:
    t.fail_if(~t.tensor(node.operands[0]), getattr(error, "__name__", "refusal"))


@rule(ops.BOX, ops.RAISE, ops.COMPLEX_PART)
def _inexpressible(t: Translator, node: Node, **attributes: Any) -> None:
    t.writer.refuse(f"ONNX cannot express this ({node.op.name}).", "Do it outside the model.")


# Views


def _viewed(t: Translator, node: Node, transform: Transform) -> Any:
    source = t.reference(node.operands[0])
    return source.view(transform) if t.sharing.is_view(node) else transform(source.read())


def _slice(t: Translator, entry: slice, axis: int) -> Transform:
    parts = [entry.start, entry.stop, entry.step]
    start, stop, step = (None if part is None else t.tensor(part) for part in parts)
    if step is None or (isinstance(entry.step, Constant) and entry.step.value > 0):
        bounds = zip((start, stop, step), (0, INT_MAX, 1), strict=True)
        first, last, stride = ([default] if b is None else b.vector() for b, default in bounds)
        return lambda x: x.op("Slice", first, last, [axis], stride)
    t.fail_if(step.equals(0), "ValueError")

    # Going backwards, ONNX clamps a start that is before the first element, and NumPy does not.
    def take(x: Tensor) -> Tensor:
        size, lowest = x.size(axis), -(step < 0).cast(I64)
        highest = size + lowest

        def clamped(bound: Tensor) -> Tensor:
            return where(bound < 0, bound + size, bound).op("Clip", lowest, highest)

        first = where(step < 0, highest, lowest) if start is None else clamped(start)
        last = where(step < 0, lowest, highest) if stop is None else clamped(stop)
        # Given the range itself, ONNX Runtime's optimiser would make a `Slice` of it again.
        count = first.op("Range", last, step).op("Size")
        return x.op("Gather", first + t.writer.arange(count) * step, axis=axis)

    return take


@rule(ops.INDEX)
def _index(t: Translator, node: Node, pattern: Pattern) -> Reference:
    reference, axis = t.reference(node.operands[0]), 0
    for entry in index_key(pattern, node.operands[1:]):
        if entry is None:
            reference = reference.view(_on_axis("Unsqueeze", [axis]))
        elif not isinstance(entry, slice):
            reference = reference.view(_on_axis("Gather", t.tensor(entry), axis=axis))
            continue
        elif entry != slice(None):
            reference = reference.view(_slice(t, entry, axis))
        axis += 1
    if node.op.raises(node):
        reference.handle()  # A bad index fails the run even if nothing reads the view.
    return reference


def _on_axis(op_type: str, operand: Any, **attributes: Any) -> Transform:
    return lambda x: x.op(op_type, operand, **attributes)


@rule(ops.SIZE)
def _size(t: Translator, node: Node, axis: int) -> Tensor:
    return t.reference(node.operands[0]).handle().size(axis)


@rule(ops.HAS_FLAG)
def _has_flag(t: Translator, node: Node, flag: str) -> Tensor:
    """A model has no layouts, so it takes the path that serves any."""
    is_set = flag == "writeable" and node.operands[0] not in t.read_only
    return t.writer.constant(is_set, BOOL)


@rule(ops.TRANSPOSE)
def _transpose(t: Translator, node: Node, axes: tuple[int, ...]) -> Any:
    return _viewed(t, node, lambda x: x.op("Transpose", perm=axes) if axes else x)


@rule(ops.RESHAPE)
def _reshape(t: Translator, node: Node) -> Any:
    shape = t.writer.shape_of([size.op("Max", -1) for size in _operands(t, node, 1)])
    return _viewed(t, node, lambda x: x.reshape(shape))


@rule(ops.CONTIGUOUS)
def _contiguous(t: Translator, node: Node) -> Any:
    return _viewed(t, node, lambda x: x)


def _stretched(t: Translator, value: Value, shape: Tensor, known: tuple[int | None, ...]) -> Tensor:
    """Broadcast one way. `Expand` alone would let the value stretch the shape."""
    _refuse_clashing_sizes(t, numeric(value).shape, known)
    expanded = t.tensor(value).expand(shape)
    sizes = zip(numeric(value).shape[::-1], known[::-1], strict=False)
    if not all(size == 1 or (size is not None and size == wanted) for size, wanted in sizes):
        t.fail_if((~expanded.shape.equals(shape)).any(), "ValueError")
    return expanded


@rule(ops.BROADCAST_TO)
def _broadcast_to(t: Translator, node: Node) -> Any:
    shape = t.writer.shape_of(_operands(t, node, 1))
    _stretched(t, node.operands[0], shape, array(node.result).shape)
    return _viewed(t, node, lambda x: x.expand(shape, 0 in array(node.result).shape))


@rule(ops.DIAGONAL)
def _diagonal(t: Translator, node: Node) -> Any:
    def take(x: Tensor) -> Tensor:
        rows, columns = x.size(-2), x.size(-1)
        flat = x.reshape(x.shape.slice(0, -2, 0).op("Concat", (rows * columns).vector(), axis=0))
        return flat.op("Gather", t.writer.arange(rows.op("Min", columns)) * (columns + 1), axis=-1)

    return _viewed(t, node, take)


# Reading and writing elements


def writable(t: Translator, value: Value) -> Reference:
    if value in t.read_only:
        t.writer.refuse("This writes to a read-only view.", "Write to a copy of it.")
    return t.reference(value)


def _coordinates(indices: list[Tensor]) -> Tensor:
    """The indices broadcast together, along a new last axis."""
    shape = sum(indices[1:], indices[0]).shape
    columns = [(i if len(indices) == 1 else i.expand(shape)).op("Unsqueeze", [-1]) for i in indices]
    return columns[0].op("Concat", *columns[1:], axis=-1)


def gather(source: Tensor, indices: list[Tensor]) -> Tensor:
    if len(indices) == 1:
        return source.op("Gather", indices[0])
    return source.op("GatherND", _coordinates(indices))


@rule(ops.LOAD)
def _load(t: Translator, node: Node) -> Tensor:
    source, indices = t.reference(node.operands[0]), _operands(t, node, 1)
    return source.element(t.writer.shape_of(indices)) if indices else source.read()


@rule(ops.GATHER)
def _gather_rule(t: Translator, node: Node) -> Tensor:
    return gather(t.tensor(node.operands[0]), _operands(t, node, 1))


def _postpone(t: Translator, node: Node, values: Tensor) -> None:
    place = indexed(node)
    assert place is not None
    whole, first = t.tensor(place[0]), t.writer.constant(0)
    for axis, index in enumerate(map(t.tensor, place[1])):
        size = whole.size(axis)
        t.fail_if((index < -size) | ~(index < size), "IndexError")
        first = first * size + where(index < 0, index + size, index)
    t.postponed[node] = first * values.count + t.writer.arange(values.count), values.flat()


@rule(ops.STORE)
def _store(t: Translator, node: Node) -> None:
    target, (value, *indices) = writable(t, node.operands[0]), _operands(t, node, 1)
    if node in t.postponed:
        _postpone(t, node, value)
    elif not indices:
        target.write(value)
    elif target.is_whole:
        place = t.writer.shape_of(indices).op("Unsqueeze", [0])
        target.write(target.read().op("ScatterND", place, value.vector()))
    else:
        target.write(value, lambda positions: positions.op("GatherND", t.writer.shape_of(indices)))


@rule(ops.ASSIGN)
def _assign(t: Translator, node: Node) -> None:
    target, value = node.operands
    place, values = (
        writable(t, target),
        _stretched(t, value, _shape(t, target), array(target).shape),
    )
    _postpone(t, node, values) if node in t.postponed else place.write(values)


@rule(ops.SCATTER)
def _scatter(t: Translator, node: Node, combine: str | None) -> None:
    target = writable(t, node.operands[0])
    positions = gather(target.flat_positions(), _operands(t, node, 2))
    values = _stretched(t, node.operands[1], positions.shape, (None,) * 64)
    if values.dtype == BOOL and combine:
        combine = "add" if combine in ("add", "maximum") else "multiply"
    if combine == "subtract":
        combine, values = "add", -values
    if combine is None:
        target.assign_at(positions, values)
    elif combine in ("maximum", "minimum") and values.dtype.kind == "f":
        before = target.buffer.tensor
        target.scatter(positions, values, combine[:3])
        target.scatter(positions, where(~values.op("IsNaN"), -0.0, values), "add")
        target.buffer.tensor = where(before.op("IsNaN"), math.nan, target.buffer.tensor)
    else:
        target.scatter(positions, values, combine[:3])


def _masked(t: Translator, node: Node) -> Transform:
    source, mask = node.operands[0], t.tensor(node.operands[-1])
    leading = _shape(t, source).slice(0, len(array(node.operands[-1]).shape), 0)
    t.fail_if((~leading.equals(mask.shape)).any(), "IndexError")
    coordinates = mask.op("NonZero").op("Transpose")
    return lambda x: x.op("GatherND", coordinates)


@rule(ops.COMPRESS)
def _compress(t: Translator, node: Node) -> Tensor:
    return _masked(t, node)(t.tensor(node.operands[0]))


@rule(ops.ASSIGN_MASKED)
def _assign_masked(t: Translator, node: Node) -> None:
    target, select = writable(t, node.operands[0]), _masked(t, node)
    positions = select(target.flat_positions())
    target.scatter(positions, _stretched(t, node.operands[1], positions.shape, (None,) * 64))


@rule(ops.NONZERO)
def _nonzero(t: Translator, node: Node) -> list[Tensor]:
    coordinates = t.tensor(node.operands[0]).op("NonZero")
    return [coordinates.op("Gather", axis) for axis in range(len(node.results))]


# Creation


def _checked_shape(t: Translator, node: Node, start: int) -> Tensor:
    shape = t.writer.shape_of(_operands(t, node, start))
    if None in array(node.result).shape:
        t.fail_if((shape < 0).any(), "ValueError")
    return shape


@rule(ops.EMPTY)
def _empty(t: Translator, node: Node, dtype: DType) -> Tensor:
    return t.writer.constant(0, dtype).expand(_checked_shape(t, node, 0))


@rule(ops.EMPTY_AS)
def _empty_as(t: Translator, node: Node, dtype: DType, order: str) -> Tensor:
    models = len(node.operands) - len(array(node.result).shape)
    return t.writer.constant(0, dtype).expand(_checked_shape(t, node, models))


@rule(ops.FULL)
def _full(t: Translator, node: Node) -> Tensor:
    return t.tensor(node.operands[0]).expand(_checked_shape(t, node, 1))


@rule(ops.EMPTY_LIKE)
def _empty_like(t: Translator, node: Node, dtype: DType) -> Tensor:
    return t.writer.constant(0, dtype).expand(_shape(t, node.operands[0]))


@rule(ops.FULL_LIKE)
def _full_like(t: Translator, node: Node) -> Tensor:
    return t.tensor(node.operands[1]).expand(_shape(t, node.operands[0]))


@rule(ops.IOTA)
def _iota(t: Translator, node: Node) -> Tensor:
    return t.writer.arange(_checked_shape(t, node, 0).op("Gather", 0))


RULES[ops.LITERAL] = lambda t, node, contents: t.writer.constant(contents, contents.dtype)
RULES[ops.PACK] = lambda t, node: t.writer.shape_of(_operands(t, node))
RULES[ops.COPY] = lambda t, node, order: t.tensor(node.operands[0])


@rule(ops.CONCATENATE)
def _concatenate(t: Translator, node: Node, axis: int) -> Tensor:
    shapes = [array(operand).shape for operand in node.operands]
    return joined(t, _operands(t, node), shapes, axis)


def joined(t: Translator, parts: Sequence[Tensor], shapes: Sequence[Shape], axis: int) -> Tensor:
    """ONNX Runtime does not look at the other sizes of a part that is empty."""
    for across, sizes in enumerate(zip(*shapes, strict=True)):
        if across != axis % len(shapes[0]) and (None in sizes or len(set(sizes)) > 1):
            for part in parts[1:]:
                t.fail_if(~part.size(across).equals(parts[0].size(across)), "ValueError")
    return t.writer.op("Concat", *parts, axis=axis)


# Reductions


def _with_elements(t: Translator, node: Node, axes: tuple[int, ...]) -> Tensor:
    source = t.tensor(node.operands[0])
    if node.op.raises(node):
        t.fail_if(source.shape.op("Gather", axes).equals(0).any(), "ValueError")
    return source


@rule(ops.REDUCE)
def _reduce(t: Translator, node: Node, ufunc: str, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    sizes = [array(node.operands[0]).shape[axis] for axis in axes]
    is_short = math.prod(math.inf if size is None else size for size in sizes) <= _SHORT_SUM
    return reductions.reduce(_with_elements(t, node, axes), ufunc, list(axes), keepdims, is_short)


@rule(ops.ARG_REDUCE)
def _arg_reduce(t: Translator, node: Node, kind: str, axis: int) -> Tensor:
    return reductions.arg_reduce(_with_elements(t, node, (axis,)), kind, axis)


@rule(ops.ACCUMULATE)
def _accumulate(t: Translator, node: Node, ufunc: str, axis: int) -> Tensor:
    return reductions.accumulate(t.tensor(node.operands[0]), ufunc, axis)


@rule(ops.MATMUL)
def _matmul(t: Translator, node: Node) -> Tensor:
    left, right = node.operands
    ranks = len(array(left).shape), len(array(right).shape)
    return reductions.matmul(t.tensor(left), t.tensor(right), ranks)


# Lists: a sequence of arrays, or a vector of scalars


@rule(ops.LIST_NEW)
def _list_new(t: Translator, node: Node, item: Any) -> None:
    t.receive(node.result, t.placeholder(node.result))


def _length(items: Tensor) -> Tensor:
    return items.op("SequenceLength") if items.is_sequence else items.size(0)


RULES[ops.LIST_LENGTH] = lambda t, node: _length(t.tensor(node.operands[0]))


def _item(t: Translator, value: Value) -> Tensor:
    return t.handle(value, value) if is_reference(value) else t.tensor(value).vector()


@rule(ops.LIST_APPEND)
def _list_append(t: Translator, node: Node) -> None:
    target, item = t.reference(node.operands[0]), _item(t, node.operands[1])
    items = target.read()
    target.write(
        items.op("SequenceInsert", item) if items.is_sequence else items.op("Concat", item, axis=0)
    )


@rule(ops.LIST_GET)
def _list_get(t: Translator, node: Node) -> None:
    items, index = _operands(t, node)
    t.receive(node.result, items.op("SequenceAt" if items.is_sequence else "Gather", index))


@rule(ops.LIST_SET)
def _list_set(t: Translator, node: Node) -> None:
    target, index = t.reference(node.operands[0]), t.tensor(node.operands[1])
    items, item = target.read(), _item(t, node.operands[2])
    if items.is_sequence:
        position = where(index < 0, index + _length(items), index)
        target.write(items.op("SequenceErase", index).op("SequenceInsert", item, position))
    else:
        target.write(items.op("ScatterElements", index.vector(), item))


@rule(ops.LIST_POP)
def _list_pop(t: Translator, node: Node) -> None:
    _list_get(t, node)
    items, index = _operands(t, node)
    if items.is_sequence:
        rest = items.op("SequenceErase", index)
    else:
        position = t.writer.arange(_length(items)).op("Gather", index)
        rest = items.slice(0, position, 0).op(
            "Concat", items.slice(position + 1, INT_MAX, 0), axis=0
        )
    t.reference(node.operands[0]).write(rest)


@rule(ops.LIST_JOIN)
def _list_join(t: Translator, node: Node, axis: int, stack: bool) -> Tensor:
    return joined_list(t, node.operands[0], axis, stack)


def joined_list(t: Translator, value: Value, axis: int, stack: bool) -> Tensor:
    items = t.tensor(value)
    t.fail_if(_length(items).equals(0), "ValueError")
    if not items.is_sequence:
        return items
    whole = items.op("ConcatFromSequence", axis=axis, new_axis=int(stack))
    pool = t.pool_of(value)
    return whole if pool is None else pool.tensor.op("Gather", whole)
