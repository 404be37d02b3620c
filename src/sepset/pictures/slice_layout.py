"""Lays out time slices from left to right, with static nodes above and terminal nodes below."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sepset.pictures.geometry import Box, Curve, Point
from sepset.pictures.graphviz import Placement
from sepset.pictures.layout import (
    GraphLayout,
    compute_layout,
    compute_plate_boxes,
    normalise_placement,
)
from sepset.pictures.picture import GraphPicture
from sepset.pictures.scene import Edge, Scene
from sepset.support.immutable import lazy_property

_SLICE_GAP, _BLOCK_GAP, _CLEARANCE = 76.0, 48.0, 5.0
_BOWS = (0, -45, 45, -80, 80, -130, 130)  # sideways offsets of an arc's control points, in pixels
_MAX_BOWED_VERTICES = 200  # trying every bow against every box takes quadratic time
_FRACTIONS = np.linspace(0, 1, 24)[:, None]
_BERNSTEIN = np.hstack(
    [math.comb(3, k) * _FRACTIONS**k * (1 - _FRACTIONS) ** (3 - k) for k in range(4)]
)


class SliceCell(NamedTuple):
    """Where a vertex belongs."""

    block: str  # "static", "temporal" or "terminal"
    name: str  # of the vertex of the same node at lag 0
    lag: int


@dataclass(frozen=True, repr=False, eq=False)
class SlicePicture(GraphPicture):
    """Each block is laid out alone, and every slice repeats the layout of the current one."""

    cells: Sequence[SliceCell]  # one for each vertex

    @lazy_property
    def layout(self) -> GraphLayout:
        scene, cells = self.scene, self.cells
        blocks = {block: self._lay_out_block(block) for block in {cell.block for cell in cells}}
        members = defaultdict[tuple[str, int], list[Point]](list)
        for block, name, lag in cells:
            members[block, lag] += blocks[block].boxes[name].corners
        bounds = {key: Box.from_points(points) for key, points in members.items()}
        depth = max(len(vertex.plates) for vertex in scene.vertices)
        x, offsets = 0.0, {}
        for key in sorted((key for key in bounds if key[0] == "temporal"), reverse=True):
            offsets[key] = (x - bounds[key].x, -bounds["temporal", 0].y)
            x += bounds[key].width + _SLICE_GAP + 12 * depth
        right, current = x - _SLICE_GAP - 12 * depth, bounds["temporal", 0]
        gap = _BLOCK_GAP + 26 * (depth - 1)
        if box := bounds.get(("static", 0)):
            centre = right - current.width - _SLICE_GAP / 2
            offsets["static", 0] = (centre - box.centre[0], -gap - box.corners[1][1])
        if box := bounds.get(("terminal", 0)):
            offsets["terminal", 0] = (right + _SLICE_GAP - box.x, current.height + gap - box.y)

        boxes = []
        for block, name, lag in cells:
            box, (dx, dy) = blocks[block].boxes[name], offsets[block, lag]
            boxes.append(box._replace(x=box.x + dx, y=box.y + dy))
        routes = {(arc.tail, arc.head): arc.points for item in blocks.values() for arc in item.arcs}
        curves = []
        for edge in scene.edges:
            tail, head = cells[edge.tail], cells[edge.head]
            if tail.lag == head.lag and (route := routes.get((tail.name, head.name))):
                dx, dy = offsets[tail.block, tail.lag]
                curves.append(tuple((x + dx, y + dy) for x, y in route))
            else:
                curves.append(_route_around_boxes(scene, edge, boxes))
        return normalise_placement(
            scene, Placement(boxes, curves, compute_plate_boxes(scene, boxes))
        )

    def _lay_out_block(self, block: str) -> GraphLayout:
        kept = [
            index for index, cell in enumerate(self.cells) if (cell.block, cell.lag) == (block, 0)
        ]
        indices = {old: new for new, old in enumerate(kept)}
        vertices = [self.scene.vertices[index] for index in kept]
        if block == "temporal":
            vertices = [vertex._replace(plates=vertex.plates[1:]) for vertex in vertices]
        edges = [
            edge._replace(tail=indices[edge.tail], head=indices[edge.head])
            for edge in self.scene.edges
            if edge.tail in indices and edge.head in indices
        ]
        return compute_layout(self.scene._replace(vertices=vertices, edges=edges))


def _route_around_boxes(scene: Scene, edge: Edge, boxes: Sequence[Box]) -> Curve:
    """The least bowed curve that touches no other box, or else a straight one."""
    straight = scene.route_straight_edge(edge, boxes)
    if len(boxes) > _MAX_BOWED_VERTICES:
        return straight
    others = [box for index, box in enumerate(boxes) if index not in (edge.tail, edge.head)]
    corners = np.array([box.add_margin(_CLEARANCE).corners for box in others]).reshape(-1, 2, 1, 2)
    (dx, dy), tail, head = np.subtract(straight[3], straight[0]), boxes[edge.tail], boxes[edge.head]
    normal = np.array([-dy, dx]) / math.hypot(dx, dy)
    for bow in _BOWS:
        first, second = map(tuple, (straight[1:3] + bow * normal).tolist())
        curve = (tail.intersect_border(first), first, second, head.intersect_border(second))
        points = _BERNSTEIN @ curve
        if not ((corners[:, 0] < points) & (points < corners[:, 1])).all(axis=-1).any():
            return curve
    return straight
