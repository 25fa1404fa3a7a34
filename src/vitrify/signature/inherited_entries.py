"""The entries of an instance of a subclass of `dict` or `list`, past the methods it overrides."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any


class InheritedEntries:
    __slots__ = ("base", "owner")

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.base: Any = OrderedDict if isinstance(owner, OrderedDict) else dict

    def __getitem__(self, key: Any) -> Any:
        return self.base.__getitem__(self.owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.base.__setitem__(self.owner, key, value)

    def __delitem__(self, key: Any) -> None:
        self.base.__delitem__(self.owner, key)

    def __contains__(self, key: Any) -> bool:
        return dict.__contains__(self.owner, key)

    def __len__(self) -> int:
        return dict.__len__(self.owner)

    def __iter__(self) -> Iterator[Any]:
        keys: Iterator[Any] = self.base.__iter__(self.owner)
        return keys

    def get(self, key: Any, default: Any = None) -> Any:
        return dict.get(self.owner, key, default)

    def keys(self) -> Any:
        return self.base.keys(self.owner)

    def values(self) -> Any:
        return self.base.values(self.owner)

    def items(self) -> Any:
        return self.base.items(self.owner)


def inherited_items(owner: list[Any]) -> tuple[Any, ...]:
    return tuple(list.__iter__(owner))
