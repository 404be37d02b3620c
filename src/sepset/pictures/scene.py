"""The content of a graph's picture before layout."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sepset.pictures.geometry import Box, Curve, Point, Shape, Size, connect_boxes
from sepset.pictures.style import EdgeStyle

if TYPE_CHECKING:
    from sepset.pictures.density import DensityCurve

LegendEntry = tuple[str | EdgeStyle, str]  # a vertex or edge style, and its label


class VertexRow(NamedTuple):
    """A state and its probability, or a statistic and its value."""

    label: str
    value_text: str
    bar_fraction: float | None = None


class Vertex(NamedTuple):
    name: str  # unique in its scene
    size: Size
    title: Sequence[str] = ()  # lines
    style: str = "plain"  # a key of `VERTEX_STYLES`
    rows: Sequence[VertexRow] = ()
    tooltip: str = ""
    subtitle: str = ""  # above the rows
    position: Point | None = None
    plates: tuple[str, ...] = ()  # the captions of the enclosing plates, outermost first
    shape: Shape = "box"  # only a box can have rows
    footer: str = ""  # below the rows
    density: "DensityCurve | None" = None  # drawn above the rows


class Edge(NamedTuple):
    tail: int
    head: int
    style: str = "plain"  # a key of `EDGE_STYLES`
    has_arrow: bool = True
    constrains_rank: bool = True  # whether a layered layout puts the tail above the head
    strength: float | None = None  # from 0 to 1; it sets the line width
    tooltip: str = ""


class Scene(NamedTuple):
    description: str
    vertices: Sequence[Vertex]
    edges: Sequence[Edge]
    legend: Sequence[LegendEntry] = ()
    is_layered: bool = True  # if false, the layout is force-directed
    rank_gap: float | None = None  # by default, derived from the mean vertex height
    caption: str = ""  # below the graph

    def route_straight_edge(self, edge: Edge, boxes: Sequence[Box]) -> Curve:
        tail, head = self.vertices[edge.tail], self.vertices[edge.head]
        return connect_boxes(boxes[edge.tail], boxes[edge.head], tail.shape, head.shape)


def index_vertices(vertices: Sequence[Vertex]) -> dict[str, int]:
    return {vertex.name: index for index, vertex in enumerate(vertices)}
