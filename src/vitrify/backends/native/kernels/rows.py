"""Stores a lazy array that holds reductions over its last axis, all passes over a row together.

    for each row:  m = max(x[row]);  s = sum(out[row] = exp(x[row] - m));  out[row] /= s

What depends only on the reductions is constant in the loops over a row, and LLVM hoists it.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.backends.native.elements import Element, store_element
from vitrify.backends.native.kernels.reductions import reduce
from vitrify.backends.native.llvm import FALSE, TRUE, Value
from vitrify.backends.native.nests.folds import fold
from vitrify.backends.native.nests.kernel import Kernel, launch
from vitrify.backends.native.nests.nest import Nest, Point, Step, Stream
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import (
    ONE,
    Array,
    Computed,
    Folded,
    Operand,
    Tensor,
    array_view,
    placed,
    substitute,
    upstream,
    with_trailing_axes,
)

# Less work than this is done again sooner than stored and loaded.
_WORTH_KEEPING = 6


def folds_in(value: Operand) -> list[Folded]:
    return [tensor for tensor in upstream(value) if isinstance(tensor, Folded)]


def either_way(
    frame: Frame, target: Array, value: Operand, store: Callable[[Frame, Array, Operand], None]
) -> None:
    """Calls `store`, first storing the value's reductions unless they share the target's rows."""
    sources = [folded.source for folded in folds_in(value)]
    shared = _share_rows(sources, target) if sources else TRUE
    if shared.constant is not None:
        return store(frame, target, value if shared.constant else _settled(frame, value))
    together, apart = frame.f.if_else(shared)
    with together:
        store(frame, target, value)
    with apart, frame.scope():
        store(frame, target, _settled(frame, value))


def _settled(frame: Frame, value: Operand) -> Tensor:
    assert isinstance(value, Tensor)
    results: dict[Tensor, Array] = {}
    for old in folds_in(value):
        result = allocate(frame, old.dtype, old.shape, old.layout)
        reduce(frame, old.ufunc, substitute(old.source, results), [old.rank - 1], result)
        results[old] = result
    return substitute(value, results)


def _share_rows(sources: list[Tensor], target: Array) -> Value:
    """Whether all have rows of one length, which lie along the innermost axis in memory."""
    width, shared = sources[0].shape[-1], TRUE
    is_wide = target.rank == sources[0].rank and target.shape[-1].constant != 1
    for tensor in [*sources, target] if is_wide else sources:
        if tensor.shape[-1].constant == 1:
            return FALSE
        shared &= tensor.shape[-1] == width
        if not tensor.is_c_ordered:
            shared &= tensor.strides[-1] == tensor.dtype.itemsize
    return shared


def fill(frame: Frame, target: Array, value: Operand) -> None:
    """For a value whose reductions share the rows. The target may have one element a row."""
    model = folds_in(value)[0].source
    if target.rank < model.rank:
        value = with_trailing_axes(frame.f, value, 1)
        target = array_view(frame.f, target, (*target.shape, ONE), placed(range(target.rank)))
    is_wide = target.shape[-1].constant != 1
    nest = Nest(frame, (*target.shape[:-1], model.shape[-1]))
    stream, step = nest.write(target), nest.read(value)
    is_spare = is_wide and target.distinct and not nest.is_read(stream)
    kept = _worth_keeping(step, target) if is_spare else None

    def body(k: Kernel) -> None:
        last = len(k.loops) - 1
        with k.over(range(last)):
            final = _Passes(k, kept, stream).prepare(step)
            with k.over([last] if is_wide else []):
                store_element(k.f, k.evaluate(final), k.address(stream))

    order = tuple(range(target.rank))
    launch(nest, body, [order], order[-1:], parallel=True)


def _one_pass(root: Step, rank: int = 0) -> dict[Step, int]:
    """The steps of a loop over a row, each with the work it takes for each element."""
    work: dict[Step, int] = {}

    def visit(step: Step) -> int:
        if step not in work:
            inner = 0 if isinstance(step.tensor, Folded) else sum(map(visit, step.inputs))
            work[step] = 0
            if (
                isinstance(step.tensor, Computed)
                and step.tensor.rank == rank
                and step.tensor.shape[-1].constant != 1
            ):
                work[step] = inner + step.tensor.cost
        return work[step]

    visit(root)
    return work


def _worth_keeping(root: Step, target: Array) -> Step | None:
    """The costliest step that several passes need, and that fits the target's row."""
    roots, seen, best, most = [root], set[Step](), None, _WORTH_KEEPING
    for current in roots:
        for step, work in _one_pass(current, target.rank).items():
            if step in seen and work > most and step.tensor and step.tensor.dtype == target.dtype:
                best, most = step, work
            if step not in seen and isinstance(step.tensor, Folded):
                roots += step.inputs
            seen.add(step)
    return best


class _Passes:
    """Emits the reductions of one row. The first pass to need `kept` stores it in `spare`."""

    def __init__(self, k: Kernel, kept: Step | None, spare: Stream) -> None:
        self.k, self.kept, self.spare = k, kept, spare
        self.ready: dict[Step, Step] = {}

    def prepare(self, root: Step) -> Step:
        """Runs the reductions that a pass needs, and gives its step in terms of their results."""
        for step in _one_pass(root):
            if isinstance(step.tensor, Folded) and step not in self.ready:
                self.reduce(step, step.tensor)
        steps = dict(self.ready)
        for step in _one_pass(root):
            if step not in steps:
                steps[step] = Step(step.emit, [steps[operand] for operand in step.inputs])
                if step is self.kept:
                    steps[step] = Step(self.keep, [steps[step]])
                    self.ready[step] = Step(lambda k, _: k.load(self.spare))
        return steps[root]

    def reduce(self, step: Step, folded: Folded) -> None:
        k, term = self.k, self.prepare(step.inputs[0])
        total = fold(k, range(len(k.loops) - 1, len(k.loops)), term, folded.ufunc, folded.dtype)
        self.ready[step] = Step(lambda k, _: total)

    def keep(self, k: Point, elements: list[Element]) -> Element:
        store_element(k.f, elements[0], k.address(self.spare))
        return elements[0]
