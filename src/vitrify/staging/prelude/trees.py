"""Tuples, lists, dicts, named tuples and dataclasses, down to their leaves. None has no leaf.

Python runs these functions too.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from vitrify.wrappers import intrinsic


@intrinsic
def is_opaque(thing: Any) -> bool:
    """Whether staging cannot look into it."""
    return False


def _keys(tree: Any) -> tuple[Any, ...] | None:
    if is_opaque(tree):
        return None
    if isinstance(tree, dict):
        return tuple(tree)
    if isinstance(tree, list | tuple):
        return tuple(range(len(tuple(tree))))
    if dataclasses.is_dataclass(cls := type(tree)):
        return tuple([field.name for field in dataclasses.fields(cls)])
    return () if tree is None else None


def _part(tree: Any, key: Any) -> Any:
    return tree[key] if isinstance(tree, dict | list | tuple) else getattr(tree, key)


def leaves(tree: Any) -> tuple[Any, ...]:
    return leaves_like(tree, tree)


def leaves_like(model: Any, tree: Any) -> tuple[Any, ...]:
    """What `tree` has where `model` has its leaves."""
    if (keys := _keys(model)) is None:
        return (tree,)
    others = _keys(tree)
    if others is None or len(others) != len(keys) or not all(key in others for key in keys):
        raise ValueError("a tangent or cotangent must have the structure of its value")
    return tuple([x for key in keys for x in leaves_like(_part(model, key), _part(tree, key))])


def rebuilt(model: Any, items: Any) -> Any:
    """Like the model, with these leaves."""
    return _rebuilt(model, iter(items))


def _rebuilt(model: Any, items: Iterator[Any]) -> Any:
    if (keys := _keys(model)) is None:
        return next(items)
    parts = tuple([_rebuilt(_part(model, key), items) for key in keys])
    if model is None:
        return None
    if type(model) in (list, tuple):
        return type(model)(parts)
    if isinstance(model, tuple):
        return type(model)(*parts)
    made = {} if type(model) is dict else copy.copy(model)
    for key, part in zip(keys, parts):  # noqa: B905
        if isinstance(model, dict | list):
            made[key] = part
        else:
            object.__setattr__(made, key, part)
    return made
