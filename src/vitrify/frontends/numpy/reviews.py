"""Rules whose form depends on what later code does with their result.

Such a rule stages its usual form and notes the result here. Once the whole function is staged, a
review follows that result to its uses. If another form suits them, staging starts again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from vitrify import ops
from vitrify.ir import Effect, Node, Region, Value
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged

_OTHER_FORM = Ladder("reviewed call")
_HAND_OUT = (ops.HOST, ops.BOX, ops.LIST_APPEND, ops.LIST_SET, ops.HAS_FLAG)


class _Uses:
    def __init__(self, body: Region) -> None:
        from vitrify.analysis.kinds import merges  # Most programs have nothing to review.

        self.nodes: defaultdict[Value, list[Node]] = defaultdict(list)
        self.merged: defaultdict[Value, list[Value]] = defaultdict(list)
        for node in body.walk():
            for value in node.operands:
                self.nodes[value].append(node)
            for merged, sources in merges(node) if node.regions else ():
                for source in sources:
                    self.merged[source].append(merged)

    def follow(self, values: Iterable[Value], passes_on: Callable[[Node], bool]) -> set[Value]:
        """These values, and all that branches, loops and the chosen nodes make of them."""
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.merged[value]
                onward = (node for node in self.nodes[value] if not node.regions)
                pending += [result for node in filter(passes_on, onward) for result in node.results]
        return found


class _Review:
    def __init__(self) -> None:
        self.results: defaultdict[Site, list[Value]] = defaultdict(list)

    @classmethod
    def wants_other_form(cls) -> bool:
        """For the call that is being staged."""
        return _OTHER_FORM.is_on_host((cls.__name__, current().place.site))

    @classmethod
    def note(cls, result: Staged) -> Any:
        trace = current()
        review = trace.reviews.setdefault(cls, cls())
        review.results[trace.place.site].append(result.value)
        return result

    def __call__(self, body: Region) -> None:
        if current().facts.are_new:
            return
        uses = _Uses(body)
        for site, results in self.results.items():
            if self.suits_other_form(results, uses, body):
                _OTHER_FORM.climb((type(self).__name__, site), Rung.HOST)

    def suits_other_form(self, results: list[Value], uses: _Uses, body: Region) -> bool:
        raise NotImplementedError


class StretchedViews(_Review):
    """NumPy's views from `np.broadcast_arrays` can be written, with a warning. Ours cannot.

    So the call is left to NumPy if one is written, or Python gets to see it.
    """

    def suits_other_form(self, results: list[Value], uses: _Uses, body: Region) -> bool:
        views = uses.follow(results, lambda node: Effect.ALIASES in node.op.effects)
        return not views.isdisjoint(body.results or ()) or any(
            node.op in _HAND_OUT or (Effect.WRITES in node.op.effects and node.operands[0] is view)
            for view in views
            for node in uses.nodes[view]
        )


class FlatIterators(_Review):
    """`x.flat` is no value of the program while only loops, subscripts and `len` use it.

    So it is left to NumPy if anything else does.
    """

    def suits_other_form(self, results: list[Value], uses: _Uses, body: Region) -> bool:
        regions = [body, *(region for node in body.walk() for region in node.regions)]
        given = {value for region in regions for value in region.results or ()}
        return any(value in given or uses.nodes[value] for value in results)
