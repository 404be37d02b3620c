"""Weighted mini-bucket elimination (Liu and Ihler, 2011): an upper bound on a sum or a maximum.

A bucket whose table would be too large is split, and its variable is eliminated from each part by
a power sum, which Hölder's inequality bounds. Moment matching first makes the parts agree on the
variable's marginal or, for a maximum, on its max-marginal (Ihler et al., 2012).
"""

import math

import numpy as np

from sepset.engine.factor_graph import accumulate_offsets
from sepset.engine.kernels.bounds.partitioning import MAX_ARITY, partition_buckets
from sepset.engine.kernels.bounds.passes import ELIMINATE, MATCH, MEASURE, PROPAGATE, run_steps
from sepset.engine.kernels.bounds.records import (
    BOUND_TABLE_DTYPE,
    BoundArrays,
    MiniBuckets,
    OrderedModel,
)
from sepset.engine.kernels.records import NONE
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel

_MAX_SIZE = 2.0**40  # of a mini-bucket, so that no offset can overflow
_MAX_BLOCK_SIZE = 1 << 14
_COMPILED_COLUMN_COUNT = 256  # enough to amortise a block's setup, within the L1 cache
_WORK_PER_CALL = 4e6  # bounds KeyboardInterrupt latency
_FIRST_STEP_SIZE = 0.6  # of tightening, whose simultaneous updates of a bucket can overshoot
_MIN_WEIGHT = 1e-3  # relative to an equal share
_INTERPRETED_SECONDS_PER_TABLE, _INTERPRETED_SECONDS_PER_ENTRY = 5e-5, 3e-8


def plan_mini_buckets(model: OrderedModel, max_size: float) -> MiniBuckets:
    """Partition the buckets into parts of at most `max_size` entries, or of one larger table."""
    input_count, axis_count = len(model.tables), len(model.scopes)
    max_size = min(float(max_size), _MAX_SIZE)
    kernel = select_kernel(partition_buckets, _INTERPRETED_SECONDS_PER_TABLE * input_count)
    capacity = 2 * len(model.sizes) + input_count  # of messages
    while True:
        tables = np.empty(input_count + capacity, BOUND_TABLE_DTYPE)
        scopes, strides = np.empty((2, axis_count + 16 * capacity + MAX_ARITY), np.int64)
        tables[:input_count].view(np.int64)[:] = model.tables.view(np.int64)
        scopes[:axis_count], strides[:axis_count] = model.scopes, model.strides
        first_messages = np.empty(len(model.sizes) + 1, np.int64)
        arrays = model.sizes, tables, scopes, strides, first_messages
        end, value_count, shift_count, work = kernel(
            *arrays, input_count, model.barren_count, max_size
        )
        if end != NONE:
            break
        capacity *= 2
    return MiniBuckets(
        model.sizes,
        tables[: first_messages[-1]],
        scopes[:end].copy(),
        strides[:end].copy(),
        first_messages,
        int(value_count),
        int(shift_count),
        float(work),
        max_size,
    )


def plan_within_memory(
    model: OrderedModel, max_bytes: float, max_size: float = math.inf
) -> MiniBuckets:
    """The plan with about the largest mini-buckets that fits, or else the one with the smallest."""
    max_size = min(max_size, _MAX_SIZE, max_bytes * int(model.sizes.max(initial=1)) / 8)
    while True:
        raise_if_cancelled()
        plan = plan_mini_buckets(model, max_size)
        if plan.memory <= max_bytes or max_size <= 1:
            return plan
        max_size /= max(1.5, math.sqrt(plan.memory / max_bytes))


def compute_bound(model: OrderedModel, plan: MiniBuckets) -> "MiniBucketBound":
    """Run a forward pass with moment matching."""
    bound = MiniBucketBound(model, plan)
    bound.run_forward_pass()
    return bound


