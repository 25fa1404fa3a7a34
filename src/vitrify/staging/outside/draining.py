"""Lists the items of an iterator for a function that may stop early, or run code between two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify import ops
from vitrify.ir import Region
from vitrify.staging.core import kinds
from vitrify.staging.core.trace import current, refuse


def taken_unseen(function: Any, make_list: Callable[[], Any]) -> Any:
    """A list does as well as the iterator only if nothing shows when its items are taken."""
    nodes = current().scope.region.nodes
    start, listed = len(nodes), make_list()
    own = getattr(listed, "value", None)
    for call in (node for node in Region(nodes=nodes[start:]).walk() if node.op is ops.HOST):
        if not call.attributes["pure"] and own not in (*call.operands[:1], *call.results):
            refuse(
                f"{kinds.name_of(function)} gets an iterator that has effects.", "Give it a list."
            )
    return listed
