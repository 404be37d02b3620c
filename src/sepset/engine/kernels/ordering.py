"""Greedy elimination orders (Kjærulff, 1990), stage by stage.

A simplicial vertex, one with no fill-in, is always safe to eliminate and goes first. Otherwise a
heuristic scores the vertices. Successive trials cycle through the heuristics, and after the first
cycle add noise to the scores.
"""

import math
from collections import defaultdict
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.kernels.fill_graph import (
    CHANGED_COUNT,
    LINK_DTYPE,
    UNITS_PER_BIT,
    VERTEX_DTYPE,
    FillGraph,
    add_clique,
    list_neighbours,
    mark_changed,
    remove_vertex,
)
from sepset.engine.kernels.records import NONE, VARIABLE_COLUMN, Array, OrderSearch, Record
from sepset.runtime.jit import kernel

_OFF_FRONTIER_PENALTY = 1e9


class Heuristic(IntEnum):
    """What a trial minimises when it chooses the next vertex."""

    WEIGHTED_MIN_FILL = 0  # the weighted fill-in
    FRONTIER_MIN_WEIGHT = 1  # the clique size, among vertices next to the eliminated region
    RELATIVE_MIN_FILL = 2  # the weighted fill-in, divided by the neighbours' weight
    MIN_WEIGHT = 3  # the clique size


_HEURISTIC_COUNT = len(Heuristic)


class OrderCost(NamedTuple):
    """Measures of the cliques that an order creates, one for each eliminated vertex."""

    total_clique_size: float
    max_clique_size: float
    width: int  # the induced width: the largest clique's vertex count, minus 1


class _TrialBuffers(NamedTuple):
    """Scratch memory that all trials share."""

    vertex_lists: Array  # (4, vertex_count)
    first_in_stage: Array  # the head of each stage's linked list, so that many stages are cheap
    scores: Array  # of each vertex; infinite unless it is a candidate
    winners: Array  # a tournament tree: node i is the lower-scoring vertex of nodes 2i and 2i + 1


@kernel(allocates=True)
def find_best_order(
    variables: Array,
    tables: Array,
    axes: Array,
    priorities: Array,
    search: OrderSearch,
) -> tuple[Array, OrderCost]:
    """Return the order with the least total clique size among the trials, and its cost.

    The order lists the variables that have a stage, in ascending order of stage. It is incomplete
    if its cost reaches `search.max_clique_total`. Any `priorities` replace the heuristic.
    """
    edge_capacity = 16
    for table in range(len(tables)):
        edge_capacity += tables[table]["arity"] * (tables[table]["arity"] - 1)
    stage_count = 0
    for variable in range(len(variables)):
        stage_count = max(stage_count, int(variables[variable]["stage"]) + 1)
    best_order, order = np.empty(len(variables), np.int64), np.empty(len(variables), np.int64)
    buffers = _TrialBuffers(
        vertex_lists=np.empty((4, len(variables)), np.int64),
        first_in_stage=np.empty(stage_count, np.int64),
        scores=np.empty(len(variables), np.float64),
        winners=np.empty(2 * len(variables), np.int64),
    )
    best_cost = OrderCost(np.inf, np.inf, 0)
    trial = search.first_trial
    while trial < search.first_trial + search.trial_count:
        graph = _make_empty_graph(variables, edge_capacity)
        max_clique_total = min(best_cost.total_clique_size, search.max_clique_total)
        has_capacity, cost = _eliminate_greedily(
            graph,
            variables,
            tables,
            axes,
            priorities,
            trial,
            max_clique_total,
            buffers,
            order,
        )
        if not has_capacity:
            edge_capacity *= 3
            continue
        if cost.total_clique_size < best_cost.total_clique_size:
            best_order, order, best_cost = order, best_order, cost
        trial += 1
    return best_order, best_cost