class MiniBucketBound:
    """The messages of a plan, and the bound that they give. A pass that raises invalidates both."""

    def __init__(self, model: OrderedModel, plan: MiniBuckets) -> None:
        self.model, self.plan, self.log_upper = model, plan, math.inf
        self._messages = np.arange(plan.first_messages[model.barren_count], len(plan.tables))
        self._sources = plan.tables["source"][self._messages]
        self._part_counts = np.diff(plan.first_messages)[self._sources]
        self._step_size = 1.0
        self.log_values = np.zeros(plan.value_count)
        self.log_values[: len(model.log_values)] = model.log_values
        shifts, moments = np.zeros((2, plan.shift_count))
        weights, entropies = np.ones(len(plan.tables)), np.zeros(len(plan.tables))
        weights[self._messages] = (self._sources < model.summed_count) / self._part_counts
        self.arrays = BoundArrays(self.log_values, np.empty(0), shifts, moments, weights, entropies)

    def favour_conditionals(self) -> None:
        """Give nearly all of a summed bucket's weight to a part with a CPT of its variable.

        If children precede parents, a CPT then sums to 1 and the other parts are maximised. The
        bound on a probability is at most about 1, and its proposal improves likelihood weighting.
        """
        model, inputs = self.model, self.plan.tables[: len(self.model.tables)]
        row_sizes = model.sizes[inputs["bucket"]]
        row_counts = inputs["size"] // row_sizes
        row_offsets = accumulate_offsets(row_sizes.repeat(row_counts))[:-1]
        log_sums = np.logaddexp.reduceat(model.log_values, row_offsets)
        log_maxima = np.maximum.reduceat(log_sums, accumulate_offsets(row_counts)[:-1])
        self.arrays.weights[inputs["parent"][abs(log_maxima) < 1e-9]] /= _MIN_WEIGHT
        self._update_weights()

    def run_forward_pass(self, *, matches_moments: bool = True) -> None:
        """Update the shifts, the messages and `log_upper`."""
        messages, plan = self._messages, self.plan
        is_measured = (self._part_counts > 1) & matches_moments
        measured = messages[is_measured]
        matched = messages[is_measured & (messages == plan.first_messages[self._sources])]
        indices = np.concatenate([measured, matched, messages])
        operations = np.repeat(
            [MEASURE, MATCH, ELIMINATE], [len(measured), len(matched), len(messages)]
        )
        order = np.argsort(plan.tables["source"][indices], kind="stable")
        self._run_steps(operations[order], indices[order])
        scalars = plan.tables["offset"][plan.tables["arity"] == 0]
        self.log_upper = self.model.log_constant + float(self.log_values[scalars].sum())

    def tighten(self) -> None:
        """Match the moments of the whole relaxed model, and take a gradient step on the weights.

        An update that raises the bound is undone, and the next one is smaller.
        """
        previous = self.log_upper
        if self.plan.is_exact or previous == -math.inf:
            return
        if not len(self.arrays.backward):
            self.arrays = self.arrays._replace(backward=np.empty(self.plan.value_count))
            self._step_size = _FIRST_STEP_SIZE
        shifts, weights = self.arrays.shifts.copy(), self.arrays.weights.copy()
        self._run_steps(np.full(len(self._messages), PROPAGATE), self._messages[::-1])
        self._update_weights()
        self.run_forward_pass()
        if self.log_upper <= previous:
            self._step_size = min(1.25 * self._step_size, 1.0)
        else:
            self.arrays.shifts[:], self.arrays.weights[:] = shifts, weights
            self.run_forward_pass(matches_moments=False)
            self._step_size /= 3

    def release_backward_messages(self) -> None:
        """Free the memory that tightening added."""
        self.arrays = self.arrays._replace(backward=np.empty(0))

    def _update_weights(self) -> None:
        """Move weight to the parts of a bucket with the least conditional entropy."""
        is_summed = self._sources < self.model.summed_count
        messages, sources = self._messages[is_summed], self._sources[is_summed]
        weights, entropies = self.arrays.weights[messages], self.arrays.entropies[messages]
        gradients = weights * (entropies - np.bincount(sources, weights * entropies)[sources])
        weights *= np.exp(-np.clip(2 * self._step_size * gradients, -1.0, 1.0))
        weights = np.maximum(weights, _MIN_WEIGHT / self._part_counts[is_summed])
        self.arrays.weights[messages] = weights / np.bincount(sources, weights)[sources]

    def _run_steps(self, operations: Array, messages: Array) -> None:
        plan, steps = self.plan, np.column_stack([operations, messages])
        seconds = _INTERPRETED_SECONDS_PER_TABLE * 2 * len(steps)
        kernel = select_kernel(run_steps, seconds + _INTERPRETED_SECONDS_PER_ENTRY * plan.work)
        block_size = max(int(min(plan.work, _MAX_BLOCK_SIZE)), plan.sizes.max(initial=1))
        scratch = np.empty((4, block_size)), np.empty(block_size, np.int64), plan.sizes.copy()
        is_compiled = kernel is not run_steps
        column_count = _COMPILED_COLUMN_COUNT if is_compiled else _MAX_BLOCK_SIZE
        max_work = _WORK_PER_CALL if is_compiled else _WORK_PER_CALL / 100
        step = block = 0
        with np.errstate(invalid="ignore", divide="ignore", under="ignore"):
            while step < len(steps):
                raise_if_cancelled()
                step, block = kernel(
                    plan,
                    self.arrays,
                    steps,
                    self._step_size,
                    *scratch,
                    column_count,
                    step,
                    block,
                    max_work,
                )
