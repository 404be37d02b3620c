"""Chooses the elimination order and the sizes of successive mini-bucket bounds, within a budget."""

import math
from collections.abc import Iterator

import numpy as np

from sepset.engine.anytime.adjacency import Adjacency
from sepset.engine.anytime.deadline import MIN_LOADING_TIMEOUT, Budget
from sepset.engine.bounds.mini_buckets import MiniBucketBound, plan_within_memory
from sepset.engine.bounds.ordered_model import (
    MAX_CLIQUE_TOTAL,
    build_ordered_model,
    rank_topologically,
)
from sepset.engine.execution.workspace_pool import SHARED_POOL
from sepset.engine.kernels.bounds.records import MiniBuckets, OrderedModel
from sepset.engine.kernels.records import Task
from sepset.engine.query import Query
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import should_compile

_FIRST_SIZE = 256.0  # of a mini-bucket; a smaller one takes as long

_FIRST_CLIQUE_TOTAL = 1e20  # at which the first order is abandoned
_MAX_LOADING_SECONDS = 5.0  # as a job's duration: enough to load cached kernels, not to compile
_MAX_TRIAL_COUNT = 32
_TRIAL_SIZE = 2.0**14
_SIZE_GROWTH = 8
_UNCOMPILED_ENTRIES_PER_SECOND = 1e7
_TABLE_MEMORY_FRACTION = 0.42  # tightening doubles it, and frees that before sampling
_WORK_PER_ENTRY, _WORK_PER_TABLE = 10.0, 2000.0  # the time of a forward pass, in multiplications
_MIN_GAIN = 0.02  # of the log bound, for which another tightening is worth its time
_MAX_TIGHTENING_COUNT = 40
_RELATIVE_ROUNDING_ERROR = 1e-13

# Fractions of the budget.
_ORDER_SHARE = 0.08
_MAX_PASS_SHARE = 0.03  # of what remains
_TIGHTENING_SHARE = 0.25  # of what remains


