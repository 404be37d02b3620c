"""Builds ever stronger heuristics for a search, and sizes its cache, within the memory limit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.engine.bounds.mini_buckets import compute_bound, plan_within_memory
from sepset.engine.bounds.ordered_model import build_ordered_model
from sepset.engine.kernels.bounds.records import MiniBuckets, OrderedModel
from sepset.engine.kernels.search.records import CACHE_DTYPE, RELATIVE_TOLERANCE, TIE_TOLERANCE
from sepset.engine.planning.order_search import HEURISTIC_COUNT
from sepset.engine.query import Query
from sepset.engine.search.pseudo_tree import PseudoTree, count_saved_states
from sepset.engine.search.resumable import normalise_tables
from sepset.engine.search.subproblem import SearchSetup, count_cache_slots

_FIRST_MAX_SIZE, _SIZE_GROWTH = 256, 8  # of a mini-bucket
_SLOW_PASS_WORK, _SLOW_SIZE_GROWTH = 1e8, 4  # a pass cannot pause, so it may overshoot a budget
_MAX_TIGHTENING_PASSES, _MIN_TIGHTENING_GAIN = 3, 0.05  # the gain is relative to the gap
_ORDERING_FRACTION = 0.5  # of the work so far
_MIN_ORDER_GAIN = 4  # in total clique size, as a new order empties the cache
_MAX_ORDERING_WORK = 2e8  # in one round, which bounds KeyboardInterrupt latency

# Of the memory limit; the rest is for solutions. Stacks may also use what the heuristic leaves.
_HEURISTIC_FRACTION, _STACK_FRACTION = 0.6, 0.05
_CACHE_FRACTION, _PARALLEL_FRACTION = 0.15, 0.1
_SLOT_BYTES = np.dtype((np.void, CACHE_DTYPE.itemsize))
_TREE_BYTES_PER_VARIABLE, _PLANNING_BYTES_PER_TABLE = 600, 600

# Times, as equivalent numbers of multiplications.
_WORK_PER_ENTRY, _WORK_PER_TABLE, _TREE_WORK_PER_VARIABLE, _ROUND_OVERHEAD = 7, 600, 5000, 1e6
_TIGHTENING_WORK_RATIO = 2  # to a forward pass


class RoundPlan(NamedTuple):
    """An elimination order, which may be the current one, and its mini-buckets."""

    model: OrderedModel
    mini_buckets: MiniBuckets


class HeuristicRounds:
    """The current pseudo tree, heuristic and cache. Values exclude the constant `log_offset`.

    The cache holds values and bounds of subproblems, which stay valid under a new heuristic.
    """

    tree: PseudoTree
    setup: SearchSetup
    fits_in_memory: bool

    def __init__(self, query: Query, model: OrderedModel) -> None:
        self._query, self._trial_count, self._is_final = query, HEURISTIC_COUNT, False
        self._model, self.log_offset = normalise_tables(model)
        self._max_size = float(_FIRST_MAX_SIZE)
        self._last_plan: MiniBuckets | None = None
        self._work = self._trial_count * _estimate_trial_work(model)
        tree_memory = _TREE_BYTES_PER_VARIABLE * len(model.sizes) + model.log_values.nbytes
        planning_memory = _PLANNING_BYTES_PER_TABLE * len(model.tables)
        self._memory = query.limits.max_memory - tree_memory - planning_memory
        self.parallel_memory = _PARALLEL_FRACTION * self._memory
        self.cache, self.tolerance = np.zeros(2, CACHE_DTYPE), TIE_TOLERANCE

    def take_work(self) -> float:
        """The work done since the last call."""
        work, self._work = self._work, 0.0
        return work

    def plan_next(self, spent_work: float) -> RoundPlan | None:
        """Larger mini-buckets than the current ones, if the limits allow any."""
        if self._is_final:
            return None
        model = self._improve_order(_ORDERING_FRACTION * spent_work)
        max_memory = max(_HEURISTIC_FRACTION * self._memory, 1.0)
        plan = plan_within_memory(model, max_memory, self._max_size)
        self._work += _WORK_PER_TABLE * len(plan.tables)
        max_work = self._query.limits.work - spent_work
        if plan.memory > max_memory or _estimate_pass_work(plan) > max_work:
            self._is_final = True
            return None
        self._is_final = plan.is_exact or plan.max_size < self._max_size
        is_slow = _estimate_pass_work(plan) > _SLOW_PASS_WORK
        self._max_size *= _SLOW_SIZE_GROWTH if is_slow else _SIZE_GROWTH
        if self._last_plan and model is self._model and plan.work == self._last_plan.work:
            return None
        return RoundPlan(model, plan)

    def adopt_order(self, model: OrderedModel) -> bool:
        """Drop `setup`, to which no reference may be left. Return whether the tree is new."""
        vars(self).pop("setup", None)
        if self._last_plan is not None and model is self._model:
            return False
        self._model, self.tree, self.cache = model, PseudoTree(model), np.zeros(2, CACHE_DTYPE)
        self._work += _TREE_WORK_PER_VARIABLE * len(model.sizes)
        return True

    def build(self, plan: MiniBuckets, cutoff: float, spent_work: float) -> Iterator[float]:
        """Build `setup`, and yield the upper bound after each pass over the mini-buckets.

        Passes go on while they close a fair part of the gap to `cutoff`.
        """
        pass_work, max_memory = _estimate_pass_work(plan), _HEURISTIC_FRACTION * self._memory
        self.grow_cache(spent_work + pass_work)
        bound, self._last_plan = compute_bound(self._model, plan), plan
        self._work += pass_work + _ROUND_OVERHEAD
        yield bound.log_upper
        can_tighten = not plan.is_exact and plan.memory + 8 * plan.value_count <= max_memory
        affordable_count = (self._query.limits.work - spent_work) / (4 * pass_work + 1)
        for _ in range(int(min(_MAX_TIGHTENING_PASSES, affordable_count)) if can_tighten else 0):
            if (previous := bound.log_upper) <= cutoff:
                break
            bound.tighten()
            self._work += _TIGHTENING_WORK_RATIO * pass_work
            yield bound.log_upper
            gap = previous - cutoff if cutoff > -math.inf else 0.0
            if previous - bound.log_upper <= _MIN_TIGHTENING_GAIN * gap:
                break
        if bound.log_upper > -math.inf:
            self.tolerance = max(self.tolerance, RELATIVE_TOLERANCE * abs(bound.log_upper))
        space = self.tree.build_space(plan, bound.log_values)
        self.setup = SearchSetup(space, count_saved_states(space.nodes), self.tolerance)
        max_memory += _STACK_FRACTION * self._memory
        self.fits_in_memory = plan.memory + 2 * self.setup.stack_memory <= max_memory

    def grow_cache(self, work: float) -> None:
        """Grow the cache for what a search of `work` stores, and keep the entries."""
        slot_count = count_cache_slots(work, _CACHE_FRACTION * self._memory)
        if slot_count > len(self.cache):
            slots, smaller = np.flatnonzero(self.cache["work"]), self.cache
            self.cache = np.zeros(slot_count, CACHE_DTYPE)
            new_slots = (smaller["key"][slots] & (slot_count - 2)) | (slots & 1)
            # As bytes, because NumPy copies records field by field.
            self.cache.view(_SLOT_BYTES)[new_slots] = smaller.view(_SLOT_BYTES)[slots]

    def _improve_order(self, max_work: float) -> OrderedModel:
        """A much better order than the current one if `max_work` finds one, or else that."""
        trial_work = _estimate_trial_work(self._model)
        count = int(min(max_work, _MAX_ORDERING_WORK) / trial_work)
        if count < HEURISTIC_COUNT:
            return self._model
        max_total = self._model.total_clique_size / _MIN_ORDER_GAIN
        model = build_ordered_model(
            self._query, count, self._trial_count, max_clique_total=max_total
        )
        self._trial_count += count
        self._work += count * trial_work
        is_better = model is not None and model.total_clique_size < max_total
        return normalise_tables(model)[0] if model and is_better else self._model


def _estimate_pass_work(plan: MiniBuckets) -> float:
    return _WORK_PER_ENTRY * plan.work + _WORK_PER_TABLE * len(plan.tables)


def _estimate_trial_work(model: OrderedModel) -> float:
    return (len(model.tables) + 1) * (1000 + model.width**2 / 4)
