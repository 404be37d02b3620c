"""Lays out a scene from its declared positions if they are usable, and otherwise with Graphviz."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import TooLarge
from sepset.pictures.geometry import Box, Curve, Point
from sepset.pictures.graphviz import Placement, PlateBoxes, compute_placement
from sepset.pictures.positions import remove_overlaps
from sepset.pictures.scene import Scene
from sepset.pictures.style import MARGIN

MAX_VERTICES, MAX_EDGES = 3_000, 10_000

_MIN_GAP = 30.0  # between boxes, so that an arrow fits
_PLATE_PADDING, _PLATE_CAPTION_HEIGHT = 12.0, 14.0
# A layout above both thresholds is wrapped to the target aspect ratio.
_WRAP_WIDTH, _WRAP_ASPECT_RATIO, _TARGET_ASPECT_RATIO = 8_000, 6, 2.5


class RoutedEdge(NamedTuple):
    tail: str
    head: str
    points: Curve  # from the tail's border to the head's


@dataclass(frozen=True)
class GraphLayout:
    """Non-overlapping vertex boxes, the edges between them and the plates around them."""

    width: float
    height: float
    boxes: dict[str, Box]
    arcs: tuple[RoutedEdge, ...]
    plates: tuple[tuple[str, Box], ...]  # (caption, box), outermost first

    def to_dict(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "height": self.height,
            "boxes": {name: box._asdict() for name, box in self.boxes.items()},
            "arcs": [{**arc._asdict(), "points": [*map(list, arc.points)]} for arc in self.arcs],
            "plates": [{"label": label, **box._asdict()} for label, box in self.plates],
        }


def check_graph_size(vertex_count: int, edge_count: int = 0) -> None:
    """Raise TooLarge if either count, which may be a lower bound, exceeds its limit."""
    checks = {"nodes": (vertex_count, MAX_VERTICES), "edges": (edge_count, MAX_EDGES)}
    for noun, (count, limit) in checks.items():
        if count > limit:
            raise TooLarge(f"the picture has at least {count:,} {noun}, and the limit is {limit:,}")


def compute_layout(scene: Scene) -> GraphLayout:
    check_graph_size(len(scene.vertices), len(scene.edges))
    placement = _route_straight_edges(scene, _place_at_declared_positions(scene))
    if placement is None:
        placement = compute_placement(scene)
        placement = _route_straight_edges(scene, _wrap_ranks(scene, placement.boxes)) or placement
    return normalise_placement(scene, placement)


def normalise_placement(scene: Scene, placement: Placement) -> GraphLayout:
    """Move everything to positive, rounded coordinates, with a margin."""
    boxes, curves, plates = placement
    points = [corner for box in (*boxes, *plates.values()) for corner in box.corners]
    points += [point for curve in curves for point in curve]
    bounds = Box.from_points(points).add_margin(MARGIN)

    def translate_point(point: Point) -> Point:
        return round(point[0] - bounds.x, 1), round(point[1] - bounds.y, 1)

    def translate_box(box: Box) -> Box:
        return Box(*translate_point((box.x, box.y)), round(box.width, 1), round(box.height, 1))

    names = [vertex.name for vertex in scene.vertices]
    return GraphLayout(
        math.ceil(bounds.width),
        math.ceil(bounds.height),
        dict(zip(names, map(translate_box, boxes), strict=True)),
        tuple(
            RoutedEdge(names[edge.tail], names[edge.head], tuple(map(translate_point, curve)))
            for edge, curve in zip(scene.edges, curves, strict=True)
        ),
        tuple((path[-1], translate_box(plates[path])) for path in sorted(plates, key=len)),
    )


def _place_at_declared_positions(scene: Scene) -> list[Box] | None:
    """Boxes at the declared positions, scaled apart; None if those are missing or unusable."""
    sizes = [vertex.size for vertex in scene.vertices]
    if len(sizes) < 2 and not any(vertex.plates for vertex in scene.vertices):
        return [Box(0, 0, *size) for size in sizes]
    if any(vertex.position is None for vertex in scene.vertices):
        return None
    depths = np.array([[len(vertex.plates)] for vertex in scene.vertices])
    padded = np.array(sizes) + _MIN_GAP + 2 * depths * (_PLATE_PADDING + _PLATE_CAPTION_HEIGHT)
    centres = remove_overlaps(np.array([vertex.position for vertex in scene.vertices]), padded)
    return None if centres is None else list(map(Box.from_centre, centres.tolist(), sizes))


def _route_straight_edges(scene: Scene, boxes: list[Box] | None) -> Placement | None:
    """Connect `boxes` with straight edges; None if a plate would overlap a non-member."""
    if boxes is None:
        return None
    plates = compute_plate_boxes(scene, boxes)
    for path, plate in plates.items():
        for vertex, box in zip(scene.vertices, boxes, strict=True):
            if vertex.plates[: len(path)] != path and plate.overlaps(box):
                return None
    curves = [scene.route_straight_edge(edge, boxes) for edge in scene.edges]
    return Placement(boxes, curves, plates)


def compute_plate_boxes(scene: Scene, boxes: Sequence[Box]) -> PlateBoxes:
    corners: dict[tuple[str, ...], list[Point]] = defaultdict(list)
    for vertex, box in zip(scene.vertices, boxes, strict=True):
        for depth in range(len(vertex.plates), 0, -1):
            box = box.add_margin(_PLATE_PADDING)
            box = box._replace(height=box.height + _PLATE_CAPTION_HEIGHT)
            corners[vertex.plates[:depth]] += box.corners
    return {path: Box.from_points(points) for path, points in corners.items()}


def _wrap_ranks(scene: Scene, boxes: Sequence[Box]) -> list[Box] | None:
    """Stagger each rank of a very wide layout over several rows; None if it is narrow enough."""
    bounds = Box.from_points(corner for box in boxes for corner in box.corners)
    if bounds.width < max(_WRAP_WIDTH, _WRAP_ASPECT_RATIO * bounds.height):
        return None
    compression = math.sqrt(bounds.width / bounds.height / _TARGET_ASPECT_RATIO)
    ranks = defaultdict(list)
    for index in sorted(range(len(boxes)), key=lambda index: boxes[index].x):
        ranks[round(boxes[index].centre[1])].append(index)

    wrapped, top = list(boxes), 0.0
    for _, rank in sorted(ranks.items()):
        rows: list[list[int]] = []
        for index in rank:
            box = boxes[index]
            box = wrapped[index] = box._replace(x=box.centre[0] / compression - box.width / 2)
            free_rows = (row for row in rows if wrapped[row[-1]].corners[1][0] + _MIN_GAP <= box.x)
            if (row := next(free_rows, None)) is None:
                rows.append(row := [])
            row.append(index)
        for row in rows:
            for index in row:
                wrapped[index] = wrapped[index]._replace(y=top)
            top += max(boxes[index].height for index in row) + _MIN_GAP
        top += 2 * _MIN_GAP
    _centre_vertices(scene, wrapped, [rank[0] for rank in ranks.values() if len(rank) == 1])
    return wrapped


def _centre_vertices(scene: Scene, boxes: list[Box], indices: Sequence[int]) -> None:
    """Move these boxes to their neighbours' mean x. Graphviz stops early on a very wide rank."""
    neighbour_xs = defaultdict(list)
    for edge in scene.edges:
        neighbour_xs[edge.tail].append(boxes[edge.head].centre[0])
        neighbour_xs[edge.head].append(boxes[edge.tail].centre[0])
    for index in indices:
        if xs := neighbour_xs[index]:
            boxes[index] = boxes[index]._replace(x=sum(xs) / len(xs) - boxes[index].width / 2)
