"""Runs one sum-product query: plans it, checks the limits and executes the plans."""

import math
from collections.abc import Sequence

import numpy as np

from sepset.engine.execution.executor import run_plan
from sepset.engine.execution.sliced import apply_cluster_limits, sum_slices
from sepset.engine.factor_graph import FactorGraph
from sepset.engine.kernels.records import Relevance, Task
from sepset.engine.planning.plan import (
    NO_OUTPUT,
    ExecutionPlan,
    build_plan,
    compute_peak_memory,
    plan_and_run_if_small,
)
from sepset.engine.planning.planner import optimise_plans, optimise_sum_plans
from sepset.engine.query import EncodedEvidence, Query
from sepset.engine.results import Gradients, Probabilities, RunOutcome
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits
from sepset.support.progress import ProgressCallback, track_progress


def run_marginals_query(query: Query) -> Probabilities | None:
    """The targets' posteriors in an array over all states, or None if evidence is impossible."""
    output = np.zeros(query.graph.state_count)
    return Probabilities.from_output(output, run_query(query, output))


def run_gradients_query(query: Query) -> Gradients:
    output = np.full(query.graph.gradient_offsets[-1], -np.inf)
    return Gradients(run_query(query, output).log_partition, output)


def run_joint_query(
    evidence: EncodedEvidence, targets: Sequence[int], limits: Limits
) -> Probabilities | None:
    output, view = allocate_joint(evidence.graph, targets)
    query = evidence.make_query(Task.JOINT, limits, targets, Relevance.TARGETS_AND_ZEROS)
    return Probabilities.from_output(view, run_query(query, output))


def allocate_joint(graph: FactorGraph, targets: Sequence[int]) -> tuple[Array, Array]:
    """The flat output of Task.JOINT, and a view of it with its axes in the order of `targets`."""
    ascending = sorted(targets)
    output = np.zeros([*map(graph.cardinalities.item, ascending)])
    return output.ravel(), output.transpose([*map(ascending.index, targets)])


def run_query(query: Query, output: Array = NO_OUTPUT) -> RunOutcome:
    """Fill `output`, whose layout `query.task` defines.

    A probability that would underflow is written as its logarithm, which its sign identifies.
    """
    outcome_or_plan = plan_and_run_if_small(query, output)
    if isinstance(outcome_or_plan, RunOutcome):
        return outcome_or_plan
    return run_large_query(outcome_or_plan, output)


def run_large_query(first_plan: ExecutionPlan, output: Array) -> RunOutcome:
    """Optimise and execute a plan that `plan_and_run_if_small` returned."""
    plans = optimise_sum_plans(apply_cluster_limits(first_plan))
    memory, work = compute_peak_memory(plans), sum(plan.work for plan in plans)
    if not plans[0].limits.allows(memory, work) and can_count_models(first_plan):
        from sepset.engine.external.ganak import run_counts

        if counted := run_counts(first_plan.query, output):
            return counted
    can_approximate = first_plan.query.task in (Task.PARTITION_FUNCTION, Task.MARGINALS)
    plans[0].limits.check(memory, work, "approximate" if can_approximate else "")
    with track_progress("Solving", work) as report_progress:
        if len(plans) == 1:
            return _execute(plans[0], output, report_progress)
        has_log_entries = False
        for plan in plans:
            partial_output = np.zeros(plan.query.graph.state_count)
            outcome = _execute(plan, partial_output, report_progress)
            if outcome.log_partition == -math.inf:
                break
            states = slice(None) if plan.query.state_indices is None else plan.query.state_indices
            output[states] += partial_output  # it is zero except at the subplan's own targets
            has_log_entries |= outcome.has_log_entries
    return RunOutcome(outcome.log_partition, has_log_entries)


def plan_query(query: Query) -> list[ExecutionPlan]:
    """The plans that `run_query` executes when compiled: none, if pruning refutes the evidence."""
    first_plan = build_plan(query)
    return [] if first_plan is None else optimise_plans(apply_cluster_limits(first_plan))


def can_count_models(first_plan: ExecutionPlan) -> bool:
    """Whether a model counter suits a query whose optimised plans exceed the limits."""
    from sepset.engine.external.ganak import is_suitable  # not needed at start-up

    return is_suitable(first_plan)


def _execute(plan: ExecutionPlan, output: Array, report_progress: ProgressCallback) -> RunOutcome:
    if plan.is_sliced_or_remote:
        return sum_slices(plan, output, report_progress)
    with run_plan(plan, output, report_progress=report_progress) as run:
        return run.outcome
