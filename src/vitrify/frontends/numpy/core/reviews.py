"""Rules whose form depends on what later code does with their result.

Such a rule stages its usual form and notes the result here. Once the whole function is staged, a
review follows that result to its uses. If another form suits them, staging starts again.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from vitrify import ops
from vitrify.analysis.aliasing import handed_out, shared_operand, written_operands
from vitrify.analysis.uses import Uses
from vitrify.ir import Region, Value
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged

_OTHER_FORM = Ladder("reviewed call")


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
        uses = Uses(body)
        for site, results in self.results.items():
            if self.suits_other_form(results, uses, body):
                _OTHER_FORM.climb((type(self).__name__, site), Rung.HOST)

    def suits_other_form(self, results: list[Value], uses: Uses, body: Region) -> bool:
        raise NotImplementedError


class StretchedViews(_Review):
    """NumPy's views from `np.broadcast_arrays` can be written, with a warning. Ours cannot.

    So the call is left to NumPy if one is written, or Python gets to see it.
    """

    def suits_other_form(self, results: list[Value], uses: Uses, body: Region) -> bool:
        views = uses.follow(results, lambda node: any(map(shared_operand, node.results)))
        return not views.isdisjoint(body.results or ()) or any(
            node.op is ops.HAS_FLAG or view in (*handed_out(node), *written_operands(node))
            for view in views
            for node in uses.users(view)
        )


class FlatIterators(_Review):
    """`x.flat` is no value of the program while only loops, subscripts and `len` use it.

    So it is left to NumPy if anything else does.
    """

    def suits_other_form(self, results: list[Value], uses: Uses, body: Region) -> bool:
        return any(map(uses.count, results))
