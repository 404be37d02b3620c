"""Prepares and drives the score-based search for a DAG."""

import numpy as np

from sepset.learning.constraints import Constraints, Graph
from sepset.learning.counting import get_max_table_size
from sepset.learning.kernels.records import NO_INDEX, SearchState
from sepset.learning.kernels.tabu import SHUFFLED_VARIABLE_COUNT, run_iterations
from sepset.learning.scores import FamilyScorer
from sepset.runtime.jit import call_interruptibly, select_kernel
from sepset.support.progress import track_progress

_MAX_ROUNDS = 5
_MIN_ROUND_LENGTH = 30  # iterations; in a small graph, each variable gets several per round
_MAX_PARENTS = 24
_MAX_UNINTERRUPTIBLE_SECONDS = 3.0  # when interpreted; a longer call runs on a separate thread

_SETS_PER_VARIABLE = 18  # scored by a typical search
_MOVES_PER_ITERATION = 25


def search_structure(
    scorer: FamilyScorer, constraints: Constraints, initial_graph: Graph, seed: int = 0
) -> Graph:
    """Return the best graph found. No allowed change of a single arc improves it."""
    variable_count = len(initial_graph)
    search = _build_search_state(scorer, constraints, initial_graph)
    for child, parents in enumerate(constraints.required):
        if parents:
            scorer.reserve_counts(child, parents)
    round_length = end = max(variable_count, _MIN_ROUND_LENGTH)
    shape = (_MAX_ROUNDS * round_length, SHUFFLED_VARIABLE_COUNT)
    uniforms = np.random.default_rng(seed).random(shape)
    seconds = _SETS_PER_VARIABLE * variable_count * scorer.estimate_set_seconds()
    seconds += 2 * round_length * _MOVES_PER_ITERATION * (1e-4 + 1e-6 * variable_count)
    run_kernel, start = select_kernel(run_iterations, seconds), 0
    with track_progress("Searching", len(uniforms)) as advance:
        try:
            while start < end:
                stop = start + _MIN_ROUND_LENGTH
                arguments = (
                    scorer.data,
                    scorer.cache,
                    search,
                    uniforms,
                    start,
                    stop,
                    end,
                    round_length,
                )
                if seconds > _MAX_UNINTERRUPTIBLE_SECONDS:
                    end = call_interruptibly(run_kernel, *arguments)
                else:
                    end = run_kernel(*arguments)
                advance(stop - start)
                start = stop
        finally:
            search.is_cancelled[0] = True  # after a KeyboardInterrupt, stops the thread
    rows = zip(search.parents.tolist(), search.parent_counts.tolist(), strict=True)
    return [tuple(parents[:count]) for parents, count in rows]


def _build_search_state(
    scorer: FamilyScorer, constraints: Constraints, graph: Graph
) -> SearchState:
    count = len(graph)
    undo_capacity = 4 * count + 1024  # exceeds the toggles of any perturbation
    parents = np.full((count, max(_MAX_PARENTS, *map(len, graph)) + 1), NO_INDEX, np.int64)
    has_arc = np.zeros((count, count), np.bool_)
    for child, indices in enumerate(graph):
        if indices:
            parents[child, : len(indices)], has_arc[child, indices] = indices, True
    return SearchState(
        is_fixed=constraints.is_fixed,
        required_counts=np.array(list(map(len, constraints.required)), np.int64),
        max_parents=min(constraints.max_parents, _MAX_PARENTS),
        max_table_size=get_max_table_size(scorer.data.counts.shape[1]),
        parents=parents,
        parent_counts=has_arc.sum(axis=1, dtype=np.int64),
        is_adjacent=np.ascontiguousarray(has_arc | has_arc.T),
        family_scores=np.zeros(count),
        gains=np.empty((count, count)),
        gain_bounds=np.empty(count),
        is_stale=np.ones(count, np.bool_),
        tabu_until=np.zeros((count, count), np.int64),
        step=np.zeros(1, np.int64),
        undo_children=np.empty(undo_capacity, np.int64),
        undo_parents=np.empty(undo_capacity, np.int64),
        undo_length=np.zeros(1, np.int64),
        is_visited=np.zeros(count, np.bool_),
        queue=np.empty(count, np.int64),
        is_cancelled=np.zeros(1, np.bool_),
    )
