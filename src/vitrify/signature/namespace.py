"""Users' names and values enter generated code only as constants, never as text."""

from __future__ import annotations

from typing import Any


class Namespace(dict[str, Any]):
    """The globals of generated code."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, str] = {}

    def name_of(self, constant: Any) -> str:
        name = self._names.setdefault(id(constant), f"c{len(self._names)}")
        self[name] = constant
        return name
