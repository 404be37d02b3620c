"""Exact samples from the posterior under one set of evidence."""

import math

import numpy as np

from sepset.engine.execution.batched import get_offsets_shape, without_memory_reuse
from sepset.engine.execution.executor import Run, run_plan
from sepset.engine.execution.workspace_pool import WorkspacePool
from sepset.engine.kernels.batch.traceback import sample_ancestrally, sample_backward
from sepset.engine.kernels.records import SLICED, Task
from sepset.engine.planning.order_search import improve_order
from sepset.engine.planning.plan import NO_OUTPUT, ExecutionPlan, build_plan
from sepset.engine.planning.planner import optimise_plans
from sepset.engine.query import EncodedEvidence
from sepset.runtime.array_types import Array
from sepset.runtime.jit import select_kernel
from sepset.runtime.limits import Limits
from sepset.support.progress import track_progress

# Without Numba: for each traced step, barren variable, draw from a step, and term.
_STEP_SECONDS, _VARIABLE_SECONDS, _DRAW_SECONDS, _TERM_SECONDS = 2e-4, 5e-5, 1e-7, 1.5e-8


class PosteriorSampler:
    """Forward filtering and backward sampling, then ancestral sampling of barren variables."""

    def __init__(self, plan: ExecutionPlan, run: Run, topological_order: Array) -> None:
        self._plan, self._scales, self._workspace = plan, run.scales, run.workspace
        self._barren = topological_order[plan.arrays.domain_sizes[topological_order] == 0]
        self._barren_term_count = int((plan.query.graph.cardinalities[self._barren] + 2).sum())
        self._offsets_shape = get_offsets_shape(plan, terms_only=True)
        self.log_partition = run.outcome.log_partition

    def estimate_memory(self, sample_count: int) -> float:
        """The bytes that one call of `draw_samples` takes."""
        variable_count = self._plan.query.graph.variable_count
        return _estimate_term_memory(self._plan) + 12 * sample_count * (variable_count + 2)

    def draw_samples(self, generator: "np.random.Generator", sample_count: int) -> Array:
        """States of shape (variable_count, sample_count)."""
        graph, arrays = self._plan.query.graph, self._plan.arrays
        uniforms = generator.random((graph.variable_count, sample_count))
        states = np.zeros((graph.variable_count, sample_count), np.int32)
        if len(arrays.variables):
            offsets, values = np.empty(self._offsets_shape, np.int64), graph.arrays.values
            sample = select_kernel(sample_backward, self._estimate_backward_seconds(sample_count))
            sample(arrays, values, self._scales, self._workspace, uniforms, offsets, states)
        # A pruned variable was sampled as an index among its remaining states.
        domain_sizes = arrays.domain_sizes
        pruned = np.flatnonzero((domain_sizes > 0) & (domain_sizes < graph.cardinalities))
        states[pruned] = arrays.domain_states[graph.state_offsets[pruned, None] + states[pruned]]
        seconds = _VARIABLE_SECONDS * len(self._barren)
        seconds += _TERM_SECONDS * sample_count * self._barren_term_count
        select_kernel(sample_ancestrally, seconds)(graph.arrays, self._barren, uniforms, states)
        return states

    def _estimate_backward_seconds(self, sample_count: int) -> float:
        """Without Numba. Samples that agree on a step's result share its terms."""
        _, tables, steps, *_ = self._plan.arrays
        result_sizes = tables["size"][steps["result"]]
        term_counts = steps["work"] // result_sizes
        is_traced = term_counts > 1
        term_count = term_counts[is_traced] @ np.minimum(result_sizes[is_traced], sample_count)
        step_seconds = _STEP_SECONDS + _DRAW_SECONDS * sample_count
        return float(step_seconds * is_traced.sum() + _TERM_SECONDS * term_count)


def build_sampler(
    evidence: EncodedEvidence, limits: Limits, topological_order: Array | None = None
) -> PosteriorSampler | None:
    """Run the forward pass on this machine. Returns None if the evidence is impossible."""
    limits = limits.without_cluster()
    first_plan = build_plan(evidence.make_query(Task.PARTITION_FUNCTION, limits))
    if first_plan is None:
        return None
    plan = _find_unsliced_plan(first_plan)
    limits.check(_estimate_memory(plan), plan.work)
    if topological_order is None:
        topological_order = np.array([*evidence.graph.list_parents()], np.int64)
    with (
        track_progress("Solving", plan.work) as report_progress,
        run_plan(plan, NO_OUTPUT, WorkspacePool(max_count=0), report_progress) as run,
    ):
        is_possible = run.outcome.log_partition > -math.inf
        return PosteriorSampler(plan, run, topological_order) if is_possible else None


def _find_unsliced_plan(first_plan: ExecutionPlan) -> ExecutionPlan:
    """Backward sampling reads every table of one run, so none may be freed or sliced."""
    [plan] = optimise_plans(first_plan)
    if plan.slice_count == 1:
        plan = without_memory_reuse(plan)
        if not len(plan.contractions) or plan.limits.allows_memory(_estimate_memory(plan)):
            return plan
    # Eliminate the variables in the order in which the tree does, and the sliced ones last.
    priorities = plan.priorities.max() - plan.priorities
    priorities[plan.query.observed == SLICED] += len(priorities)
    reordered = build_plan(first_plan.query, priorities=priorities) or first_plan
    candidates = map(without_memory_reuse, [reordered, improve_order(first_plan)])
    return min(candidates, key=_estimate_memory)


def _estimate_memory(plan: ExecutionPlan) -> float:
    return plan.memory + _estimate_term_memory(plan)


def _estimate_term_memory(plan: ExecutionPlan) -> float:
    """The bytes for the offsets and weights of the terms of the longest sum."""
    row_count, max_term_count = get_offsets_shape(plan, terms_only=True)
    return 8 * (row_count + 1) * max_term_count
