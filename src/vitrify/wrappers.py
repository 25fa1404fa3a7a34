"""How the compiler knows the callables that its own decorators give."""

from __future__ import annotations

from typing import Any


class HostFunction:
    """A callable that stays Python: what `not_to_static` gives."""

    __wrapped__: Any
    binds: bool  # whether it becomes a method when it is an attribute of a class


class CompiledFunction:
    """A callable that staging sees through, to its `__wrapped__`: what `to_static` gives."""

    __wrapped__: Any
    binds: bool  # whether it becomes a method when it is an attribute of a class
