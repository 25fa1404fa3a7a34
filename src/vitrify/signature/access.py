"""The ways to get at a part of an object."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import objects
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import cell_value, namespace, set_slot, slot_value


@lazy_dataclass(frozen=True, eq=False)
class Access:
    """One way to get at a part of an object. `get` gives UNBOUND for a part that may be missing."""

    label: str  # a format for the owner's label and the key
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


ITEM = Access("{0}[{1!r}]", entry_of, _put_entry)
NAME = Access("{0}{1}", entry_of, _put_entry)
INDEX = Access("{0}[{1}]", operator.getitem)
LENGTH = Access("len({0})", lambda owner, _: len(owner))
CLASS = Access("{0}", lambda owner, _: type(owner))
CELL = Access("{0}", lambda cell, _: cell_value(cell), _put_cell)
FIELD = Access("{0}.{1}", lambda owner, name: getattr(owner, name, UNBOUND), setattr)
SLOT = Access(
    "{0}.{1.__name__}",
    lambda owner, slot: slot_value(slot, owner),
    lambda owner, slot, value: set_slot(slot, owner, value),
)
NAMESPACE = Access("{0}.", lambda owner, _: namespace(owner))
SIZE = Access("{0}", lambda array, axis: array.shape[axis])
APPLIED = Access("{0}", lambda owner, function: function(owner))
CALLED = Access("{0}()", lambda function, args: function(*args))
DISPATCH = Access("{0}", lambda function, cls: function.dispatch(cls))