@kernel(allocates=True, inline=True)
def _make_empty_graph(variables: Array, edge_capacity: int) -> FillGraph:
    vertices = np.zeros(len(variables), VERTEX_DTYPE)
    for vertex in range(len(variables)):
        record = vertices[vertex]
        record["weight"] = variables[vertex]["size"]
        record["log_weight"] = int(math.log2(variables[vertex]["size"]) * UNITS_PER_BIT + 0.5)
        record["clique_log_weight"] = record["log_weight"]
        record["first_link"] = NONE
    slot_count = 64
    while slot_count < 2 * edge_capacity:
        slot_count *= 2
    return FillGraph(
        vertices=vertices,
        links=np.empty(2 * edge_capacity, LINK_DTYPE),
        edges=np.zeros(slot_count, np.int64),
        changed=np.empty(len(variables), np.int64),
        counts=np.zeros(2, np.int64),
    )


def _eliminate_with_python_objects(
    graph: FillGraph, variables: Array, tables: Array, axes: Array, *arguments: Any
) -> Any:
    """Run the same loops on lists and dicts, whose elements Python reads several times faster."""
    *settings, buffers, order = arguments
    vertices, links, _, changed, counts = graph
    graph_fields: list[Any] = [_convert_to_dicts(vertices), [{} for _ in range(len(links))]]
    graph_fields += defaultdict(int), changed.tolist(), counts.tolist()
    return _eliminate_greedily.__wrapped__(  # type: ignore[attr-defined]
        FillGraph(*graph_fields),
        _convert_to_dicts(variables),
        _convert_to_dicts(tables),
        memoryview(axes),  # type: ignore[arg-type]
        *settings,
        _TrialBuffers(*(buffer.tolist() for buffer in buffers)),
        order,
    )


def _convert_to_dicts(records: Array) -> list[dict[str, Any]]:
    names = records.dtype.names
    return [dict(zip(names, record, strict=True)) for record in records.tolist()]


@kernel(vectorised=_eliminate_with_python_objects)
def _eliminate_greedily(
    graph: FillGraph,
    variables: Array,
    tables: Array,
    axes: Array,
    priorities: Array,
    trial: int,
    max_clique_total: float,
    buffers: _TrialBuffers,
    order: Array,
) -> tuple[bool, OrderCost]:
    """Run one trial and fill `order`. Return False if the graph's edge capacity is too small."""
    vertices, changed, counts = graph.vertices, graph.changed, graph.counts
    vertex_count = len(variables)
    lists, first_in_stage, scores, winners = buffers
    neighbours, scratch, stale, next_in_stage = lists[0], lists[1], lists[2], lists[3]
    stage_count = len(first_in_stage)
    for vertex in range(vertex_count):
        scores[vertex], winners[vertex_count + vertex] = np.inf, vertex
    for node in range(vertex_count - 1, 0, -1):
        winners[node] = winners[2 * node]
    for stage in range(stage_count):
        first_in_stage[stage] = NONE
    for vertex in range(vertex_count - 1, -1, -1):
        stage = int(variables[vertex]["stage"])
        if stage != NONE:
            next_in_stage[vertex], first_in_stage[stage] = first_in_stage[stage], vertex
    for table in range(len(tables)):  # the moral graph
        arity = 0 if tables[table]["is_barren_cpt"] else tables[table]["arity"]
        for axis in range(arity):
            neighbours[axis] = axes[tables[table]["first_axis"] + axis, VARIABLE_COLUMN]
        if not add_clique(graph, neighbours[:arity], scratch):
            return False, OrderCost(0.0, 0.0, 0)

    total_size = max_size = 0.0
    width = order_index = stale_count = 0
    for stage in range(stage_count):
        stage_size, vertex = 0, first_in_stage[stage]
        while vertex != NONE:
            mark_changed(graph, vertex)
            stage_size, vertex = stage_size + 1, next_in_stage[vertex]
        for _ in range(stage_size):
            # Look for a simplicial vertex first, and defer scoring until there is none.
            vertex = NONE
            while vertex == NONE and counts[CHANGED_COUNT]:
                counts[CHANGED_COUNT] -= 1
                candidate = changed[counts[CHANGED_COUNT]]
                record = vertices[candidate]
                record["is_changed"] = False
                if record["is_eliminated"] or variables[candidate]["stage"] != stage:
                    continue
                if record["fill"] == 0:
                    vertex = candidate
                elif not record["is_score_stale"]:
                    record["is_score_stale"] = True
                    stale[stale_count] = candidate
                    stale_count += 1
            if vertex == NONE:
                for index in range(stale_count):
                    candidate = stale[index]
                    record = vertices[candidate]
                    record["is_score_stale"] = False
                    if not record["is_eliminated"]:
                        score = _compute_score(record, candidate, trial)
                        if len(priorities):
                            score = float(priorities[variables[candidate]["model_index"]])
                        _set_score(scores, winners, candidate, score)
                stale_count = 0
                vertex = winners[1]
            if scores[vertex] < np.inf:
                _set_score(scores, winners, vertex, np.inf)

            adjacent = neighbours[: list_neighbours(graph, vertex, neighbours)]
            clique_size = float(vertices[vertex]["weight"])
            for index in range(len(adjacent)):
                clique_size = min(
                    clique_size * vertices[adjacent[index]]["weight"], max_clique_total
                )
            total_size, max_size = total_size + clique_size, max(max_size, clique_size)
            width = max(width, len(adjacent))
            if total_size >= max_clique_total:
                return True, OrderCost(total_size, max_size, width)
            if vertices[vertex]["fill"]:
                if not add_clique(graph, adjacent, scratch):
                    return False, OrderCost(0.0, 0.0, 0)
                for index in range(len(adjacent)):
                    vertices[adjacent[index]]["is_on_frontier"] = True
            remove_vertex(graph, vertex, adjacent)
            order[order_index] = vertex
            order_index += 1
    return True, OrderCost(total_size, max_size, width)


