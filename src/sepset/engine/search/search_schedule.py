"""Shares the work of a MAP query between search and elimination, and decides when to give up.

It serves marginal MAP whose sums are expensive, and any MPE that cannot be simplified.
"""

import bisect
import math
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from sepset.engine.kernels.records import Role
from sepset.engine.planning.plan import ExecutionPlan
from sepset.engine.planning.tree_search import optimise_tree
from sepset.engine.query import Query
from sepset.engine.results import MapProgress
from sepset.engine.search.and_or_search import AndOrSearch
from sepset.engine.search.join_tree_search import JoinTreeSearch, build_unconstrained_model
from sepset.engine.search.max_product import raise_search_too_large, run_max_product
from sepset.engine.search.resumable import ResumableSearch
from sepset.engine.search.subproblem import MAX_WORK_PER_CALL
from sepset.support.progress import track_progress

_PLAN_FRACTION = 0.1  # of a plan's work, which the search may take before the plan runs
_MAX_FIRST_BUDGET = 1e9  # before a tree search, which may make the plan far cheaper
_JOIN_TREE_WORK_PER_FACTOR = 5e4  # its setup, so it starts once the other search has done as much
_MIN_STEP_WORK = 2e6
_MIN_BUDGET = 1e7  # a search with less would hardly finish its setup
_MEMORY_FRACTION = 0.75  # of the limit; the rest is for plans and buffers

# A search may be abandoned after the most of: this work, a fraction of the limit, and some setups.
_MIN_ABANDONED_WORK, _MIN_ABANDONED_FRACTION, _MIN_ABANDONED_SETUP_RATIO = 2e9, 0.01, 10
_TREND_WORK_RATIO = 16  # the trend of the gap is measured over this growth in work
# A narrow gap often closes at once, and an infinite one has no trend, so both get longer.
_NARROW_GAP, _EXTENDED_WORK_RATIO = 5.0, 4


class _Gap(NamedTuple):
    """The log ratio of the upper bound to the best solution, after some work."""

    work: float
    log_ratio: float


def iterate_search(greedy_plan: ExecutionPlan, query: Query, count: int) -> Iterator[MapProgress]:
    """Yield after each step of the search, and last the optimal solutions.

    `query` is that of `greedy_plan`, with the limits of this machine in place of a cluster's.
    """
    plan = greedy_plan
    has_sums = bool((plan.arrays.variables["role"] == Role.SUMMED).any())
    with closing(_Portfolio(query, count, has_sums=has_sums)) as portfolio:
        yield from portfolio.advance_until(min(_compute_share(plan), _MAX_FIRST_BUDGET))
        if not portfolio.is_finished:
            plan = optimise_tree(plan, needs_full_traceback=count > 1)
            budget = _compute_share(plan) if plan.is_within_limits else query.limits.work
            yield from portfolio.advance_until(budget)
    if portfolio.is_finished:
        solutions = portfolio.pool.list_solutions()
    else:
        raise_search_too_large(plan)
        solutions = run_max_product(plan, count)
    yield MapProgress(solutions, solutions[0].log_value if solutions else -math.inf, True)


def _compute_share(plan: ExecutionPlan) -> float:
    """The work that the search may take before a plan runs, or is improved."""
    max_work = plan.limits.work - (plan.work if plan.is_within_limits else 0.0)
    share = min(_PLAN_FRACTION * plan.work, max_work)
    return share if share >= _MIN_BUDGET else 0.0


class _Portfolio:
    """Searches that take turns, with equal work and memory, and share their solutions."""

    def __init__(self, query: Query, count: int, *, has_sums: bool) -> None:
        self._query, self._has_sums = query, has_sums
        self._max_work, self._gaps = query.limits.work, [_Gap(0.0, math.inf)]
        self._join_tree_start = _JOIN_TREE_WORK_PER_FACTOR * query.graph.factor_count
        methods = [AndOrSearch, JoinTreeSearch] if has_sums else [AndOrSearch]
        memory = _MEMORY_FRACTION * query.limits.max_memory / len(methods)
        limits = query.limits._replace(memory=memory)
        self._searches: list[ResumableSearch] = [
            method(query._replace(limits=limits), count) for method in methods
        ]
        self.pool = self._searches[-1].pool = self._searches[0].pool

    @property
    def is_finished(self) -> bool:
        return any(search.is_finished for search in self._searches)

    def advance_until(self, budget: float) -> Iterator[MapProgress]:
        """Stop at a total work of `budget`, or once no search is likely to end within the limit."""
        searches, gaps = self._searches, self._gaps
        with track_progress("Searching", None) as report_progress:
            while (work := gaps[-1].work) < budget and not self._should_abandon():
                if not (active := [search for search in searches if not search.is_exhausted]):
                    return
                search = (
                    min(active, key=attrgetter("work"))
                    if work > self._join_tree_start
                    else active[0]
                )
                search.advance(min(max(work / 4, _MIN_STEP_WORK), MAX_WORK_PER_CALL, budget - work))
                if search.is_finished:
                    return
                total_work = sum(search.work for search in searches)
                report_progress(total_work - work)
                gaps.append(_Gap(total_work, min(search.log_gap for search in searches)))
                bound = min(search.log_upper_bound for search in searches)
                yield MapProgress(self.pool.list_solutions(), bound, False)

    def close(self) -> None:
        for search in self._searches:
            search.close()

    def _should_abandon(self) -> bool:
        """Whether the gap would outlast the work limit. It falls about linearly in log work."""
        gaps, (work, gap), max_work = self._gaps, self._gaps[-1], self._max_work
        min_work = max(
            _MIN_ABANDONED_WORK,
            _MIN_ABANDONED_FRACTION * max_work,
            _MIN_ABANDONED_SETUP_RATIO * self._join_tree_start,
        )
        if work < min_work * (1 if _NARROW_GAP < gap < math.inf else _EXTENDED_WORK_RATIO):
            return False
        if work < self._reserved_work:
            return False
        if gap == math.inf:
            return True
        earlier = gaps[bisect.bisect(gaps, (work / _TREND_WORK_RATIO, math.inf)) - 1]
        return gap > (earlier.log_ratio - gap) * math.log(max_work / work, _TREND_WORK_RATIO)

    @cached_property
    def _reserved_work(self) -> float:
        """The work that a marginal MAP search gets, whatever the trend of its gap.

        If a join tree is affordable but costs more than its setup, the work limit allows few nodes,
        and the gap of a depth-first search may not move until the last of them.
        """
        if not self._has_sums:
            return 0.0
        model = build_unconstrained_model(self._query, self._max_work)
        if model is None or (tree_work := model.total_clique_size) >= self._max_work:
            return 0.0
        return self._max_work * tree_work / (tree_work + self._join_tree_start)
