"""Arrays as values: a buffer is a variable that holds a tensor, and a write assigns it a new one.

A view is a function of its buffer's tensor. Applied to the positions 0, 1, 2, ... of that tensor,
the same function says where a write through the view lands.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from vitrify.backends.onnx.writer import Tensor
from vitrify.lazy_dataclasses import lazy_dataclass

Transform = Callable[[Tensor], Tensor]


@lazy_dataclass(eq=False)
class Buffer:
    tensor: Tensor

    @property
    def variables(self) -> list[Buffer]:
        """What a branch or loop carries if it writes this."""
        return [self]

    def gather(self, positions: Tensor, is_one: bool = False) -> Tensor:
        """Of a flat buffer."""
        return self.tensor.op("Gather", positions)

    def scatter(self, positions: Tensor, values: Tensor, reduction: str) -> None:
        old = self.tensor
        flat = old.flat().op("ScatterElements", positions, values, reduction=reduction)
        self.tensor = flat.reshape(old.shape)


@lazy_dataclass(frozen=True, eq=False)
class Reference:
    """An array or a list. One with `positions` is those elements of a pool's flat buffer."""

    buffer: Buffer
    transforms: tuple[Transform, ...] = ()
    positions: Tensor | None = None

    def view(self, transform: Transform) -> Reference:
        if self.positions is not None:
            return replace(self, positions=transform(self.positions))
        return replace(self, transforms=(*self.transforms, transform))

    def _transformed(self, tensor: Tensor) -> Tensor:
        for transform in self.transforms:
            tensor = transform(tensor)
        return tensor

    @property
    def is_whole(self) -> bool:
        return self.positions is None and not self.transforms

    def read(self) -> Tensor:
        if self.positions is not None:
            return self.buffer.gather(self.positions)
        return self._transformed(self.buffer.tensor)

    def element(self, place: Tensor) -> Tensor:
        if self.positions is not None:
            return self.buffer.gather(self.positions.op("GatherND", place), is_one=True)
        return self.read().op("GatherND", place)

    def handle(self) -> Tensor:
        """What a branch, loop or list holds for this. It has the array's shape."""
        return self.read() if self.positions is None else self.positions

    def flat_positions(self) -> Tensor:
        """For each element, its index in the flattened buffer."""
        if self.positions is not None:
            return self.positions
        return self._transformed(positions_of(self.buffer.tensor))

    def write(self, values: Tensor, select: Transform | None = None) -> None:
        """Set the elements, or those that `select` picks from them, to values of that shape."""
        if self.is_whole and select is None:
            self.buffer.tensor = values
        else:
            positions = self.flat_positions()
            self.scatter(select(positions) if select else positions, values)

    def assign_at(self, positions: Tensor, values: Tensor) -> None:
        """Of the values for one position the last wins. ONNX leaves that open, so all become it."""
        places, nothing = positions.flat(), positions.writer.constant(0)
        turns = positions.writer.arange(places.count)
        latest = nothing.expand(self.buffer.tensor.count.vector())
        latest = latest.op("ScatterElements", places, turns, reduction="max")
        self.scatter(places, values.flat().op("Gather", latest.op("Gather", places)))

    def scatter(self, positions: Tensor, values: Tensor, reduction: str = "none") -> None:
        self.buffer.scatter(positions.flat(), values.flat(), reduction)


def positions_of(tensor: Tensor) -> Tensor:
    return tensor.writer.arange(tensor.count).reshape(tensor.shape)


def add_to_pool(pool: Buffer, tensor: Tensor) -> Reference:
    positions = positions_of(tensor) + pool.tensor.count
    pool.tensor = pool.tensor.op("Concat", tensor.flat(), axis=0)
    return Reference(pool, positions=positions)
