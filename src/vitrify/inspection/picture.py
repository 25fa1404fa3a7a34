"""A program's dataflow as SVG, in layers from the inputs down. Edges round a loop are dashed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

from vitrify import ops
from vitrify.inspection.dataflow import Dataflow, Edge, Operation
from vitrify.inspection.drawing import width_of
from vitrify.inspection.markup import Links, Markup, colour_of, tag
from vitrify.inspection.sources import lines_of
from vitrify.ir import Origin

MOST_OPERATIONS = 300
_MOST_EDGES = 1000
# Towards the middle, without which a deep graph wanders sideways.
_PULL = 0.92

# In pixels.
_CHARACTER, _PADDING, _HEIGHT, _GAP, _LAYER, _MARGIN = 7, 14, 22, 12, 42, 12


class _Waypoint(NamedTuple):
    """Room in a layer for the edges of one producer that pass through it."""

    producer: Operation
    depth: int


_Item: TypeAlias = Operation | _Waypoint
_Point: TypeAlias = tuple[float, float]


def draw_graph(flow: Dataflow, kernels: Mapping[Origin, set[int]], links: Links) -> Markup:
    """Ops take the colour of their kernel. Only the first `MOST_OPERATIONS` are drawn."""
    drawn = flow.operations[:MOST_OPERATIONS]
    end = len(flow.inputs) + len(drawn)
    edges = [edge for edge in dict.fromkeys(flow.edges) if max(op.position for op in edge) < end]
    edges = [edge for edge in edges if not _is_own_parameter(edge)]
    if len(edges) > _MOST_EDGES:  # The shortest say the most.
        edges.sort(key=lambda edge: abs(edge.consumer.position - edge.producer.position))
        del edges[_MOST_EDGES:]
    used = {edge.producer for edge in edges}
    shown = [given for given in flow.inputs if given in used] + drawn
    forwards = [edge for edge in edges if not _goes_back(edge)]
    depths = _depths(shown, forwards)
    routes = [_route(edge, depths) for edge in forwards]
    centres = _place(depths, routes)
    width = max((x + _width(op) / 2 for op, (x, _) in centres.items()), default=0) + 4 * _MARGIN
    height = max((y for _, y in centres.values()), default=0) + _HEIGHT + _MARGIN
    return tag(
        "svg",
        (tag("path", d=_path([centres[item] for item in route])) for route in routes),
        (tag("path", d=_path_back(e, centres), class_="back") for e in filter(_goes_back, edges)),
        (_box(operation, centres[operation], kernels, links) for operation in shown),
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        height=round(height),
        style=f"min-width: {0.7 * width:.0f}px",  # Any smaller, and it scrolls.
        role="img",
        aria_label="The program's dataflow graph",
    )


def _is_own_parameter(edge: Edge) -> bool:
    """A layer's weights go without saying, and would crowd out the ops."""
    module = edge.consumer.nodes[0].origin.module
    return bool(module) and edge.producer.name.startswith(f"self.{module}.")


def _goes_back(edge: Edge) -> bool:
    return edge.producer.position >= edge.consumer.position


def _width(item: _Item) -> int:
    return width_of(item.name) * _CHARACTER + _PADDING if isinstance(item, Operation) else 0


def _depths(operations: list[Operation], edges: list[Edge]) -> dict[Operation, int]:
    above: defaultdict[Operation, list[Operation]] = defaultdict(list)
    below: defaultdict[Operation, list[Operation]] = defaultdict(list)
    for producer, consumer in edges:
        above[consumer].append(producer)
        below[producer].append(consumer)
    depths: dict[Operation, int] = {}
    for operation in operations:
        depths[operation] = max((depths[other] + 1 for other in above[operation]), default=0)
    for operation in reversed(operations):  # Sinking an op shortens more edges than it stretches.
        if below[operation] and len(below[operation]) >= len(above[operation]):
            depths[operation] = min(depths[other] for other in below[operation]) - 1
    return depths


def _route(edge: Edge, depths: Mapping[Operation, int]) -> list[_Item]:
    between = range(depths[edge.producer] + 1, depths[edge.consumer])
    return [edge.producer, *(_Waypoint(edge.producer, depth) for depth in between), edge.consumer]