@kernel(inline=True)
def _compute_score(record: Record, vertex: int, trial: int) -> float:
    """Return the trial's score of a vertex; the lowest goes first. Terms over 128 break ties."""
    heuristic = trial % _HEURISTIC_COUNT
    fill, clique_bits = float(record["fill"]), float(record["clique_log_weight"]) / UNITS_PER_BIT
    noise = 0.0 if trial < _HEURISTIC_COUNT else _compute_noise(vertex, trial)
    if heuristic == Heuristic.WEIGHTED_MIN_FILL:
        return fill * (1.0 + 0.5 * noise) + clique_bits / 128
    if heuristic == Heuristic.FRONTIER_MIN_WEIGHT:
        # On a grid, several eliminated regions would merge into one with a large boundary.
        return clique_bits + noise + (0.0 if record["is_on_frontier"] else _OFF_FRONTIER_PENALTY)
    if heuristic == Heuristic.RELATIVE_MIN_FILL:
        return fill / float(record["neighbour_weight"]) * (1.0 + 0.5 * noise) + clique_bits / 128
    return clique_bits + 2.0 * noise + fill / (1.0 + fill) / 128


@kernel(inline=True)
def _compute_noise(vertex: int, trial: int) -> float:
    """Hash the arguments to [0, 1). No product overflows, so Python and Numba agree."""
    mixed = (vertex * 7919 + trial * 104729 + 12345) % 2147483647
    mixed = (mixed * mixed + trial) % 2147483647
    return (mixed * mixed % 2147483647) / 2147483647


@kernel(inline=True)
def _set_score(scores: Array, winners: Array, vertex: int, score: float) -> None:
    """Set a vertex's score, and update its ancestors in the tournament tree."""
    scores[vertex] = score
    node = (len(scores) + vertex) >> 1
    while node:
        left, right = winners[2 * node], winners[2 * node + 1]
        winner = right if scores[right] < scores[left] else left
        if winner == winners[node] and winner != vertex:
            break
        winners[node] = winner
        node >>= 1
