"""The calls that take a list whose length is decided at run time."""

from __future__ import annotations

from vitrify.ir import ListType, Node, TensorType
from vitrify.ops.aten.decomposition.steps import Inexpressible
from vitrify.ops.tensors import Slot

_STACKING = ("aten.stack", "aten.tensor", "aten.as_tensor")
_CONCATENATING = ("aten.cat", "aten.concat", "aten.concatenate")


def how_joined(node: Node) -> tuple[int, bool]:
    """The axis along which the items are joined, and whether it is a new one."""
    call = node.attributes["call"]
    name, (first, *rest) = call.outcome.name, call.form.args or (call.form.kwargs.get("tensors"),)
    items, options = node.operands[0], call.form.kwargs
    if type(first) is not Slot or len(node.operands) > 1 or len(node.results) != 1:
        raise Inexpressible(
            "of a list whose length is decided at run time, it must be the only operand"
        )
    assert isinstance(items.type, ListType) and isinstance(node.result.type, TensorType)
    rank, item_rank = len(node.result.type.shape), len(getattr(items.type.item, "shape", ()))
    if name in ("aten.tensor", "aten.as_tensor") and not isinstance(items.type.item, TensorType):
        return 0, True
    axis = rest[0] if rest else options.get("dim", options.get("axis", 0))
    if name == "aten.hstack" and rank == item_rank:
        axis = int(rank > 1)
    elif name not in (*_STACKING, *_CONCATENATING, "aten.vstack") or rank > item_rank + 1:
        raise Inexpressible("a list whose length is decided at run time goes to stack or cat")
    return axis % rank, rank > item_rank
