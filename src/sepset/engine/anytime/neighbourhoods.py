"""Large neighbourhood search (Shaw, 1998): maximises exactly over some targets, given the rest."""

import math
from itertools import islice

import numpy as np

from sepset.engine.anytime.adjacency import Adjacency
from sepset.engine.execution.executor import run_plan
from sepset.engine.planning.plan import ExecutionPlan, plan_and_run_if_small
from sepset.engine.query import Query
from sepset.engine.results import Solution
from sepset.engine.search.k_best import make_map_output
from sepset.runtime.array_types import Array

_FIRST_SIZE = 8.0
_GROWTH, _SHRINKAGE = 1.15, 0.7
_MIN_WORK_LIMIT = 4e6
_WORK_PER_FACTOR = 3000  # the time of planning, in multiplications


class NeighbourhoodSearch:
    """Alternates connected and scattered neighbourhoods, each as large as stays cheap to solve."""

    def __init__(self, query: Query, generator: np.random.Generator) -> None:
        self._query, self._generator, graph = query, generator, query.graph
        self._is_free = query.is_target & (query.observed < 0)
        self._targets = np.flatnonzero(self._is_free)
        self._sizes, self._step_count = [_FIRST_SIZE, _FIRST_SIZE], 0
        self._max_work = max(_MIN_WORK_LIMIT, _WORK_PER_FACTOR * graph.factor_count)
        self._adjacency = Adjacency(query)

    def improve(self, solution: Solution) -> tuple[Solution, float]:
        """A solution that is at least as good, and the work that it took."""
        self._step_count += 1
        kind = self._step_count % 2
        size = min(round(self._sizes[kind]), len(self._targets))
        freed = self._select_connected(size) if kind else self._select_scattered(size)
        observed = np.where(self._is_free, solution.states, self._query.observed)
        observed[freed] = self._query.observed[freed]
        query, output = self._query._replace(observed=observed), make_map_output(self._query.graph)
        outcome, work = plan_and_run_if_small(query, output), _MIN_WORK_LIMIT / 4
        work += _WORK_PER_FACTOR * query.graph.factor_count
        if isinstance(outcome, ExecutionPlan):
            plan = outcome
            if plan.work > self._max_work or not plan.is_within_limits:
                if size == 1:  # the sums alone are this expensive
                    self._max_work *= 2
                self._sizes[kind] = max(size * _SHRINKAGE, 1.0)
                return solution, work
            with run_plan(plan, output) as run:
                outcome, work = run.outcome, work + plan.work
        self._sizes[kind] = min(self._sizes[kind] * _GROWTH, len(self._targets))
        if not outcome.log_partition >= solution.log_value > -math.inf:
            return solution, work
        states = solution.states.copy()
        states[freed] = output[freed]
        return Solution(float(outcome.log_partition), states), work

    def _select_scattered(self, size: int) -> Array:
        return self._generator.choice(self._targets, size, replace=False)

    def _select_connected(self, size: int) -> Array:
        """The targets that are nearest to a random one."""
        start = int(self._generator.choice(self._targets))
        nearest = self._adjacency.iterate_breadth_first(start)
        return np.fromiter(islice(filter(self._is_free.item, nearest), size), np.int64)
