"""Graph layout by Graphviz, which receives only sizes and edges, never user text.

Layered graphs use `dot` (Gansner, Koutsofios, North and Vo, 1993), and the others use `neato`.
"""

import statistics
from collections import Counter
from typing import Any, NamedTuple

from sepset.graph.dag import find_children, sort_topologically
from sepset.pictures.geometry import Box, Curve, Point
from sepset.pictures.scene import Scene
from sepset.pictures.style import CAPTION_FONT_SIZE, estimate_text_width
from sepset.runtime import fork_safety
from sepset.runtime.jit import call_interruptibly
from sepset.support import optional_dependencies

_PIXELS_PER_INCH = 72
_LARGE_VERTEX_COUNT = 150  # above it, `dot` gets lower iteration limits
_LARGE_RANK_SIZE = 300
_MAX_VIRTUAL_NODES = 8_000  # `dot` inserts one wherever an edge crosses a rank
_lock = fork_safety.create_lock()  # Graphviz has global state

PlateBoxes = dict[tuple[str, ...], Box]  # keyed by the nested plates' captions, outermost first


class Placement(NamedTuple):
    boxes: list[Box]  # one for each vertex
    curves: list[Curve]  # one for each edge
    plates: PlateBoxes


def compute_placement(scene: Scene) -> Placement:
    optional_dependencies.require_extra("view")
    # KeyboardInterrupt is raised only on the main thread. There, one that arrives as pygraphviz
    # frees a graph leaves its handle set, and the finalizer frees the graph a second time.
    placement: Placement = call_interruptibly(_run_graphviz, scene)
    return placement


def _run_graphviz(scene: Scene) -> Placement:
    import pygraphviz

    ranks = _estimate_ranks(scene) if scene.is_layered else []
    is_layered = scene.is_layered and _count_virtual_nodes(scene, ranks) <= _MAX_VIRTUAL_NODES
    with _lock:
        graph = pygraphviz.AGraph(directed=True, strict=False)
        try:
            clusters = _populate_graph(graph, scene, include_plates=is_layered)
            _run_layout(graph, scene, ranks if is_layered else None)
            boxes = [
                Box.from_centre(_parse_point(graph.get_node(index).attr["pos"]), vertex.size)
                for index, vertex in enumerate(scene.vertices)
            ]
            splines = [graph.get_edge(edge.tail, edge.head).attr["pos"] for edge in scene.edges]
            plates = {
                path: _parse_box(clusters[path].graph_attr["bb"]) for path in clusters if path
            }
        finally:
            graph.close()
    curves = [
        tuple(map(_parse_point, spline.split()))
        if spline
        else scene.route_straight_edge(edge, boxes)
        for edge, spline in zip(scene.edges, splines, strict=True)
    ]
    return Placement(boxes, curves, plates)


def _populate_graph(
    graph: Any, scene: Scene, *, include_plates: bool
) -> dict[tuple[str, ...], Any]:
    """Add the vertices and edges of `scene` to `graph`, and return each plate's cluster."""
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(dir="none")
    clusters: dict[tuple[str, ...], Any] = {(): graph}
    for index, vertex in enumerate(scene.vertices):
        path = vertex.plates if include_plates else ()
        for depth, caption in enumerate(path, start=1):
            if path[:depth] not in clusters:
                width = max(8, round(estimate_text_width(caption, CAPTION_FONT_SIZE)))
                placeholder = f'<td fixedsize="true" width="{width}" height="8"></td>'
                clusters[path[:depth]] = clusters[path[: depth - 1]].add_subgraph(
                    name=f"cluster{len(clusters)}",
                    label=f"<<table><tr>{placeholder}</tr></table>>",
                    labelloc="b",
                    labeljust="r",
                    margin=12,
                )
        width_inches, height_inches = (pixels / _PIXELS_PER_INCH for pixels in vertex.size)
        graph.add_node(index, width=width_inches, height=height_inches)
        if vertex.shape != "box":
            graph.get_node(index).attr["shape"] = vertex.shape
        clusters[path].add_node(index)
    for edge in scene.edges:
        graph.add_edge(edge.tail, edge.head, constraint=str(edge.constrains_rank).lower())
    return clusters


def _run_layout(graph: Any, scene: Scene, ranks: list[int] | None) -> None:
    """Without `ranks`, the layout is force-directed."""
    sizes = (vertex.size for vertex in scene.vertices)
    mean_width, mean_height = map(statistics.fmean, zip(*sizes, strict=True))
    if ranks is not None:
        rank_gap = scene.rank_gap or min(25 + mean_height / 4, 60)
        graph.graph_attr.update(nodesep=0.33, ranksep=rank_gap / _PIXELS_PER_INCH)
        if len(scene.vertices) > _LARGE_VERTEX_COUNT:
            # The network simplex for x coordinates makes up to `nslimit` pivots per vertex, and
            # each pivot scans a rank, so a wide rank would cost quadratic time.
            rank_size = max(_LARGE_RANK_SIZE, *Counter(ranks).values())
            graph.graph_attr.update(nslimit=2 * (_LARGE_RANK_SIZE / rank_size) ** 2, mclimit=0.3)
            if rank_size > _LARGE_RANK_SIZE:  # it will be wrapped, with straight edges
                graph.graph_attr.update(splines="none")
        if graph.subgraphs():
            graph.graph_attr.update(mclimit=0.001)  # more passes only permute plate instances
        graph.layout("dot")
    else:
        graph.graph_attr.update(mode="sgd", overlap="vpsc", sep="+12", splines="none", pack="20")
        graph.edge_attr.update(len=(mean_width + 45) / _PIXELS_PER_INCH)
        graph.layout("neato")


def _estimate_ranks(scene: Scene) -> list[int]:
    parents: list[list[int]] = [[] for _ in scene.vertices]
    for edge in scene.edges:
        if edge.constrains_rank:
            parents[edge.head].append(edge.tail)
    children = find_children(parents)
    order, ranks = sort_topologically(parents, children), [0] * len(parents)
    for vertex in order:
        ranks[vertex] = max((ranks[parent] + 1 for parent in parents[vertex]), default=0)
    for vertex in reversed(order):  # like `dot`, move each vertex to the rank above its children
        ranks[vertex] = min((ranks[child] - 1 for child in children[vertex]), default=ranks[vertex])
    return ranks


def _count_virtual_nodes(scene: Scene, ranks: list[int]) -> int:
    """How many ranks the edges cross in total."""
    return sum(abs(abs(ranks[edge.head] - ranks[edge.tail]) - 1) for edge in scene.edges)


def _parse_point(text: str) -> Point:
    x, y = map(float, text.split(","))
    return x, -y


def _parse_box(text: str) -> Box:
    left, bottom, right, top = map(float, text.split(","))
    return Box(left, -top, right - left, top - bottom)
