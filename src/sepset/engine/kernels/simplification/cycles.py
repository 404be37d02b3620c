"""The cycle relaxation of maximum cut (Barahona and Mahjoub, 1986), solved in its dual.

Edge e is cut to the degree y[e] in [0, 1]. A cut crosses a cycle an even number of times, so for an
odd subset F of a cycle's edges, Σ y over F - Σ y over the others <= |F| - 1. Any non-negative
multipliers of such inequalities give an upper bound. They are optimised one at a time within a
proximal point method, in which y is the previous iterate plus the reduced weights, clipped.
"""

import heapq
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.records import NONE, Array
from sepset.runtime.array_types import Float64Array1D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel

_MIN_VIOLATION = 0.02
_EDGE_LENGTH = 1e-3  # added to each edge, so that shorter cycles are preferred
_WORK_PER_VISIT = 12


class CutGraph(NamedTuple):
    """The last vertex is a hub, through which cycles pass but searches do not."""

    endpoints: Int64Array2D  # (edge_count, 2)
    edge_offsets: Int64Array1D  # vertex v has edges[edge_offsets[v] : edge_offsets[v + 1]]
    edges: Int64Array1D


class CyclePool(NamedTuple):
    """The inequalities in use, with spare capacity."""

    offsets: Int64Array1D  # cycle c has the terms from offsets[c] to offsets[c + 1]
    edges: Int64Array1D  # for each term
    signs: Float64Array1D  # for each term: 1 in F, otherwise -1
    multipliers: Float64Array1D  # for each cycle
    unclipped: Float64Array1D  # for each edge: y before clipping


@entry_kernel
def update_multipliers(pool: CyclePool, cycle_count: int, sweep_count: int) -> int:
    """Run sweeps of coordinate descent, drop the inactive cycles, and return the count left."""
    pool = CyclePool(*pool)
    for _ in range(sweep_count):
        for cycle in range(cycle_count):
            _update_multiplier(pool, cycle)
    kept_count = start = 0
    for cycle in range(cycle_count):
        end, target = pool.offsets[cycle + 1], pool.offsets[kept_count]
        if pool.multipliers[cycle] > 0.0:
            for term in range(start, end):
                pool.edges[target], pool.signs[target] = pool.edges[term], pool.signs[term]
                target += 1
            pool.multipliers[kept_count] = pool.multipliers[cycle]
            kept_count += 1
            pool.offsets[kept_count] = target
        start = end
    return kept_count


@kernel(inline=True)
def _update_multiplier(pool: CyclePool, cycle: int) -> None:
    terms = slice(pool.offsets[cycle], pool.offsets[cycle + 1])
    edges, signs = pool.edges[terms], pool.signs[terms]
    violation = 1.0 - 0.5 * len(edges)
    for term in range(len(edges)):
        violation += signs[term] * (_clip(pool.unclipped[np.uint64(edges[term])]) - 0.5)
    change = max(violation / len(edges), -pool.multipliers[cycle])
    pool.multipliers[cycle] += change
    for term in range(len(edges)):
        pool.unclipped[np.uint64(edges[term])] -= signs[term] * change


@kernel(inline=True)
def _clip(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@entry_kernel
def add_violated_cycles(
    graph: CutGraph,
    pool: CyclePool,
    cycle_count: int,
    source: int,
    max_visits: int,
    max_work: float,
) -> tuple[int, int, int]:
    """Search around each vertex in turn from `source`, by Dijkstra's algorithm, for one cycle.

    An edge's length is the distance of its y from 0 or 1, and a violated cycle is shorter than 1.
    Returns the new cycle count, the next source and the work done.
    """
    graph, pool = CutGraph(*graph), CyclePool(*pool)
    hub = len(graph.edge_offsets) - 2
    visitors, parent_edges = np.empty(hub + 1, np.int64), np.empty(hub + 1, np.int64)
    distances, sides = np.empty(hub + 1, np.float64), np.empty(hub + 1, np.bool_)
    visitors[:] = NONE
    work = 0
    for _ in range(hub):
        has_capacity = pool.offsets[cycle_count] + 2 * max_visits + 1 <= len(pool.edges)
        if work > max_work or not has_capacity or cycle_count == len(pool.multipliers):
            break
        source = (source + 1) % hub
        heap, visit_count = [(0.0, source, NONE)], 0
        while heap and visit_count < max_visits:
            distance, vertex, parent_edge = heapq.heappop(heap)
            if visitors[vertex] == source:
                continue
            visitors[vertex], parent_edges[vertex], distances[vertex] = (
                source,
                parent_edge,
                distance,
            )
            sides[vertex] = parent_edge != NONE and (
                sides[_cross(graph, parent_edge, vertex)] != (pool.unclipped[parent_edge] > 0.5)
            )
            visit_count += 1
            for index in range(
                graph.edge_offsets[vertex], graph.edge_offsets[min(vertex + 1, hub)]
            ):
                edge = graph.edges[index]
                other, cut = _cross(graph, edge, vertex), _clip(pool.unclipped[edge])
                work += _WORK_PER_VISIT
                if visitors[other] != source:
                    length = min(cut, 1.0 - cut) + _EDGE_LENGTH
                    if distance + length < 0.5:
                        heapq.heappush(heap, (distance + length, other, edge))
                    continue
                is_odd = sides[vertex] == sides[other]  # whether the closing edge is in F
                length = distance + distances[other] + (1.0 - cut if is_odd else cut)
                if length < 1.0 - _MIN_VIOLATION and edge != parent_edge:
                    _append_cycle(graph, pool, cycle_count, edge, is_odd, parent_edges, distances)
                    cycle_count, visit_count = cycle_count + 1, max_visits
                    break
    return cycle_count, source, work


@kernel(inline=True)
def _cross(graph: CutGraph, edge: int, vertex: int) -> int:
    return int(graph.endpoints[edge, 0] + graph.endpoints[edge, 1] - vertex)


@kernel()
def _append_cycle(
    graph: CutGraph,
    pool: CyclePool,
    cycle: int,
    edge: int,
    is_odd: bool,
    parent_edges: Array,
    distances: Array,
) -> None:
    """Add the cycle that `edge` closes in the shortest-path tree."""
    first, second = graph.endpoints[edge, 0], graph.endpoints[edge, 1]
    term = pool.offsets[cycle]
    pool.edges[term], pool.signs[term] = edge, 1.0 if is_odd else -1.0
    while first != second:
        if distances[first] < distances[second]:
            first, second = second, first
        edge, term = parent_edges[first], term + 1
        pool.edges[term], pool.signs[term] = edge, 1.0 if pool.unclipped[edge] > 0.5 else -1.0
        first = _cross(graph, edge, first)
    pool.offsets[cycle + 1], pool.multipliers[cycle] = term + 1, 0.0
    _update_multiplier(pool, cycle)
