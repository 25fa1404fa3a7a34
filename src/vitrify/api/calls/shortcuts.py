"""Decides whether a program's calls can skip Python altogether.

They can if its arguments are positional, its guards have probes, and its result is None, one value
or a tuple of them. That is the usual small function, where the call is most of the cost.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from vitrify import ops
from vitrify.api import support
from vitrify.signature import templates
from vitrify.signature.guards import Signature
from vitrify.staging import Capture


def with_shortcut(
    captured: Capture,
    run: Callable[..., Any],
    call: Callable[..., Any],
    switch: list[bool],
    take_over: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Something that does what `call` does: a native shortcut to `run`, or `call` itself."""
    from vitrify.backends.native.entry.shortcut import Gives, make_shortcut

    guards, body = captured.guards, captured.graph.body
    if any(node.op is ops.HOST for node in body.walk()):
        return call  # Its errors have frames of ours, which `call` removes.
    match captured.result:
        case templates.Fixed(None):
            gives = Gives.NONE
        case templates.Hole(0):
            gives = Gives.FIRST
        case templates.Sequence(kind, items) if kind is tuple and _are_all(items, body.results):
            gives = Gives.ALL
        case _:
            return call
    return make_shortcut(run, call, switch, guards, gives, take_over) or call


def straight_to(
    function: Callable[..., Any], signature: Signature, call: Callable[..., Any], switch: list[bool]
) -> Callable[..., Any]:
    """For a `call` that hands all which fits the signature to a plain function."""
    if support.no_machine_code():
        return call
    from vitrify.backends.native.entry.shortcut import Gives, make_shortcut

    return make_shortcut(function, call, switch, signature, Gives.AS_IT_IS, None) or call


def link(shortcut: Callable[..., Any], following: Callable[..., Any]) -> None:
    """Let calls with arrays of other types go straight to the next program."""
    if isinstance(shortcut, types.BuiltinFunctionType):
        from vitrify.backends.native.entry.shortcut import send_unfit_calls

        send_unfit_calls(shortcut, following)


def _are_all(items: tuple[templates.Template, ...], results: Any) -> bool:
    indices = [item.index if isinstance(item, templates.Hole) else None for item in items]
    return indices == list(range(len(results)))
