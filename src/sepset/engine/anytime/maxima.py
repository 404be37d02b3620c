"""The schedule of an anytime maximum: decoded bounds and local search, beside the exact methods."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sepset.engine.anytime.deadline import Budget
from sepset.engine.anytime.neighbourhoods import NeighbourhoodSearch
from sepset.engine.anytime.rounds import BoundSchedule, estimate_rounding_error
from sepset.engine.anytime.sampler import MiniBucketSampler, limit_particle_count
from sepset.engine.anytime.sums import MAX_EASY_WORK
from sepset.engine.bounds.mini_buckets import MiniBucketBound
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.records import Task
from sepset.engine.query import Query
from sepset.engine.results import Solution
from sepset.engine.search.map_query import iterate_map
from sepset.engine.solver import run_query
from sepset.errors import TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits

_DECODING_POWER = 8.0  # the inverse temperature of the particles that decode a bound
_PARTICLE_COUNT, _ANNEALED_PARTICLE_COUNT = 128, 8
_ANNEALING_POWERS, _QUENCHING_POWERS = (0.7, 5.0), (20.0, 1000.0)  # over the scale of the fields
_FIRST_SWEEP_COUNT = 8
_WORK_PER_CALL = 1e5  # the time of Python, in multiplications
_FIRST_STEP_COUNT = 40  # of local search, before the exact methods start

# Fractions of the budget.
_SCORING_SHARE = 0.1  # for the exact value of one assignment
_LOCAL_SHARE = 0.25  # for local search, while the exact methods run
_DECODING_END = 0.6  # where an assignment's value must be estimated, the rest is for that


class MaximumProgress(NamedTuple):
    """The best assignment so far, and a certain upper bound on any. Values are logarithms."""

    states: Array | None = None  # indexed by variable; only the targets' are meaningful
    log_value: float = -math.inf  # NaN if it is unknown
    is_value_exact: bool = True
    log_upper: float = math.inf

    @property
    def is_optimal(self) -> bool:
        """Without `states`, it means that the evidence is impossible."""
        return self.is_value_exact and self.log_value >= self.log_upper


class AnytimeMaximum:
    """Searches for the best assignment of a MAP query's targets."""

    def __init__(self, query: Query, budget: Budget, generator: np.random.Generator) -> None:
        self._query, self._budget, self._generator = query, budget, generator
        self._progress, self._tolerance = MaximumProgress(), 0.0
        self._local_steps: Iterator[None] = iter(())  # endless, once there is a first bound

    def iterate_progress(self) -> Iterator[MaximumProgress]:
        """Yield ever better results, until one is optimal or the budget is spent."""
        for _ in self._run_phases():
            progress = self._progress
            if (
                progress.is_value_exact
                and progress.log_value >= progress.log_upper - self._tolerance
            ):
                yield progress._replace(log_upper=progress.log_value)
                return
            yield progress

    def _run_phases(self) -> Iterator[None]:
        """Yield after each change of `_progress`."""
        budget, schedule = self._budget, BoundSchedule(self._query, self._budget)
        if schedule.model is None:
            self._offer_upper_bound(-math.inf)
            yield
            return
        is_easy = schedule.min_clique_total <= MAX_EASY_WORK
        if is_easy:
            yield from self._run_exact_methods(0.0)
        first_bound = schedule.compute_first_bound()
        yield from self._decode_bound(first_bound)
        self._local_steps = self._iterate_local_steps(first_bound)
        if self._progress.is_value_exact and not is_easy:
            for _ in range(_FIRST_STEP_COUNT):
                if budget.spent_fraction < _LOCAL_SHARE:
                    yield next(self._local_steps, None)
            yield from self._run_exact_methods(_LOCAL_SHARE)
        schedule.search_orders()
        for bound, end_fraction in schedule.iterate_bounds():
            yield from self._decode_bound(bound)
            while self._progress.is_value_exact and budget.spent_fraction < end_fraction:
                if self._progress.states is None:
                    yield from self._decode_bound(bound)
                yield next(self._local_steps, None)
            del bound  # before the next one is allocated
            if not self._progress.is_value_exact and budget.spent_fraction > _DECODING_END:
                return

    def _run_exact_methods(self, local_share: float) -> Iterator[None]:
        """Run them until they finish or exceed the limits, with local search between steps."""
        budget, local_fraction = self._budget, 0.0
        limits = self._query.limits._replace(work=budget.count_work_until(1.0))
        start = budget.spent_fraction
        with suppress(TooLarge):
            for solutions, log_upper, is_optimal in iterate_map(
                self._query._replace(limits=limits), 1
            ):
                if is_optimal:  # its ties then break as in an exact query
                    self._progress = MaximumProgress(log_upper=log_upper)
                self._offer_upper_bound(log_upper)
                if solutions:
                    self._offer_solution(solutions[0])
                yield
                while local_fraction < local_share * ((before := budget.spent_fraction) - start):
                    yield next(self._local_steps, None)
                    local_fraction += budget.spent_fraction - before

    def _decode_bound(self, bound: MiniBucketBound) -> Iterator[None]:
        """Offer the best of some particles that nearly maximise the bound's heuristic."""
        model, error = bound.model, estimate_rounding_error(bound)
        self._offer_upper_bound(bound.log_upper + error)
        self._tolerance = max(self._tolerance, 2 * error)
        yield
        particle_count = limit_particle_count(model, self._query.limits.max_memory, _PARTICLE_COUNT)
        sampler = MiniBucketSampler(bound, particle_count)
        self._propose(sampler)
        self._offer_best_particle(sampler)
        yield

    def _propose(self, sampler: MiniBucketSampler) -> None:
        sampler.draw_batch(
            self._generator,
            resamples=True,
            has_marginals=False,
            inverse_temperature=_DECODING_POWER,
        )
        self._budget.work += sampler.count_work(has_marginals=False)

    def _offer_best_particle(self, sampler: MiniBucketSampler) -> None:
        """Compute its exact value, if that is affordable."""
        if (assignment := sampler.find_best_particle(self._generator)) is None:
            return
        query, states = self._query, sampler.bound.model.decode(assignment)
        observed = np.where(query.is_target, states, query.observed)

        def compute_value(limits: Limits) -> float:
            assigned = query._replace(
                observed=observed, task=Task.PARTITION_FUNCTION, limits=limits
            )
            return float(run_query(assigned).log_partition)

        end = self._budget.elapsed_seconds / self._budget.timeout + _SCORING_SHARE
        log_value = None
        if self._progress.is_value_exact:
            log_value = self._budget.call_until(end, compute_value, query.limits)
        if log_value is not None:
            self._offer_solution(Solution(log_value, states))
        elif self._progress.states is None or not self._progress.is_value_exact:
            self._progress = MaximumProgress(states, math.nan, False, self._progress.log_upper)

    def _iterate_local_steps(self, bound: MiniBucketBound) -> Iterator[None]:
        """Divide the time equally between annealing and large neighbourhood search."""
        budget, annealing_lead = self._budget, 0.0
        annealing_steps = self._anneal(bound)
        neighbourhoods = NeighbourhoodSearch(self._query, self._generator)
        while True:
            start, (states, log_value, *_) = budget.spent_fraction, self._progress
            if annealing_lead <= 0 or states is None:
                next(annealing_steps)
                annealing_lead += budget.spent_fraction - start
            else:
                solution, work = neighbourhoods.improve(Solution(log_value, states))
                budget.work += work
                self._offer_solution(solution)
                annealing_lead -= budget.spent_fraction - start
            yield

    def _anneal(self, bound: MiniBucketBound) -> Iterator[None]:
        """Simulated annealing by Gibbs sweeps, in runs of growing length. It yields after each."""
        sampler = MiniBucketSampler(bound, _ANNEALED_PARTICLE_COUNT)
        scale, sweep_count = _estimate_field_scale(bound.model), _FIRST_SWEEP_COUNT
        while True:
            self._propose(sampler)
            for power in (*np.geomspace(*_ANNEALING_POWERS, sweep_count), *_QUENCHING_POWERS):
                sampler.run_gibbs_sweep(self._generator, float(power) / scale)
                self._budget.work += sampler.count_work(has_marginals=False) + _WORK_PER_CALL
                yield
            self._offer_best_particle(sampler)
            sweep_count *= 2

    def _offer_solution(self, solution: Solution) -> None:
        if solution.log_value >= self._progress.log_value and solution.log_value > -math.inf:
            self._progress = self._progress._replace(**solution._asdict())

    def _offer_upper_bound(self, log_upper: float) -> None:
        self._progress = self._progress._replace(log_upper=min(self._progress.log_upper, log_upper))


def _estimate_field_scale(model: OrderedModel) -> float:
    """The typical standard deviation of the sum of a variable's log tables, ignoring zeros."""
    is_finite, offsets = model.log_values > -math.inf, model.tables["offset"]
    values = np.where(is_finite, model.log_values, 0.0).clip(-1e100, 1e100)
    counts = np.maximum(np.add.reduceat(is_finite.astype(np.int64), offsets), 1)
    means = np.add.reduceat(values, offsets) / counts
    variances = np.maximum(np.add.reduceat(values**2, offsets) / counts - means**2, 0.0)
    fields = np.bincount(model.scopes, variances.repeat(model.tables["arity"]), minlength=1)
    return math.sqrt(np.median(fields)) or 1.0
