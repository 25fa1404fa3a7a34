"""Stand-ins for `torch.Size` and for the named results of ops such as `max`."""

from __future__ import annotations

import operator
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

import torch

from vitrify.signature.objects import make_tuple
from vitrify.signature.stand_ins import StandIn, class_for
from vitrify.staging.core.seams import apply


class Size(StandIn):
    stands_for = torch.Size
    is_kept_by_operators = True

    def numel(self) -> int:
        raise NotImplementedError  # Staging has a rule for it.


def _define(real: Any) -> None:
    fields = namedtuple(real.__name__, real.__match_args__)  # type: ignore[misc]
    getters = {name: vars(fields)[name] for name in real.__match_args__}
    type(real.__name__, (StandIn,), {"stands_for": real, **getters})


for _real in torch.return_types.all_return_types:
    _define(_real)


def rebuilt(container: type, items: Iterable[Any]) -> Any:
    if container is list:
        return list(items)
    return make_tuple(class_for(container) or tuple, *items)


def element_count(sizes: Iterable[Any]) -> Any:
    count = 1
    for size in sizes:
        count = size if type(count) is int and count == 1 else apply(operator.mul, count, size)
    return count
