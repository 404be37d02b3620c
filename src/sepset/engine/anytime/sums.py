"""The schedule of an anytime sum: orders, an exact attempt, and rounds of growing mini-buckets."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.engine.anytime.deadline import MIN_LOADING_TIMEOUT, WORK_PER_SECOND, Budget
from sepset.engine.anytime.estimates import MAX_LOG_GAP_PER_SPLIT, SumProgress, select_stream
from sepset.engine.anytime.rounds import BoundSchedule, estimate_rounding_error
from sepset.engine.anytime.sampler import MiniBucketSampler, limit_particle_count
from sepset.engine.anytime.statistics import SampleSums
from sepset.engine.bounds.mini_buckets import MiniBucketBound
from sepset.engine.query import Query
from sepset.engine.results import Probabilities
from sepset.runtime.jit import should_compile
from sepset.runtime.limits import Limits

Result = TypeVar("Result")

_EXACT_END = 0.75  # the fraction of the timeout at which exact inference is abandoned
MAX_EASY_WORK = 1e7  # up to here, exact inference is tried before any bound
_MAX_PLANNING_GAIN = 10  # of the exact planner, over the total clique size of a greedy order
_TRAILING_PERIOD = 8  # the worse stream gets one batch in this many
_PILOT_BATCH_COUNT = 16


class ExactSolver(NamedTuple):
    """Exact inference for the query, under given limits."""

    compute_log_partition: Callable[[Limits], float]
    compute_marginals: Callable[[Limits], Probabilities | None]


class AnytimeSum:
    """Estimates a query's partition function and its targets' marginals."""

    def __init__(
        self, query: Query, solver: ExactSolver, budget: Budget, generator: np.random.Generator
    ) -> None:
        self._query, self._solver, self._budget, self._generator = query, solver, budget, generator
        has_targets = query.is_target.any()
        no_marginals = np.zeros(query.graph.state_count)
        self._progress = SumProgress(exact_marginals=None if has_targets else no_marginals)

    @property
    def _has_marginals(self) -> bool:
        """Whether samples must estimate them."""
        return self._progress.exact_marginals is None

    def iterate_progress(self) -> Iterator[SumProgress]:
        """Yield ever better results, until they are exact or the budget is spent."""
        for _ in self._run_phases():
            progress = self._progress
            yield progress
            if progress.log_upper == -math.inf or progress.is_exact:
                return

    def _run_phases(self) -> Iterator[None]:
        """Yield after each change of `_progress`."""
        schedule = BoundSchedule(self._query, self._budget)
        if schedule.model is None:
            self._progress = self._progress.with_exact_partition(-math.inf)
            yield
            return
        is_easy = schedule.min_clique_total <= MAX_EASY_WORK
        if is_easy:
            yield from self._try_exact(0.0)
        if self._query.limits.compiled is False and self._budget.timeout < MIN_LOADING_TIMEOUT:
            # Planning in Python is so slow that a second plan would leave no time for samples.
            yield from self._sample(schedule.compute_uncompiled_bound(), 1.0)
            return
        yield from self._sample(schedule.compute_first_bound(), 0.0)
        schedule.search_orders()
        if not is_easy:
            yield from self._try_exact(schedule.min_clique_total)
        for bound, sampling_end in schedule.iterate_bounds():
            yield from self._sample(bound, sampling_end)
            del bound  # before the next one is allocated

    def _try_exact(self, clique_total: float) -> Iterator[None]:
        if clique_total <= _MAX_PLANNING_GAIN * self._budget.count_work_until(_EXACT_END):
            log_partition = self._call_exact(self._solver.compute_log_partition)
            if log_partition is not None:
                self._progress = self._progress.with_exact_partition(log_partition)
                yield
        # A few targets may depend on an easy part of the model only.
        has_all_targets = (self._query.is_target == self._query.graph.primary_mask).all()
        if self._has_marginals and (self._progress.is_partition_exact or not has_all_targets):
            marginals = self._call_exact(self._solver.compute_marginals)
            if marginals is not None:
                self._progress = self._progress._replace(exact_marginals=marginals.values)
                yield

    def _call_exact(self, solve: Callable[[Limits], Result]) -> Result | None:
        return self._budget.call_until(_EXACT_END, solve, self._query.limits)

    def _sample(self, bound: MiniBucketBound, end_fraction: float) -> Iterator[None]:
        """Draw one batch, and more until `end_fraction` of the budget is spent.

        Resampling helps on most models and hurts on some, so there is a stream of each kind.
        """
        model, budget = bound.model, self._budget
        margin = estimate_rounding_error(bound)
        if bound.plan.is_exact:
            self._progress = self._progress.with_exact_partition(bound.log_upper)
        self._progress = self._progress.with_bounds(-math.inf, bound.log_upper, margin)
        yield
        sampler = MiniBucketSampler(bound, self._choose_particle_count(bound))
        split_count = int(np.count_nonzero(np.diff(bound.plan.first_messages) > 1))
        local_log_gap = 0.0
        if end_fraction > 0:  # a single batch is never reliable
            log_gaps = sampler.measure_log_gaps(self._generator)
            local_log_gap = float(np.maximum(log_gaps - MAX_LOG_GAP_PER_SPLIT, 0.0).sum())
        streams = [
            SampleSums(bound.log_upper, resamples, split_count, local_log_gap)
            for resamples in (False, True)
        ]
        has_marginals = self._has_marginals
        # Earlier samples are reported until the new proposal has had a fair trial.
        earlier_count = sum(sums.batch_count for sums in self._progress.streams)
        count, resamples = 0, True
        while count == 0 or budget.spent_fraction < end_fraction:
            batch = sampler.draw_batch(
                self._generator, resamples=resamples, has_marginals=has_marginals
            )
            budget.work += sampler.count_work(has_marginals=has_marginals)
            streams[resamples] = streams[resamples].with_batch(batch)
            count += 1
            self._progress = self._progress.with_bounds(batch.log_lower, math.inf, margin)
            if count >= min(earlier_count, 4 * _PILOT_BATCH_COUNT):
                self._progress = self._progress._replace(model=model, streams=tuple(streams))
            yield
            if count < _PILOT_BATCH_COUNT:
                resamples = not resamples
            else:
                resamples = select_stream(tuple(streams)).resamples ^ (
                    count % _TRAILING_PERIOD == 0
                )

    def _choose_particle_count(self, bound: MiniBucketBound) -> int:
        """As many as memory allows, while leaving time for about a hundred batches."""
        limits, budget = self._query.limits, self._budget
        work = budget.max_work
        if should_compile(limits, 0.0):  # otherwise the time of a batch barely depends on its size
            work = min(work, WORK_PER_SECOND * budget.timeout)
        particle_work = MiniBucketSampler(bound, 1).count_work(has_marginals=self._has_marginals)
        return limit_particle_count(bound.model, limits.max_memory, work / 200 / particle_work)
