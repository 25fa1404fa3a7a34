"""The ways to get at a part of an object."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vitrify.signature import objects
from vitrify.signature.markers import UNBOUND


@dataclass(frozen=True, eq=False)
class Access:
    """One way to get at a part of an object: as guard code, as a label, and as functions."""

    code: str
    label: str
    get: Callable[[Any, Any], Any]
    put: Callable[[Any, Any, Any], None] = operator.setitem


def _put_entry(mapping: Any, key: Any, value: Any) -> None:
    if value is UNBOUND:
        del mapping[key]
    else:
        mapping[key] = value


def entry_of(mapping: Any, key: Any) -> Any:
    return mapping.get(key, UNBOUND)


def _put_cell(cell: Any, key: None, value: Any) -> None:
    objects.restore(cell, objects.Contents(None, (value,)))


ITEM = Access("{0}.get({1}, {missing})", "{0}[{1!r}]", entry_of, _put_entry)
NAME = Access(ITEM.code, "{0}{1}", entry_of, _put_entry)
INDEX = Access("{0}[{1}]", "{0}[{1}]", operator.getitem)
LENGTH = Access("len({0})", "len({0})", lambda owner, _: len(owner))
CELL = Access("{0}.cell_contents", "{0}", lambda cell, _: objects.cell_value(cell), _put_cell)
FIELD = Access(
    "getattr({0}, {1}, {missing})", "{0}.{1}", lambda o, name: getattr(o, name, UNBOUND), setattr
)
SLOT = Access(
    "{1}.__get__({0})",
    "{0}.{1.__name__}",
    lambda owner, slot: objects.slot_value(slot, owner),
    lambda owner, slot, value: objects.set_slot(slot, owner, value),
)
REFERENT = Access("{0}()", "{0}()", lambda reference, _: reference())
DISPATCH = Access("{0}.dispatch({1})", "{0}", lambda function, cls: function.dispatch(cls))
