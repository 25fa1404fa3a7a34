"""What earlier compilations of one function saw, and so what the next one leaves open."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field, replace
from typing import Any

from vitrify.ir import ArrayType, ShapedType, Type, join, with_open_sizes
from vitrify.lazy_dataclasses import lazy_dataclass

SPECIALISATIONS = 16  # on one int, size or container, where host calls can do instead
LARGE_SIZE = 16  # Smaller ones, such as the 3 of a point, seldom change.


@lazy_dataclass
class History:
    """What earlier compilations of one function saw. What has changed once is left open."""

    values: dict[str, set[Hashable]] = field(default_factory=dict)
    arrays: dict[Hashable, ShapedType] = field(default_factory=dict)
    is_snapshot: bool = False  # A `Program` takes any layout, and `np.longlong` as `np.int64`.
    expects_change: bool = False  # in ints and lists from the start, as in a loop that Python runs
    opens_large_sizes: bool = False  # and ints, as if a call with other ones had come first
    specialised: dict[Hashable, set[Hashable]] = field(default_factory=dict)
    results: dict[Hashable, list[Type]] = field(default_factory=dict)  # of host calls, as runs saw
    lessons: dict[Hashable, Any] = field(default_factory=dict)  # of custom gradients
    is_learning: bool = False  # The latest program may stop for a lesson.

    def copy(self) -> History:
        return replace(
            self,
            values={label: set(seen) for label, seen in self.values.items()},
            arrays=dict(self.arrays),
            specialised={what: set(seen) for what, seen in self.specialised.items()},
            results={call: list(seen) for call, seen in self.results.items()},
        )

    def note_specialised(self, what: Hashable, value: Hashable) -> None:
        self.specialised.setdefault(what, set()).add(value)

    def worn_out(self) -> frozenset[Hashable]:
        """What has had programs of its own for so many values that more are likely to come."""
        counts = self.specialised.items()
        limit = 2 if self.expects_change else SPECIALISATIONS
        return frozenset(what for what, seen in counts if len(seen) >= limit)

    def distinct_values(self, label: str, value: Hashable) -> int:
        seen = self.values.setdefault(label, set())
        seen.add(repr(value))
        return len(seen) + (type(value) is int and self._is_opened(value))

    def _is_opened(self, size: int | None) -> bool:
        return self.opens_large_sizes and size is not None and size >= LARGE_SIZE

    def widened(self, label: str, seen: ShapedType) -> ShapedType:
        key = label, with_open_sizes(seen)
        first = replace(seen, shape=tuple(None if self._is_opened(n) else n for n in seen.shape))
        before = self.arrays.get(key, first)
        joined = join(before, seen)
        assert isinstance(joined, ShapedType)
        if isinstance(joined, ArrayType):
            were_contiguous = all(getattr(kind, "contiguous", False) for kind in (before, seen))
            joined = replace(joined, contiguous=were_contiguous and not self.is_snapshot)
        self.arrays[key] = joined
        return joined
