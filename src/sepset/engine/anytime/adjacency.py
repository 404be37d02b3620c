"""Breadth-first traversal of a query's unobserved variables."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from sepset.engine.factor_graph import accumulate_offsets, concatenate_ranges
from sepset.engine.query import Query
from sepset.runtime.array_types import Array


class Adjacency:
    """Two variables are adjacent if they share a factor."""

    def __init__(self, query: Query) -> None:
        graph, self._is_observed = query.graph, (query.observed >= 0).tolist()
        # Variable v's neighbours are neighbours[offsets[v] : offsets[v + 1]], with repeats.
        scopes, arities = graph.arrays.scopes, graph.arrays.factors["arity"]
        axes = np.argsort(scopes, kind="stable")
        factors = np.arange(graph.factor_count).repeat(arities)[axes]
        first_axes = graph.arrays.factors["first_axis"][factors]
        self._neighbours = scopes[concatenate_ranges(first_axes, arities[factors])]
        starts = scopes[axes].searchsorted(np.arange(graph.variable_count + 1))
        self._offsets = accumulate_offsets(arities[factors])[starts].tolist()

    def iterate_breadth_first(
        self, start: int, is_visited: list[bool] | None = None
    ) -> Iterator[int]:
        """Yield the component of `start`, nearest first, and mark it in `is_visited`."""
        is_visited = is_visited or self._is_observed.copy()
        is_visited[start], queue = True, deque([start])
        while queue:
            yield (variable := queue.popleft())
            first, end = self._offsets[variable : variable + 2]
            for neighbour in self._neighbours[first:end].tolist():
                if not is_visited[neighbour]:
                    is_visited[neighbour] = True
                    queue.append(neighbour)

    def rank_by_level(self) -> Array:
        """Each variable's index in breadth-first order from the periphery of its component."""
        is_probed, is_ranked = self._is_observed.copy(), self._is_observed.copy()
        order: list[int] = []
        for variable, is_skipped in enumerate(is_probed):
            if not is_skipped:
                *_, farthest = self.iterate_breadth_first(variable, is_probed)
                order += self.iterate_breadth_first(farthest, is_ranked)
        ranks = np.zeros(len(is_ranked), np.int64)
        ranks[order] = np.arange(len(order))
        return ranks
