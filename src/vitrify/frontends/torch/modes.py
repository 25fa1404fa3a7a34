"""PyTorch's settings: blocks such as `no_grad`, and the questions that code asks about them.

A block makes no node. Each node in it records it, and back ends open it again around those nodes.
A question is answered while staging, under a guard on the answer.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any

import torch

from vitrify.ir import BOOL, Mode, Node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.signature import access
from vitrify.signature.guards import Source
from vitrify.staging.core import heap
from vitrify.staging.core.demands import key_of
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.python import attributes

_AUTOCAST_DEVICES = ("cpu", "cuda", "xpu", "mps")
_ARGUMENT_FIELDS: dict[Any, tuple[str, ...]] = {
    torch.no_grad: (),
    torch.enable_grad: (),
    torch.set_grad_enabled: ("mode",),
    torch.inference_mode: ("mode",),
    torch.autocast: internals.AUTOCAST_FIELDS,
}


@lazy_dataclass
class _Settings:
    is_grad_mode_known: types.CellType = field(default_factory=lambda: heap.lasting_cell(True))
    latest_switch: tuple[Node | None, Any] = (None, None)  # with whether it was known before
    for_typing: tuple[Any, ...] | None = None  # once the program is tied to them


def _open_modes() -> types.CellType:
    trace = current()
    if trace.modes is None:
        trace.modes = heap.scoped_cell(())
    return trace.modes


@contextlib.contextmanager
def as_at_run_time() -> Iterator[tuple[Mode, ...]]:
    with contextlib.ExitStack() as stack:
        modes = current().new_origin().modes
        for mode in modes:
            stack.enter_context(mode.manager(*mode.args))
        yield modes


def _entering(cls: Any) -> Callable[[Any], Any]:
    def enter(manager: Any, /) -> Any:
        try:
            args = key_of(
                tuple(attributes.get_attribute(manager, f) for f in _ARGUMENT_FIELDS[cls])
            )
        except Unsupported:
            refuse(
                f"The arguments of this {cls.__name__} depend on tensor values.",
                "Branch on that first, and open a block in each arm.",
            )
        if cls is torch.set_grad_enabled:
            _take_back_switch()
        heap.write_cell(_open_modes(), (*current().new_origin().modes, Mode(cls, args)))
        return manager if cls is torch.autocast else None

    return enter


def _leave(manager: Any, *error: Any) -> None:
    heap.write_cell(_open_modes(), current().new_origin().modes[:-1])


def _switch_grad_mode(flag: Any, /) -> None:
    """`set_grad_enabled` acts when it is made, whether or not a `with` follows."""
    trace, known = current(), state(_Settings).is_grad_mode_known
    host_calls.call(internals.set_grad_enabled, (flag,), {}, Forecast(None, pure=False))
    state(_Settings).latest_switch = trace.scope.region.nodes[-1], known.cell_contents
    heap.write_cell(known, False)


def _take_back_switch() -> None:
    trace = current()
    node, was_known = state(_Settings).latest_switch
    if trace.scope.region.nodes[-1:] != [node]:
        refuse(
            "This set_grad_enabled was made before its block, and has acted since then.",
            "Write `with torch.set_grad_enabled(flag):` on one line.",
        )
    trace.scope.region.nodes.pop()
    trace.effects.calls -= 1
    trace.effects.impure_calls -= 1
    heap.write_cell(state(_Settings).is_grad_mode_known, was_known)


def _is_grad_enabled() -> Any:
    trace = current()
    if state(_Settings).is_grad_mode_known.cell_contents is not True or trace.effects.has_disturbed:
        return host_calls.call(torch.is_grad_enabled, (), {}, Forecast(BOOL, pure=False))
    return answer(torch.is_grad_enabled, ())


def answer(question: Any, args: tuple[Any, ...]) -> Any:
    """What a setting is here. The guard is on what it is when the function is called."""
    admission.answer(question, args)
    with as_at_run_time():
        return question(*args)


def _typing_settings() -> tuple[Any, ...]:
    """All that decides the types of results, besides the operands."""
    devices = [device for device in _AUTOCAST_DEVICES if torch.is_autocast_enabled(device)]
    casts = [(device, torch.get_autocast_dtype(device)) for device in devices]
    modes = [(type(mode), getattr(mode, "device", None)) for mode in internals.function_modes()]
    return torch.get_default_dtype(), tuple(casts), tuple(modes)


def guard_settings() -> tuple[Any, ...]:
    """Tie the program to the settings that its ops are typed under, and give them."""
    trace = current()
    if known := state(_Settings).for_typing:
        return known
    dtype, casts, modes = state(_Settings).for_typing = settings = _typing_settings()
    answers: dict[Any, Any] = {_typing_settings: settings}
    if not casts and not modes:  # These are quicker to ask.
        answers = {
            torch.get_default_dtype: dtype,
            internals.is_any_autocast_enabled: False,
            internals.count_function_modes: 0,
        }
    label = "PyTorch's autocast state, default dtype or default device"
    for question, expected in answers.items():
        asked = Source(label, question, from_arguments=True).part(access.CALLED, ())
        trace.guards.require_equal(asked, expected)
    if any(cls is not internals.DeviceContext for cls, _ in modes):
        refuse(
            "A TorchFunctionMode is active, which may change what any function of PyTorch's does.",
            "Call the function outside that mode, or pass fallback=True.",
        )
    return settings


RULES: dict[Any, Callable[..., Any]] = {
    **{cls.__enter__: _entering(cls) for cls in _ARGUMENT_FIELDS},
    **{cls.__exit__: _leave for cls in _ARGUMENT_FIELDS},
    internals.set_grad_enabled: _switch_grad_mode,
    torch.is_grad_enabled: _is_grad_enabled,
}