class BoundSchedule:
    """Builds ever tighter bounds. `model` is None if pruning refutes the evidence."""

    def __init__(self, query: Query, budget: Budget) -> None:
        self._query, self._budget = query, budget
        self._max_clique_total = _FIRST_CLIQUE_TOTAL
        self._fraction_per_work = 0.0  # of the latest forward pass
        self._ordering_fraction = 0.0  # of the latest order
        self.min_clique_total = math.inf  # of all orders so far
        if budget.timeout >= MIN_LOADING_TIMEOUT:  # a small model still does not load the kernels
            seconds = 10 * query.graph.interpreted_seconds
            should_compile(query.limits, min(seconds, _MAX_LOADING_SECONDS))
        self.model = self._build_model(0)
        self._topological_model: OrderedModel | None = None

    def compute_first_bound(self, max_size: float = _FIRST_SIZE) -> MiniBucketBound:
        """A first bound. For a sum over a Bayesian network, children precede parents in it."""
        query = self._query
        model = self.model
        if query.graph.is_directed and query.task == Task.PARTITION_FUNCTION:
            priorities = -rank_topologically(query.graph)
            model = build_ordered_model(query, priorities=priorities, max_clique_total=0.0)
            self._topological_model = model
        assert model is not None
        return self._run_plan(model, self._plan(model, max_size))

    def compute_uncompiled_bound(self) -> MiniBucketBound:
        """The only bound of a brief run in NumPy, where small tables are no faster than large."""
        assert self.model is not None
        entry_count = min(
            _UNCOMPILED_ENTRIES_PER_SECOND * self._budget.remaining_seconds,
            _TIGHTENING_SHARE * self._budget.max_work / _WORK_PER_ENTRY,
        )
        return self.compute_first_bound(max(entry_count / (len(self.model.sizes) + 1), _FIRST_SIZE))

    def search_orders(self) -> None:
        """Keep the order with the tightest bound, which is often not the one of least width."""
        assert self.model is not None
        budget = self._budget
        should_compile(self._query.limits, min(budget.remaining_seconds / 2, _MAX_LOADING_SECONDS))
        trial, best = 0, math.inf
        model: OrderedModel | None = self.model
        for candidate in self._iterate_sweep_models():
            if (log_upper := self._try_model(candidate)[0]) < best:
                self.model, best = candidate, log_upper
        end = budget.spent_fraction + _ORDER_SHARE
        while model is not None and trial < _MAX_TRIAL_COUNT:
            if model.total_clique_size >= self._max_clique_total < MAX_CLIQUE_TOTAL:
                self._max_clique_total = min(self._max_clique_total**1.7, MAX_CLIQUE_TOTAL)
            else:
                trial += 1
            log_upper, is_exact = self._try_model(model)
            if log_upper < best or is_exact:
                self.model, best = model, log_upper
            if budget.spent_fraction + self._ordering_fraction > end or is_exact:
                return
            model = self._build_model(trial)

    def iterate_bounds(self) -> Iterator[tuple[MiniBucketBound, float]]:
        """Yield tightened bounds, each with the fraction of the budget until which to sample it."""
        assert self.model is not None
        budget, model = self._budget, self.model
        plan = self._plan(model, _TRIAL_SIZE)
        if not self._is_affordable(plan):
            plan = self._plan(model, _FIRST_SIZE)
        while True:
            start = budget.spent_fraction
            bound = self._run_plan(model, plan)
            next_plan = self._plan_larger(model, plan)
            self._tighten(bound, _MAX_TIGHTENING_COUNT if next_plan is None else 1)
            bound.release_backward_messages()
            if next_plan is None:
                yield bound, 1.0
                return
            yield bound, budget.spent_fraction + (budget.spent_fraction - start) / 2
            del bound
            plan = next_plan

    def _iterate_sweep_models(self) -> Iterator[OrderedModel]:
        """Orders with one advancing front. On a lattice they split far fewer buckets."""
        if self._topological_model is not None:
            yield self._topological_model
        elif self._ordering_fraction < _ORDER_SHARE and self.min_clique_total > _TRIAL_SIZE:
            query = self._query
            for ranks in (np.arange(query.graph.variable_count), Adjacency(query).rank_by_level()):
                if model := build_ordered_model(query, priorities=ranks, max_clique_total=0.0):
                    yield model

    def _try_model(self, model: OrderedModel) -> tuple[float, bool]:
        """Its bound with mini-buckets of moderate size, and whether that is exact."""
        plan = self._plan(model, _TRIAL_SIZE)
        if self._predict_fraction(plan) > _ORDER_SHARE / 2:
            plan = self._plan(model, _FIRST_SIZE)
        return self._run_plan(model, plan).log_upper, plan.is_exact

    def _build_model(self, trial: int) -> OrderedModel | None:
        raise_if_cancelled()
        start = self._budget.spent_fraction
        model = build_ordered_model(self._query, 1, trial, max_clique_total=self._max_clique_total)
        if model is not None:
            self._budget.work += _WORK_PER_TABLE * len(model.tables)
            self.min_clique_total = min(self.min_clique_total, model.total_clique_size)
        self._ordering_fraction = self._budget.spent_fraction - start
        return model

    def _plan(self, model: OrderedModel, max_size: float) -> MiniBuckets:
        """If no plan fits the memory limit, this one is about as large as the model."""
        max_bytes = _TABLE_MEMORY_FRACTION * self._query.limits.max_memory
        return plan_within_memory(model, max_bytes, max_size)

    def _plan_larger(self, model: OrderedModel, plan: MiniBuckets) -> MiniBuckets | None:
        for growth in (_SIZE_GROWTH, 2):
            larger = self._plan(model, growth * max(plan.max_size, int(model.sizes.max(initial=1))))
            is_larger = larger.max_size > 1.5 * plan.max_size and not plan.is_exact
            if is_larger and self._is_affordable(larger):
                return larger
        return None

    def _run_plan(self, model: OrderedModel, plan: MiniBuckets) -> MiniBucketBound:
        budget, start = self._budget, self._budget.spent_fraction
        SHARED_POOL.clear()  # exact inference leaves a workspace that may fill the memory limit
        bound = MiniBucketBound(model, plan)
        if model is self._topological_model and not plan.is_exact:
            bound.favour_conditionals()
        bound.run_forward_pass()
        budget.work += _count_work(plan)
        self._fraction_per_work = (budget.spent_fraction - start) / _count_work(plan)
        return bound

    def _tighten(self, bound: MiniBucketBound, max_count: int) -> None:
        budget, stall_count = self._budget, 0
        end = budget.spent_fraction + _TIGHTENING_SHARE * (1.0 - budget.spent_fraction)
        for _ in range(0 if bound.plan.is_exact else max_count):
            if (
                stall_count == 3
                or budget.spent_fraction + 2 * self._predict_fraction(bound.plan) > end
            ):
                return
            previous = bound.log_upper
            bound.tighten()
            budget.work += 2 * _count_work(bound.plan)
            stall_count = 0 if previous - bound.log_upper > _MIN_GAIN else stall_count + 1

    def _predict_fraction(self, plan: MiniBuckets) -> float:
        return self._fraction_per_work * _count_work(plan)

    def _is_affordable(self, plan: MiniBuckets) -> bool:
        return self._predict_fraction(plan) <= _MAX_PASS_SHARE * (1.0 - self._budget.spent_fraction)


def estimate_rounding_error(bound: MiniBucketBound) -> float:
    """A generous bound on the rounding error of `bound.log_upper`, and of a particle's value."""
    model = bound.model
    largest = model.log_values.max(initial=0.0)  # a very negative entry matters only by the total
    total = abs(bound.log_upper) if bound.log_upper > -math.inf else 0.0
    magnitude = abs(model.log_constant) + total + len(model.tables) + float(largest)
    return _RELATIVE_ROUNDING_ERROR * magnitude


def _count_work(plan: MiniBuckets) -> float:
    return _WORK_PER_ENTRY * plan.work + _WORK_PER_TABLE * (len(plan.tables) + 1)