def _place(depths: Mapping[Operation, int], routes: list[list[_Item]]) -> dict[_Item, _Point]:
    """Each item moves towards its neighbours, in sweeps down and up."""
    above: defaultdict[_Item, list[_Item]] = defaultdict(list)
    below: defaultdict[_Item, list[_Item]] = defaultdict(list)
    layer_of: dict[_Item, int] = {operation: depths[operation] for operation in depths}
    for upper, lower in dict.fromkeys(step for route in routes for step in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
        layer_of[lower] = layer_of[upper] + 1
    layers: defaultdict[int, list[_Item]] = defaultdict(list)
    for item in sorted(layer_of, key=layer_of.__getitem__):
        layers[layer_of[item]].append(item)

    x = dict.fromkeys(layer_of, 0.0)
    downwards, upwards = list(layers.values()), list(layers.values())[::-1]
    for order, neighbours in [(downwards, above), (upwards, below)] * 2 + [(downwards, above)]:
        for layer in order:
            x |= _spread({it: fmean(x[other] for other in neighbours[it] or [it]) for it in layer})
    left = min((x[item] - _width(item) / 2 for item in x), default=0) - _MARGIN
    return {item: (x[item] - left, _MARGIN + _HEIGHT / 2 + layer_of[item] * _LAYER) for item in x}


def _spread(wanted: dict[_Item, float]) -> dict[_Item, float]:
    """Places near the wanted ones. Items that would touch move as one run, to their mean."""
    packed: dict[_Item, float] = {}
    runs: list[dict[_Item, float]] = []  # how far each item wants to be from its packed place
    end = 0.0
    for item in sorted(wanted, key=wanted.__getitem__):
        packed[item] = end + _width(item) / 2
        end += _width(item) + _GAP
        runs.append({item: wanted[item] * _PULL - packed[item]})
        while len(runs) > 1 and fmean(runs[-2].values()) > fmean(runs[-1].values()):
            runs[-2:] = [runs[-2] | runs[-1]]
    moves = [(run, fmean(run.values())) for run in runs]
    return {item: packed[item] + move for run, move in moves for item in run}


def _path(points: list[_Point]) -> str:
    """Straight through each layer, and curved between them."""
    steps: list[str] = []
    for (x0, y0), (x1, y1) in pairwise(points):
        top, bottom, middle = y0 + _HEIGHT / 2, y1 - _HEIGHT / 2, (y0 + y1) / 2
        steps.append(f"{'L' if steps else 'M'}{x0:.0f},{top:.0f}")
        steps.append(f"C{x0:.0f},{middle:.0f} {x1:.0f},{middle:.0f} {x1:.0f},{bottom:.0f}")
    return " ".join(steps)


def _path_back(edge: Edge, centres: Mapping[_Item, _Point]) -> str:
    (x0, y0), (x1, y1) = ((centres[op][0] + _width(op) / 2, centres[op][1]) for op in edge)
    y0, y1, side = y0 + 5, y1 - 5, max(x0, x1) + 3 * _MARGIN
    return f"M{x0:.0f},{y0:.0f} C{side:.0f},{y0:.0f} {side:.0f},{y1:.0f} {x1:.0f},{y1:.0f}"


def _box(
    operation: Operation,
    centre: _Point,
    kernels: Mapping[Origin, set[int]],
    links: Links,
) -> Markup:
    kind, style, lines, about = "input", None, [], "input"
    if operation.nodes:
        first = operation.nodes[0]
        kind, lines = "host" if first.op is ops.HOST else "plain", lines_of(first)
        about = f"line {lines[0].number}" if lines else ""
        about += f", in {first.origin.module}" if first.origin.module else ""
        if numbers := kernels.get(first.origin):
            kind, style = "kernel", colour_of(min(numbers))
            about += f", kernel {min(numbers)}"
    width = _width(operation)
    return tag(
        "g",
        tag("title", f"{operation.name}: {about}"),
        tag("rect", x=-width / 2, y=-_HEIGHT / 2, width=width, height=_HEIGHT, rx=5),
        tag("text", operation.name, y=4),
        transform=f"translate({centre[0]:.0f},{centre[1]:.0f})",
        class_=kind,
        style=style,
        data_at=links(lines),
    )
