"""The elimination graph, with each vertex's weighted fill-in maintained incrementally.

Adding an edge takes time proportional to the smaller degree of its endpoints, and removing a vertex
to its own degree. A vertex of degree n therefore costs no more than n vertices of degree 1.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.records import NONE, Array, make_record_dtype
from sepset.runtime.jit import kernel

UNITS_PER_BIT = 1024  # log weights are in fixed point, so that their sums are exact

# Vertex i is variable i of the plan.
VERTEX_DTYPE = make_record_dtype(
    weight=np.int64,  # its number of remaining states
    log_weight=np.int64,
    degree=np.int64,
    first_link=np.int64,  # the head of its adjacency list, or NONE
    neighbour_weight=np.int64,  # the sum of its neighbours' weights
    clique_log_weight=np.int64,  # the sum of its own and its neighbours' log weights
    fill=np.int64,  # the sum, over non-adjacent pairs of neighbours, of their weights' product
    is_eliminated=np.bool_,
    is_changed=np.bool_,  # it is on the `changed` stack
    is_score_stale=np.bool_,
    is_on_frontier=np.bool_,  # a neighbour with fill-in has been eliminated
)
LINK_DTYPE = make_record_dtype(neighbour=np.int64, next_link=np.int64)

LINK_COUNT, CHANGED_COUNT = range(2)  # indices into `counts`


class FillGraph(NamedTuple):
    """An undirected graph, as adjacency lists and as a set of edges."""

    vertices: Array  # of VERTEX_DTYPE
    links: Array  # of LINK_DTYPE: the nodes of all adjacency lists, two for each edge
    edges: Array  # an open-addressing hash set of (low << 32 | high); 0 is an empty slot
    changed: Array  # a stack of the vertices whose fill-in or neighbours have changed
    counts: Array  # the used lengths of `links` and `changed`


@kernel(inline=True)
def mark_changed(graph: FillGraph, vertex: int) -> None:
    if not graph.vertices[vertex]["is_changed"]:
        graph.vertices[vertex]["is_changed"] = True
        graph.changed[graph.counts[CHANGED_COUNT]] = vertex
        graph.counts[CHANGED_COUNT] += 1


@kernel(inline=True)
def list_neighbours(graph: FillGraph, vertex: int, neighbours: Array) -> int:
    """Write the vertex's neighbours and return their count. Eliminated ones are unlinked."""
    vertices, links = graph.vertices, graph.links
    neighbour_count = 0
    previous_link, link = NONE, vertices[vertex]["first_link"]
    while link != NONE:
        neighbour, next_link = links[link]["neighbour"], links[link]["next_link"]
        if not vertices[neighbour]["is_eliminated"]:
            neighbours[neighbour_count] = neighbour
            neighbour_count += 1
            previous_link = link
        elif previous_link == NONE:
            vertices[vertex]["first_link"] = next_link
        else:
            links[previous_link]["next_link"] = next_link
        link = next_link
    return neighbour_count


@kernel()
def add_clique(graph: FillGraph, members: Array, scratch: Array) -> bool:
    """Connect every pair of `members`. Return False if `graph.links` is full."""
    vertices, links, edges, _, counts = graph
    for later in range(1, len(members)):
        for earlier in range(later):
            first, second = members[earlier], members[later]
            slot = _find_edge_slot(edges, first, second)
            if edges[slot] != 0:
                continue
            if counts[LINK_COUNT] + 2 > len(links):
                return False
            if vertices[second]["degree"] < vertices[first]["degree"]:
                first, second = second, first
            # The edge removes one missing pair from the fill-in of each common neighbour.
            edge_weight = vertices[first]["weight"] * vertices[second]["weight"]
            common_weight = 0
            for index in range(list_neighbours(graph, first, scratch)):
                neighbour = scratch[index]
                if edges[_find_edge_slot(edges, neighbour, second)] != 0:
                    common_weight += vertices[neighbour]["weight"]
                    vertices[neighbour]["fill"] -= edge_weight
                    mark_changed(graph, neighbour)
            edges[slot] = min(first, second) << 32 | max(first, second)
            _add_link(graph, first, second, common_weight)
            _add_link(graph, second, first, common_weight)
    return True


@kernel(inline=True)
def remove_vertex(graph: FillGraph, vertex: int, neighbours: Array) -> None:
    """Eliminate a vertex whose neighbours already form a clique."""
    removed = graph.vertices[vertex]
    removed["is_eliminated"] = True
    clique_weight = removed["neighbour_weight"] + removed["weight"]
    for index in range(len(neighbours)):
        record = graph.vertices[neighbours[index]]
        outside_weight = record["neighbour_weight"] + record["weight"] - clique_weight
        record["fill"] -= removed["weight"] * outside_weight
        record["degree"] -= 1
        record["neighbour_weight"] -= removed["weight"]
        record["clique_log_weight"] -= removed["log_weight"]
        mark_changed(graph, neighbours[index])


def _get_edge_key(_edges: Array, first: int, second: int) -> int:
    """`ordering` makes `edges` a dict in plain Python, so an edge's key is its slot."""
    return first << 32 | second if first < second else second << 32 | first


@kernel(inline=True, vectorised=_get_edge_key)
def _find_edge_slot(edges: Array, first: int, second: int) -> int:
    """Return the slot that holds the edge, or the empty slot where it belongs."""
    low, high = min(first, second), max(first, second)
    mask = len(edges) - 1
    slot = ((low * 2654435761 + high * 2246822519) >> 13) & mask
    while edges[np.uint64(slot)] != 0 and edges[np.uint64(slot)] != (low << 32 | high):
        slot = (slot + 1) & mask
    return slot


@kernel(inline=True)
def _add_link(graph: FillGraph, vertex: int, neighbour: int, common_weight: int) -> None:
    """Add `neighbour` to the vertex's list. `common_weight` is that of their common neighbours."""
    record, added = graph.vertices[vertex], graph.vertices[neighbour]
    link = graph.counts[LINK_COUNT]
    graph.counts[LINK_COUNT] += 1
    graph.links[link]["neighbour"] = neighbour
    graph.links[link]["next_link"] = record["first_link"]
    record["first_link"] = link
    record["degree"] += 1
    record["fill"] += added["weight"] * (record["neighbour_weight"] - common_weight)
    record["neighbour_weight"] += added["weight"]
    record["clique_log_weight"] += added["log_weight"]
