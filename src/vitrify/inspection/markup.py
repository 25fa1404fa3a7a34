"""HTML and SVG elements. All text is escaped, unless it is the `Markup` that `tag` gave."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import TypeAlias

from vitrify.inspection.sources import Line


class Markup(str):
    pass


Content: TypeAlias = "str | Iterable[Content]"


def tag(element: str, /, *content: Content, **attributes: object) -> Markup:
    """`class_` stands for `class` and `data_at` for `data-at`. None leaves an attribute out."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{settings}>{_rendered(content)}</{element}>")


def _rendered(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else html.escape(content)
    return "".join(map(_rendered, content))


class Links:
    """Short keys for source lines. Elements that share one light up together."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}

    def __call__(self, lines: Iterable[Line]) -> str | None:
        files = self._files
        keys = (f"{files.setdefault(line.file, len(files))}:{line.number}" for line in lines)
        return " ".join(dict.fromkeys(keys)) or None


def colour_of(kernel: int) -> str:
    """A style that sets the kernel's hue. Steps of the golden angle keep neighbours apart."""
    return f"--hue: {(kernel * 137 + 70) % 360}"
